//! Running on one CPU for a while.
//!
//! A call about another CPU's counter interrupts that CPU and waits for it. For many calls it is
//! cheaper to move there first.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Moves the calling thread from CPU to CPU, and back to where it may run when dropped.
#[derive(Default)]
pub(crate) struct Pin {
    original: Option<CpuSet>,
}

impl Pin {
    /// A move costs about as much as this many calls that interrupt another CPU.
    pub(crate) const WORTH_CALLS: usize = 8;

    /// Says whether the move was allowed.
    pub(crate) fn move_to(&mut self, cpu: u32) -> bool {
        self.original = self.original.take().or_else(|| sched_getaffinity(None).ok());
        let mut only = CpuSet::new();
        self.original.is_some() && (cpu as usize) < CpuSet::MAX_CPU && {
            only.set(cpu as usize);
            sched_setaffinity(None, &only).is_ok()
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(original) = &self.original {
            // It fails only if all of those CPUs have gone, and then there is nowhere to return to.
            let _ = sched_setaffinity(None, original);
        }
    }
}
