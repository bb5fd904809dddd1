//! What a meter counts of its own work, learned from empty regions.
//!
//! The cost depends on how each group was read, so it is learned once for each such route.

use super::reader::Route;

/// How many empty regions are measured.
pub(super) const TRIALS: usize = 16;
/// Multiplexing makes for many routes, and learning each costs time.
const MOST_ROUTES: usize = 64;

/// Two reads cost far less than this of anything. More is not the meter's doing.
const LARGEST_COST: u64 = 1_000_000;

/// The calls that enclose a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Closure,
    StartAndStop,
}

/// By counter, for each way of reading that has been met.
#[derive(Default)]
pub(super) struct Overheads(Vec<((Style, Route), Vec<u64>)>);

impl Overheads {
    pub(super) fn get(&self, key: (Style, Route)) -> Option<&[u64]> {
        self.0.iter().find(|(known, _)| *known == key).map(|(_, costs)| costs.as_slice())
    }

    pub(super) fn wants(&self, key: (Style, Route)) -> bool {
        self.get(key).is_none() && self.0.len() < MOST_ROUTES
    }

    /// Each trial holds the counts of one empty region, by counter.
    pub(super) fn learn(&mut self, key: (Style, Route), trials: &[Vec<u64>]) {
        let counters = trials.first().map_or(0, Vec::len);
        let cost = |counter| constant(trials.iter().map(move |trial: &Vec<u64>| trial[counter]));
        self.0.push((key, (0..counters).map(cost).collect()));
    }
}

/// The least of some costs if most trials had exactly that, and otherwise 0. An interrupt can add to
/// a constant cost, but a cost that varies by itself, as time does, is not known well enough to remove.
fn constant(costs: impl Iterator<Item = u64> + Clone) -> u64 {
    let least = costs.clone().min().unwrap_or(0);
    let is_usual = costs.filter(|&cost| cost == least).count() > TRIALS / 2;
    if is_usual && least <= LARGEST_COST { least } else { 0 }
}

#[test]
fn only_a_constant_cost_is_subtracted() {
    assert_eq!(constant([90; 14].into_iter().chain([91, 4000])), 90);
    assert_eq!(constant((0..16).map(|trial| 400 + trial % 4)), 0);
    assert_eq!(constant([90; 3].into_iter()), 0);
    assert_eq!(constant([500_000_000; 16].into_iter()), 0);
}
