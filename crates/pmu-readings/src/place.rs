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

impl Place {
    /// perf's word for this kind of place, or nothing for `Everywhere`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Everywhere => "",
            Self::Cpu(_) => "cpu",
            Self::Thread { .. } => "thread",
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
        !matches!(self, Self::Global | Self::Cpu | Self::CpuShowingCore | Self::Thread)
    }
}
