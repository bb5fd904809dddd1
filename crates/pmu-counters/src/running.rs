//! How much of a metric is an estimate.

use crate::{Count, MetricValue, Readings};

impl Readings {
    /// The least [`Count::percent_running`] among the counts that a metric was computed from.
    pub fn metric_percent_running(&self, value: &MetricValue) -> f64 {
        let place = self.counts[value.count].place;
        let rows = self.plan()[value.metric].formula.inputs.iter().flatten();
        let inputs = rows.filter_map(|&row| Some(&self.counts[self.layout.cell_at(row, place)?]));
        inputs.map(Count::percent_running).fold(100.0, f64::min)
    }
}
