//! The mean and noise of repeated runs.
//!
//! Metrics are computed from the mean counts, as in perf, and not averaged themselves.

use std::sync::Arc;
use std::time::Duration;

use crate::{Count, CountTable, Missing, Readings, Sum};

/// The running mean and variance of some numbers, by Welford's method.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    count: u64,
    mean: f64,
    squares: f64,
}

impl Spread {
    /// Takes another number.
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let from_old_mean = value - self.mean;
        self.mean += from_old_mean / self.count as f64;
        self.squares += from_old_mean * (value - self.mean);
    }

    /// How many numbers there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// Their sample variance, which is 0 for fewer than two.
    pub fn variance(&self) -> f64 {
        if self.count < 2 { 0.0 } else { self.squares / (self.count - 1) as f64 }
    }

    /// The standard error of their mean.
    pub fn standard_error(&self) -> f64 {
        (self.variance() / self.count.max(1) as f64).sqrt()
    }

    /// The standard error in percent of the mean.
    pub fn noise(&self) -> f64 {
        if self.mean == 0.0 { 0.0 } else { 100.0 * self.standard_error() / self.mean.abs() }
    }
}

/// Sums up runs with the same layout, in memory that does not grow with their number.
#[derive(Clone, Debug)]
pub struct Repeats {
    table: CountTable,
    /// By cell.
    sums: Vec<(Sum, Spread)>,
    elapsed: Spread,
}

impl Repeats {
    /// Starts with the first run.
    pub fn new(first: &Readings) -> Self {
        let table = first.table.clone();
        let sums = table
            .counts
            .iter()
            .enumerate()
            .map(|(cell, count)| (Sum::of(count, table.quantity(cell)), Spread::default()));
        let mut repeats = Self { sums: sums.collect(), table, elapsed: Spread::default() };
        repeats.add_to_spreads(first);
        repeats
    }

    /// Takes another run of the same counters.
    pub fn add(&mut self, run: &Readings) {
        let (ours, theirs) = (&self.table.layout, &run.table.layout);
        let is_same_plan = Arc::ptr_eq(&ours.plan, &theirs.plan);
        let is_alike = ours.cells == theirs.cells && (is_same_plan || ours.names == theirs.names);
        for (cell, (sum, _)) in self.sums.iter_mut().enumerate() {
            let unmatched = Count { value: Err(Missing::NotInBoth), ..self.table.counts[cell] };
            sum.add(if is_alike { &run.counts()[cell] } else { &unmatched });
        }
        // The later layout has all the caveats of the earlier.
        if is_alike && is_same_plan {
            self.table.layout = theirs.clone();
        }
        self.add_to_spreads(run);
    }

    fn add_to_spreads(&mut self, run: &Readings) {
        self.elapsed.add(run.elapsed().as_secs_f64());
        for ((_, spread), count) in self.sums.iter_mut().zip(run.counts()) {
            if count.value.err().is_none_or(Missing::is_quiet) {
                spread.add(count.value.unwrap_or(0.0));
            }
        }
    }

    /// The runs' wall-clock times, in seconds.
    pub fn elapsed(&self) -> Spread {
        self.elapsed
    }

    /// The mean of each count, and the metrics of those means.
    pub fn means(&self) -> Readings {
        let mut means = self.table.clone();
        for (count, (sum, spread)) in means.counts.iter_mut().zip(&self.sums) {
            *count = Count { noise: Some(spread.noise()), ..sum.mean() };
        }
        means.elapsed = Duration::from_secs_f64(self.elapsed.mean());
        means.usage = None;
        means.into()
    }
}
