//! The records of a ring buffer, parsed from its words.
//!
//! Every event that writes to one of our rings has `sample_id_all`, and samples its id, task and time.
//! So a sample starts with one word, its task and its time, and any other record ends with those three. See "MMAP layout" in
//! [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html).

use perf_event_open_sys::bindings as abi;
use zerocopy::{IntoBytes, transmute};

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
}

/// Whose code a CPU was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A program's.
    User,
    /// The kernel's.
    Kernel,
    /// A guest's or a hypervisor's.
    Other,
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
    /// `lead` is the address if the event samples that, and otherwise its id. `rest` has whatever else it samples.
    Sample {
        lead: u64,
        task: Task,
        time: u64,
        mode: Mode,
        rest: &'a [u64],
    },
    /// What a group counted of a thread that has exited.
    Read {
        task: Task,
        counts: &'a [u64],
    },
    Fork {
        task: Task,
        parent: Task,
    },
    Exit {
        task: Task,
        time: u64,
    },
    /// Code has been mapped. `place` is its address, length, offset, device and inode.
    Map {
        task: Task,
        time: u64,
        place: &'a [u64],
        path: &'a [u8],
    },
    Name {
        task: Task,
        time: u64,
        name: &'a [u8],
        is_exec: bool,
    },
    /// A cgroup has been made. The path is from the root of its hierarchy.
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    /// The ring was full, and records were dropped.
    Lost {
        records: u64,
    },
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
            (abi::PERF_RECORD_SAMPLE, &[lead, task, time, ref rest @ ..]) => {
                let mode = match u32::from(misc) & abi::PERF_RECORD_MISC_CPUMODE_MASK {
                    abi::PERF_RECORD_MISC_USER => Mode::User,
                    abi::PERF_RECORD_MISC_KERNEL => Mode::Kernel,
                    _ => Mode::Other,
                };
                Self::Sample { lead, task: Task::of(task), time, mode, rest }
            }
            (abi::PERF_RECORD_MMAP2, &[task, _, _, _, _, _, _, _, ref path @ .., _, time, _]) => {
                Self::Map { task: Task::of(task), time, place: &body[1..6], path: text(path) }
            }
            (abi::PERF_RECORD_READ, [task, counts @ .., _, _, _]) => {
                Self::Read { task: Task::of(*task), counts }
            }
            (abi::PERF_RECORD_FORK, &[pids, tids, ..]) => {
                let [task, parent] =
                    [0, 1].map(|whose| Task { pid: pair(pids)[whose], tid: pair(tids)[whose] });
                Self::Fork { task, parent }
            }
            (abi::PERF_RECORD_EXIT, &[pids, tids, .., time, _]) => {
                Self::Exit { task: Task { pid: pair(pids)[0], tid: pair(tids)[0] }, time }
            }
            (abi::PERF_RECORD_COMM, [task, name @ .., _, time, _]) => {
                let is_exec = u32::from(misc) & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
                Self::Name { task: Task::of(*task), time: *time, name: text(name), is_exec }
            }
            (abi::PERF_RECORD_CGROUP, [id, path @ .., _, _, _]) => {
                Self::Cgroup { id: *id, path: text(path) }
            }
            (abi::PERF_RECORD_LOST, _) => Self::Lost { records: body.get(1).copied().unwrap_or(0) },
            (abi::PERF_RECORD_THROTTLE | abi::PERF_RECORD_UNTHROTTLE, _) => Self::Throttle,
            _ => Self::Other,
        }
    }
}
