//! Why a benchmark cannot be run.

use pmu_counters::{MeterError, NoValue};

/// A benchmark that cannot be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The counters cannot be planned or opened.
    #[error(transparent)]
    Meter(#[from] MeterError),
    /// No bundle's name starts like this.
    #[error("there is no bundle '{name}'; the bundles are {}", known.join(", "))]
    UnknownBundle {
        /// The name asked for.
        name: String,
        /// Every bundle.
        known: Vec<String>,
    },
    /// Several bundles' names start like this.
    #[error("the bundle '{prefix}' could be {}", matches.join(" or "))]
    AmbiguousBundle {
        /// The name asked for.
        prefix: String,
        /// The bundles that start with it.
        matches: Vec<String>,
    },
    /// A function was registered with no operations.
    #[error("'{0}' must perform at least one operation")]
    NoOperations(String),
    /// An event cannot serve as a measurement.
    #[error("cannot measure '{event}': {cause}")]
    NoValue {
        /// The event.
        event: String,
        /// Why it has no value.
        cause: NoValue,
    },
}
