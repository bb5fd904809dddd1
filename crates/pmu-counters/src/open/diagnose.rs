//! From the kernel's one-word refusal to its cause.
//!
//! `EACCES` or `EINVAL` can each mean a dozen things. The settings are read, and simpler events tried,
//! until one cause is left that a user can act on.

use std::cell::OnceCell;

use pmu_plan::{Attr, Event, Exclude, Unavailable};
use pmu_sysfs::{Machine, PmuKind, Privileges};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::probe;
use crate::Missing;
use crate::sys::kernel::{Kernel, Site};
use crate::sys::limits;

/// Explains refusals. It reads nothing until there is one.
pub(crate) struct Diagnosis<'m> {
    kernel: &'m dyn Kernel,
    pub(crate) machine: &'m Machine,
    /// How many descriptors it would take to open everything.
    pub(crate) descriptors_needed: u64,
    paranoid: OnceCell<i64>,
    privileges: OnceCell<Privileges>,
    no_pmu: OnceCell<Missing>,
}

fn is_foreign(task: u32) -> bool {
    Pid::from_raw(task.cast_signed()).is_some_and(|pid| test_kill_process(pid) == Err(Errno::PERM))
}

impl<'m> Diagnosis<'m> {
    pub(crate) fn new(kernel: &'m dyn Kernel, machine: &'m Machine) -> Self {
        Self {
            kernel,
            machine,
            descriptors_needed: 0,
            paranoid: OnceCell::new(),
            privileges: OnceCell::new(),
            no_pmu: OnceCell::new(),
        }
    }

    pub(crate) fn paranoid(&self) -> i64 {
        // Where /proc is hidden, the kernel's default is the best guess.
        *self
            .paranoid
            .get_or_init(|| self.machine.kernel_setting("perf_event_paranoid").unwrap_or(2))
    }

    fn privileges(&self) -> Privileges {
        *self.privileges.get_or_init(|| self.machine.privileges().unwrap_or_default())
    }

    pub(crate) fn unavailable(&self, cause: Unavailable) -> Missing {
        match cause {
            Unavailable::NoCorePmu => {
                *self.no_pmu.get_or_init(|| Missing::NoPmu { in_vm: self.machine.is_virtual() })
            }
            other => Missing::Unavailable(other),
        }
    }

    pub(crate) fn needs_kernel_mode(&self) -> Missing {
        Missing::Paranoid { level: self.paranoid(), needed: 1 }
    }

    /// Why `event` was refused as `attr`, on its own.
    pub(crate) fn refusal(&self, errno: Errno, event: &Event, attr: &Attr, site: Site) -> Missing {
        let has_no_pmu = || self.machine.core_pmus().is_ok_and(|cores| cores.len() == 0);
        let is_unknown = matches!(
            errno,
            Errno::NOENT | Errno::NXIO | Errno::NODEV | Errno::OPNOTSUPP | Errno::INVAL
        );
        let is_filtered = attr.exclude != Exclude::default();
        match errno {
            Errno::PERM | Errno::NOSYS if self.is_filtered() => Missing::Seccomp,
            Errno::NOSYS => Missing::NoSystemCall,
            // No privilege would help then, so the permission is not worth mentioning.
            _ if (is_unknown || errno == Errno::ACCESS)
                && event.pmu.kind == PmuKind::Core
                && has_no_pmu() =>
            {
                self.unavailable(Unavailable::NoCorePmu)
            }
            Errno::ACCESS | Errno::PERM => self.denial(event, attr, site),
            Errno::BUSY => Missing::Busy,
            Errno::NOSPC => Missing::NoBreakpointSlot,
            Errno::INVAL if event.cgroup.is_some() && event.pmu.kind == PmuKind::Uncore => {
                Missing::NotPerCgroup
            }
            Errno::INVAL | Errno::OPNOTSUPP if attr.kind == Attr::BREAKPOINT => {
                Missing::BadBreakpoint
            }
            Errno::INVAL | Errno::OPNOTSUPP if attr.precise > 0 => Missing::Precise,
            Errno::INVAL | Errno::OPNOTSUPP
                if is_filtered && (event.pmu.kind != PmuKind::Core || attr.exclude.idle) =>
            {
                Missing::CannotExclude
            }
            Errno::INVAL if attr.kind != Attr::CACHE => Missing::Rejected,
            _ if is_unknown => Missing::UnknownToPmu,
            _ => self.shortage(errno),
        }
    }

    /// Why even the least demanding event was refused.
    pub(crate) fn total_refusal(&self, errno: Errno) -> Missing {
        match errno {
            Errno::ACCESS if self.paranoid() > 2 => {
                Missing::Paranoid { level: self.paranoid(), needed: 2 }
            }
            Errno::ACCESS | Errno::PERM | Errno::NOSYS if self.privileges().seccomp => {
                Missing::Seccomp
            }
            Errno::ACCESS | Errno::PERM => Missing::Denied,
            Errno::NOSYS => Missing::NoSystemCall,
            _ => self.shortage(errno),
        }
    }

    /// Why the least demanding event on a whole CPU was refused.
    pub(crate) fn cpu_refusal(&self, errno: Errno) -> Missing {
        match probe::open(self.kernel, &Attr::DUMMY, None) {
            Err(errno) => self.total_refusal(errno),
            Ok(_) if errno == Errno::ACCESS && self.paranoid() > 0 => {
                Missing::Paranoid { level: self.paranoid(), needed: 0 }
            }
            Ok(_) => self.total_refusal(errno),
        }
    }

    /// Why the least demanding event was refused at `site`.
    pub(crate) fn site_refusal(&self, errno: Errno, site: Site) -> Missing {
        match site.task {
            None => self.cpu_refusal(errno),
            Some(task) if is_foreign(task) => Missing::ForeignTask,
            Some(_) => self.total_refusal(errno),
        }
    }

    /// Why a ring could not be had.
    pub(crate) fn ring_refusal(&self, errno: Errno) -> Missing {
        match probe::open(self.kernel, &Attr::DUMMY, None) {
            Err(errno) => self.total_refusal(errno),
            Ok(_) if errno == Errno::PERM => Missing::LockedMemory,
            Ok(_) => self.shortage(errno),
        }
    }

    /// The cause of a refusal that has nothing to do with the event.
    pub(crate) fn shortage(&self, errno: Errno) -> Missing {
        match errno {
            Errno::MFILE | Errno::NFILE => Missing::TooFewDescriptors {
                limit: limits::descriptors(),
                needed: self.descriptors_needed,
            },
            Errno::SRCH => Missing::TargetGone,
            _ => Missing::Os(errno.raw_os_error()),
        }
    }

    /// Whether a seccomp filter refuses the call itself. Many filters let it through.
    fn is_filtered(&self) -> bool {
        self.privileges().seccomp && probe::open(self.kernel, &Attr::DUMMY, None).is_err()
    }

    fn denial(&self, event: &Event, attr: &Attr, site: Site) -> Missing {
        let (level, privileges) = (self.paranoid(), self.privileges());
        let needed = match site.task {
            None => 0,
            Some(_) if attr.exclude.kernel => 2,
            Some(_) => 1,
        };
        // Above 2, the kernels of Debian and Ubuntu let only CAP_SYS_ADMIN through.
        let is_exempt = privileges.sys_admin || privileges.perfmon && level <= 2;
        match () {
            () if site.task.is_some_and(is_foreign) => Missing::ForeignTask,
            () if level > needed && !is_exempt => Missing::Paranoid { level, needed },
            () if level > 0 && event.any_thread && !is_exempt => Missing::AnyThread { level },
            () if self.is_filtered() => Missing::Seccomp,
            () => Missing::Denied,
        }
    }
}
