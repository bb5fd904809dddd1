//! Items into as few groups as can be found quickly.
//!
//! This is bin packing in which items overlap. Best fit gives a start, and then a few groups at a
//! time are emptied and packed again in another order.

use std::cmp::Reverse;

use fastrand::Rng;

use crate::Counter;
use crate::demand::Pmu;
use crate::group::{Group, Item};

/// How many groups are packed again in one round.
const REPACKED: usize = 3;
const ROUNDS_PER_GROUP: usize = 12;

/// Each of `items` must fit on its own.
pub(crate) fn fewest_groups<'a>(pmu: Pmu<'_>, items: &[Item<'a>], rng: &mut Rng) -> Vec<Group<'a>> {
    let mut items = items.to_vec();
    items.sort_by_cached_key(|item| Reverse(weight(pmu, item)));
    let mut groups = best_fit(pmu, &items);
    let enough = lower_bound(pmu, &items);
    for _ in 0..groups.len() * ROUNDS_PER_GROUP {
        if groups.len() <= enough {
            break;
        }
        // The emptiest group is the likeliest to go, so it takes part in half of the rounds.
        let emptiest = (0..groups.len()).max_by_key(|&at| groups[at].load.spare(pmu.capacity));
        let mut first = emptiest.filter(|_| rng.bool());
        let old: Vec<_> = (0..REPACKED.min(groups.len()))
            .map(|_| groups.swap_remove(first.take().unwrap_or_else(|| rng.usize(..groups.len()))))
            .collect();
        items.clear();
        items.extend(old.iter().flat_map(|group| &group.items));
        items.sort_by_cached_key(|item| Reverse(weight(pmu, item) * rng.u32(1..8)));
        let new = best_fit(pmu, &items);
        groups.extend(if cost(pmu, &new) <= cost(pmu, &old) { new } else { old });
    }
    groups
}

/// Puts each item with the most of its own events, or else in the first group that has room.
fn best_fit<'a>(pmu: Pmu<'_>, items: &[Item<'a>]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    for &item in items {
        let mut best = None;
        for (at, group) in groups.iter().enumerate() {
            let shared = item.iter().filter(|event| group.events.contains(event));
            let shared: u32 = shared.map(|&event| pmu.weight(event)).sum();
            if best.is_none_or(|(_, most)| shared > most) && group.has_room_for(pmu, item) {
                best = Some((at, shared));
            }
        }
        match best {
            Some((at, _)) => _ = groups[at].add(pmu, item),
            None => groups.extend(Group::of(pmu, [item])),
        }
    }
    groups
}

fn weight(pmu: Pmu<'_>, events: &[usize]) -> u32 {
    events.iter().map(|&event| pmu.weight(event)).sum()
}

/// The number of groups, then the sum of the square roots of their weights. That sum falls when fewer
/// events are repeated, and when the groups are filled unevenly, which helps to empty one.
fn cost(pmu: Pmu<'_>, groups: &[Group<'_>]) -> (usize, u32) {
    (groups.len(), groups.iter().map(|group| (weight(pmu, &group.events) << 12).isqrt()).sum())
}

fn lower_bound(pmu: Pmu<'_>, items: &[Item<'_>]) -> usize {
    let mut events = items.concat();
    events.retain(|&event| matches!(pmu.demands[event].counter, Counter::General(_)));
    events.sort_unstable();
    events.dedup();
    events.len().div_ceil(pmu.capacity.general.max(1) as usize).max(1)
}
