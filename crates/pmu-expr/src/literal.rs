//! The `#name` constants that describe the machine and the run.
//!
//! The set is closed, so that a misspelled name is a parse error. The values come from the
//! [`Environment`](crate::Environment).

use std::fmt;

/// A constant of the machine or the run, written `#name` in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Literal {
    /// 1 if every hardware thread of each counted core is counted.
    CoreWide,
    /// 1 if the machine has persistent memory.
    HasPmem,
    /// The number of cores with an online CPU.
    NumCores,
    /// The highest present CPU number, plus one.
    NumCpus,
    /// The number of online CPUs.
    NumCpusOnline,
    /// The number of dies with an online CPU.
    NumDies,
    /// The number of packages with an online CPU.
    NumPackages,
    /// The issue slots per cycle of an Arm core.
    Slots,
    /// 1 if simultaneous multithreading is active.
    SmtOn,
    /// The frequency of the x86 time-stamp counter, in Hz.
    SystemTscFreq,
    /// 1 if CPUs are counted rather than tasks.
    TargetCpu,
}

impl Literal {
    /// Every literal, ordered by name.
    pub const ALL: [Self; 11] = [
        Self::CoreWide,
        Self::HasPmem,
        Self::NumCores,
        Self::NumCpus,
        Self::NumCpusOnline,
        Self::NumDies,
        Self::NumPackages,
        Self::Slots,
        Self::SmtOn,
        Self::SystemTscFreq,
        Self::TargetCpu,
    ];

    /// The name in lower case, without the `#`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::CoreWide => "core_wide",
            Self::HasPmem => "has_pmem",
            Self::NumCores => "num_cores",
            Self::NumCpus => "num_cpus",
            Self::NumCpusOnline => "num_cpus_online",
            Self::NumDies => "num_dies",
            Self::NumPackages => "num_packages",
            Self::Slots => "slots",
            Self::SmtOn => "smt_on",
            Self::SystemTscFreq => "system_tsc_freq",
            Self::TargetCpu => "target_cpu",
        }
    }

    /// The literal called `name`, in any letter case and without the `#`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|literal| literal.name().eq_ignore_ascii_case(name))
    }
}

/// Writes the literal as a formula spells it, with the `#`.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.name())
    }
}
