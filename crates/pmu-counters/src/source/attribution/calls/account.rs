//! What has been counted in the calls of one function, and how long they took.

use std::collections::BTreeMap;

use pmu_readings::Sample;

/// A duration is kept to this many binary digits, which is within 1%.
const PRECISION: u32 = 7;

/// How many calls took how long, in memory that does not grow with their number.
#[derive(Clone, Debug, Default)]
pub(crate) struct Durations {
    /// By the middle of a range of nanoseconds.
    counts: BTreeMap<u64, u64>,
    /// The shortest and the longest, exactly.
    extremes: Option<(u64, u64)>,
}

impl Durations {
    fn widen(&mut self, (least, most): (u64, u64)) {
        let (known_least, known_most) = self.extremes.unwrap_or((least, most));
        self.extremes = Some((least.min(known_least), most.max(known_most)));
    }

    pub(super) fn push(&mut self, nanoseconds: u64) {
        let step = 1 << (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(PRECISION);
        *self.counts.entry(nanoseconds / step * step + step / 2).or_default() += 1;
        self.widen((nanoseconds, nanoseconds));
    }

    /// The time that `percent` of the calls took at most, if any call has returned.
    pub(super) fn percentile(&self, percent: u8) -> Option<u64> {
        let (least, most) = self.extremes?;
        let calls: u64 = self.counts.values().sum();
        let (rank, mut seen) = ((calls * u64::from(percent)).div_ceil(100), 0);
        let mut ranges = self.counts.iter();
        let (&middle, _) = ranges.find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some(match rank {
            _ if rank == calls => most,
            0 | 1 => least,
            _ => middle.clamp(least, most),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub(crate) calls: u64,
    pub(crate) abandoned: u64,
    pub(crate) nanoseconds: u64,
    /// By event, and then one more for the time on the CPUs.
    pub(crate) counts: Vec<Sample>,
    /// By event, the part of its count that is known to be the probes'.
    pub(super) costs: Vec<i64>,
    pub(super) durations: Durations,
}

impl Account {
    pub(super) fn new(events: usize) -> Self {
        Self {
            counts: vec![Sample::default(); events + 1],
            costs: vec![0; events],
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.abandoned += other.abandoned;
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
        self.counts.iter_mut().zip(&other.counts).for_each(|(own, more)| own.add(*more));
        self.charge_all(&other.costs);
        for (&middle, count) in &other.durations.counts {
            *self.durations.counts.entry(middle).or_default() += count;
        }
        other.durations.extremes.into_iter().for_each(|extremes| self.durations.widen(extremes));
    }

    pub(super) fn charge_all(&mut self, costs: &[i64]) {
        self.costs.iter_mut().zip(costs).for_each(|(own, cost)| *own += cost);
    }

    /// Adds `costs` for the events that were on a counter.
    pub(super) fn charge(&mut self, costs: &[i64]) {
        for ((own, cost), count) in self.costs.iter_mut().zip(costs).zip(&self.counts) {
            *own += if count.running > 0 { *cost } else { 0 };
        }
    }

    /// The counts without the probes' part.
    pub(super) fn net_counts(&self) -> Vec<Sample> {
        let mut counts = self.counts.clone();
        for (count, cost) in counts.iter_mut().zip(&self.costs) {
            count.value = count.value.saturating_add_signed(-cost);
        }
        counts
    }
}

#[test]
fn percentiles_are_within_a_hundredth_and_the_extremes_exact() {
    let mut durations = Durations::default();
    assert_eq!(durations.percentile(50), None);
    (1..=1000).for_each(|step| durations.push(step * 1003));
    assert_eq!(
        [0, 100].map(|percent| durations.percentile(percent)),
        [Some(1003), Some(1_003_000)]
    );
    for percent in 1..100 {
        let (found, truth) = (durations.percentile(percent).unwrap(), u64::from(percent) * 10_030);
        assert!(found.abs_diff(truth) <= truth / 100, "{found} for {truth}");
    }
}
