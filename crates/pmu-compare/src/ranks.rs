//! The Mann-Whitney test, which asks whether one sample's runs are typically larger than another's.
//!
//! It looks only at the order of the values. So a rare very slow run, which can hide any change from
//! a test of the means, counts no more than any other slow run.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::factorial::ln_binomial;

/// The chance that values of `later` would exceed those of `reference` this often, if both had the
/// same distribution. Ties make it an overestimate.
pub(crate) fn p_value(mut reference: Vec<f64>, later: &[f64]) -> f64 {
    reference.sort_unstable_by(f64::total_cmp);
    let wins = |value: &f64| {
        let below = reference.partition_point(|other| other < value);
        let up_to = reference.partition_point(|other| other <= value);
        (below + up_to) as f64 / 2.0
    };
    let (m, n) = (reference.len() as f64, later.len() as f64);
    let excess = later.iter().map(wins).sum::<f64>() - m * n / 2.0;
    if excess == m * n / 2.0 {
        // Every value is higher. The approximation below is far too cautious there for short samples.
        return (-ln_binomial((m + n) as u64, m as u64)).exp();
    }
    let deviation = (m * n * (m + n + 1.0) / 12.0).sqrt();
    Normal::standard().sf(excess / deviation)
}
