//! Each metric of one command's summed counts, kept up to date run by run.
//!
//! The mean of a ratio over runs is not the ratio of the counts that are shown beside it: 1000/1 and
//! 1/1000 average to 500. So a metric's mean is its formula on the mean counts.

use pmu_counters::{Readings, Repeats, Spread};
use serde::{Deserialize, Serialize};

/// A metric of the summed counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OfTotals {
    pub(crate) value: f64,
    pub(crate) standard_error: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Totals {
    counts: Option<Repeats>,
    /// For each metric, a jackknife's pseudo-values: how far each run moved it, times the number of
    /// runs. Their mean is the metric of the totals, and their spread gives its error.
    influences: Vec<Option<Spread>>,
}

impl Totals {
    pub(crate) fn add(&mut self, run: &Readings) {
        self.counts.iter_mut().for_each(|counts| counts.add(run));
        let means = self.counts.get_or_insert_with(|| Repeats::new(run)).means();
        self.influences.resize(run.metrics().len(), Some(Spread::default()));
        for (influence, metric) in self.influences.iter_mut().zip(means.metrics()) {
            *influence = influence.zip(metric.value.ok()).map(|(mut spread, value)| {
                spread.add(value + spread.count() as f64 * (value - spread.mean()));
                spread
            });
        }
    }

    /// The metric at this position of the readings, if it has always had a value.
    pub(crate) fn metric(&self, position: usize) -> Option<OfTotals> {
        let spread = (*self.influences.get(position)?)?;
        Some(OfTotals { value: spread.mean(), standard_error: spread.standard_error() })
    }
}
