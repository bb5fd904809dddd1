//! A profile as plain data.

use std::time::Duration;

use pmu_counters::{Exit, Missing};

use crate::{By, Column, Estimate, Location, SourceLine};

/// One row of a profile.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// What it covers.
    pub location: Location,
    /// How many samples it has, of all events.
    pub samples: u64,
    /// By [column](Profile::columns), its value or why it has none.
    pub values: Vec<Result<Estimate, Missing>>,
    /// Its hottest lines, in the order of the source.
    pub lines: Vec<SourceLine>,
}

/// Where the events of a run happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// What has a row.
    pub by: By,
    /// The share of time, and then the events and the metrics.
    pub columns: Vec<Column>,
    /// The rows, largest first. Their counts add up to the total.
    pub rows: Vec<Row>,
    /// What the counters counted.
    pub total: Row,
    /// What there is to know about the values, as lines for a terminal.
    pub notes: String,
    /// For how long it sampled.
    pub elapsed: Duration,
    /// How the command ended, if there was one.
    pub exit: Option<Exit>,
    /// The signal that cut the run short, if one did.
    pub interrupted: Option<i32>,
}

impl Profile {
    /// The value of `row` in the column called `name`.
    pub fn value(&self, row: &Row, name: &str) -> Option<f64> {
        let column = self.columns.iter().position(|column| column.name == name)?;
        row.values.get(column)?.ok().map(|estimate| estimate.value)
    }
}
