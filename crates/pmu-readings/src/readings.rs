//! The counts and metrics of one window, by row and place, as the reports take them.
//!
//! Readings own their data and share their layout, so they are cheap to keep and can go to any thread.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{MetricId, Plan, RowId};

use crate::metrics::Evaluator;
use crate::{
    Aggregation, Caveat, Count, CountTable, Frame, Layout, MetricValue, Missing, Place, Usage,
};

/// The counts and metrics of one window of time.
#[derive(Clone, Debug)]
pub struct Readings {
    pub(crate) table: CountTable,
    metrics: Vec<MetricValue>,
    evaluator: Evaluator,
}

impl From<CountTable> for Readings {
    fn from(table: CountTable) -> Self {
        let mut readings = Self { table, metrics: Vec::new(), evaluator: Evaluator::default() };
        readings.evaluate();
        readings
    }
}

impl Readings {
    /// The readings of one frame.
    pub fn of(layout: Arc<Layout>, frame: &Frame) -> Self {
        let mut table = CountTable::missing(layout, Missing::Disabled);
        table.fill(frame);
        table.into()
    }

    /// Becomes the readings of another frame, in the same memory.
    pub fn update(&mut self, frame: &Frame) {
        self.table.fill(frame);
        self.evaluate();
    }

    /// The plan that was counted.
    pub fn plan(&self) -> &Plan {
        &self.table.layout.plan
    }

    /// Whether `other` is from the same counters, so that it has the same rows, places and metrics.
    pub fn is_shaped_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table.layout, &other.table.layout)
    }

    /// How counters were summed.
    pub fn aggregation(&self) -> Aggregation {
        self.table.layout.aggregation
    }

    /// Every place, in order.
    pub fn places(&self) -> &[Place] {
        &self.table.layout.places
    }

    /// A row's name, with `:u` if only user mode could be counted.
    pub fn name(&self, row: RowId) -> &str {
        &self.table.layout.names[row.0]
    }

    /// Every count, by row and then by place.
    pub fn counts(&self) -> &[Count] {
        &self.table.counts
    }

    /// The positions in [`Readings::counts`] of one row's counts.
    pub fn positions(&self, row: RowId) -> Range<usize> {
        self.table.layout.rows[row.0].clone()
    }

    /// The count of a row at the place at this position, if it has one there.
    pub fn count_at(&self, row: RowId, place: usize) -> Option<&Count> {
        Some(&self.counts()[self.table.layout.cell_at(row, place)?])
    }

    /// The same of a metric.
    pub fn metric_at(&self, metric: MetricId, place: usize) -> Option<&MetricValue> {
        let count = self.table.layout.cell_at(self.plan()[metric].row, place)?;
        let beside = &self.metrics[self.metrics.partition_point(|value| value.count < count)..];
        beside.iter().take_while(|value| value.count == count).find(|value| value.metric == metric)
    }

    /// The word for what `place` is, as the key of a column: `cpu`, `process` and so on.
    pub fn kind_of(&self, place: &Place) -> &'static str {
        match self.aggregation() {
            Aggregation::Thread => "thread",
            Aggregation::Process | Aggregation::Name => "process",
            Aggregation::Cgroup => "cgroup",
            _ => place.kind(),
        }
    }

    /// A count in its event's unit, such as milliseconds or joules.
    ///
    /// # Errors
    /// If the count has no value.
    pub fn in_units(&self, count: &Count) -> Result<f64, Missing> {
        Ok(count.value? * self.plan().first_event(count.row).scale)
    }

    /// Every metric's values, in the order of the counts that they are shown beside.
    pub fn metrics(&self) -> &[MetricValue] {
        &self.metrics
    }

    /// What there is to know about the values, each with the row that it concerns, or none for all.
    pub fn caveats(&self) -> &[(Caveat, Option<RowId>)] {
        &self.table.layout.caveats
    }

    /// The length of the window.
    pub fn elapsed(&self) -> Duration {
        self.table.elapsed
    }

    /// What the command used, if it was the target and has exited.
    pub fn usage(&self) -> Option<Usage> {
        self.table.usage
    }

    /// The least [`Count::percent_running`] among the counts that a metric was computed from.
    pub fn metric_percent_running(&self, value: &MetricValue) -> f64 {
        let (layout, counts) = (&self.table.layout, self.counts());
        let rows = self.plan()[value.metric].formula.inputs.iter().flatten();
        let cells = rows.filter_map(|&row| layout.cell_at(row, counts[value.count].place));
        cells.map(|cell| counts[cell].percent_running()).fold(100.0, f64::min)
    }

    /// Takes each row from the pass that counted it, where `passes` has that pass's readings of the
    /// same layout. What every pass counts is taken from the first.
    pub fn merge_passes(&mut self, passes: &[Option<Self>]) {
        let layout = self.table.layout.clone();
        let mut pass_of = vec![0; layout.rows.len()];
        for group in layout.plan.groups() {
            group
                .events
                .iter()
                .for_each(|&id| pass_of[layout.row_of(id).0] = group.pass.unwrap_or(0));
        }
        let of_pass = |pass: usize| {
            passes.get(pass)?.as_ref().filter(|own| own.table.layout.cells == layout.cells)
        };
        let by_pass: Vec<_> = (0..layout.plan.passes().max(1)).map(of_pass).collect();
        let of_row = |row: RowId| by_pass[pass_of[row.0]];
        for (cell, count) in self.table.counts.iter_mut().enumerate() {
            *count = of_row(count.row).map_or(*count, |own| own.counts()[cell]);
        }
        if let Some(first) = by_pass[0] {
            self.table.elapsed = first.elapsed();
            self.table.usage = first.usage();
        }
        self.evaluate();
        // A metric is truest from one run, so the mixture serves only where no run had all its inputs.
        for (position, mixed) in self.metrics.iter_mut().enumerate() {
            let own =
                of_row(layout.plan[mixed.metric].row).and_then(|own| own.metrics.get(position));
            if let Some(own) = own.filter(|own| own.value.is_ok()) {
                mixed.value = own.value;
                mixed.verdict = own.verdict.or(mixed.verdict);
            }
        }
    }

    fn evaluate(&mut self) {
        let CountTable { layout, counts, .. } = &self.table;
        let counts_of = |operands: &Range<usize>| {
            layout.operands[operands.clone()].iter().map(|&cell| counts[cell])
        };
        self.metrics.clear();
        self.metrics.extend(layout.metrics.iter().map(|cell| {
            let (plan, beside) = (&*layout.plan, counts[cell.cell]);
            let metric = &plan[cell.metric];
            let value = self
                .evaluator
                .value(plan, metric, Some(beside), |input| counts_of(&cell.inputs[input]));
            let verdict = value.ok().and_then(|_| {
                self.evaluator
                    .verdict(plan, metric, beside, |input| counts_of(&cell.threshold_inputs[input]))
            });
            MetricValue { metric: cell.metric, count: cell.cell, value, verdict }
        }));
    }
}
