//! One encoded event on one PMU.
//!
//! An [`Event`] says where its value comes from and how to scale it. For a counter that is an
//! [`Attr`].

use std::sync::Arc;

use pmu_events::Counters;

use pmu_sysfs::{CpuSet, PmuKind};

use crate::generic::Generic;
use crate::{Attr, ProbeSet, Tool};

/// Why an event is known to have no value before anything is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Unavailable {
    /// The kernel has no PMU for the CPU.
    #[error("this machine has no PMU for its CPU")]
    NoCorePmu,
    /// No PMU here has an event that a metric needs.
    #[error("no PMU of this machine has this event")]
    NoSuchEvent,
    /// The driver's description of an event that nobody named cannot be used.
    #[error("its description in sysfs cannot be read")]
    Unreadable,
    /// Tracepoints cannot be looked up without tracefs.
    #[error("tracefs is not mounted")]
    TracefsNotMounted,
    /// This user may not read tracefs.
    #[error("this user may not read tracefs")]
    TracefsDenied,
    /// The tables have no retire latency for an event with `:R`.
    #[error("the vendor gives no retire latency for this event")]
    UnknownLatency,
    /// A fact such as `system_tsc_freq` cannot be found out here.
    #[error("this machine does not tell this value")]
    UnknownConstant,
}

/// Where an event's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Source {
    /// A counter.
    Kernel(Attr),
    /// A clock.
    Tool(Tool),
    /// A fact of the machine, such as `num_cpus`, or a retire latency.
    Constant(f64),
    /// Nowhere.
    Unavailable(Unavailable),
}

/// How an event's values from different times relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// They add up, as cycles and seconds do.
    Count,
    /// Each is a state at one moment, such as a temperature.
    Level,
    /// They are all the same, as the number of CPUs is.
    Constant,
}

/// What a plan needs to know of a PMU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PmuInfo {
    /// Its name in sysfs, or `tool`.
    pub name: String,
    /// Its `type`.
    pub type_id: u32,
    /// Core, uncore or neither.
    pub kind: PmuKind,
    /// The CPUs on which its events open, if not all.
    pub cpus: Option<CpuSet>,
}

impl PmuInfo {
    pub(crate) fn fixed(name: &str, type_id: u32, kind: PmuKind) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), type_id, kind, cpus: None })
    }

    /// Whether its events take no hardware counter, so that they are never multiplexed and may join
    /// any PMU's group.
    pub fn is_software(&self) -> bool {
        let names = ["software", "tracepoint", "breakpoint", "msr", "kprobe", "uprobe", "tool"];
        self.kind == PmuKind::Other && names.contains(&self.name.as_str())
    }
}

/// An event on one PMU.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Event {
    /// The PMU.
    pub pmu: Arc<PmuInfo>,
    /// Where the value comes from.
    pub source: Source,
    /// What a count is multiplied by to be in `unit`.
    pub scale: f64,
    /// The unit, or nothing for a plain count.
    pub unit: String,
    /// Every CPU of a package reads the same counter.
    pub per_pkg: bool,
    /// The value is a level, such as a temperature, rather than a count.
    pub snapshot: bool,
    /// The CPU may not implement it. Arm's driver lists in sysfs each common event that the CPU has,
    /// and this one is only in the tables. Such an event still opens, and then reads 0.
    pub is_doubtful: bool,
    /// Intel's `any` term: it counts both threads of a core, which takes the right to count whole CPUs.
    pub any_thread: bool,
    /// Kernel mode was asked for by a modifier, so user mode alone will not do.
    pub needs_kernel: bool,
    /// The `percore` term: the hardware threads of a core are shown together.
    pub percore: bool,
    /// The `cpu` term: count only on these CPUs.
    pub cpus: Option<CpuSet>,
    /// A tracepoint's name, as `system:event`, or a probe's.
    pub tracepoint: Option<String>,
    /// The probes that must be made for it. Its config is their tracepoint's id, which is not known till then.
    pub probes: Option<Arc<ProbeSet>>,
    /// A tracepoint's filter.
    pub filter: Option<Arc<str>>,
    /// The cgroup to count in.
    pub cgroup: Option<Arc<str>>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) counters: Option<Counters>,
    /// The generic name that it was asked for by, however the PMU encodes that.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) generic: Option<Generic>,
}

impl Event {
    pub(crate) fn new(pmu: Arc<PmuInfo>, source: Source) -> Self {
        Self {
            pmu,
            source,
            scale: 1.0,
            unit: String::new(),
            per_pkg: false,
            snapshot: false,
            is_doubtful: false,
            any_thread: false,
            needs_kernel: false,
            percore: false,
            cpus: None,
            tracepoint: None,
            probes: None,
            filter: None,
            cgroup: None,
            counters: None,
            generic: None,
        }
    }

    /// What to open, if the event is a counter.
    pub fn attr(&self) -> Option<&Attr> {
        match &self.source {
            Source::Kernel(attr) => Some(attr),
            _ => None,
        }
    }

    /// Whether it was asked for by `name` or another spelling of the same generic event, as
    /// `cpu-cycles` is of `cycles`.
    pub fn is_called(&self, name: &str) -> bool {
        self.generic.is_some() && self.generic == Generic::named(name)
    }

    /// What it measures, which decides how its values are added up.
    pub fn quantity(&self) -> Quantity {
        match self.source {
            Source::Constant(_) => Quantity::Constant,
            _ if self.snapshot => Quantity::Level,
            _ => Quantity::Count,
        }
    }

    /// The CPU time to report in place of its count, if any. The kernel's clocks count every mode whatever they exclude,
    /// so `task-clock:u` is `user_time`.
    #[inline]
    pub fn cpu_time(&self) -> Option<Tool> {
        match self.source {
            Source::Tool(tool @ (Tool::UserTime | Tool::SystemTime)) => Some(tool),
            Source::Kernel(attr) if attr.is_clock() && attr.exclude.user != attr.exclude.kernel => {
                Some(if attr.exclude.kernel { Tool::UserTime } else { Tool::SystemTime })
            }
            _ => None,
        }
    }

    pub(crate) fn attr_mut(&mut self) -> Option<&mut Attr> {
        match &mut self.source {
            Source::Kernel(attr) => Some(attr),
            _ => None,
        }
    }
}
