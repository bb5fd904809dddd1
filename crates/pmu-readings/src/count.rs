//! One number of a table of readings, with the times that say how far it is an estimate.

use pmu_plan::RowId;

use crate::Missing;

/// The count of one row at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Count {
    /// The row.
    pub row: RowId,
    /// A position in [`Readings::places`](crate::Readings::places).
    pub place: usize,
    /// How many counters were summed.
    pub counters: u32,
    /// The sum, scaled for multiplexing but not into the event's unit: see [`Readings::in_units`](crate::Readings::in_units).
    pub value: Result<f64, Missing>,
    /// For how many nanoseconds the counters could have counted, summed.
    pub enabled: u64,
    /// For how many nanoseconds they did.
    pub running: u64,
    /// Over repeated runs, the standard error of the mean, in percent of the mean.
    pub noise: Option<f64>,
    /// For how long the tasks ran on other types of core than this row's.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) elsewhere: u64,
    /// Counters of uncore units that the PMU lists, but that some package lacks.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) absent: u32,
}

impl Count {
    /// The count of one counter at the first place.
    pub fn new(row: RowId, value: Result<f64, Missing>, enabled: u64, running: u64) -> Self {
        Self {
            row,
            place: 0,
            counters: 1,
            value,
            enabled,
            running,
            noise: None,
            elsewhere: 0,
            absent: 0,
        }
    }

    /// The part of the tasks' time that they spent on this row's type of core.
    pub(crate) fn residency(&self) -> f64 {
        if self.elsewhere == 0 {
            1.0
        } else {
            self.enabled as f64 / (self.enabled as f64 + self.elsewhere as f64)
        }
    }

    /// The part of the enabled time for which the counters ran, in percent.
    pub fn percent_running(&self) -> f64 {
        match self.value {
            Err(why) if why.is_unsupported() => 100.0,
            Err(_) => 0.0,
            Ok(_) if self.running >= self.enabled => 100.0,
            Ok(_) => 100.0 * self.running as f64 / self.enabled as f64,
        }
    }
}
