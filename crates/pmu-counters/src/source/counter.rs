//! One open counter, and the part of its count that is wanted.
//!
//! The kernel's value only grows. A counter remembers it at the bounds of each window, with any trouble
//! in between, so that a failed read spoils only the windows that it touches.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::EventId;

use super::attribution::Trigger;
use super::residency::Witness;
use super::{Marks, Window};
use crate::Missing;
use crate::sys::kernel::{Kernel, Sample};

/// What a counter is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Count(EventId),
    /// It keeps its place in a group at a site where another counter already counts the same.
    Passenger(EventId),
    Witness(Witness),
    /// It writes the counts of its group to a ring, and may count the same event as it samples on.
    Sampler(Trigger, Option<EventId>),
}

impl Purpose {
    pub(super) fn is_sampler(self) -> bool {
        matches!(self, Self::Sampler(..))
    }

    pub(super) fn event(self) -> Option<EventId> {
        match self {
            Self::Count(event) | Self::Passenger(event) => Some(event),
            Self::Sampler(_, event) => event,
            Self::Witness(_) => None,
        }
    }
}

/// What a counter has counted up to one moment, and whether that can be trusted.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) sample: Sample,
    /// How many times a part of the count has been lost for good.
    gaps: u32,
    /// The counter could not be read at this moment, so `sample` is from an earlier one.
    is_stale: bool,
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
    pub(super) marks: Marks<Mark>,
    /// The cause of the latest gap or stale mark.
    trouble: Missing,
}

impl Counter {
    pub(super) fn new(fd: OwnedFd, purpose: Purpose) -> Self {
        Self {
            fd,
            purpose,
            is_wanted: false,
            raw: Sample::default(),
            marks: Marks::default(),
            trouble: Missing::Disabled,
        }
    }

    /// What it counted in a window. Trouble spoils only the windows that it touches.
    #[inline]
    pub(super) fn over(&self, window: Window) -> Result<Sample, Missing> {
        let (start, end) = self.marks.bounds(window);
        if start.is_stale || end.is_stale || start.gaps != end.gaps {
            return Err(self.trouble);
        }
        Ok(end.sample.since(start.sample))
    }

    /// What the latest read gave.
    pub(super) fn latest(&self) -> Result<Sample, Missing> {
        if self.marks.now.is_stale { Err(self.trouble) } else { Ok(self.raw) }
    }

    /// Records that a part of the count is gone.
    pub(super) fn lose(&mut self, why: Missing) {
        self.marks.now.gaps += 1;
        self.trouble = why;
    }

    /// Carries on with a new counter in the kernel, which starts from zero.
    pub(super) fn replace(&mut self, fd: OwnedFd) {
        self.fd = fd;
        self.raw = Sample::default();
        self.marks.now.is_stale = false;
    }

    /// Takes a counter that the kernel has discarded as standing still from now on.
    pub(super) fn freeze(&mut self) {
        self.marks.now.is_stale = false;
    }

    fn advance(&mut self, read: Result<Sample, Missing>) {
        self.marks.now.is_stale = read.is_err();
        match read {
            Ok(raw) => {
                let added = raw.since(std::mem::replace(&mut self.raw, raw));
                if self.is_wanted {
                    self.marks.now.sample.add(added);
                }
            }
            // The kernel counts on, so a later read makes up for this one.
            Err(why @ Missing::Unread(_)) => self.trouble = why,
            Err(why) => self.lose(why),
        }
    }
}

/// Reads a group into its counters.
pub(super) fn read_group(
    kernel: &dyn Kernel,
    members: &mut [Counter],
    as_group: bool,
    words: &mut [u64],
) {
    read_members(kernel, members, as_group, words, |_, member, sample| member.advance(sample));
}

/// Gives `each` the position and the sample of every member. With `as_group`, the leader gives the
/// values of all.
#[inline(always)]
pub(super) fn read_members<K: Kernel + ?Sized>(
    kernel: &K,
    members: &mut [Counter],
    as_group: bool,
    words: &mut [u64],
    mut each: impl FnMut(usize, &mut Counter, Result<Sample, Missing>),
) {
    let unread = |errno: rustix::io::Errno| Missing::Unread(errno.raw_os_error());
    let read = kernel.read(members[0].fd.as_fd(), words).map(|count| &words[..count]);
    let (enabled, running, values) = match read {
        Ok([_, enabled, running, values @ ..]) if as_group && values.len() == members.len() => {
            (*enabled, *running, values)
        }
        // The group has been broken up, as when its CPU goes offline.
        Ok([_, enabled, running, value, ..]) if as_group => {
            (*enabled, *running, std::slice::from_ref(value))
        }
        Ok([value, enabled, running]) if !as_group => {
            (*enabled, *running, std::slice::from_ref(value))
        }
        failed => {
            let why = failed.map_or_else(unread, |_| Missing::Evicted);
            return members
                .iter_mut()
                .enumerate()
                .for_each(|(at, member)| each(at, member, Err(why)));
        }
    };
    for (at, member) in members.iter_mut().enumerate() {
        if let Some(&value) = values.get(at) {
            each(at, member, Ok(Sample { value, enabled, running }));
            continue;
        }
        let mut own = [0; 3];
        let read = kernel.read(member.fd.as_fd(), &mut own).map_err(unread);
        let [value, enabled, running] = own;
        // A topdown event that is parted from `slots` reads as nothing.
        let sample = read.and_then(|count| match count {
            0 => Err(Missing::LostWithCpu),
            _ => Ok(Sample { value, enabled, running }),
        });
        each(at, member, sample);
    }
}
