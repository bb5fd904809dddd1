//! What can go wrong with a meter, and with asking for a value by name.

use crate::{Error, Missing};

/// A meter that cannot be opened or used. An event that cannot be counted is not one: see [`NoValue`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MeterError {
    /// The user's imported catalog cannot be read.
    #[error(transparent)]
    Catalog(#[from] pmu_events::CatalogError),
    /// The events, metrics or bundles cannot be planned.
    #[error(transparent)]
    Plan(#[from] pmu_plan::Error),
    /// The counters cannot be opened at all.
    #[error(transparent)]
    Counters(#[from] Error),
    /// The meter was opened before a `fork`, and this is the child.
    #[error("this meter counts the process that opened it; a forked child needs its own")]
    Forked,
    /// The region was started by another meter.
    #[error("the region was started by another meter")]
    OtherMeter,
}

/// Why [`Counts`](crate::Counts) have no value under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum NoValue {
    /// It was asked for, but could not be counted.
    #[error(transparent)]
    Missing(#[from] Missing),
    /// The meter has nothing of that name.
    #[error("the meter has no event or metric of that name")]
    Unknown,
    /// Several values have that name, such as a metric on two types of core.
    #[error("several values have that name, for different modifiers or types of core")]
    Ambiguous,
}
