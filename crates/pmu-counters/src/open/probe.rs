//! Asking the hardware what tables cannot know, by opening events on the calling thread for a moment.
//!
//! How many counters are free depends on the watchdog, the hypervisor and other programs. The planner
//! asks here before it commits to a group.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, PmuInfo, Probe};
use pmu_sysfs::Machine;
use rustix::io::{Errno, Result};

use crate::Missing;
use crate::open::affinity::Pin;
use crate::open::diagnose::Diagnosis;
use crate::sys::kernel::{Kernel, Open, Site, Start, Writes};
use crate::sys::perf::Linux;

/// Answers a planner's questions by opening events on the calling thread for a moment.
///
/// Pass it to [`Planner::with_probe`](pmu_plan::Planner::with_probe), so that groups still run when
/// the NMI watchdog or another user holds a counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trial;

impl Trial {
    /// Why this process cannot count anything at all, if it cannot.
    pub fn obstacle(self, machine: &Machine) -> Option<Missing> {
        let errno = open(&Linux, &Attr::DUMMY, None).err()?;
        Some(Diagnosis::new(&Linux, machine).total_refusal(errno))
    }
}

impl Probe for Trial {
    fn fit(&self, pmu: &PmuInfo, group: &[Attr]) -> Option<usize> {
        fit(&Linux, pmu, group)
    }

    fn lacks(&self, generic: &Attr) -> bool {
        lacks(&Linux, generic)
    }

    fn forbids(&self, event: &Attr) -> bool {
        open(&Linux, event, None).is_err_and(|errno| errno == Errno::ACCESS)
    }
}

pub(crate) fn lacks(kernel: &dyn Kernel, generic: &Attr) -> bool {
    matches!(open(kernel, generic, None), Err(Errno::NOENT | Errno::INVAL | Errno::OPNOTSUPP))
}

/// Opens an event on the calling thread, disabled unless it has a leader.
pub(crate) fn open(kernel: &dyn Kernel, attr: &Attr, leader: Option<&OwnedFd>) -> Result<OwnedFd> {
    // User mode needs no privilege, and takes the same counters.
    let mut attr = *attr;
    attr.exclude.user = false;
    attr.exclude.kernel = true;
    attr.exclude.hv = true;
    let open = |attr: &Attr| {
        kernel.open(&Open {
            attr,
            site: Site { cpu: None, task: Some(0) },
            cgroup: None,
            leader: leader.map(AsFd::as_fd),
            start: Start::WhenEnabled,
            inherit: false,
            read_as_group: false,
            writes: Writes::Nothing,
        })
    };
    match open(&attr) {
        // Apple's PMU cannot count guests, nor can a host whose guests have been given the PMU.
        Err(Errno::OPNOTSUPP) => {
            attr.exclude.guest = true;
            open(&attr)
        }
        opened => opened,
    }
}

/// See [`Probe::fit`].
pub(crate) fn fit(kernel: &dyn Kernel, pmu: &PmuInfo, group: &[Attr]) -> Option<usize> {
    // A core type's events run only while this thread is on a core of that type.
    let mut pin = Pin::default();
    if let Some(cpus) = &pmu.cpus {
        cpus.iter().find(|&cpu| pin.move_to(cpu))?;
    }
    let leader = open(kernel, group.first()?, None).ok()?;
    let mut size = group.len();
    let mut members = Vec::new();
    for (position, attr) in group.iter().enumerate().skip(1) {
        match open(kernel, attr, Some(&leader)) {
            Ok(member) => members.push((position, member)),
            // An event that is refused anyway takes no counter.
            Err(_) if open(kernel, attr, None).is_err() => {}
            Err(_) => {
                size = position;
                break;
            }
        }
    }
    loop {
        let mut words = [0; 3];
        kernel.switch(leader.as_fd(), true).ok()?;
        kernel.read(leader.as_fd(), &mut words).ok()?;
        let [_, _, running] = words;
        if running > 0 {
            return Some(size);
        }
        let Some((position, _closed)) = members.pop() else { return Some(0) };
        kernel.switch(leader.as_fd(), false).ok()?;
        size = position;
    }
}
