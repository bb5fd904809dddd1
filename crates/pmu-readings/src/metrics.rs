//! Computing a metric from counts.
//!
//! A metric of several places or intervals is always its formula on the summed counts. The mean of
//! its values would contradict the counts beside it: 1000/1 and 1/1000 average to 500.

use pmu_expr::{InputKind, Scratch};
use pmu_plan::{Formula, Metric, MetricId, Plan, RowId, Source, Tool};

use crate::{Count, Missing};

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
    /// The position in [`Readings::counts`](crate::Readings::counts) of the count that it is shown beside, which has its place.
    pub count: usize,
    /// The value, in the metric's unit.
    pub value: Result<f64, Missing>,
    /// What the threshold says, if there is one and its inputs were counted.
    pub verdict: Option<Verdict>,
}

/// The value of `metric`, in its unit, for the count that `count_of` gives for each row.
///
/// # Errors
/// If an input is missing, or the formula divides by zero.
pub fn metric_value(
    plan: &Plan,
    metric: &Metric,
    count_of: impl Fn(RowId) -> Option<Count>,
) -> Result<f64, Missing> {
    let counts_of =
        |input: usize| metric.formula.inputs[input].iter().filter_map(|&row| count_of(row));
    Evaluator::default().value(plan, metric, count_of(metric.row), counts_of)
}

/// The memory in which formulas are computed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evaluator {
    inputs: Vec<f64>,
    scratch: Scratch,
}

/// What a formula reads for one count. `core_type` is a count on the type of core that it describes.
fn operand(
    plan: &Plan,
    kind: InputKind,
    count: &Count,
    core_type: Option<Count>,
) -> Result<f64, Missing> {
    let (value, counters) = (count.value?, f64::from(count.counters));
    Ok(match (kind, plan.first_event(count.row).source) {
        (InputKind::SourceCount, _) => {
            plan[count.row].events.len() as f64 * counters / (counters + f64::from(count.absent))
        }
        (InputKind::AggrNr, _) => counters,
        (_, Source::Tool(Tool::Calls | Tool::AbandonedCalls)) => value,
        // Formulas read `duration_time` and its like in seconds.
        (_, Source::Tool(_)) => value / 1e9,
        // A core type's rate is over its own CPUs, or the time that the task spent on them.
        (_, Source::Kernel(attr)) if attr.is_clock() => {
            let share =
                |own: Count| own.residency() * (f64::from(own.counters) / counters).min(1.0);
            value * core_type.map_or(1.0, share)
        }
        _ => value,
    })
}

impl Evaluator {
    /// `beside` is the count that the metric is shown beside. `counts_of` gives those of each input.
    pub(crate) fn value<I: Iterator<Item = Count>>(
        &mut self,
        plan: &Plan,
        metric: &Metric,
        beside: Option<Count>,
        counts_of: impl Fn(usize) -> I,
    ) -> Result<f64, Missing> {
        let core_type = beside.filter(|_| metric.core_type.is_some());
        let (result, missing) = self.run(plan, &metric.formula, core_type, counts_of);
        missing.map_or(Ok(()), Err)?;
        let value = result.filter(|value| value.is_finite()).ok_or(Missing::Undefined)?;
        Ok(value * metric.scale.unwrap_or(1.0))
    }

    /// A threshold may do without some inputs: `false & unknown` is still false.
    pub(crate) fn verdict<I: Iterator<Item = Count>>(
        &mut self,
        plan: &Plan,
        metric: &Metric,
        beside: Count,
        counts_of: impl Fn(usize) -> I,
    ) -> Option<Verdict> {
        let core_type = metric.core_type.is_some().then_some(beside);
        let result = self.run(plan, metric.threshold.as_ref()?, core_type, counts_of).0?;
        Some(if result == 0.0 { Verdict::Good } else { Verdict::Bad })
    }

    /// The result with NaN for each missing input, and the most telling of their causes.
    fn run<I: Iterator<Item = Count>>(
        &mut self,
        plan: &Plan,
        formula: &Formula,
        core_type: Option<Count>,
        counts_of: impl Fn(usize) -> I,
    ) -> (Option<f64>, Option<Missing>) {
        let mut missing = None;
        self.inputs.clear();
        for (index, input) in formula.program.inputs().iter().enumerate() {
            let operands =
                counts_of(index).map(|count| operand(plan, input.kind, &count, core_type));
            let sum = operands.reduce(|a, b| Ok(a? + b?)).unwrap_or(Err(Missing::InputElsewhere));
            self.inputs.push(sum.unwrap_or(f64::NAN));
            if missing.is_none_or(|known| known == Missing::InputElsewhere) {
                missing = sum.err().or(missing);
            }
        }
        (formula.program.evaluate(&self.inputs, &mut self.scratch), missing)
    }
}
