//! Noticing that the tasks which were attached to have exited.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use pmu_sysfs::Machine;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::Target;

/// The tasks that are still to exit. The last one is watched until it has, and then the next.
pub(super) struct Watch {
    ids: Vec<u32>,
    whole_processes: bool,
    /// Readable once the last of `ids` has exited. Threads, and kernels before 5.3, have none.
    exited: Option<OwnedFd>,
}

impl Watch {
    pub(super) fn new(target: &Target) -> Option<Self> {
        let (Target::Processes(ids) | Target::Threads(ids)) = target else { return None };
        let mut watch = Self {
            ids: ids.clone(),
            whole_processes: matches!(target, Target::Processes(_)),
            exited: None,
        };
        watch.watch_last();
        Some(watch)
    }

    fn watch_last(&mut self) {
        let pid = self
            .ids
            .last()
            .filter(|_| self.whole_processes)
            .and_then(|&id| Pid::from_raw(id.cast_signed()));
        self.exited = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    }

    /// What to wait on. Without it, [`Watch::all_gone`] must be asked from time to time.
    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.exited.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn all_gone(&mut self, machine: &Machine) -> bool {
        while let Some(&id) = self.ids.last() {
            let is_alive = match &self.exited {
                Some(fd) => {
                    poll(&mut [PollFd::new(fd, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
                }
                None if self.whole_processes => machine.is_process_alive(id),
                None => machine.is_alive(id),
            };
            if is_alive {
                return false;
            }
            self.ids.pop();
            self.watch_last();
        }
        true
    }
}
