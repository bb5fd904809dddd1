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

use pmu_events::{Catalog, Model, PmuTable};

pub use self::listing::{
    EventClass, Listing, OfferedBundle, OfferedEvent, OfferedMetric, RawSyntax,
};
use self::query::Filter;
pub use self::query::{Category, Query};
use crate::resolve::suggest::nearest;
use crate::{Error, Planner, UnknownModel};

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
        let all: Vec<_> = self.model_names()?.into_iter().map(str::to_owned).collect();
        let candidates = Some(nearest(cpu, &all)).filter(|near| !near.is_empty()).unwrap_or(all);
        Err(UnknownModel { name: cpu.to_owned(), candidates }.into())
    }

    /// The names that [`inventory_of`](Self::inventory_of) takes, sorted.
    fn model_names(&self) -> Result<Vec<&'a str>, Error> {
        let models = self.registry.catalogs.layers().flat_map(Catalog::models);
        let mut names =
            models.map(|model| model.map(Model::name)).collect::<Result<Vec<_>, _>>()?;
        names.sort_unstable();
        names.dedup();
        Ok(names)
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
        let globs = query.globs();
        let filter = Filter::new(query, &globs);
        let mut listing = Listing::default();
        if self.is_machine() {
            self.add_standard(&filter, &mut listing)?;
            self.add_tracepoints(&filter, &mut listing);
            self.add_pmu_events(&filter, &mut listing)?;
            self.add_syntax(&filter, &mut listing)?;
        } else {
            self.add_model_events(&filter, &mut listing)?;
        }
        listing.sort_events();
        self.add_metrics(&filter, &mut listing)?;
        self.add_bundles(&filter, &mut listing)?;
        Ok(listing)
    }

    fn is_machine(&self) -> bool {
        self.models.is_empty()
    }

    /// The other CPU's tables, in order of precedence.
    fn model_tables(&self) -> Result<Vec<PmuTable<'a>>, Error> {
        Ok(self.models.iter().copied().flat_map(Model::tables).collect::<Result<_, _>>()?)
    }
}
