//! How often a gate that may take more samples passes, fails or stays unclear, in seeded simulations.

use std::time::Duration;

use fastrand::Rng;
use pmu_compare::{Comparison, Extension, Host, Limit, Record, Samples, Series};

const TRIALS: u32 = 1000;

/// The time of one run.
type Times = fn(&mut Rng) -> f64;

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn quiet(random: &mut Rng) -> f64 {
    1.0 + 0.02 * normal(random)
}

fn log_normal(random: &mut Rng) -> f64 {
    normal(random).exp()
}

/// One run in 20 takes 40 times as long.
fn stalling(random: &mut Rng) -> f64 {
    quiet(random) * if random.f64() < 0.05 { 40.0 } else { 1.0 }
}

/// Pareto's distribution with an infinite variance.
fn pareto(random: &mut Rng) -> f64 {
    (1.0 - random.f64()).powf(-1.0 / 1.5)
}

const NOISES: [(&str, Times); 4] =
    [("quiet", quiet), ("log-normal", log_normal), ("stalling", stalling), ("Pareto", pareto)];

struct Gate {
    limit: &'static str,
    runs: u32,
    /// Whether the reference is a baseline, which gets no further samples.
    is_stored: bool,
}

const USUAL: Gate = Gate { limit: "time=5%", runs: 10, is_stored: false };

impl Gate {
    /// The exit status, and the number of runs.
    fn run(&self, random: &mut Rng, times: [&dyn Fn(&mut Rng) -> f64; 2]) -> (usize, usize) {
        let limits: [Limit; 1] = [self.limit.parse().unwrap()];
        let mut commands = Vec::from(times.map(|time| {
            let values = (0..self.runs).map(|_| time(random)).collect();
            Samples::new("", vec![Series::new("time", "", values)])
        }));
        let baseline =
            self.is_stored.then(|| Record::new(Host::default(), vec![commands.remove(0)]));
        let mut record = Record::new(Host::default(), commands);
        let mut extension = Extension::new(self.runs, Duration::ZERO, None);
        while extension.wants_round(&record, baseline.as_ref(), &limits, Duration::ZERO) {
            for (samples, time) in record.commands.iter_mut().rev().zip(times.iter().rev()) {
                samples.series[0].values.push(time(random));
                samples.runs += 1;
            }
        }
        let mut results = Comparison::new(&record, baseline.as_ref()).unwrap();
        results.apply(&limits).unwrap();
        let status = match (results.is_within_limits(), results.exceeds_a_limit()) {
            (true, _) => 0,
            (false, true) => 1,
            (false, false) => 2,
        };
        (status, record.commands[0].runs)
    }

    /// In what percentage of the trials the exit status is 0, 1 and 2.
    fn rates(&self, name: &str, reference: Times, later: impl Fn(&mut Rng) -> f64) -> [f64; 3] {
        let (mut random, mut counts, mut all_runs) = (Rng::with_seed(7), [0; 3], 0);
        for _ in 0..TRIALS {
            let (status, runs) = self.run(&mut random, [&reference, &later]);
            assert!(runs <= 200 * self.runs as usize);
            counts[status] += 1;
            all_runs += runs;
        }
        let rates = counts.map(|count| f64::from(100 * count) / f64::from(TRIALS));
        let (Self { limit, runs, is_stored }, mean) = (self, all_runs / TRIALS as usize);
        println!("{name}, {limit}, -r {runs}, stored {is_stored}: {rates:?}%, {mean} runs");
        rates
    }
}

#[test]
fn identical_commands_pass_95_percent_of_the_time() {
    for (name, noise) in NOISES {
        assert!(USUAL.rates(name, noise, noise)[0] >= 95.0);
    }
}

#[test]
fn identical_commands_pass_as_often_with_few_runs_and_a_limit_of_zero() {
    for (name, noise) in NOISES {
        assert!(Gate { limit: "time=0%", runs: 3, ..USUAL }.rates(name, noise, noise)[0] >= 95.0);
    }
}

#[test]
fn a_baseline_that_missed_the_slow_runs_rarely_fails_its_own_command() {
    for (name, noise) in NOISES {
        assert!(Gate { is_stored: true, ..USUAL }.rates(name, noise, noise)[1] <= 5.0);
    }
}

#[test]
fn a_slowdown_that_is_mostly_in_rare_runs_fails() {
    let slower = |random: &mut Rng| quiet(random) * if random.f64() < 0.2 { 60.0 } else { 1.4 };
    for is_stored in [false, true] {
        assert_eq!(Gate { is_stored, ..USUAL }.rates("13x", quiet, slower)[1], 100.0);
    }
}

#[test]
fn stalls_in_the_reference_do_not_hide_a_slowdown() {
    assert!(USUAL.rates("stalling +20%", stalling, |random| 1.2 * stalling(random))[0] <= 2.0);
}

#[test]
fn more_samples_find_what_the_planned_ones_cannot() {
    assert!(USUAL.rates("quiet +7%", quiet, |random| 1.07 * quiet(random))[1] >= 95.0);
    let twice = |random: &mut Rng| 2.0 * log_normal(random);
    assert!(USUAL.rates("log-normal +100%", log_normal, twice)[1] >= 75.0);
}

#[test]
fn the_time_bound_ends_an_unclear_gate() {
    let samples = |values| Samples::new("", vec![Series::new("time", "", values)]);
    let commands = vec![samples(vec![1.0, 1.1, 0.9]), samples(vec![1.0, 30.0, 0.9])];
    let (record, limits) = (Record::new(Host::default(), commands), ["time=5%".parse().unwrap()]);
    let wants_round = |planned, extra| {
        let mut extension = Extension::new(3, Duration::from_secs(planned), None);
        extension.wants_round(&record, None, &limits, Duration::from_secs(extra))
    };
    assert!(wants_round(5, 119) && !wants_round(5, 120));
    assert!(wants_round(100, 399) && !wants_round(100, 400));
    let mut results = Comparison::new(&record, None).unwrap();
    results.apply(&limits).unwrap();
    assert!(!results.is_within_limits() && !results.exceeds_a_limit());
    assert!(results.to_text(false).contains("UNCLEAR time of command 2"));
}
