//! What a region counted, and arithmetic on it.

use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{Quantity, Source, Tool};

use crate::layout::Layout;
use crate::{Count, Missing, Readings};

/// The counts of one region, or the sum of several. Cloning is cheap, and it may go to any thread.
///
/// Counts add and subtract, by the names of their events. Metrics are computed when they are asked
/// for, so the metric of a sum is that of the summed events.
///
/// ```
/// let mut meter = pmu_counters::Meter::events("page-faults")?;
/// let (_, small) = meter.measure(|| vec![1u8; 1 << 20])?;
/// let (_, large) = meter.measure(|| vec![1u8; 3 << 20])?;
/// println!("both: {}", &small + &large);
/// println!("each further KiB: {}", (large - small).per(2048));
/// # Ok::<(), pmu_counters::MeterError>(())
/// ```
#[derive(Clone)]
pub struct Counts(Arc<Tally>);

#[derive(Clone)]
struct Tally {
    layout: Arc<Layout>,
    counts: Vec<Count>,
    regions: u64,
}

/// Combines two values. One that is missing because there was nothing to count is 0 beside the other.
pub(super) fn combine(
    a: Result<f64, Missing>,
    b: Result<f64, Missing>,
    operation: fn(f64, f64) -> f64,
) -> Result<f64, Missing> {
    let or_zero = |value| match value {
        Err(Missing::Idle | Missing::OtherCoreType) => Ok(0.0),
        other => other,
    };
    let result = operation(or_zero(a)?, or_zero(b)?);
    a.or(b).map(|_| result)
}

impl Tally {
    fn quantity(&self, cell: usize) -> Quantity {
        self.layout.plan.first_event(self.counts[cell].row).quantity()
    }

    /// For how long the counted threads ran, on all types of core.
    fn task_time(&self) -> f64 {
        let resident = self.counts.iter().filter(|count| count.residency > 0.0);
        resident.map(|count| count.enabled as f64 / count.residency).fold(1.0, f64::max)
    }

    /// The position in `other` of the same event as at `cell`.
    fn partner(&self, cell: usize, other: &Self) -> Option<usize> {
        let (row, layout) = (self.counts[cell].row, &self.layout);
        let is_same = |&theirs: &usize| {
            other.counts.get(theirs).is_some_and(|count| {
                other.layout.names[count.row.0] == layout.names[row.0]
                    && other.layout.plan.first_event(count.row).source
                        == layout.plan.first_event(row).source
            })
        };
        let is_unmeasured =
            || other.counts.get(cell).is_some_and(|count| count.value == Err(Missing::Unmeasured));
        if Arc::ptr_eq(layout, &other.layout) || is_unmeasured() {
            return Some(cell);
        }
        std::iter::once(cell).chain(0..other.counts.len()).find(is_same)
    }

    fn add(&mut self, other: &Self) {
        let (our_time, their_time) = (self.task_time(), other.task_time());
        for cell in 0..self.counts.len() {
            let Some(partner) = self.partner(cell, other) else {
                self.counts[cell].value = Err(Missing::NotInBoth);
                continue;
            };
            let quantity = self.quantity(cell);
            let (ours, theirs) = (&mut self.counts[cell], &other.counts[partner]);
            if quantity != Quantity::Count {
                // Of two levels, the later one stands.
                ours.value = ours.value.and(theirs.value);
                continue;
            }
            let sum = combine(unscaled(ours), unscaled(theirs), f64::add);
            let waited = [ours.value, theirs.value].into_iter().find(has_waited);
            ours.enabled = ours.enabled.saturating_add(theirs.enabled);
            ours.running = ours.running.saturating_add(theirs.running);
            ours.residency = (ours.residency * our_time + theirs.residency * their_time)
                / (our_time + their_time);
            ours.value = match waited {
                Some(waited) if sum.is_ok() && ours.running == 0 => waited,
                _ => sum.map(|sum| sum / part_running(ours)),
            };
        }
        self.regions = self.regions.saturating_add(other.regions);
    }
}

fn has_waited(value: &Result<f64, Missing>) -> bool {
    matches!(value, Err(Missing::NeverScheduled { .. }))
}

fn part_running(count: &Count) -> f64 {
    if (1..count.enabled).contains(&count.running) {
        count.running as f64 / count.enabled as f64
    } else {
        1.0
    }
}

/// What the counters saw while they ran.
fn unscaled(count: &Count) -> Result<f64, Missing> {
    if has_waited(&count.value) { Ok(0.0) } else { Ok(count.value? * part_running(count)) }
}

impl Counts {
    pub(super) fn blank(layout: Arc<Layout>) -> Self {
        let counts = Readings::new(layout.clone()).counts;
        Self(Arc::new(Tally { layout, counts, regions: 1 }))
    }

    pub(super) fn counts_mut(&mut self) -> &mut [Count] {
        &mut Arc::make_mut(&mut self.0).counts
    }

    /// The same counts, as those of this many regions that overlapped.
    pub(super) fn of_regions(mut self, regions: u64) -> Self {
        if regions != self.0.regions {
            Arc::make_mut(&mut self.0).regions = regions;
        }
        self
    }

    pub(super) fn parts(&self) -> (&Layout, &[Count]) {
        (&self.0.layout, &self.0.counts)
    }

    /// How many regions were added up.
    pub fn regions(&self) -> u64 {
        self.0.regions
    }

    /// The counts for each of this many operations. Ratios, such as instructions per cycle, stay,
    /// and so do levels and constants.
    #[must_use]
    pub fn per(&self, operations: u64) -> Self {
        let mut each = self.clone();
        let cells = each.counts_mut().iter_mut().enumerate();
        for (_, count) in cells.filter(|(cell, _)| self.0.quantity(*cell) == Quantity::Count) {
            let divide = |value| (operations > 0).then(|| value / operations as f64);
            count.value = count.value.and_then(|value| divide(value).ok_or(Missing::Undefined));
        }
        each
    }

    /// The same as a table of readings, which pmu-report prints in perf's layouts.
    ///
    /// Its elapsed time is 0 unless the meter counts `duration_time`.
    pub fn readings(&self) -> Readings {
        let (layout, counts) = self.parts();
        let mut readings = Readings::new(self.0.layout.clone());
        readings.counts.copy_from_slice(counts);
        let is_duration = |count: &&Count| {
            layout.plan.first_event(count.row).source == Source::Tool(Tool::Duration)
        };
        let duration = counts.iter().find(is_duration).and_then(|count| count.value.ok());
        readings.elapsed = Duration::from_nanos(duration.unwrap_or(0.0) as u64);
        readings.evaluate();
        readings
    }
}

/// A sum is scaled as one region with the times of both, since a region in which a multiplexed event
/// ran only briefly, or never, is a poor estimate on its own.
impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Self) {
        Arc::make_mut(&mut self.0).add(&other.0);
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        *self += &other;
    }
}

impl Add for &Counts {
    type Output = Counts;

    fn add(self, other: Self) -> Counts {
        self.clone() + other.clone()
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += &other;
        self
    }
}

/// A difference may be negative. It has no value where either side has none.
impl Sub for &Counts {
    type Output = Counts;

    fn sub(self, other: Self) -> Counts {
        let mut difference = self.clone();
        for (cell, count) in difference.counts_mut().iter_mut().enumerate() {
            let theirs = self.0.partner(cell, &other.0).ok_or(Missing::NotInBoth);
            let theirs = theirs.and_then(|partner| other.0.counts[partner].value);
            count.value = match self.0.quantity(cell) {
                Quantity::Constant => theirs.and(count.value),
                _ => combine(count.value, theirs, f64::sub),
            };
        }
        difference
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        &self - &other
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Meter, NoValue};

    const WAITED: Missing = Missing::NeverScheduled { cause: crate::Starvation::NoTurn };

    fn region(event: &str, value: Result<f64, Missing>, enabled: u64, running: u64) -> Counts {
        let mut counts = Meter::events(event).unwrap().overhead().unwrap();
        let count = &mut counts.counts_mut()[0];
        *count = Count { value, enabled, running, ..*count };
        counts
    }

    fn faults(value: Result<f64, Missing>, enabled: u64, running: u64) -> Counts {
        region("faults:u", value, enabled, running)
    }

    #[test]
    fn a_sum_is_scaled_for_the_regions_that_it_missed_in_any_order() {
        let parts =
            [faults(Ok(100.0), 10, 10), faults(Err(WAITED), 20, 0), faults(Ok(300.0), 10, 5)];
        for order in [[0, 1, 2], [1, 0, 2], [2, 0, 1], [1, 2, 0]] {
            let sum = order.map(|at| parts[at].clone()).into_iter().reduce(Add::add).unwrap();
            assert!((sum.get("faults").unwrap() - 250.0 * 40.0 / 15.0).abs() < 1e-9, "{order:?}");
            assert_eq!(sum.regions(), 3);
        }
    }

    #[test]
    fn constants_are_neither_added_nor_divided() {
        let cpus = region("num_cpus", Ok(8.0), 1, 1);
        for counts in [&cpus + &cpus, &cpus - &cpus, cpus.per(4)] {
            assert_eq!(counts.get("num_cpus"), Some(8.0));
        }
    }

    #[test]
    fn only_a_region_with_nothing_to_count_is_a_zero() {
        let [some, elsewhere, waited, evicted] = [
            faults(Ok(5.0), 10, 10),
            faults(Err(Missing::OtherCoreType), 0, 0),
            faults(Err(WAITED), 10, 0),
            faults(Err(Missing::Evicted), 0, 0),
        ];
        let check = |counts: Counts, expected: Result<f64, Missing>| {
            assert_eq!(counts.try_get("faults"), expected.map_err(NoValue::Missing));
        };
        check(&elsewhere + &some, Ok(5.0));
        check(&elsewhere - &some, Ok(-5.0));
        check(&elsewhere + &elsewhere, Err(Missing::OtherCoreType));
        check(&elsewhere + &waited, Err(WAITED));
        check(&waited + &waited, Err(WAITED));
        check(&some - &waited, Err(WAITED));
        check(&some + &evicted, Err(Missing::Evicted));
        check(&some + &region("minor-faults:u", Ok(1.0), 10, 10), Err(Missing::NotInBoth));
        check(some.per(2), Ok(2.5));
        check(some.per(0), Err(Missing::Undefined));
    }
}
