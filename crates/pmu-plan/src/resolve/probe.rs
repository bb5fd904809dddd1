//! The questions that planning may put to the kernel.
//!
//! This crate opens no counter, but tables cannot know what a driver accepts or who else holds
//! counters. A caller that can open counters answers through this trait, and tests answer with
//! made-up drivers.

use crate::{Attr, PmuInfo};

/// Finds out by trial what tables cannot know.
pub trait Probe {
    /// How many of `group`, from the first on, get onto the counters of a core PMU together. `None`
    /// if that cannot be found out.
    ///
    /// If the first is pinned, only other pinned events stand in the way.
    fn fit(&self, pmu: &PmuInfo, group: &[Attr]) -> Option<usize>;

    /// Whether the driver certainly has no code for a generic event.
    fn lacks(&self, generic: &Attr) -> bool;

    /// Whether this process lacks the privilege to count an event, even in user mode.
    fn forbids(&self, event: &Attr) -> bool;
}
