//! How often the verdicts are wrong, in seeded simulations.

use fastrand::Rng;

use crate::statistics::Verdict;
use crate::{Comparison, Host, Record, Samples, Series};

const TRIALS: u32 = 4000;

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// Mostly quiet, with a long tail to the slow side, as times are.
fn skewed(random: &mut Rng) -> f64 {
    normal(random).exp() / 2.0
}

struct World {
    runs: usize,
    rows: usize,
    noise: fn(&mut Rng) -> f64,
    /// How much of a row's noise is the whole run's.
    shared: f64,
}

impl World {
    /// In what part of the trials `happens`, with commands of these speeds and 2% of noise.
    fn rate(&self, speeds: &[f64], happens: impl Fn(&mut Comparison<'_>) -> bool) -> f64 {
        let mut random = Rng::with_seed(7);
        let mut samples = |speed: &f64| {
            let of_runs: Vec<_> = (0..self.runs).map(|_| (self.noise)(&mut random)).collect();
            let own = (1.0 - self.shared.powi(2)).sqrt();
            let series = (0..self.rows).map(|row| {
                let noise =
                    of_runs.iter().map(|run| self.shared * run + own * (self.noise)(&mut random));
                Series::new(
                    &row.to_string(),
                    "",
                    noise.map(|noise| speed * (100.0 + 2.0 * noise)).collect(),
                )
            });
            Samples::new("", series.collect())
        };
        let hits = (0..TRIALS).filter(|_| {
            let record = Record::new(Host::default(), speeds.iter().map(&mut samples).collect());
            happens(&mut Comparison::new(&record, None).unwrap())
        });
        let rate = hits.count() as f64 / f64::from(TRIALS);
        println!("{} runs, {} rows, speeds {speeds:?}: {:.2}%", self.runs, self.rows, 100.0 * rate);
        rate
    }
}

const USUAL: World = World { runs: 20, rows: 12, noise: normal, shared: 0.7 };

fn any_difference(results: &mut Comparison<'_>) -> bool {
    let rows = results.entries.iter().flat_map(|entry| &entry.rows);
    rows.filter_map(|row| row.change)
        .any(|change| matches!(change.verdict, Verdict::Lower | Verdict::Higher))
}

#[test]
fn identical_commands_are_called_different_at_most_5_percent_of_the_time() {
    assert!(USUAL.rate(&[1.0, 1.0], any_difference) <= 0.05);
    assert!(World { runs: 5, rows: 4, ..USUAL }.rate(&[1.0; 4], any_difference) <= 0.05);
    assert!(
        World { noise: skewed, shared: 0.0, ..USUAL }.rate(&[1.0, 1.0], any_difference) <= 0.05
    );
}

#[test]
fn independent_normal_rows_use_the_whole_risk_and_no_more() {
    // The true rate is just under 5%, and the trials have a standard error of 0.34%.
    let rate = World { shared: 0.0, ..USUAL }.rate(&[1.0, 1.0], any_difference);
    assert!((0.04..0.057).contains(&rate));
}

#[test]
fn a_slowdown_of_5_percent_is_found_in_20_runs() {
    let first_row = |results: &mut Comparison<'_>| results.entries[1].rows[0].change.unwrap();
    assert!(
        USUAL.rate(&[1.0, 1.05], |results| first_row(results).verdict == Verdict::Higher) >= 0.95
    );
}

#[test]
fn the_intervals_hold_the_true_change_together() {
    let all_hold = |results: &mut Comparison<'_>| {
        let mut intervals = results.entries[1].rows.iter().filter_map(|row| row.change?.interval);
        intervals.all(|[low, high]| (low..=high).contains(&30.0))
    };
    assert!(USUAL.rate(&[1.0, 1.3], all_hold) >= 0.95);
}

#[test]
fn a_limit_fails_what_is_beyond_it_and_rarely_what_is_not() {
    let fails = |results: &mut Comparison<'_>| {
        results.apply(&["0=2%".parse().unwrap()]).unwrap();
        results.exceeds_a_limit()
    };
    let world = World { rows: 1, ..USUAL };
    assert!(world.rate(&[1.0, 1.018], fails) <= 0.05);
    assert!(world.rate(&[1.0, 1.06], fails) >= 0.95);
}

#[test]
fn a_wide_interval_is_inconclusive() {
    let verdict = |values: [f64; 4]| {
        let samples = Samples::new("", vec![Series::new("x", "", values.to_vec())]);
        let record = Record::new(Host::default(), vec![samples; 2]);
        Comparison::new(&record, None).unwrap().entries[1].rows[0].change.unwrap().verdict
    };
    assert_eq!(verdict([99.0, 100.0, 100.0, 101.0]), Verdict::NoDifference);
    assert_eq!(verdict([0.0; 4]), Verdict::NoDifference);
    assert_eq!(verdict([80.0, 100.0, 100.0, 120.0]), Verdict::Inconclusive);
    assert_eq!(verdict([0.0, 0.0, 0.0, 9.0]), Verdict::Inconclusive);
}
