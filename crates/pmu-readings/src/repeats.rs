//! The mean and noise of repeated runs.
//!
//! Metrics are computed from the mean counts, as in perf, and not averaged themselves.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Count, CountTable, Missing, Place, Readings, Sum};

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

    /// Takes another run of the same counters. A task that a run lacks counted nothing in it.
    pub fn add(&mut self, run: &Readings) {
        let is_by_task =
            run.aggregation().is_by_task() && run.aggregation() == self.table.layout.aggregation;
        let aligned =
            (is_by_task && run.places() != self.table.layout.places).then(|| self.align(run));
        let run = aligned.as_ref().unwrap_or(run);
        // Cgroups that appear in a later run have their rows after the others.
        let known = self.table.counts.len();
        if run.counts().len() > known
            && run.table.layout.cells.starts_with(&self.table.layout.cells)
            && run.table.layout.names.starts_with(&self.table.layout.names)
        {
            let old = self.table.layout.clone();
            self.reshape(run, |count| {
                old.rows.get(count.row.0).and_then(|_| old.cell_at(count.row, count.place))
            });
        }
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

    /// Adds the places that are new in `run`, and returns it with all places.
    fn align(&mut self, run: &Readings) -> Readings {
        let old = self.table.layout.clone();
        let mut places = old.places.clone();
        let mut known: FxHashMap<&Place, usize> = old.places.iter().zip(0..).collect();
        let position = |place| {
            *known.entry(place).or_insert_with(|| {
                places.push(Place::clone(place));
                places.len() - 1
            })
        };
        let place_of: Vec<_> = run.places().iter().map(position).collect();
        let aligned = run.regroup(places, |place| Some(place_of[place]));
        self.reshape(&aligned, |count| old.cell_at(count.row, count.place));
        aligned
    }

    /// Takes the shape of `run`. `old_cell` gives the cell that one of its counts has had so far.
    fn reshape(&mut self, run: &Readings, old_cell: impl Fn(&Count) -> Option<usize>) {
        let runs = self.elapsed.count;
        let so_far = |(cell, count): (usize, &Count)| match old_cell(count) {
            Some(old) => self.sums[old],
            None => {
                let idle = Count {
                    value: Err(Missing::Idle),
                    enabled: 0,
                    running: 0,
                    elsewhere: 0,
                    ..*count
                };
                let mut sum = Sum::of(&idle, run.table.quantity(cell));
                (1..runs).for_each(|_| sum.add(&idle));
                (sum, Spread { count: runs, ..Spread::default() })
            }
        };
        self.sums = run.counts().iter().enumerate().map(so_far).collect();
        self.table = run.table.clone();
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
