//! What a machine, or another CPU's tables, offer to count.
//!
//! This is the data behind `pmu-cli list`. It goes through the planner's own lookups, so that what
//! is listed for a machine can also be planned on it.

mod events;
mod listing;
mod metrics;
mod query;
mod standard;
mod syntax;

use std::collections::BTreeSet;

use pmu_events::{Catalog, Model, PmuTable};

pub use self::listing::{Listing, OfferedBundle, OfferedEvent, OfferedMetric, RawSyntax};
use self::query::Filter;
pub use self::query::{Category, Query};
use crate::resolve::Resolver;
use crate::resolve::registry::Registry;
use crate::resolve::suggest::nearest;
use crate::{Error, Planner};

/// The events, metrics and bundles that a [`Planner`] accepts, found by the planner's own lookups.
///
/// With a [`Probe`](crate::Probe), the generic events that the driver refuses are left out.
///
/// ```
/// use pmu_plan::{Category, Planner, Query};
///
/// let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
/// let planner = Planner::new(&machine, &catalogs);
/// let listing = planner.inventory().list(&Query::of([Category::Software]))?;
/// assert!(listing.names().contains(&"task-clock"));
/// # Ok::<(), pmu_plan::Error>(())
/// ```
#[derive(Debug)]
pub struct Inventory<'p, 'a> {
    planner: &'p Planner<'a>,
    /// Another CPU's models, in order of precedence. Empty for the planner's machine.
    models: Vec<Model<'a>>,
}

impl<'a> Planner<'a> {
    /// What the planner's machine offers.
    pub fn inventory(&self) -> Inventory<'_, 'a> {
        Inventory { planner: self, models: Vec::new() }
    }

    /// What the tables hold for `cpu`: a model such as `neoverse-n1`, or an id as in `PERF_CPUID`.
    ///
    /// # Errors
    ///
    /// If no catalog has a table for `cpu`, or a catalog is damaged.
    pub fn inventory_of(&self, cpu: &str) -> Result<Inventory<'_, 'a>, Error> {
        let mut models = self.registry.catalogs.models_named(cpu)?;
        if models.is_empty() {
            models = self.registry.catalogs.models_for(cpu)?;
        }
        if !models.is_empty() {
            return Ok(Inventory { planner: self, models });
        }
        let known = self.registry.catalogs.layers().flat_map(Catalog::models);
        let all: BTreeSet<_> =
            known.map(|model| model.map(Model::name)).collect::<Result<_, _>>()?;
        let all: Vec<_> = all.into_iter().map(str::to_owned).collect();
        let candidates = Some(nearest(cpu, &all)).filter(|near| !near.is_empty()).unwrap_or(all);
        Err(Error::UnknownModel { name: cpu.to_owned(), candidates })
    }
}

impl<'a> Inventory<'_, 'a> {
    /// What `query` selects. Only the files that it needs are read.
    ///
    /// # Errors
    ///
    /// If the PMUs cannot be listed, or a catalog is damaged. A bad file of one PMU goes to
    /// [`Listing::unreadable`] instead.
    pub fn list(&self, query: &Query) -> Result<Listing<'a>, Error> {
        let mut search = Search {
            registry: &self.planner.registry,
            resolver: self.planner.resolver(&self.planner.plain),
            models: &self.models,
            filter: &Filter::new(query),
            listing: Listing::default(),
        };
        if search.is_machine() {
            search.add_standard()?;
            search.add_tracepoints();
            search.add_pmu_events()?;
            search.add_syntax()?;
        } else {
            search.add_model_events()?;
        }
        search.listing.sort_events();
        search.add_metrics()?;
        search.add_bundles()?;
        Ok(search.listing)
    }
}

/// One query's way through an inventory, and what it has found so far.
struct Search<'s, 'a> {
    registry: &'s Registry<'a>,
    resolver: Resolver<'s, 'a>,
    models: &'s [Model<'a>],
    filter: &'s Filter<'s>,
    listing: Listing<'a>,
}

impl<'a> Search<'_, 'a> {
    fn is_machine(&self) -> bool {
        self.models.is_empty()
    }

    /// The other CPU's tables, in order of precedence.
    fn model_tables(&self) -> Result<Vec<PmuTable<'a>>, Error> {
        Ok(self.models.iter().copied().flat_map(Model::tables).collect::<Result<_, _>>()?)
    }
}
