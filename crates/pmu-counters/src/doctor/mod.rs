//! What can be counted here, found out by counting it.
//!
//! Settings alone do not tell what works: seccomp, security modules and hypervisors refuse silently. So
//! each finding is a real, brief measurement.

use std::sync::Arc;

use pmu_events::Catalogs;
use pmu_plan::{Merge, Metric, Plan, Planner, Request, Scope};
use pmu_readings::{BundleTrial, Findings, MatchedTable, UserReads};
use pmu_sysfs::{CpuSet, Machine, PmuKind};
use rustix::process::{Resource, getrlimit};

use crate::{Counters, Error, Missing, Readings, Setup, Target, Trial};

/// What this process can count on a machine, and what stands in the way of the rest.
///
/// Each trial opens events as any measurement does, so a refusal has the same cause and cure.
#[derive(Clone, Debug)]
pub struct Checkup(Findings);

impl std::ops::Deref for Checkup {
    type Target = Findings;

    fn deref(&self) -> &Findings {
        &self.0
    }
}

impl Checkup {
    /// Makes the trials, which take a moment and change nothing.
    ///
    /// # Errors
    /// If sysfs or a catalog cannot be read.
    pub fn run(machine: &Machine, catalogs: &Catalogs) -> Result<Self, Error> {
        let planner = Planner::new(machine, catalogs).with_probe(&Trial);
        let own = |event: &str| try_event(&planner, event, Target::CallingThread);
        let one_cpu: CpuSet = machine.online_cpus()?.first().into_iter().collect();
        let limit = getrlimit(Resource::Nofile);
        Ok(Self(Findings {
            machine: machine.identity(),
            in_container: machine.is_in_container(),
            table: matched_table(machine, catalogs).map_err(pmu_plan::Error::from)?,
            pmus: machine.pmus()?.iter().map(|pmu| pmu.name().to_owned()).collect(),
            free: planner.free_counters(&Trial)?,
            paranoid: machine.kernel_setting("perf_event_paranoid"),
            privileges: machine.privileges().unwrap_or_default(),
            nmi_watchdog: machine.has_nmi_watchdog(),
            descriptors: [limit.current, limit.maximum].map(|limit| limit.unwrap_or(u64::MAX)),
            user_reads: user_reads(machine)?,
            software: own("page-faults:u")?,
            hardware: own("instructions:u")?,
            kernel_mode: own("page-faults:k")?,
            whole_cpus: try_event(&planner, "cpu-clock", Target::Cpus(Some(one_cpu)))?,
            tracepoints: match own("sched:sched_switch") {
                Err(Error::Plan(_)) => {
                    Err(Missing::Unavailable(pmu_plan::Unavailable::NoSuchEvent))
                }
                trial => trial?,
            },
            uncore: uncore_event(&planner)?
                .map(|event| try_event(&planner, &event, Target::Cpus(None)))
                .transpose()?,
            bundles: try_bundles(&planner)?,
        }))
    }
}

fn count(machine: &Machine, plan: Plan, target: Target) -> Result<Readings, Error> {
    let mut counters = Counters::open(machine, Arc::new(plan), Setup::new(target))?;
    counters.start();
    counters.stop(None);
    Ok(counters.read().clone())
}

fn try_event(
    planner: &Planner<'_>,
    event: &str,
    target: Target,
) -> Result<Result<(), Missing>, Error> {
    let mut request = Request::events(event);
    request.merge = Merge::CoreTypes;
    if let Target::Cpus(cpus) = &target {
        request.scope = Scope::Machine(cpus.clone());
    }
    let readings = count(planner.machine(), planner.plan(&request)?, target)?;
    Ok(readings.counts().iter().try_for_each(|count| count.value.map(drop)))
}

/// The first event that an uncore PMU names and that needs no parameter.
fn uncore_event(planner: &Planner<'_>) -> Result<Option<String>, Error> {
    let pmus = planner.machine().pmus()?.iter();
    let uncore = pmus.filter(|pmu| pmu.kind().is_ok_and(|kind| kind == PmuKind::Uncore));
    let mut events = uncore.flat_map(|pmu| {
        pmu.event_names().into_iter().flatten().map(|event| format!("{}/{event}/", pmu.name()))
    });
    Ok(events.find(|event| planner.encode(event).is_ok()))
}

fn try_bundles(planner: &Planner<'_>) -> Result<Vec<BundleTrial>, Error> {
    let mut trials = Vec::new();
    for bundle in pmu_events::Catalog::builtin().bundles() {
        let name = bundle.map_err(pmu_plan::Error::from)?.name().to_owned();
        // A bundle that cannot be planned has no formula for this machine.
        let plan = planner.plan(&Request::bundle(&name)).unwrap_or_default();
        let readings = count(planner.machine(), plan, Target::CallingThread)?;
        let columns = readings.plan().metrics();
        let obstacles: Vec<_> =
            columns.iter().filter_map(|column| obstacle(&readings, column)).collect();
        trials.push(BundleTrial {
            name,
            working: columns.len() - obstacles.len(),
            columns: columns.len(),
            obstacle: obstacles.first().copied(),
        });
    }
    Ok(trials)
}

/// Why an input of `metric` did not open. A trial is too short for every group to get its turn.
fn obstacle(readings: &Readings, metric: &Metric) -> Option<Missing> {
    let rows = metric.formula.inputs.iter().flatten();
    let counts = rows.flat_map(|&row| &readings.counts()[readings.positions(row)]);
    counts.filter_map(|count| count.value.err()).find(|why| why.is_unsupported())
}

fn matched_table(
    machine: &Machine,
    catalogs: &Catalogs,
) -> Result<Option<MatchedTable>, pmu_events::CatalogError> {
    let Some(cpuid) = machine.cpuid() else { return Ok(None) };
    Ok(catalogs.models_for(cpuid)?.first().map(|model| MatchedTable {
        name: format!("{}/{}", model.arch(), model.name()).escape_debug().to_string(),
        is_imported: model.is_imported(),
    }))
}

/// Arm's driver claims the ability even while it is switched off, so the switches are what tells.
fn user_reads(machine: &Machine) -> Result<UserReads, Error> {
    let Some(core) = machine.core_pmus()?.next() else { return Ok(UserReads::Unavailable) };
    let rdpmc = machine.attribute(&format!("bus/event_source/devices/{}/rdpmc", core.name()));
    Ok(match (rdpmc, machine.kernel_setting("perf_user_access")) {
        (Ok(Some(mode)), _) if mode == "0" => {
            UserReads::Off("echo 1 | sudo tee /sys/bus/event_source/devices/cpu*/rdpmc")
        }
        (Ok(Some(_)), _) => UserReads::Allowed,
        (Err(_), _) => UserReads::Unknown,
        (_, Some(1)) => UserReads::Allowed,
        (_, Some(_)) => UserReads::Off("sudo sysctl kernel.perf_user_access=1"),
        (_, None) => UserReads::Unavailable,
    })
}
