//! Summaries of samples, and how sure a difference between two of them is.
//!
//! Differences are judged by Welch's test, which does not assume equal noise, and ratios get Fieller's
//! interval.

use pmu_counters::Spread;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::totals::OfTotals;

/// How many interquartile ranges beyond a quartile an outlier is: Tukey's fence.
const FENCE: f64 = 1.5;
/// An interval that holds zero means "no difference" only if it stays within this many percent.
const NEGLIGIBLE: f64 = 5.0;

/// What a series of samples is like. Outliers are counted, and never left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Summary {
    /// How many samples there are.
    pub(crate) count: usize,
    /// Their mean. For a metric that was measured here, it is the metric of the mean counts.
    pub(crate) mean: f64,
    /// Their sample standard deviation.
    pub(crate) stddev: f64,
    /// The least.
    pub(crate) min: f64,
    /// The lower quartile, the median and the upper quartile.
    pub(crate) quartiles: [f64; 3],
    /// The greatest.
    pub(crate) max: f64,
    /// How many are more than 1.5 interquartile ranges outside the quartiles.
    pub(crate) outliers: usize,
    #[serde(skip)]
    variance_of_mean: f64,
}

impl Summary {
    /// The summary of `values`, if there are any.
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let (&min, &max) = (sorted.first()?, sorted.last()?);
        // Welford's method gives equal values exactly their own mean, and no variance at all.
        let mut spread = Spread::default();
        values.iter().for_each(|&value| spread.add(value));
        let quartiles = [0.25, 0.5, 0.75].map(|part| {
            let rank = part * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        });
        let (mean, stddev) = (spread.mean(), spread.variance().sqrt());
        let (count, variance_of_mean) = (values.len(), spread.standard_error().powi(2));
        let summary =
            Self { count, mean, stddev, min, quartiles, max, outliers: 0, variance_of_mean };
        let [low, high] = summary.fences(FENCE);
        let outliers = values.iter().filter(|&&value| value < low || value > high).count();
        Some(Self { outliers, ..summary })
    }

    pub(crate) fn fences(&self, ranges: f64) -> [f64; 2] {
        let [lower, _, upper] = self.quartiles;
        [lower - ranges * (upper - lower), upper + ranges * (upper - lower)]
    }

    /// The same, centred on a metric of the summed counts. Equal values stay exact.
    pub(crate) fn centred_on(self, totals: Option<OfTotals>) -> Self {
        match totals.filter(|_| self.min != self.max) {
            Some(OfTotals { value, standard_error }) => {
                Self { mean: value, variance_of_mean: standard_error.powi(2), ..self }
            }
            None => self,
        }
    }

    /// The variance of the mean, and its degrees of freedom. A sample that is shorter than `other`
    /// may have missed the rare slow runs that `other` shows, so it is not trusted to be much quieter.
    fn uncertainty(&self, other: &Self) -> (f64, f64) {
        let (own_count, other_count) = (self.count as f64, other.count as f64);
        let borrowed = other.variance_of_mean * (other_count / own_count - 1.0);
        match borrowed > self.variance_of_mean {
            true => (borrowed, other_count - 1.0),
            false => (self.variance_of_mean, own_count - 1.0),
        }
    }
}

/// What the samples say of two means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    /// The later is lower.
    Lower,
    /// Any difference is within 5%.
    NoDifference,
    /// They show no difference, but leave room for one of more than 5%.
    Inconclusive,
    /// The later is higher.
    Higher,
}

/// How a mean differs from its reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Change {
    /// The difference in percent of the reference, unless that alone is zero.
    pub(crate) percent: Option<f64>,
    /// The confidence interval of `percent`, unless the reference cannot be told from zero.
    pub(crate) interval: Option<[f64; 2]>,
    /// Whether the difference is beyond chance. If so, the interval leaves out zero.
    pub(crate) verdict: Verdict,
}

/// Two samples of at least two values each, with variances that may differ.
pub(crate) struct Pair<'a> {
    reference: &'a Summary,
    later: &'a Summary,
}

impl<'a> Pair<'a> {
    pub(crate) fn new(reference: &'a Summary, later: &'a Summary) -> Option<Self> {
        (reference.count > 1 && later.count > 1).then_some(Self { reference, later })
    }

    fn uncertainties(&self) -> [(f64, f64); 2] {
        [self.reference.uncertainty(self.later), self.later.uncertainty(self.reference)]
    }

    /// The value that Student's t exceeds with probability `tail`, at Welch's degrees of freedom.
    fn critical(&self, tail: f64) -> f64 {
        let both = self.uncertainties();
        let total = both[0].0 + both[1].0;
        let part = |&(variance, freedom): &(f64, f64)| (variance / total).powi(2) / freedom;
        let freedom = 1.0 / both.iter().map(part).sum::<f64>();
        // Exact counts have no degrees of freedom, and need no margin.
        StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| -t.inverse_cdf(tail))
    }

    /// How far the later mean is above the reference changed by `percent`.
    pub(crate) fn excess(&self, percent: f64) -> f64 {
        let base = self.reference.mean;
        let excess = self.later.mean - base - base.abs() * percent / 100.0;
        // A change of exactly the limit must not be pushed over it by rounding.
        if excess.abs() <= 4.0 * f64::EPSILON * base.abs() { 0.0 } else { excess }
    }

    /// Whether the later mean is beyond the reference changed by `percent`, by Welch's test. Each
    /// of the two wrong verdicts has probability `tail`.
    pub(crate) fn against(&self, percent: f64, tail: f64) -> Verdict {
        let [(of_reference, _), (of_later, _)] = self.uncertainties();
        let factor = 1.0 + percent / 100.0 * self.reference.mean.signum();
        let margin = self.critical(tail) * (of_later + factor.powi(2) * of_reference).sqrt();
        match self.excess(percent) {
            excess if excess > margin => Verdict::Higher,
            excess if excess < -margin => Verdict::Lower,
            _ => Verdict::NoDifference,
        }
    }

    /// The change, with Fieller's interval: every percentage that `against` would not reject.
    pub(crate) fn change(&self, tail: f64) -> Change {
        let (base, mean) = (self.reference.mean, self.later.mean);
        let critical = self.critical(tail);
        let [of_base, of_mean] =
            self.uncertainties().map(|(variance, _)| critical.powi(2) * variance);
        let room = base.powi(2) - of_base;
        let interval = (room > 0.0).then(|| {
            let centre = (mean - base) * base.abs() + of_base * base.signum();
            let reach = (of_mean * room + of_base * mean.powi(2)).sqrt();
            // What is never negative cannot fall by more than all of it.
            let least = if base > 0.0 && self.later.min >= 0.0 { -100.0 } else { f64::MIN };
            [centre - reach, centre + reach].map(|end| (100.0 * end / room).max(least))
        });
        let percent = if mean == base { 0.0 } else { 100.0 * (mean - base) / base.abs() };
        let percent = percent.is_finite().then_some(percent);
        let is_exact = of_base + of_mean == 0.0;
        let is_narrow = interval.is_some_and(|ends| ends.iter().all(|end| end.abs() <= NEGLIGIBLE));
        let verdict = match self.against(0.0, tail) {
            Verdict::NoDifference if !is_exact && !is_narrow => Verdict::Inconclusive,
            verdict => verdict,
        };
        Change { percent, interval, verdict }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary() {
        let summary = Summary::of(&[4.0, 1.0, 3.0, 2.0, 40.0]).unwrap();
        assert_eq!((summary.mean, summary.quartiles, summary.outliers), (10.0, [2.0, 3.0, 4.0], 1));
        assert!((summary.stddev - 282.5f64.sqrt()).abs() < 1e-12);
        assert_eq!(Summary::of(&[]), None);
    }

    #[test]
    fn an_exact_reference_gives_students_interval() {
        let (reference, later) = (Summary::of(&[100.0; 3]), Summary::of(&[109.0, 110.0, 111.0]));
        let change = Pair::new(&reference.unwrap(), &later.unwrap()).unwrap().change(0.025);
        // With 2 degrees of freedom, t is 4.3027.
        let ([low, high], reach) = (change.interval.unwrap(), 4.3027 / 3f64.sqrt());
        assert!((low - (10.0 - reach)).abs() < 1e-3 && (high - (10.0 + reach)).abs() < 1e-3);
    }

    #[test]
    fn the_interval_ends_where_the_test_turns() {
        let mut random = fastrand::Rng::with_seed(1);
        for sign in [1.0, -1.0].repeat(100) {
            let [reference, later] = [(); 2].map(|()| {
                let (centre, count) = (sign * (50.0 + 50.0 * random.f64()), random.usize(3..30));
                let values: Vec<_> = (0..count).map(|_| centre + 9.0 * random.f64()).collect();
                Summary::of(&values).unwrap()
            });
            let pair = Pair::new(&reference, &later).unwrap();
            let [low, high] = pair.change(0.025).interval.unwrap();
            let verdicts = [low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6]
                .map(|percent| pair.against(percent, 0.025));
            use Verdict::*;
            assert_eq!(verdicts, [Higher, NoDifference, NoDifference, Lower]);
        }
    }
}
