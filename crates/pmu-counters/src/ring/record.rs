//! The records of a ring buffer, parsed from its words.
//!
//! Every event that writes to one of our rings has `sample_id_all`, and samples its id, task and time.
//! So a sample starts with those, and any other record ends with them. See "MMAP layout" in
//! [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html).

use perf_event_open_sys::bindings as abi;
use zerocopy::{IntoBytes, transmute};

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

impl Task {
    /// The id of an idle CPU, and of any task outside this pid namespace.
    pub(crate) const IDLE: u32 = 0;
    /// The id of a task that has exited and given up its own, but is still running.
    pub(crate) const RELEASED: u32 = u32::MAX;

    #[inline(always)]
    fn of(word: u64) -> Self {
        let [pid, tid]: [u32; 2] = transmute!(word);
        Self { pid, tid }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record<'a> {
    /// `rest` has whatever else the event `id` samples.
    Sample {
        id: u64,
        task: Task,
        rest: &'a [u64],
    },
    /// What a group counted of a thread that has exited.
    Read {
        task: Task,
        counts: &'a [u64],
    },
    Fork {
        task: Task,
        parent: u32,
    },
    Exit {
        task: Task,
    },
    Name {
        task: Task,
        name: &'a [u8],
        is_exec: bool,
    },
    /// A cgroup has been made. The path is from the root of its hierarchy.
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    /// The ring was full, and records were dropped.
    Lost,
    /// The kernel has stopped a group for sampling too often, or has started it again.
    Throttle,
    Other,
}

/// A group's times and the values of its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupCounts<'a> {
    pub(crate) enabled: u64,
    pub(crate) running: u64,
    pub(crate) values: &'a [u64],
}

impl<'a> GroupCounts<'a> {
    /// Those at the start of `words`, and the words after them.
    #[inline(always)]
    pub(crate) fn split(words: &'a [u64]) -> Option<(Self, &'a [u64])> {
        let &[members, enabled, running, ref rest @ ..] = words else { return None };
        let (values, rest) = rest.split_at_checked(members.try_into().ok()?)?;
        Some((Self { enabled, running, values }, rest))
    }

    /// The same of a group that is sampled without its times, since its member at `clock` counts them.
    #[inline(always)]
    pub(crate) fn split_with_clock(words: &'a [u64], clock: usize) -> Option<(Self, &'a [u64])> {
        let (&members, rest) = words.split_first()?;
        let (values, rest) = rest.split_at_checked(members.try_into().ok()?)?;
        let time = *values.get(clock)?;
        Some((Self { enabled: time, running: time, values }, rest))
    }
}

/// The fields of `perf_event_header`, and the words that follow it.
struct Frame<'a> {
    kind: u32,
    misc: u16,
    body: &'a [u64],
}

impl<'a> Frame<'a> {
    /// The first of `words`, unless that is cut off or has no length.
    #[inline(always)]
    fn first(words: &'a [u64]) -> Option<Self> {
        let [kind, rest]: [u32; 2] = transmute!(*words.first()?);
        let [misc, size]: [u16; 2] = transmute!(rest);
        Some(Self { kind, misc, body: words.get(1..usize::from(size / 8))? })
    }
}

fn text(words: &[u64]) -> &[u8] {
    words.as_bytes().split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The time of the first record of `words`, and how many words it takes.
#[inline(always)]
pub(crate) fn peek(words: &[u64]) -> Option<(u64, usize)> {
    let Frame { kind, body, .. } = Frame::first(words)?;
    let time = match (kind, body) {
        (abi::PERF_RECORD_SAMPLE, [_, _, time, ..]) | (_, [.., time, _]) => *time,
        _ => 0,
    };
    Some((time, 1 + body.len()))
}

impl<'a> Record<'a> {
    /// The first record of `words`. One that is too short for its kind is `Other`.
    #[inline(always)]
    pub(crate) fn first(words: &'a [u64]) -> Self {
        let Some(Frame { kind, misc, body }) = Frame::first(words) else { return Self::Other };
        let pair = |word: u64| -> [u32; 2] { transmute!(word) };
        match (kind, body) {
            (abi::PERF_RECORD_SAMPLE, [id, task, _time, rest @ ..]) => {
                Self::Sample { id: *id, task: Task::of(*task), rest }
            }
            (abi::PERF_RECORD_READ, [task, counts @ .., _, _, _]) => {
                Self::Read { task: Task::of(*task), counts }
            }
            (abi::PERF_RECORD_FORK, &[pids, tids, ..]) => {
                let [tid, parent] = pair(tids);
                Self::Fork { task: Task { pid: pair(pids)[0], tid }, parent }
            }
            (abi::PERF_RECORD_EXIT, &[pids, tids, ..]) => {
                Self::Exit { task: Task { pid: pair(pids)[0], tid: pair(tids)[0] } }
            }
            (abi::PERF_RECORD_COMM, [task, name @ .., _, _, _]) => {
                let is_exec = u32::from(misc) & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
                Self::Name { task: Task::of(*task), name: text(name), is_exec }
            }
            (abi::PERF_RECORD_CGROUP, [id, path @ .., _, _, _]) => {
                Self::Cgroup { id: *id, path: text(path) }
            }
            (abi::PERF_RECORD_LOST, _) => Self::Lost,
            (abi::PERF_RECORD_THROTTLE | abi::PERF_RECORD_UNTHROTTLE, _) => Self::Throttle,
            _ => Self::Other,
        }
    }
}
