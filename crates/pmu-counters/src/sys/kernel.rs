//! The one seam to the kernel's counters, behind which tests put refusals and multiplexing.
//!
//! Everything above this trait is safe code that can run against a scripted kernel.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, OwnedFd};

use pmu_plan::Attr;
pub(crate) use pmu_readings::{Sample, Site};
use rustix::io::Result;

/// When a group starts to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    /// As soon as all of its members have joined.
    Now,
    OnExec,
    WhenEnabled,
}

/// What an event writes to a ring buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Writes {
    #[default]
    Nothing,
    /// Nothing, but it is in a group that is sampled, which must all use one clock.
    NothingButIsSampled,
    /// After so many events: the task, the counts of its group and, if asked, their times, the
    /// cgroup, and the fields of a tracepoint.
    Samples { period: u64, with_times: bool, with_cgroup: bool, with_fields: bool },
    /// The instruction and the task, about so many times a second or else at each event.
    Addresses { frequency: Option<u32> },
    /// The code that tasks map, and tasks that fork, are renamed or exit.
    MappingsAndTasks,
    /// What its group counted of a child, when that exits.
    CountsAtExit,
    /// It has the ring, and wakes the reader after so many bytes. It may record tasks that fork, are
    /// renamed or exit, and cgroups that are made.
    Ring { wake_after: u32, tasks: bool, cgroups: bool },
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
    pub(crate) writes: Writes,
}

pub(crate) trait Kernel: Sync {
    fn open(&self, open: &Open<'_>) -> Result<OwnedFd>;
    fn set_filter(&self, counter: BorrowedFd<'_>, filter: &CStr) -> Result<()>;
    fn switch(&self, counter: BorrowedFd<'_>, on: bool) -> Result<()>;
    /// Returns the number of words read, which is 0 for a pinned event that lost its counter.
    fn read(&self, counter: BorrowedFd<'_>, words: &mut [u64]) -> Result<usize>;
}
