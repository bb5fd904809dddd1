//! The events that have the same name on every machine.
//!
//! These are the hardware, cache and software events of
//! [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html), and perf's
//! own times and constants. They need no table, so they work on a CPU that no catalog knows.

use pmu_expr::Literal;

use crate::Attr;

/// What is measured without a counter. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Tool {
    /// `duration_time`.
    Duration,
    /// `user_time`.
    UserTime,
    /// `system_time`.
    SystemTime,
    /// `calls`: the calls of a function, under [`Basis::Calls`](crate::Basis::Calls).
    Calls,
    /// `abandoned_calls`: those that were left by an exception or a `longjmp`, and are in no other row.
    AbandonedCalls,
    /// `duration_min` to `duration_max`: the time that this percentage of the calls took at most.
    CallDuration(u8),
}

pub(crate) const CALL_TOOLS: [(Tool, &str); 6] = [
    (Tool::Calls, "calls"),
    (Tool::AbandonedCalls, "abandoned_calls"),
    (Tool::CallDuration(0), "duration_min"),
    (Tool::CallDuration(50), "duration_median"),
    (Tool::CallDuration(99), "duration_p99"),
    (Tool::CallDuration(100), "duration_max"),
];

/// What a generic name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Generic {
    /// A hardware or cache event, by type and config, which each core PMU maps to its own.
    Core(u32, u64),
    Software(u64),
    Tool(Tool),
    Constant(Literal),
}

/// An event's names, the usual one first, and what it counts.
pub(crate) type Named = (&'static [&'static str], &'static str);

/// The `PERF_COUNT_HW_*` events. The position of each is its config.
pub(crate) const HARDWARE: [Named; 10] = [
    (&["cpu-cycles", "cycles"], "Cycles of the core's clock while it is not halted"),
    (&["instructions"], "Instructions that retired"),
    (&["cache-references"], "Accesses to a cache that the driver picks, often the last level"),
    (&["cache-misses"], "Misses of the cache that cache-references counts"),
    (&["branches", "branch-instructions"], "Branch instructions that retired"),
    (&["branch-misses"], "Branches that were mispredicted"),
    (&["bus-cycles"], "Cycles of the bus clock"),
    (
        &["stalled-cycles-frontend", "idle-cycles-frontend"],
        "Cycles in which the front end supplied nothing",
    ),
    (
        &["stalled-cycles-backend", "idle-cycles-backend"],
        "Cycles in which the back end accepted nothing",
    ),
    (&["ref-cycles"], "Unhalted cycles of a clock whose rate does not follow the core's"),
];

/// The `PERF_COUNT_SW_*` events. The position of each is its config.
pub(crate) const SOFTWARE: [Named; 12] = [
    (&["cpu-clock"], "Time that passed on the CPU while counting"),
    (&["task-clock"], "Time for which the task was running"),
    (&["page-faults", "faults"], "Page faults of any kind"),
    (&["context-switches", "cs"], "Times that a CPU switched away from the task"),
    (&["cpu-migrations", "migrations"], "Times that the task moved to another CPU"),
    (&["minor-faults"], "Page faults that needed no I/O"),
    (&["major-faults"], "Page faults that waited for I/O"),
    (&["alignment-faults"], "Unaligned accesses that the kernel completed"),
    (&["emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy"], "Nothing: a placeholder that always reads 0"),
    (&["bpf-output"], "The channel on which BPF programs send samples; it counts nothing"),
    (&["cgroup-switches"], "Context switches to a task of another cgroup"),
];

pub(crate) const TOOLS: [(Tool, Named); 3] = [
    (Tool::Duration, (&["duration_time"], "Wall-clock time, in nanoseconds")),
    (Tool::UserTime, (&["user_time"], "CPU time in user mode, in nanoseconds")),
    (Tool::SystemTime, (&["system_time"], "CPU time in the kernel, in nanoseconds")),
];

const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// The constants that are events too. `#slots` is not: `slots` is Intel's counter.
pub(crate) fn constants() -> impl Iterator<Item = Literal> {
    Literal::ALL.into_iter().filter(|&literal| literal != Literal::Slots)
}

impl Generic {
    pub(crate) const CYCLES: Self = Self::Core(Attr::HARDWARE, 0);
    pub(crate) const INSTRUCTIONS: Self = Self::Core(Attr::HARDWARE, 1);
    pub(crate) const REF_CYCLES: Self = Self::Core(Attr::HARDWARE, 9);

    /// The event called `name`, in any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        let position = |table: &[Named]| {
            let found = table.iter().position(|(names, _)| names.iter().any(|known| is(known)));
            found.map(|at| at as u64)
        };
        (position(&HARDWARE).map(|config| Self::Core(Attr::HARDWARE, config)))
            .or_else(|| position(&SOFTWARE).map(Self::Software))
            .or_else(|| {
                TOOLS.iter().find(|(_, (names, _))| is(names[0])).map(|tool| Self::Tool(tool.0))
            })
            .or_else(|| constants().find(|literal| is(literal.name())).map(Self::Constant))
            .or_else(|| cache_config(name).map(|config| Self::Core(Attr::CACHE, config)))
    }
}

/// Takes one of `words` off the front of `text`, with the dash after it. The longest wins.
fn take<'a>(text: &'a str, words: &[&[&str]]) -> Option<(u64, &'a str)> {
    let after = |word: &str| {
        let (head, rest) = text.split_at_checked(word.len())?;
        let next = rest.strip_prefix('-').filter(|next| !next.is_empty());
        next.or(rest.is_empty().then_some(rest)).filter(|_| head.eq_ignore_ascii_case(word))
    };
    let found = words.iter().zip(0..).flat_map(|(spellings, index)| {
        spellings.iter().filter_map(move |word| Some((index, after(word)?)))
    });
    found.min_by_key(|(_, rest)| rest.len())
}

fn cache_config(name: &str) -> Option<u64> {
    let (cache, rest) = take(name, &CACHES)?;
    let (operation, rest) = take(rest, &OPERATIONS).unwrap_or((0, rest));
    let (result, rest) = take(rest, &RESULTS).unwrap_or((0, rest));
    (rest.is_empty() && supports(cache, operation)).then_some(cache | operation << 8 | result << 16)
}

/// Nothing is stored to the instruction cache, and the iTLB and the branch unit are only read.
fn supports(cache: u64, operation: u64) -> bool {
    !matches!((cache, operation), (1, 1) | (4 | 5, 1 | 2))
}

/// The usual name of every cache event.
pub(crate) fn cache_names() -> impl Iterator<Item = String> {
    let pairs =
        (0..CACHES.len()).flat_map(|cache| (0..OPERATIONS.len()).map(move |op| (cache, op)));
    pairs.filter(|&(cache, op)| supports(cache as u64, op as u64)).flat_map(|(cache, op)| {
        let cache = CACHES[cache][0];
        let op = OPERATIONS[op];
        [format!("{cache}-{}", op[1]), format!("{cache}-{}-misses", op[0])]
    })
}

/// Every generic name, with the cache events in their usual spelling only.
pub(crate) fn all_names() -> impl Iterator<Item = String> {
    let tables = HARDWARE.iter().chain(&SOFTWARE).chain(TOOLS.iter().map(|(_, named)| named));
    let plain =
        tables.flat_map(|(names, _)| names.iter().copied()).chain(constants().map(Literal::name));
    plain.map(str::to_owned).chain(cache_names())
}
