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

/// When a group is sampled, and what its samples have besides its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sampling {
    pub(crate) period: u64,
    pub(crate) with_times: bool,
    /// The id of each member, after its count.
    pub(crate) with_ids: bool,
    pub(crate) with_cgroup: bool,
    /// The fields of a tracepoint.
    pub(crate) with_fields: bool,
}

impl Sampling {
    /// At each event, with the times alone.
    pub(crate) const EACH: Self = Self {
        period: 1,
        with_times: true,
        with_ids: false,
        with_cgroup: false,
        with_fields: false,
    };
}

/// What an event writes to a ring buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Writes {
    #[default]
    Nothing,
    /// Nothing, but it is in a group that is sampled, which must all use one clock.
    NothingButIsSampled,
    /// The task and the counts of its group.
    Samples(Sampling),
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
