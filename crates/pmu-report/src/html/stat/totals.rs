//! The counts that a metric reads, kept over intervals, so that its average is that of their sums.

use pmu_plan::{Metric, Plan, RowId};
use pmu_readings::{Readings, Sum, metric_value};

use super::timeline::Merge;

/// The rows that one metric reads, each summed over all places.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Totals(Vec<(RowId, Sum)>);

impl Totals {
    /// Those of one interval. They are empty if it lacks a count, and so add nothing.
    pub(super) fn of(readings: &Readings, metric: &Metric) -> Self {
        let total = |&row: &RowId| {
            let count = readings
                .overall(row)
                .filter(|count| count.value.err().is_none_or(|why| why.is_quiet()))?;
            Some((row, Sum::of(&count, readings.plan().first_event(row).quantity())))
        };
        let rows = metric.formula.inputs.iter().flatten().chain([&metric.row]);
        Self(rows.map(total).collect::<Option<_>>().unwrap_or_default())
    }

    /// The metric of the mean interval. That is the ratio of the sums if it is a ratio, and it keeps
    /// constants and plain amounts on the scale of one interval.
    pub(super) fn value(&self, plan: &Plan, metric: &Metric) -> Option<f64> {
        let mean = |row| self.0.iter().find(|(known, _)| *known == row).map(|(_, sum)| sum.mean());
        metric_value(plan, metric, mean).ok()
    }
}

impl Merge for Totals {
    const EMPTY: Self = Self(Vec::new());

    fn absorb(&mut self, later: &Self) {
        if self.0.is_empty() {
            self.0.clone_from(&later.0);
        } else {
            self.0.iter_mut().zip(&later.0).for_each(|(own, later)| own.1.merge(&later.1));
        }
    }
}
