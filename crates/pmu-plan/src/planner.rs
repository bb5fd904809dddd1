//! The entry point, which runs the stages of planning in order.
//!
//! `resolve` turns names into encoded events, `metrics` adds the events that formulas need, and
//! `schedule` settles the groups. A planner keeps what it has looked up, so later requests cost
//! less.

use std::fmt;

use pmu_events::Catalogs;

use pmu_sysfs::Machine;

use crate::error::check_size;
use crate::resolve::Resolver;
use crate::resolve::registry::Registry;
use crate::resolve::series::keep_typed_names;
use crate::schedule::trial::Trial;
use crate::{
    Error, Event, FreeCounters, Merge, Plan, Probe, Request, SymbolLookup, UserBundles, metrics,
    schedule,
};

/// Plans requests for one machine, and remembers what it has looked up.
pub struct Planner<'a> {
    pub(crate) registry: Registry<'a>,

    pub(crate) probe: Option<&'a dyn Probe>,

    /// The default request, for the calls that take none.
    pub(crate) plain: Request,
}

impl fmt::Debug for Planner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Planner").field("machine", self.machine()).finish_non_exhaustive()
    }
}

impl<'a> Planner<'a> {
    /// A planner that knows the counters from the tables alone. Creating it reads nothing.
    pub fn new(machine: &'a Machine, catalogs: &'a Catalogs) -> Self {
        Self { registry: Registry::new(machine, catalogs), probe: None, plain: Request::default() }
    }

    /// Asks `probe` how many counters are free, and whether each group that it makes runs.
    #[must_use]
    pub fn with_probe(self, probe: &'a dyn Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// Asks `symbols` where the probes of `uprobe:`, `usdt:` and their like go.
    #[must_use]
    pub fn with_symbols(mut self, symbols: &'a dyn SymbolLookup) -> Self {
        self.registry.symbols = Some(symbols);
        self
    }

    /// Adds a user's own bundles, which win over built-in ones of the same name.
    #[must_use]
    pub fn with_bundles(mut self, bundles: &'a UserBundles) -> Self {
        self.registry.user_bundles = bundles;
        self
    }

    /// The names of the built-in bundles and the user's, sorted, whether or not they work here.
    ///
    /// # Errors
    ///
    /// If the built-in catalog is damaged.
    pub fn bundle_names(&self) -> Result<Vec<&'a str>, Error> {
        metrics::bundle_names(self.registry.user_bundles)
    }

    /// The machine that it plans for.
    pub fn machine(&self) -> &'a Machine {
        self.registry.machine
    }

    pub(crate) fn resolver<'s>(&'s self, request: &'s Request) -> Resolver<'s, 'a> {
        Resolver {
            registry: &self.registry,

            request,
            core: None,
            for_metric: false,
            for_counting: true,
            probe: self.probe,
        }
    }

    /// The events that a list in perf's syntax names, one for each PMU, without grouping them.
    ///
    /// # Errors
    ///
    /// If an event is misspelled or unknown here, the list expands to too many events, or the
    /// machine or a catalog cannot be read.
    pub fn encode(&self, list: &str) -> Result<Vec<Event>, Error> {
        Resolver { for_counting: false, ..self.resolver(&self.plain) }.resolve_list(list)
    }

    /// Plans only the events of a request, encoded as perf would: no metric, ratio or default is added.
    ///
    /// # Errors
    ///
    /// As for [`encode`](Self::encode), and if a filter, cgroup, core type or PMU filter does not
    /// fit the events or the machine.
    pub fn plan_events(&self, request: &Request) -> Result<Plan, Error> {
        let mut plan = Plan::default();
        let resolver = Resolver { for_counting: false, ..self.filtered(request)? };
        resolver.add_event_lists(&mut plan, &request.events)?;
        Ok(plan)
    }

    /// Plans a request.
    ///
    /// # Errors
    ///
    /// As for [`plan_events`](Self::plan_events), and if a metric or bundle is unknown, a bundle
    /// has nothing to count here, or a formula cannot be compiled.
    pub fn plan(&self, request: &Request) -> Result<Plan, Error> {
        let resolver = self.filtered(request)?;
        let mut plan = Plan::default();
        resolver.add_event_lists(&mut plan, &request.events)?;
        let own =
            request.bundles.iter().flat_map(|bundle| self.registry.user_bundles.events(bundle));
        let own: Vec<_> = own.map(|list| list.as_str().into()).collect();
        resolver.add_event_lists(&mut plan, &own)?;
        metrics::add(resolver, &mut plan)?;
        check_size(plan.events.len())?;
        if request.merge == Merge::Nothing {
            keep_typed_names(&mut plan);
        }
        schedule::finish(resolver, &mut plan);
        if plan.events.iter().any(|event| resolver.is_hybrid(event)) {
            let cores = self.registry.cores()?.iter();
            plan.core_types = cores.flat_map(|core| core.info().cloned()).collect();
        }
        Ok(plan)
    }

    /// Asks `probe` about each core PMU.
    ///
    /// # Errors
    ///
    /// If the core PMUs cannot be read. A trial that fails is no error.
    pub fn free_counters(&self, probe: &dyn Probe) -> Result<Vec<FreeCounters>, Error> {
        let resolver = Resolver { probe: Some(probe), ..self.resolver(&self.plain) };
        let cores = self.registry.cores()?.iter().filter(|core| core.sysfs.is_some());
        cores.map(|core| Ok(Trial::new(resolver, core.info()?).free_counters())).collect()
    }

    /// A resolver that keeps to the request's core type and PMU filter, which must exist.
    fn filtered<'s>(&'s self, request: &'s Request) -> Result<Resolver<'s, 'a>, Error> {
        let unknown = |name: &str| Error::UnknownPmu {
            name: name.to_owned(),
            nearest: self.registry.nearest_pmus(name),
        };
        let mut resolver = self.resolver(request);
        if let Some(name) = request.core_type.as_deref() {
            let is_it = |pmu: &str| pmu == name || pmu.strip_prefix("cpu_") == Some(name);
            let core = self.registry.cores()?.iter().find(|core| is_it(core.name()));
            resolver.core = Some(core.ok_or_else(|| unknown(name))?);
        }
        match request.pmu_filter.as_deref() {
            Some(name) if self.registry.pmus_matching(name, |pmu| Some(pmu.name()))?.is_empty() => {
                Err(unknown(name))
            }
            _ => Ok(resolver),
        }
    }
}
