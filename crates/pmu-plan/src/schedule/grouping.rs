//! Which events should share a group, and when that is not worth its price.
//!
//! A metric is truest when its inputs are counted over the same moments. But large groups rotate
//! coarsely, which can cost every event time on the counters. perf reads a metric from loose events
//! whenever a metric that is too large for a group has all of its inputs. Such a metric is kept
//! together here only while events are live for longer than they would be in perf's arrangement.

use pmu_pack::{Capacity, Counter, Demand, Packing, fits, live_shares};

/// By how much the time on the counters can differ with nothing but the order of the groups.
const ORDER_MARGIN: f64 = 1.05;

/// What one metric asks of the packing. The numbers are positions among one PMU's events, sorted.
pub(crate) struct GroupRequest {
    /// The inputs of its formula.
    pub(crate) inputs: Vec<usize>,
    /// Those, and the inputs of its threshold if they are counted.
    pub(crate) with_threshold: Vec<usize>,
    pub(crate) may_group: bool,
}

impl GroupRequest {
    /// The inputs to keep together. Topdown events are shares of one whole, so they always are.
    fn set(&self, demands: &[Demand], is_grouped: bool) -> Vec<usize> {
        let stays = |&at: &usize| {
            is_grouped || matches!(demands[at].counter, Counter::TopdownMetric { .. })
        };
        self.inputs.iter().copied().filter(stays).collect()
    }
}

/// Packs `demands` so that the inputs of each of `requests` share a group. Unless `is_strict`, some
/// are split if that keeps events on the counters for longer.
pub(crate) fn pack(
    capacity: Capacity,
    demands: &[Demand],
    requests: &[GroupRequest],
    is_strict: bool,
) -> Packing {
    let sets: Vec<_> =
        requests.iter().map(|request| request.set(demands, request.may_group)).collect();
    let packing = pmu_pack::pack(capacity, demands, &sets);
    if is_strict || packing.groups.len() < 2 {
        return packing;
    }
    let is_loose = |request: &&GroupRequest| {
        let needs: Vec<_> = request.with_threshold.iter().map(|&at| demands[at]).collect();
        request.may_group && !fits(capacity, &needs)
    };
    let loose: Vec<_> = requests.iter().filter(is_loose).collect();
    let is_firm = |request: &GroupRequest| {
        request.may_group
            && !loose.iter().any(|larger| holds(&larger.with_threshold, &request.with_threshold))
    };
    let firm: Vec<_> =
        requests.iter().map(|request| request.set(demands, is_firm(request))).collect();
    let live = mean_share(capacity, demands, &packing.groups);
    if firm == sets
        || live >= ORDER_MARGIN * mean_share(capacity, demands, &unpacked(demands, &firm))
    {
        return packing;
    }
    let relaxed = pmu_pack::pack(capacity, demands, &firm);
    if mean_share(capacity, demands, &relaxed.groups) > live { relaxed } else { packing }
}

fn holds(larger: &[usize], smaller: &[usize]) -> bool {
    smaller.iter().all(|at| larger.binary_search(at).is_ok())
}

/// A group for each set that is part of no other, and one for each remaining event.
fn unpacked(demands: &[Demand], sets: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut sets: Vec<_> =
        sets.iter().cloned().chain((0..demands.len()).map(|at| vec![at])).collect();
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for set in sets {
        if !groups.iter().any(|group| holds(group, &set)) {
            groups.push(set);
        }
    }
    groups
}

/// For how much of the time an event is live on average, each by its best copy.
fn mean_share(capacity: Capacity, demands: &[Demand], groups: &[Vec<usize>]) -> f64 {
    let mut best = vec![0f64; demands.len()];
    for (group, share) in groups.iter().zip(live_shares(capacity, demands, groups)) {
        group.iter().for_each(|&at| best[at] = best[at].max(share));
    }
    best.iter().sum::<f64>() / best.len() as f64
}
