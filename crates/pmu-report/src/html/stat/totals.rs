//! A metric over several places or intervals, computed from the sums of its counts.
//!
//! The mean of its values would contradict the counts beside it: 1000/1 and 1/1000 average to 500.

use pmu_counters::{Missing, Readings};
use pmu_plan::{Attr, Metric, MetricId, Plan, RowId, Source, Tool};

use super::timeline::Merge;

/// A count, as 0 if it is missing only because nothing ran there.
pub(super) fn or_zero(value: Result<f64, Missing>) -> Result<f64, Missing> {
    match value {
        Err(Missing::Idle | Missing::OtherCoreType) => Ok(0.0),
        value => value,
    }
}

/// The counts that one metric reads, summed over all places.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Totals {
    /// For each row: its sum over the intervals, and its number of counters.
    rows: Vec<(RowId, f64, u32)>,
    intervals: u64,
}

impl Totals {
    /// Those of one interval or run, or why one of the counts is missing.
    pub(super) fn of(readings: &Readings, metric: &Metric) -> Result<Self, Missing> {
        let total = |&row: &RowId| {
            let (sum, counters) = sum_of_places(readings, metric, row)?;
            Ok((row, sum, counters))
        };
        let rows = metric.formula.inputs.iter().flatten().map(total);
        Ok(Self { rows: rows.collect::<Result<_, _>>()?, intervals: 1 })
    }

    /// The metric of the mean interval. That is the ratio of the sums if it is a ratio, and it keeps
    /// constants and plain amounts on the scale of one interval.
    pub(super) fn value(&self, plan: &Plan, metric: MetricId) -> Option<f64> {
        plan.metrics().get(metric.0).filter(|_| self.intervals > 0)?.value_of_totals(plan, |row| {
            let (_, sum, counters) = self.rows.iter().find(|(known, ..)| *known == row)?;
            Some((sum / self.intervals as f64, *counters))
        })
    }
}

impl Merge for Totals {
    fn absorb(&mut self, later: &Self) {
        if self.intervals == 0 {
            self.rows.clone_from(&later.rows);
        } else {
            self.rows.iter_mut().zip(&later.rows).for_each(|(own, later)| own.1 += later.1);
        }
        self.intervals += later.intervals;
    }
}

fn sum_of_places(readings: &Readings, metric: &Metric, row: RowId) -> Result<(f64, u32), Missing> {
    let counts_of = |row| &readings.counts()[readings.positions(row)];
    let (counts, event) = (counts_of(row), readings.plan().first_event(row));
    let first = counts.first().ok_or(Missing::InputElsewhere)?;
    if matches!(event.source, Source::Constant(_) | Source::Tool(Tool::Duration)) {
        return Ok((first.value?, first.counters));
    }
    let sum: f64 = counts.iter().map(|count| or_zero(count.value)).sum::<Result<_, _>>()?;
    let counters = counts.iter().map(|count| count.counters).sum();
    if metric.core_type.is_some() && event.attr().is_some_and(Attr::is_clock) {
        // A rate on one type of core is over the time spent there, for which its events were enabled.
        let there = counts_of(metric.row).iter().map(|count| count.enabled as f64).sum();
        return Ok((sum.min(there), counters));
    }
    Ok((sum, counters))
}

#[test]
fn intervals_give_the_ratio_of_their_sums() {
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let mut request = pmu_plan::Request::default();
    request.expressions.push("x = cs / faults".into());
    let plan = pmu_plan::Planner::new(&machine, &catalogs).plan(&request).unwrap();
    let (rows, mut all) = (plan.metrics()[0].formula.inputs.concat(), Totals::default());
    for (switches, faults) in [(1000.0, 1.0), (1.0, 999.0)] {
        all.absorb(&Totals {
            rows: vec![(rows[0], switches, 1), (rows[1], faults, 1)],
            intervals: 1,
        });
        all.absorb(&Totals::default());
    }
    assert_eq!(all.value(&plan, MetricId(0)), Some(1.001));
}
