//! The one seam to the kernel's counters, behind which tests put refusals and multiplexing.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, OwnedFd};

use pmu_plan::Attr;
use rustix::io::Result;

/// Whom and where a counter counts. No task means every task, and task 0 the calling thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    pub(crate) cpu: Option<u32>,
    pub(crate) task: Option<u32>,
}

/// When a group starts to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    /// As soon as all of its members have joined.
    Now,
    OnExec,
    WhenEnabled,
}

/// The arguments of one `perf_event_open`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Open<'a> {
    pub(crate) attr: &'a Attr,
    pub(crate) site: Site,
    pub(crate) cgroup: Option<BorrowedFd<'a>>,
    pub(crate) leader: Option<BorrowedFd<'a>>,
    pub(crate) start: Start,
    pub(crate) inherit: bool,
    /// A read gives `[members, enabled, running, values..]` instead of `[value, enabled, running]`.
    /// Only leaders have this, so that a member still reads as itself when its group is broken up.
    pub(crate) read_as_group: bool,
}

pub(crate) trait Kernel: Sync {
    fn open(&self, open: &Open<'_>) -> Result<OwnedFd>;
    fn set_filter(&self, counter: BorrowedFd<'_>, filter: &CStr) -> Result<()>;
    fn switch(&self, counter: BorrowedFd<'_>, on: bool) -> Result<()>;
    /// Returns the number of words read, which is 0 for a pinned event that lost its counter.
    fn read(&self, counter: BorrowedFd<'_>, words: &mut [u64]) -> Result<usize>;
}

/// A counter's count and times, since it was opened or over some window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) value: u64,
    pub(crate) enabled: u64,
    pub(crate) running: u64,
}

impl Sample {
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// What the count would be had the event been on a counter whenever it was enabled.
    pub(crate) fn scaled(self) -> u64 {
        if self.running == 0 || self.running >= self.enabled {
            return self.value;
        }
        let estimate = u128::from(self.value) * u128::from(self.enabled) / u128::from(self.running);
        estimate.try_into().unwrap_or(u64::MAX)
    }
}
