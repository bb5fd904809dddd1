//! The mean and noise of repeated runs.

use std::sync::Arc;
use std::time::Duration;

use crate::{Count, Exit, Missing, Readings};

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

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    value: Spread,
    enabled: u128,
    running: u128,
    residency: f64,
    /// Why some run's count is lacking, in a way that would bias the mean of the others.
    flaw: Option<Missing>,
}

/// Sums up the runs of one [`Counters`](crate::Counters), in memory that does not grow with their number.
#[derive(Debug)]
pub struct Repeats {
    last: Readings,
    tallies: Vec<Tally>,
    elapsed: Spread,
}

impl Repeats {
    /// Starts with the first run.
    pub fn new(first: &Readings) -> Self {
        let mut repeats = Self {
            last: first.clone(),
            tallies: vec![Tally::default(); first.counts.len()],
            elapsed: Spread::default(),
        };
        repeats.add(first);
        repeats
    }

    /// Takes another run of the same counters.
    pub fn add(&mut self, run: &Readings) {
        self.elapsed.add(run.elapsed.as_secs_f64());
        if !Arc::ptr_eq(&run.layout.plan, &self.last.layout.plan)
            && run.layout.names != self.last.layout.names
            || run.layout.cells != self.last.layout.cells
        {
            return self.tallies.iter_mut().for_each(|tally| tally.flaw = Some(Missing::NotInBoth));
        }
        // Caveats only ever grow.
        if Arc::ptr_eq(&run.layout.plan, &self.last.layout.plan) {
            self.last.layout = run.layout.clone();
        }
        for ((tally, last), count) in
            self.tallies.iter_mut().zip(&mut self.last.counts).zip(&run.counts)
        {
            match count.value {
                Ok(value) => tally.value.add(value),
                // Nothing happened there in this run, which the mean must know.
                Err(Missing::Idle | Missing::OtherCoreType) => tally.value.add(0.0),
                // Whose turn it is has nothing to do with the count.
                Err(Missing::NeverScheduled { .. }) => {}
                Err(why) => tally.flaw = Some(why),
            }
            tally.enabled += u128::from(count.enabled);
            tally.running += u128::from(count.running);
            tally.residency += count.residency;
            last.value = last.value.or(count.value);
        }
    }

    /// The runs' wall-clock times, in seconds.
    pub fn elapsed(&self) -> Spread {
        self.elapsed
    }

    /// The mean of each count over the runs that counted it, and the metrics of those means.
    pub fn means(&self) -> Readings {
        let (mut means, runs) = (self.last.clone(), self.elapsed.count());
        for (count, tally) in means.counts.iter_mut().zip(&self.tallies) {
            *count = Count {
                value: tally.flaw.map_or(count.value, Err).map(|_| tally.value.mean()),
                enabled: (tally.enabled / u128::from(runs)) as u64,
                running: (tally.running / u128::from(runs)) as u64,
                noise: Some(tally.value.noise()),
                residency: tally.residency / runs as f64,
                ..*count
            };
        }
        (means.elapsed, means.usage) = (Duration::from_secs_f64(self.elapsed.mean()), None);
        means.evaluate();
        means
    }
}

/// Whether the runs of a command did the same work, as far as their status and CPU time show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Likeness {
    statuses: Option<(u8, u8)>,
    cpu_times: Option<(Duration, Duration)>,
}

impl Likeness {
    /// Less than this is the ordinary noise of starting a process.
    const NOISE: Duration = Duration::from_millis(10);

    /// Takes another run.
    pub fn add(&mut self, exit: &Exit) {
        fn widen<T: Ord + Copy>(range: Option<(T, T)>, value: T) -> Option<(T, T)> {
            Some(range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
        }
        self.statuses = widen(self.statuses, exit.code());
        self.cpu_times = widen(self.cpu_times, exit.usage.user + exit.usage.system);
    }

    /// How the runs differed, if they ended differently or one took a fifth more CPU time than another.
    pub fn difference(&self) -> Option<String> {
        let ((one, other), (least, most)) = self.statuses.zip(self.cpu_times)?;
        if one != other {
            return Some(format!("they exited with {one} and with {other}"));
        }
        (most - least > Self::NOISE.max(least / 5))
            .then(|| format!("they took from {least:.1?} to {most:.1?} of CPU time"))
    }
}
