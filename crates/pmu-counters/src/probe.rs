//! Asking the hardware what tables cannot know.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, PmuInfo, Probe};
use rustix::io::{Errno, Result};

use crate::affinity::Pin;
use crate::kernel::{Kernel, Open, Site, Start};
use crate::sys::perf::Linux;

/// No PMU has more general counters than this.
const MOST_COUNTERS: usize = 32;

/// Answers a planner's questions by opening events on the calling thread for a moment.
///
/// Pass it to [`Planner::with_probe`](pmu_plan::Planner::with_probe), so that groups still run when
/// the NMI watchdog or another user holds a counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trial;

impl Probe for Trial {
    fn free_counters(&self, pmu: &PmuInfo, fixed: Option<&Attr>, general: &Attr) -> Option<u32> {
        free_counters(&Linux, pmu, fixed, general)
    }

    fn lacks(&self, generic: &Attr) -> bool {
        matches!(
            open(&Linux, generic, None, None, Start::WhenEnabled),
            Err(Errno::NOENT | Errno::INVAL | Errno::OPNOTSUPP)
        )
    }
}

fn open(
    kernel: &dyn Kernel,
    attr: &Attr,
    cpu: Option<u32>,
    leader: Option<&OwnedFd>,
    start: Start,
) -> Result<OwnedFd> {
    // User mode needs no privilege, and takes the same counters.
    let mut attr = *attr;
    (attr.exclude.user, attr.exclude.kernel, attr.exclude.hv) = (false, true, true);
    let (site, leader) = (Site { cpu, task: Some(0) }, leader.map(AsFd::as_fd));
    kernel.open(&Open {
        attr: &attr,
        site,
        cgroup: None,
        leader,
        start,
        inherit: false,
        read_as_group: false,
    })
}

pub(crate) fn free_counters(
    kernel: &dyn Kernel,
    pmu: &PmuInfo,
    fixed: Option<&Attr>,
    general: &Attr,
) -> Option<u32> {
    // A core type's events run only while this thread is on a core of that type.
    let mut pin = Pin::default();
    let cpu = match &pmu.cpus {
        Some(cpus) => Some(cpus.iter().find(|&cpu| pin.move_to(cpu))?),
        None => None,
    };
    let mut most = MOST_COUNTERS;
    while most > 0 {
        let leader = open(kernel, fixed.unwrap_or(general), cpu, None, Start::WhenEnabled).ok()?;
        let led = usize::from(fixed.is_none());
        let join = |_| open(kernel, general, cpu, Some(&leader), Start::WhenEnabled).ok();
        let members: Vec<_> = (led..most).map_while(join).collect();
        let mut words = [0; 3];
        kernel
            .switch(leader.as_fd(), true)
            .and_then(|()| kernel.read(leader.as_fd(), &mut words))
            .ok()?;
        let (size, [_, _, running]) = (led + members.len(), words);
        if running > 0 {
            return (size > 0).then_some(size as u32);
        }
        most = size.saturating_sub(1);
    }
    None
}
