//! What a region counted, and arithmetic on it.

use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;

use pmu_readings::{CountTable, Layout};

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
    table: CountTable,
    regions: u64,
}

impl Counts {
    pub(super) fn missing(layout: Arc<Layout>, why: Missing) -> Self {
        Self(Arc::new(Tally { table: CountTable::missing(layout, why), regions: 1 }))
    }

    pub(super) fn table_mut(&mut self) -> &mut CountTable {
        &mut Arc::make_mut(&mut self.0).table
    }

    /// The same counts, as those of this many regions that overlapped.
    pub(super) fn of_regions(mut self, regions: u64) -> Self {
        if regions != self.0.regions {
            Arc::make_mut(&mut self.0).regions = regions;
        }
        self
    }

    pub(super) fn parts(&self) -> (&Layout, &[Count]) {
        (self.0.table.layout(), self.0.table.counts())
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
        each.table_mut().divide(operations);
        each
    }

    /// The same as a table of readings, which pmu-report prints in perf's layouts.
    ///
    /// Its elapsed time is 0 unless the meter counts `duration_time`.
    pub fn readings(&self) -> Readings {
        self.0.table.clone().into()
    }
}

/// A sum is scaled as one region with the times of both, since a region in which a multiplexed event
/// ran only briefly, or never, is a poor estimate on its own.
impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Self) {
        let sum = Arc::make_mut(&mut self.0);
        sum.table.add(&other.0.table);
        sum.regions = sum.regions.saturating_add(other.0.regions);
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
        difference.table_mut().subtract(&other.0.table);
        difference
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        &self - &other
    }
}
