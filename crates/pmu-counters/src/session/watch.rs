//! Noticing that tasks have exited, through [pidfd_open(2)](https://man7.org/linux/man-pages/man2/pidfd_open.2.html)
//! where the kernel has it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use pmu_sysfs::Machine;
use rustix::event::PollFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::Target;
use crate::cancel::is_ready;

/// A descriptor that is readable once a process has exited. Kernels before 5.3 have none.
pub(super) fn exit_of(pid: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::empty()).ok()
}

/// The tasks that are still to exit. The last one is watched until it has, and then the next.
pub(super) struct Watch {
    ids: Vec<u32>,
    whole_processes: bool,
    /// Readable once the last of `ids` has exited. Threads have none.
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
        self.exited = self.ids.last().filter(|_| self.whole_processes).and_then(|&id| exit_of(id));
    }

    /// What to wait on. Without it, [`Watch::all_gone`] must be asked from time to time.
    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.exited.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn all_gone(&mut self, machine: &Machine) -> bool {
        while let Some(&id) = self.ids.last() {
            let is_alive = match &self.exited {
                Some(fd) => !is_ready(fd, PollFlags::IN),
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
