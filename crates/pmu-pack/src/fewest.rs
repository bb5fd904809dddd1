//! Units into as few groups as can be found quickly.
//!
//! This is bin packing in which items overlap. Best fit gives a start, and then a few groups at a
//! time are emptied and packed again in another order.

use std::cmp::Reverse;

use fastrand::Rng;

use crate::Counter;
use crate::demand::Pmu;
use crate::group::{Group, Unit};

/// How many groups are packed again in one round.
const REPACKED: usize = 3;
const ROUNDS_PER_GROUP: usize = 12;

/// Each of `units` must fit on its own.
pub(crate) fn fewest_groups<'a>(pmu: Pmu<'_>, units: &[Unit<'a>], rng: &mut Rng) -> Vec<Group<'a>> {
    let mut units = units.to_vec();
    units.sort_by_cached_key(|unit| Reverse(weight(pmu, unit)));
    let mut groups = best_fit(pmu, &units);
    let enough = lower_bound(pmu, &units);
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
        units.clear();
        units.extend(old.iter().flat_map(|group| &group.units));
        units.sort_by_cached_key(|unit| Reverse(weight(pmu, unit) * rng.u32(1..8)));
        let new = best_fit(pmu, &units);
        groups.extend(if cost(pmu, &new) <= cost(pmu, &old) { new } else { old });
    }
    groups
}

/// Puts each unit with the most of its own events, or else in the first group that has room.
fn best_fit<'a>(pmu: Pmu<'_>, units: &[Unit<'a>]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    for &unit in units {
        let mut best = None;
        for (at, group) in groups.iter().enumerate() {
            let shared = unit.iter().filter(|event| group.events.contains(event));
            let shared: u32 = shared.map(|&event| pmu.weight(event)).sum();
            if best.is_none_or(|(_, most)| shared > most) && group.has_room_for(pmu, unit) {
                best = Some((at, shared));
            }
        }
        match best {
            Some((at, _)) => _ = groups[at].add(pmu, unit),
            None => groups.extend(Group::of(pmu, [unit])),
        }
    }
    groups
}

fn weight(pmu: Pmu<'_>, events: &[usize]) -> u32 {
    events.iter().map(|&event| pmu.weight(event)).sum()
}

/// The root rewards both fewer repeats and uneven filling, which leads to a group running empty.
fn cost(pmu: Pmu<'_>, groups: &[Group<'_>]) -> (usize, u32) {
    (groups.len(), groups.iter().map(|group| (weight(pmu, &group.events) << 12).isqrt()).sum())
}

fn lower_bound(pmu: Pmu<'_>, units: &[Unit<'_>]) -> usize {
    let mut events = units.concat();
    events.retain(|&event| matches!(pmu.demands[event].counter, Counter::General(_)));
    events.sort_unstable();
    events.dedup();
    events.len().div_ceil(pmu.capacity.general.max(1) as usize).max(1)
}
