//! One table of counts and metrics, by row and place.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pmu_expr::{InputKind, Scratch};
use pmu_plan::{Attr, Formula, MetricId, Plan, RowId, Source};

use crate::layout::Layout;
use crate::{Aggregation, Caveat, Missing, Place, Usage};

/// The count of one row at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Count {
    /// The row.
    pub row: RowId,
    /// A position in [`Readings::places`].
    pub place: usize,
    /// How many counters were summed.
    pub counters: u32,
    /// The sum, scaled for multiplexing but not into the event's unit: see [`Readings::in_units`].
    pub value: Result<f64, Missing>,
    /// For how many nanoseconds the counters could have counted, summed.
    pub enabled: u64,
    /// For how many nanoseconds they did.
    pub running: u64,
    /// Over repeated runs, the standard error of the mean, in percent of the mean.
    pub noise: Option<f64>,
    /// The part of a task's time that it spent on this row's type of core.
    pub(crate) residency: f64,
}

impl Count {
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

/// What a metric's threshold says of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Verdict {
    /// It is within the threshold.
    Good,
    /// It deserves attention.
    Bad,
}

/// The value of one metric at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct MetricValue {
    /// The metric.
    pub metric: MetricId,
    /// The position in [`Readings::counts`] of the count that it is shown beside, which has its place.
    pub count: usize,
    /// The value, in the metric's unit.
    pub value: Result<f64, Missing>,
    /// What the threshold says, if there is one and its inputs were counted.
    pub verdict: Option<Verdict>,
}

/// The counts and metrics of one window of time.
#[derive(Clone, Debug)]
pub struct Readings {
    pub(crate) layout: Arc<Layout>,
    pub(crate) counts: Vec<Count>,
    pub(crate) metrics: Vec<MetricValue>,
    pub(crate) elapsed: Duration,
    pub(crate) usage: Option<Usage>,
    inputs: Vec<f64>,
    scratch: Scratch,
}

impl Readings {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        let blank = |cell: &crate::layout::Cell| Count {
            row: cell.row,
            place: cell.place,
            counters: cell.counters,
            value: Err(Missing::Disabled),
            enabled: 0,
            running: 0,
            noise: None,
            residency: 1.0,
        };
        let metrics = layout.metrics.iter().map(|cell| MetricValue {
            metric: cell.metric,
            count: cell.cell,
            value: Err(Missing::Disabled),
            verdict: None,
        });
        let (counts, metrics) = (layout.cells.iter().map(blank).collect(), metrics.collect());
        Self {
            layout,
            counts,
            metrics,
            elapsed: Duration::ZERO,
            usage: None,
            inputs: Vec::new(),
            scratch: Scratch::new(),
        }
    }

    /// The plan that was counted.
    pub fn plan(&self) -> &Plan {
        &self.layout.plan
    }

    /// Whether `other` is from the same counters, so that it has the same rows, places and metrics.
    pub fn is_shaped_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layout, &other.layout)
    }

    /// How counters were summed.
    pub fn aggregation(&self) -> Aggregation {
        self.layout.aggregation
    }

    /// Every place, in order.
    pub fn places(&self) -> &[Place] {
        &self.layout.places
    }

    /// A row's name, with `:u` if only user mode could be counted.
    pub fn name(&self, row: RowId) -> &str {
        &self.layout.names[row.0]
    }

    /// Every count, by row and then by place.
    pub fn counts(&self) -> &[Count] {
        &self.counts
    }

    /// The positions in [`Readings::counts`] of one row's counts.
    pub fn positions(&self, row: RowId) -> Range<usize> {
        self.layout.rows[row.0].clone()
    }

    /// A count in its event's unit, such as milliseconds or joules.
    pub fn in_units(&self, count: &Count) -> Result<f64, Missing> {
        Ok(count.value? * self.plan().first_event(count.row).scale)
    }

    /// Every metric's values, in the order of the counts that they are shown beside.
    pub fn metrics(&self) -> &[MetricValue] {
        &self.metrics
    }

    /// What there is to know about the values, each with the row that it concerns, or none for all.
    pub fn caveats(&self) -> &[(Caveat, Option<RowId>)] {
        &self.layout.caveats
    }

    /// The length of the window.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What the command used, if it was the target and has exited.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Computes the metrics from the counts.
    pub(crate) fn evaluate(&mut self) {
        let layout = self.layout.clone();
        for (index, cell) in layout.metrics.iter().enumerate() {
            let metric = &layout.plan[cell.metric];
            let on_core_type = metric.core_type.is_some().then(|| self.counts[cell.cell]);
            let missing = self.gather(&metric.formula, &cell.inputs, on_core_type);
            let result = metric
                .formula
                .program
                .evaluate(&self.inputs, &mut self.scratch)
                .filter(|value| value.is_finite());
            let value = missing
                .map_or(result.ok_or(Missing::Undefined), Err)
                .map(|value| value * metric.scale.unwrap_or(1.0));
            // A threshold may do without some inputs: `false & unknown` is still false.
            let verdict =
                metric.threshold.as_ref().filter(|_| value.is_ok()).and_then(|threshold| {
                    self.gather(threshold, &cell.threshold_inputs, on_core_type);
                    let is_past =
                        threshold.program.evaluate(&self.inputs, &mut self.scratch)? != 0.0;
                    Some(if is_past { Verdict::Bad } else { Verdict::Good })
                });
            (self.metrics[index].value, self.metrics[index].verdict) = (value, verdict);
        }
    }

    /// Fills `self.inputs`, with NaN for each that is missing, and returns the most telling cause.
    fn gather(
        &mut self,
        formula: &Formula,
        operands: &[Range<usize>],
        on_core_type: Option<Count>,
    ) -> Option<Missing> {
        let (layout, mut missing) = (&*self.layout, None);
        self.inputs.clear();
        for (input, operands) in formula.program.inputs().iter().zip(operands) {
            let operand = |&cell: &usize| {
                let count = &self.counts[cell];
                let value = count.value?;
                Ok(match (input.kind, layout.plan.first_event(count.row).source) {
                    (InputKind::SourceCount, _) => {
                        let listed = count.counters + layout.cells[cell].absent;
                        layout.plan[count.row].events.len() as f64 * f64::from(count.counters)
                            / f64::from(listed)
                    }
                    (InputKind::AggrNr, _) => count.counters.into(),
                    (InputKind::Count, Source::Tool(_)) => value / 1e9,
                    // A core type's rate is over its own CPUs, or the time that the task spent on them.
                    (InputKind::Count, Source::Kernel(attr)) if Attr::is_clock(&attr) => {
                        let share = |own: Count| {
                            own.residency
                                * (f64::from(own.counters) / f64::from(count.counters)).min(1.0)
                        };
                        value * on_core_type.map_or(1.0, share)
                    }
                    (InputKind::Count, _) => value,
                })
            };
            let cells = &layout.operands[operands.clone()];
            let sum: Result<f64, Missing> = if cells.is_empty() {
                Err(Missing::InputElsewhere)
            } else {
                cells.iter().map(operand).sum()
            };
            self.inputs.push(sum.unwrap_or(f64::NAN));
            if missing.is_none_or(|known| known == Missing::InputElsewhere) {
                missing = sum.err().or(missing);
            }
        }
        missing
    }
}
