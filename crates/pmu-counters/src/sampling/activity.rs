//! What a sampler reports, and whom it reports to.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use pmu_plan::EventId;
use pmu_sysfs::Mapping;
use rustc_hash::FxHashMap;

use crate::ring::record::Record;
pub use crate::ring::record::{Mode, Task};

/// Something that a sampled task did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity<'a> {
    /// An event has happened `period` more times, the last of them at `address`.
    Sample {
        /// The event.
        event: EventId,
        /// The CPU.
        cpu: u32,
        /// The task. An idle CPU, and a task outside this pid namespace, have the id 0.
        task: Task,
        /// Whose code it was.
        mode: Mode,
        /// The instruction.
        address: u64,
        /// How many occurrences the sample stands for, while its event had a counter.
        period: u64,
    },
    /// A process has mapped code.
    Map {
        /// The process.
        pid: u32,
        /// The code.
        mapping: Mapping,
        /// When, by `CLOCK_MONOTONIC`.
        time: Duration,
    },
    /// A thread or a process has started.
    Fork {
        /// The new one.
        task: Task,
        /// The one that started it.
        parent: Task,
    },
    /// A thread has a new name.
    Name {
        /// The thread.
        task: Task,
        /// The name.
        name: &'a [u8],
        /// Its process has executed another program, and so has no mappings left.
        is_exec: bool,
    },
    /// A thread has exited.
    Exit(Task),
    /// Records of mappings and tasks have been lost.
    Gap,
}

/// Takes a sampler's activity in the order of time, on a thread of the sampler's own.
pub trait Sink: Send + 'static {
    /// The next thing that happened. A sink that takes long makes the kernel drop samples.
    fn take(&mut self, activity: Activity<'_>);
}

/// Turns records into activity.
#[derive(Default)]
pub(super) struct Decoder {
    /// By the id of a counter, its event and its CPU.
    pub(super) counters: FxHashMap<u64, (EventId, u32)>,
    pub(super) lost_samples: u64,
    pub(super) has_gaps: bool,
    pub(super) was_throttled: bool,
}

impl Decoder {
    pub(super) fn decode<'a>(
        &mut self,
        record: Record<'a>,
        has_samples: bool,
    ) -> Option<Activity<'a>> {
        Some(match record {
            Record::Sample { lead: address, task, mode, rest: &[id, period, ..], .. } => {
                let &(event, cpu) = self.counters.get(&id)?;
                Activity::Sample { event, cpu, task, mode, address, period }
            }
            Record::Map { task, time, place: &[start, length, offset, device, inode], path } => {
                let mapping = Mapping {
                    addresses: start..start.saturating_add(length),
                    offset,
                    device: zerocopy::transmute!(device),
                    inode,
                    path: OsStr::from_bytes(path).into(),
                };
                Activity::Map { pid: task.pid, mapping, time: Duration::from_nanos(time) }
            }
            Record::Fork { task, parent } => Activity::Fork { task, parent },
            Record::Name { task, name, is_exec, .. } => Activity::Name { task, name, is_exec },
            Record::Exit { task, .. } => Activity::Exit(task),
            Record::Lost { records } if has_samples => {
                self.lost_samples = self.lost_samples.saturating_add(records);
                return None;
            }
            Record::Lost { .. } => {
                self.has_gaps = true;
                Activity::Gap
            }
            Record::Throttle => {
                self.was_throttled = true;
                return None;
            }
            _ => return None,
        })
    }
}
