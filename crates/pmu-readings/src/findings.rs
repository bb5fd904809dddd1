//! The results of `pmu-cli doctor`, as plain data between the trials and the report.

use pmu_plan::FreeCounters;
use pmu_sysfs::{Identity, Privileges};

use crate::Missing;

/// The event table that matches the CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatchedTable {
    /// Its name, such as `x86/sapphirerapids`.
    pub name: String,
    /// Whether it is from an imported catalog.
    pub is_imported: bool,
}

/// How much of a bundle can be counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BundleTrial {
    /// The bundle's name.
    pub name: String,
    /// How many of its columns can be counted.
    pub working: usize,
    /// How many columns it has for this machine.
    pub columns: usize,
    /// Why the first of the others cannot.
    pub obstacle: Option<Missing>,
}

/// Whether the kernel lets a thread read its counters without a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserReads {
    /// It does.
    Allowed,
    /// It would, after this command.
    Off(&'static str),
    /// Only root may look at the switch, which is on by default.
    Unknown,
    /// There is no PMU that could be read so.
    Unavailable,
}

/// What a process can count on a machine, and what stands in the way of the rest.
#[derive(Clone, Debug)]
pub struct Findings {
    /// The kind of machine.
    pub machine: Identity,
    /// Whether this process is in a container.
    pub in_container: bool,
    /// The event table of the CPU.
    pub table: Option<MatchedTable>,
    /// The names of the PMUs.
    pub pmus: Vec<String>,
    /// The free counters of each core PMU.
    pub free: Vec<FreeCounters>,
    /// `kernel.perf_event_paranoid`.
    pub paranoid: Option<i64>,
    /// The capabilities of this process, and whether it has a seccomp filter.
    pub privileges: Privileges,
    /// Whether the NMI watchdog is on.
    pub nmi_watchdog: bool,
    /// The soft and hard limits on file descriptors.
    pub descriptors: [u64; 2],
    /// Whether counters can be read in user space.
    pub user_reads: UserReads,
    /// A software event of this thread, in user mode.
    pub software: Result<(), Missing>,
    /// A hardware event of this thread, in user mode.
    pub hardware: Result<(), Missing>,
    /// An event of this thread, in kernel mode.
    pub kernel_mode: Result<(), Missing>,
    /// An event of a whole CPU.
    pub whole_cpus: Result<(), Missing>,
    /// A tracepoint in the kernel.
    pub tracepoints: Result<(), Missing>,
    /// An uncore event, if a PMU names one.
    pub uncore: Option<Result<(), Missing>>,
    /// The built-in bundles.
    pub bundles: Vec<BundleTrial>,
}
