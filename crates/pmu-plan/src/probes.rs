//! Probes: events that are made for one measurement, at a place in a program or in the kernel.
//!
//! A plan only says where they go. Finding a symbol takes a reader of binaries, which this crate leaves
//! to a [`SymbolLookup`], and putting the probe there is left to whoever opens the plan.

use std::path::PathBuf;
use std::time::SystemTime;

pub use pmu_format::ProbeKind;

/// An instruction at which the kernel is to stop.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum ProbeSite {
    /// In a program or library.
    File {
        /// The file.
        path: PathBuf,
        /// When it was last changed. In another version of it, the probe would damage the code.
        modified: SystemTime,
        /// The instruction's position in the file.
        offset: u64,
        /// The position of a USDT semaphore, which tells the program that it is being probed.
        semaphore: Option<u64>,
    },
    /// The start of this function of the kernel.
    Kernel(String),
}

/// The sites whose hits one event counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ProbeSet {
    /// Where the probes go. They are all in files, or all in the kernel.
    pub sites: Vec<ProbeSite>,
    /// A hit is the return of the function that starts at a site.
    pub on_return: bool,
}

/// Finds where probes go. The crate pmu-profile has one that reads ELF files.
pub trait SymbolLookup {
    /// The probes that `target` selects, each with a target that selects it alone. `target` is what
    /// follows `uprobe:` or its like.
    ///
    /// # Errors
    /// If it selects none, or one that would not be safe.
    fn probes(
        &self,
        kind: ProbeKind,
        target: &str,
    ) -> Result<Vec<(String, ProbeSet)>, Box<dyn std::error::Error + Send + Sync>>;
}
