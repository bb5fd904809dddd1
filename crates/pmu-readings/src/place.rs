//! The places that counts are summed by.
//!
//! An `Aggregation` is the choice that `-A` or `--per-core` makes, and a `Place` is one of the rows
//! that it gives.

use std::fmt;

/// Which counters are summed into one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Aggregation {
    /// All of them.
    #[default]
    Global,
    /// Those of one CPU. An event with the `percore` term is summed by core.
    Cpu,
    /// The same, but each CPU shows its core's sum of a `percore` event.
    CpuShowingCore,
    /// Those of one thread.
    Thread,
    /// Those of one process.
    Process,
    /// Those of all processes with one name.
    Name,
    /// Those of the tasks in one cgroup, without its descendants.
    Cgroup,
    /// What is counted inside one function. Functions may call each other, so their counts do not add up.
    Function,
    /// Those of one core.
    Core,
    /// Those of one cluster.
    Cluster,
    /// Those of the CPUs that share a cache of this level, or of the last.
    Cache(Option<u8>),
    /// Those of one die.
    Die,
    /// Those of one package.
    Socket,
    /// Those of one NUMA node.
    Node,
}

/// What one count covers. It displays as perf names it, such as `S0-D0-C3`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[expect(missing_docs, reason = "the variants are those of `Aggregation`, with the kernel's ids")]
#[non_exhaustive]
pub enum Place {
    Everywhere,
    Cpu(u32),
    Thread {
        tid: u32,
        name: String,
    },
    Process {
        pid: u32,
        name: String,
    },
    Name(String),
    Cgroup(String),
    Function(String),
    /// Among tasks, what belongs to none that has a place.
    Other(Remainder),
    Core {
        socket: u32,
        die: u32,
        core: u32,
    },
    Cluster {
        socket: u32,
        die: u32,
        cluster: u32,
    },
    /// `id` is the lowest CPU that shares the cache.
    Cache {
        socket: u32,
        die: u32,
        level: u8,
        id: u32,
    },
    Die {
        socket: u32,
        die: u32,
    },
    Socket(u32),
    Node(u32),
}

/// Counts that belong to no task with a row, so that the rows add up to the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Remainder {
    /// The tasks that were cut from the list.
    Rest,
    /// CPUs with nothing to run.
    Idle,
    /// The same, and the tasks outside this pid namespace, which the kernel does not tell from that.
    IdleOrOutside,
    /// Tasks that the kernel has not named or reported, such as a thread in its very last moment.
    Unknown,
    /// What was counted while a ring buffer was full.
    Lost,
    /// Events that count the whole machine, such as those of an uncore PMU.
    Machine,
}

impl fmt::Display for Remainder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rest => "[rest]",
            Self::Idle => "[idle]",
            Self::IdleOrOutside => "[idle or outside]",
            Self::Unknown => "[unknown]",
            Self::Lost => "[lost]",
            Self::Machine => "[machine]",
        })
    }
}

impl Place {
    /// perf's word for this kind of place, or nothing for `Everywhere` and `Other`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Everywhere | Self::Other(_) => "",
            Self::Cpu(_) => "cpu",
            Self::Thread { .. } => "thread",
            Self::Process { .. } | Self::Name(_) => "process",
            Self::Cgroup(_) => "cgroup",
            Self::Function(_) => "function",
            Self::Core { .. } => "core",
            Self::Cluster { .. } => "cluster",
            Self::Cache { .. } => "cache",
            Self::Die { .. } => "die",
            Self::Socket(_) => "socket",
            Self::Node(_) => "node",
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everywhere => Ok(()),
            Self::Cpu(cpu) => write!(f, "CPU{cpu}"),
            Self::Thread { tid, name } => write!(f, "{name}-{tid}"),
            Self::Process { pid, name } => write!(f, "{name}-{pid}"),
            // A task may call itself `[idle]`.
            Self::Name(name) | Self::Cgroup(name) if name.starts_with(['[', '\\']) => {
                write!(f, "\\{name}")
            }
            Self::Name(name) | Self::Cgroup(name) | Self::Function(name) => f.write_str(name),
            Self::Other(remainder) => remainder.fmt(f),
            Self::Core { socket, die, core } => write!(f, "S{socket}-D{die}-C{core}"),
            Self::Cluster { socket, die, cluster } => write!(f, "S{socket}-D{die}-CLS{cluster}"),
            Self::Cache { socket, die, level, id } => write!(f, "S{socket}-D{die}-L{level}-ID{id}"),
            Self::Die { socket, die } => write!(f, "S{socket}-D{die}"),
            Self::Socket(socket) => write!(f, "S{socket}"),
            Self::Node(node) => write!(f, "N{node}"),
        }
    }
}

impl Aggregation {
    /// Whether a place is a part of the topology that holds several CPUs.
    pub fn is_topological(self) -> bool {
        !matches!(self, Self::Global | Self::Cpu | Self::CpuShowingCore) && !self.follows_tasks()
    }

    /// Whether what a place covers goes with tasks from CPU to CPU.
    pub fn follows_tasks(self) -> bool {
        self.is_by_task() || self == Self::Function
    }

    /// Whether places are made of tasks. They then differ from one interval to the next.
    pub fn is_by_task(self) -> bool {
        matches!(self, Self::Thread | Self::Process | Self::Name | Self::Cgroup)
    }
}
