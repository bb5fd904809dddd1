//! What `top` counts: the columns that were asked for, a bundle's, or the usual ones.

use anyhow::Result;
use pmu_counters::{Counters, Missing, Setup, Target};
use pmu_plan::{Plan, Planner, Request, Scope};

use super::source::View;

const CPU_USE: &str = "CPUs_utilized";
/// A CPU's clock runs while it is idle too, so its use is another metric.
const CPU_BUSY: &str = "CPUs_busy";
const WITH_PMU: [&str; 7] = [
    "insn_per_cycle",
    "llc_mpki",
    "branch_mpki",
    "retiring",
    "bad_speculation",
    "frontend_bound",
    "backend_bound",
];
const WITHOUT_PMU: [&str; 4] =
    ["cs_per_second", "migrations_per_second", "page_faults_per_second", "major_faults_per_second"];

#[derive(Clone)]
pub(super) struct Columns {
    pub(super) label: String,
    request: Request,
}

/// Whether a metric's events exist here, and open for this thread.
fn can_count(planner: &Planner<'_>, request: &Request, metric: &str) -> bool {
    let mut request = request.clone();
    request.metrics = vec![metric.to_owned()];
    let open = |plan: Plan| {
        Counters::open(planner.machine(), plan.into(), Setup::new(Target::CallingThread)).ok()
    };
    let Some(mut counters) = planner.plan(&request).ok().and_then(open) else { return false };
    counters.peek().metrics().iter().any(|metric| !metric.value.is_err_and(Missing::is_unsupported))
}

impl Columns {
    /// Those of `request` or, if it names nothing, as many of the usual ones as this machine has.
    pub(super) fn new(planner: &Planner<'_>, mut request: Request) -> Result<Self> {
        request.batch_software = true;
        if !request.is_default() {
            let is_bundles = request.events.is_empty()
                && request.metrics.is_empty()
                && request.expressions.is_empty();
            let label =
                if is_bundles { request.bundles.join(",") } else { "your columns".to_owned() };
            return Ok(Self { label, request });
        }
        let possible = |names: &[&str]| -> Vec<_> {
            names
                .iter()
                .filter(|name| can_count(planner, &request, name))
                .map(|&name| name.to_owned())
                .collect()
        };
        let (hardware, software) = (possible(&WITH_PMU), || possible(&WITHOUT_PMU));
        let (label, names) =
            if hardware.is_empty() { ("os", software()) } else { ("overview", hardware) };
        request.metrics = names;
        Ok(Self { label: label.to_owned(), request })
    }

    /// Those of a bundle, in the same modes.
    pub(super) fn of_bundle(&self, name: &str) -> Self {
        let mut request = Request::bundle(name);
        request.batch_software = true;
        request.levels = self.request.levels;
        request.core_type.clone_from(&self.request.core_type);
        Self { label: name.to_owned(), request }
    }

    /// Whether events were asked for, and not only what is computed from them.
    pub(super) fn shows_counts(&self) -> bool {
        !self.request.events.is_empty()
    }

    /// The name of the column to sort by, unless that is the first event.
    pub(super) fn first(&self, plan: &Plan) -> Option<&'static str> {
        let is_planned = |name: &&str| plan.metrics().iter().any(|metric| metric.name == *name);
        [CPU_BUSY, CPU_USE].into_iter().find(is_planned).filter(|_| !self.shows_counts())
    }

    /// The plan for a view. Unless events were asked for, it has the use of the CPUs to go by.
    pub(super) fn plan(&self, planner: &Planner<'_>, view: View) -> Result<Plan> {
        let mut request = self.request.clone();
        if view == View::Cpu {
            request.scope = Scope::Machine(None);
        }
        let has_cpu_use = |request: &Request| {
            !request.is_default()
                && planner.plan(request).is_ok_and(|plan| self.first(&plan).is_some())
        };
        match view {
            _ if self.shows_counts() => {}
            View::Cpu => request
                .expressions
                .push(format!("{CPU_BUSY} = (user_time + system_time) / duration_time")),
            _ if has_cpu_use(&request) => {}
            _ => request.metrics.insert(0, CPU_USE.to_owned()),
        }
        Ok(planner.plan(&request)?)
    }
}
