//! One open counter, and the part of its count that is wanted.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::EventId;
use rustix::io::Errno;

use super::residency::Witness;
use super::{Marks, Window};
use crate::Missing;
use crate::kernel::{Kernel, Sample};

/// A child's copy of a group differs from the group only while it forks or exits.
const GROUP_READ_TRIES: usize = 1000;

/// What a counter is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Count {
        event: EventId,
        cell: usize,
        is_level: bool,
    },
    /// It keeps its place in a group at a site where another counter already counts the same.
    Passenger(EventId),
    Witness(Witness),
}

impl Purpose {
    pub(super) fn event(self) -> Option<EventId> {
        match self {
            Self::Count { event, .. } | Self::Passenger(event) => Some(event),
            Self::Witness(_) => None,
        }
    }
}

/// A counter on a task is never switched off in the kernel: a child that is forked at that moment
/// keeps the old state, and can hand it back to its parent. It runs on, and is read instead.
pub(super) struct Counter {
    pub(super) fd: OwnedFd,
    pub(super) purpose: Purpose,
    /// Whether what it counts now is wanted.
    pub(super) is_wanted: bool,
    /// What the kernel last said.
    pub(super) raw: Sample,
    /// What it has counted while it was wanted.
    pub(super) marks: Marks<Sample>,
    pub(super) lost: Option<Missing>,
}

impl Counter {
    pub(super) fn new(fd: OwnedFd, purpose: Purpose) -> Self {
        Self {
            fd,
            purpose,
            is_wanted: false,
            raw: Sample::default(),
            marks: Marks::default(),
            lost: None,
        }
    }

    pub(super) fn over(&self, window: Window) -> Sample {
        let (start, end) = self.marks.bounds(window);
        end.since(start)
    }

    fn advance(&mut self, raw: Sample) {
        let added = raw.since(std::mem::replace(&mut self.raw, raw));
        if self.is_wanted {
            let now = &mut self.marks.now;
            now.value = now.value.saturating_add(added.value);
            now.enabled = now.enabled.saturating_add(added.enabled);
            now.running = now.running.saturating_add(added.running);
        }
    }
}

/// Reads every member of a group.
pub(super) fn read_group(
    kernel: &dyn Kernel,
    members: &mut [Counter],
    as_group: bool,
    words: &mut [u64],
) {
    let mut done = 0;
    while done < members.len() {
        // A group that has been broken up, as when its CPU goes offline, reads one member at a time.
        done += read_first(kernel, &mut members[done..], as_group, words);
    }
}

/// Reads the first of `members`, and returns how many of them that gave values for.
fn read_first(
    kernel: &dyn Kernel,
    members: &mut [Counter],
    as_group: bool,
    words: &mut [u64],
) -> usize {
    let mut attempts = (0..GROUP_READ_TRIES).map(|attempt| {
        if attempt > 0 {
            std::thread::yield_now();
        }
        kernel.read(members[0].fd.as_fd(), words)
    });
    let result = attempts.find(|result| *result != Err(Errno::CHILD)).unwrap_or(Err(Errno::CHILD));
    let (enabled, running, values) = match result.map(|count| &words[..count]) {
        Ok([_, enabled, running, values @ ..])
            if as_group && (1..=members.len()).contains(&values.len()) =>
        {
            (enabled, running, values)
        }
        Ok([value, enabled, running]) if !as_group => {
            (enabled, running, std::slice::from_ref(value))
        }
        failed => {
            let why =
                failed.map_or_else(|errno| Missing::Os(errno.raw_os_error()), |_| Missing::Evicted);
            let affected = if as_group { members.len() } else { 1 };
            members[..affected].iter_mut().for_each(|member| member.lost = Some(why));
            return affected;
        }
    };
    for (member, &value) in members.iter_mut().zip(values) {
        member.advance(Sample { value, enabled: *enabled, running: *running });
    }
    values.len()
}
