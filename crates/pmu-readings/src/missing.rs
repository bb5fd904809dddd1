//! Why a value is missing or needs a second look, and what to do about it.
//!
//! A value that is not there is never shown as 0. It has one of these causes, each with its own words
//! and, where there is one, its cure.

use std::io;

use pmu_plan::Unavailable;

/// Why an event or metric has no value. It displays as the cause; [`Missing::cure`] has the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Missing {
    #[error("{}", if *in_vm { "this virtual machine has no PMU, so there are no hardware counters" } else { "the kernel has no PMU driver for this CPU, so there are no hardware counters" })]
    NoPmu { in_vm: bool },
    #[error(transparent)]
    Unavailable(Unavailable),
    #[error("the PMU of this machine has no such event")]
    UnknownToPmu,
    #[error("kernel.perf_event_paranoid is {level}, which forbids {}", forbidden(*needed))]
    Paranoid { level: i64, needed: i64 },
    #[error("it counts both threads of a core, which kernel.perf_event_paranoid {level} forbids")]
    AnyThread { level: i64 },
    #[error("a seccomp filter, as containers have, refuses perf_event_open")]
    Seccomp,
    #[error("this kernel was built without perf events")]
    NoSystemCall,
    #[error("the target belongs to another user")]
    ForeignTask,
    #[error("the kernel denied access although perf_event_paranoid allows it")]
    Denied,
    #[error("the group is too large for the PMU's counters")]
    GroupTooLarge,
    #[error(
        "each counter needs a file descriptor, which takes a limit of about {needed}, not {limit}"
    )]
    TooFewDescriptors { limit: u64, needed: u64 },
    #[error("another user has the PMU to itself")]
    Busy,
    #[error("all hardware breakpoints are in use")]
    NoBreakpointSlot,
    #[error("the CPU cannot set this breakpoint")]
    BadBreakpoint,
    #[error("this PMU cannot leave out a privilege level, guests or idle time")]
    CannotExclude,
    #[error("it happens only in the kernel, so user mode alone would always read 0")]
    KernelOnly,
    #[error("precise events can be sampled, but not counted, on this PMU")]
    Precise,
    #[error("this is measured for the machine or a task, not for a cgroup")]
    NotPerCgroup,
    #[error("the kernel keeps this apart from the counters, so it cannot be split among tasks")]
    NotPerTask,
    #[error("this is not counted for a task's code, so it cannot be split among functions")]
    NotPerFunction,
    #[error("this can be counted, but not sampled")]
    NotSampled,
    #[error("it rests on too few samples")]
    TooFewSamples,
    #[error("this kernel was built without that kind of probe")]
    NoProbes,
    #[error("this user may not make probes in tracefs")]
    ProbesDenied,
    #[error("the kernel cannot put a probe there: {}", io::Error::from_raw_os_error(*.0))]
    ProbeRefused(i32),
    #[error("the function was not called")]
    NeverCalled,
    #[error("no call of the function has returned")]
    NeverReturned,
    #[error("a ring buffer was full, so some calls were not seen")]
    CallsLost,
    #[error("this kernel does not say which cgroup a sample is from, as Linux 5.7 does")]
    NoCgroupSamples,
    #[error("this user may not lock enough memory for the kernel's ring buffers")]
    LockedMemory,
    #[error("the cgroup has gone, or does not take part in perf events")]
    CgroupUnusable,
    #[error("there is no such cgroup")]
    NoSuchCgroup,
    #[error("this user may not open the cgroup")]
    CgroupDenied,
    #[error("the driver rejected the event's encoding")]
    Rejected,
    #[error("the kernel said: {}", io::Error::from_raw_os_error(*.0))]
    Os(i32),
    #[error("the PMU covers none of the chosen CPUs")]
    NoCpu,
    #[error("the target had exited")]
    TargetGone,
    #[error(
        "the kernel dropped the counters when a set-user-ID, privileged or unreadable program was executed"
    )]
    DroppedAtExec,
    #[error(transparent)]
    Incomplete(Shortfall),
    #[error("a region could not be measured, so the sum would be too small")]
    Unmeasured,
    #[error("the counters were disabled the whole time")]
    Disabled,
    #[error("the target did not run in that time")]
    Idle,
    #[error("the task never ran on this type of core")]
    OtherCoreType,
    #[error("the CPU was offline")]
    CpuOffline,
    #[error("the kernel discarded a CPU's count when that CPU went offline")]
    LostWithCpu,
    #[error("a CPU came online, and was not counted from the start")]
    CpuCameOnline,
    #[error("the event never got a counter: {cause}")]
    NeverScheduled { cause: Starvation },
    #[error("the counter could not be read just then: {}", io::Error::from_raw_os_error(*.0))]
    Unread(i32),
    #[error("the pinned event lost its counter to another")]
    Evicted,
    #[error("an input is not counted at this place")]
    InputElsewhere,
    #[error("the formula divides by zero")]
    Undefined,
    #[error("this is kept for one thread or a whole process, not for a thread and those it starts")]
    NotInherited,
    #[error("only one of the combined counts has this event")]
    NotInBoth,
}

/// What a count leaves out, although all of its counters worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Shortfall {
    #[error(
        "threads kept starting while the counters were being attached, and some may not be counted"
    )]
    LateThreads,
    #[error("the command left processes running, and what they did after it exited is not counted")]
    Survivors,
}

impl Shortfall {
    fn cure(self) -> &'static str {
        match self {
            Self::LateThreads => "start the program under pmu-cli, or count its cgroup with -a -G",
            Self::Survivors => "make the command wait for them, or start them beforehand",
        }
    }
}

/// Why a group was enabled, and yet never on the counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Starvation {
    #[error("the time was too short for its turn")]
    NoTurn,
    #[error("its group needs the one that the NMI watchdog holds")]
    Watchdog,
    #[error("pinned events hold those that its group needs")]
    PinnedEvents,
    #[error("another program's CPU-wide counting holds those that its group needs")]
    OtherUsers,
    #[error("with SMT, this CPU has only two general counters beside events 0xd0 to 0xd3")]
    Erratum,
}

impl Starvation {
    fn cure(self) -> &'static str {
        match self {
            Self::NoTurn => "count for longer, or count fewer events",
            Self::Watchdog => "use a smaller group, or: sudo sysctl kernel.nmi_watchdog=0",
            Self::PinnedEvents => "use a smaller group, or pin fewer events",
            Self::OtherUsers => {
                "use a smaller group, stop that program, or take turns with it by using -a"
            }
            Self::Erratum => "use a smaller group, or make the group weak: {...}:W",
        }
    }
}

const NO_INLINE: &str = "mark it __attribute__((noinline)) or #[inline(never)]";

fn forbidden(needed: i64) -> &'static str {
    match needed {
        2.. => "all counting",
        1 => "counting in kernel mode",
        _ => "counting whole CPUs",
    }
}

fn lower_paranoid(level: i64) -> String {
    format!("run as root, or: sudo sysctl kernel.perf_event_paranoid={level}")
}

impl Missing {
    /// Whether the event could not be opened, rather than opened and not counted.
    pub fn is_unsupported(self) -> bool {
        use Missing::*;
        !matches!(
            self,
            NoCpu
                | TargetGone
                | DroppedAtExec
                | Incomplete(_)
                | Unmeasured
                | NoSuchCgroup
                | Disabled
                | Idle
                | OtherCoreType
                | CpuOffline
                | LostWithCpu
                | CpuCameOnline
                | Unread(_)
                | NeverScheduled { .. }
                | Evicted
                | InputElsewhere
                | Undefined
                | NotInBoth
                | TooFewSamples
                | NeverCalled
                | NeverReturned
                | CallsLost
        )
    }

    /// Whether there was nothing to count, so that this adds 0 to a sum instead of spoiling it.
    pub fn is_quiet(self) -> bool {
        matches!(self, Self::Idle | Self::OtherCoreType | Self::Disabled)
    }

    /// What perf prints in place of the value: `<not supported>` or `<not counted>`.
    pub fn marker(self) -> &'static str {
        if self.is_unsupported() { "<not supported>" } else { "<not counted>" }
    }

    /// What to do about it, if anything can be done.
    pub fn cure(self) -> Option<String> {
        let cure = match self {
            Self::Paranoid { needed, .. } => return Some(lower_paranoid(needed)),
            Self::AnyThread { .. } => return Some(lower_paranoid(0)),
            Self::Unavailable(Unavailable::Unreadable) => {
                "see which file it is with: pmu-cli list pmu"
            }
            Self::NoPmu { in_vm: true } => {
                "give the guest a virtual PMU (QEMU: -cpu host,pmu=on) or use a bare-metal instance; software events work without one"
            }
            Self::NoPmu { in_vm: false } => {
                "look for the reason with: sudo dmesg | grep -i 'perf\\|pmu'"
            }
            Self::Unavailable(Unavailable::TracefsNotMounted) => {
                "sudo mount -t tracefs nodev /sys/kernel/tracing"
            }
            Self::Unavailable(Unavailable::TracefsDenied) => {
                "run as root, or: sudo mount -o remount,mode=750,gid=$(id -g) /sys/kernel/tracing"
            }
            Self::UnknownToPmu | Self::Rejected | Self::Unavailable(Unavailable::NoSuchEvent) => {
                "see what it has with: pmu-cli list"
            }
            Self::Seccomp => {
                "start the container with --cap-add PERFMON, or allow perf_event_open in its seccomp profile"
            }
            Self::NoSystemCall => "use a kernel with CONFIG_PERF_EVENTS",
            Self::ForeignTask => "run as that user, or as root",
            Self::Denied => "run as root, or check the policy of SELinux or AppArmor",
            Self::GroupTooLarge => "use smaller groups, or make the group weak: {...}:W",
            Self::TooFewDescriptors { .. } => {
                "raise the limit (ulimit -n; past the hard limit, as root), or count fewer events"
            }
            Self::DroppedAtExec => {
                "run as the user that the program runs as, or count its CPUs with -a"
            }
            Self::Incomplete(shortfall) => shortfall.cure(),
            Self::TooFewSamples => "run for longer, or sample more often with -F",
            Self::NeverCalled => return Some(format!("if it was inlined, {NO_INLINE}")),
            Self::ProbesDenied => "run as root",
            Self::NoProbes => "use a kernel with CONFIG_UPROBE_EVENTS and CONFIG_KPROBE_EVENTS",
            Self::CallsLost => "count fewer events, or a function that is called less often",
            Self::NotPerTask => "count task-clock instead",
            Self::LockedMemory => "raise the limit (ulimit -l), or stop other profilers",
            Self::Busy => "stop the other profiler",
            Self::NoBreakpointSlot => "use fewer breakpoints; most CPUs have four",
            Self::BadBreakpoint => {
                "align the address to the length (1, 2, 4 or 8); x86 cannot watch reads alone"
            }
            Self::CannotExclude | Self::KernelOnly => "drop the event's modifiers",
            Self::Precise => "drop the p modifier",
            Self::CgroupUnusable => "enable any controller in its parent's cgroup.subtree_control",
            Self::NeverScheduled { cause } => cause.cure(),
            Self::Evicted => "pin fewer events",
            Self::InputElsewhere => "aggregate over more CPUs, as with --per-socket",
            _ => return None,
        };
        Some(cure.to_owned())
    }
}

/// Something to know about values that are there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Caveat {
    #[error("only user mode is counted, because kernel.perf_event_paranoid is {level}")]
    UserOnly { level: i64 },
    #[error("this comes from resource usage, because only user mode is counted")]
    FromUsage,
    #[error(
        "this counts the whole machine, not only the target, because its PMU is shared by many CPUs"
    )]
    MachineWide,
    #[error("despite its name, this counts the last-level cache, like LLC")]
    NotLevelTwo,
    #[error(transparent)]
    Incomplete(Shortfall),
    #[error("the run lasted until the processes that the command left behind had exited too")]
    WaitedForOrphans,
    #[error("there is no running process or thread {0}, so only the others are counted")]
    AbsentTask(u32),
    #[error("{} went offline; a CPU is counted up to then, and again once it is back", cpus(*first, *count))]
    CpusWentOffline { first: u32, count: usize },
    #[error("CPU {0} came online after counting began, and has no row")]
    CpuWithoutPlace(u32),
    #[error(
        "a ring buffer was full, so some counts are under [lost], and tasks of that time may be missing or misnamed"
    )]
    LostRecords,
    #[error("more cgroups have appeared than can have rows, and the latest have none")]
    TooManyCgroups,
    #[error(
        "a thread or process that starts later is counted in the row of the one that starts it"
    )]
    ChildrenIncluded,
    #[error("each call includes about {per_call}{} for the probes, which varies and is not subtracted", if *is_time { " ns" } else { "" })]
    ProbeCost { per_call: u64, is_time: bool },
    #[error("a call had not returned, and is counted up to the end of its thread or of the run")]
    UnfinishedCall,
    #[error("the compiler has inlined some calls of a function, and those are not counted")]
    InlinedCalls,
}

fn cpus(first: u32, count: usize) -> String {
    match count {
        1 => format!("CPU {first}"),
        _ => format!("CPU {first} and {} more", count - 1),
    }
}

impl Caveat {
    /// What to do about it, if anything can be done.
    pub fn cure(self) -> Option<String> {
        match self {
            Self::UserOnly { .. } => Some(lower_paranoid(1)),
            Self::Incomplete(shortfall) => Some(shortfall.cure().to_owned()),
            Self::InlinedCalls => Some(NO_INLINE.to_owned()),
            Self::LostRecords => {
                Some("count fewer events, or allow more locked memory (ulimit -l)".to_owned())
            }
            _ => None,
        }
    }
}
