//! Facts about the calling thread and its process.
//!
//! Contract: these calls write only to the outputs that they are given.

use super::process::usage_of;
use crate::Usage;

/// Whose resource usage to take.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Whose {
    Thread,
    Process,
}

pub(crate) fn usage(whose: Whose) -> Usage {
    let who = match whose {
        Whose::Thread => libc::RUSAGE_THREAD,
        Whose::Process => libc::RUSAGE_SELF,
    };
    let mut raw = std::mem::MaybeUninit::zeroed();
    // SAFETY: all zeroes is a valid `rusage`. With these arguments the call cannot fail.
    usage_of(&unsafe {
        libc::getrusage(who, raw.as_mut_ptr());
        raw.assume_init()
    })
}

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid().cast_unsigned()
}

/// Whether this process has privileges that its caller lacks, as from file capabilities.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
