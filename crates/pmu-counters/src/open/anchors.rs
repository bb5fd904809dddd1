//! Keeping a probe in every process that inherits its counter.
//!
//! To save time at a context switch, the kernel lets related tasks swap their counters. But it decides which
//! processes get a probe by the task that each counter was made for, so when that one exits, the task that
//! has its counter now loses the probe. From Linux 6.12 on, one event of a certain kind stops a task from
//! swapping. On older kernels, a counter on a CPU puts the probe in every process.

use std::os::fd::OwnedFd;

use pmu_plan::{Attr, Event, Plan};
use pmu_sysfs::Machine;

use super::negotiate::{ProbeIds, Where, is_in_program, open_counter};
use crate::Setup;
use crate::sys::kernel::{Sampling, Site, Start, Writes};
use crate::sys::perf::Linux;

fn on_task(task: u32) -> Option<OwnedFd> {
    let writes = Writes::Samples(Sampling::EACH);
    let at = Where::alone(Site::task(task), Start::WhenEnabled, writes);
    open_counter(&Linux, &Attr::USER_DUMMY, Where { inherit: true, ..at }, None).ok()
}

/// Whether the samples of an inherited group can have its counts. It is such a group that is never swapped.
pub(crate) fn can_sample_inherited() -> bool {
    on_task(crate::sys::this::thread_id()).is_some()
}

/// Opens the events that keep the probes of `plan` with the tasks of `setup`, for as long as they are open.
pub(crate) fn open(
    machine: &Machine,
    plan: &Plan,
    setup: &Setup,
    probe_ids: &ProbeIds,
) -> Vec<OwnedFd> {
    let mut probes =
        plan.events().iter().zip(probe_ids).filter(|(event, _)| is_in_program(event)).peekable();
    let tasks = probes
        .peek()
        .filter(|_| setup.inherit)
        .and_then(|_| setup.target.tasks(machine).ok())
        .unwrap_or_default();
    if tasks.is_empty() || can_sample_inherited() {
        return tasks.into_iter().filter_map(on_task).collect();
    }
    let cpu = machine.online_cpus().ok().and_then(|online| online.first()).unwrap_or(0);
    let on_cpu = |(event, made): (&Event, &Option<Result<u64, _>>)| {
        let id = made.map_or(event.attr().map(Attr::code), Result::ok)?;
        let at = Where::alone(Site::cpu(cpu), Start::WhenEnabled, Writes::Nothing);
        open_counter(&Linux, &Attr::new(Attr::TRACEPOINT, id), at, None).ok()
    };
    probes.filter_map(on_cpu).collect()
}
