//! The entry point: from the caller's sets of events to groups.
//!
//! If everything fits at once, there is one group. Otherwise the sets that fit become items,
//! `fewest` packs them tightly, and `arrange` improves the result. Last, each set is told which
//! group to read from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use crate::arrange::{Order, arrange};
use crate::demand::Pmu;
use crate::fewest::fewest_groups;
use crate::group::{Group, Item};
use crate::load::Load;
use crate::{Capacity, Demand, live_shares};

/// Items are compared with each other in batches of this many, which keeps the time linear.
const BATCH: usize = 512;

/// The result of [`pack`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Packing {
    /// Indices into the demands, leader first. Open the groups in this order.
    ///
    /// Every event is in at least one. An event that cannot run even alone is in a group of its
    /// own (after its leader) at the end.
    pub groups: Vec<Vec<usize>>,
    /// For each set, the group that holds all of it and is live longest.
    ///
    /// `None` if the set is empty or does not fit on the PMU.
    pub home: Vec<Option<usize>>,
}

/// Groups the distinct events `demands` so that they are live for as long as possible.
///
/// Each set in `together` lists indices into `demands`, and stays in one group if it fits in one.
/// An event may be repeated in several groups. A topdown metric event is always led by its `slots`
/// event, and those of a set stay together even if the whole set cannot. The same arguments always
/// give the same result.
///
/// # Panics
///
/// If an index is outside `demands`.
pub fn pack(capacity: Capacity, demands: &[Demand], together: &[Vec<usize>]) -> Packing {
    let pmu = Pmu { capacity, demands };
    let all: Vec<_> = (0..demands.len()).collect();
    let mut groups = match with_leaders(pmu, &all) {
        all if all.is_empty() => Vec::new(),
        all if runs(pmu, &all) => vec![all],
        _ => multiplex(pmu, together),
    };
    for group in &mut groups {
        let leader = group.iter().find_map(|&event| demands[event].leader());
        group.sort_unstable_by_key(|&event| (Some(event) != leader, event));
    }
    let home = homes(pmu, &groups, together);
    Packing { groups, home }
}

fn multiplex(pmu: Pmu<'_>, together: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let sets = sets_that_run(pmu, together);
    let mut in_a_set = vec![false; pmu.demands.len()];
    sets.iter().flatten().for_each(|&event| in_a_set[event] = true);
    let loose = (0..in_a_set.len()).filter(|&event| !in_a_set[event]);
    let (loose, unschedulable): (Vec<_>, Vec<_>) =
        loose.map(|event| with_leaders(pmu, &[event])).partition(|item| runs(pmu, item));

    let sets: Vec<_> = sets.chunks(BATCH).flat_map(maximal).collect();
    let loose: Vec<_> = loose.iter().map(Vec::as_slice).collect();
    let order = best_order(pmu, &sets, &loose);
    order.iter().map(|group| group.events.clone()).chain(unschedulable).collect()
}

/// Searches from three starts: everything packed tightly, only the sets, and nothing.
fn best_order<'a>(pmu: Pmu<'_>, sets: &[Item<'a>], loose: &[Item<'a>]) -> Order<'a> {
    let items = [sets, loose].concat();
    if items.is_empty() {
        return Vec::new();
    }
    let rng = &mut Rng::with_seed(0);
    let mut packed = |items: &[Item<'a>]| -> Order<'a> {
        items.chunks(BATCH).flat_map(|batch| fewest_groups(pmu, batch, rng)).map(Rc::new).collect()
    };
    let apart = |items: &[Item<'a>]| -> Order<'a> {
        items.iter().filter_map(|&item| Group::of(pmu, [item])).map(Rc::new).collect()
    };
    let starts = vec![packed(&items), [packed(sets), apart(loose)].concat(), apart(&items)];
    arrange(pmu, starts, rng)
}

/// The distinct sets to keep together, each of which fits.
fn sets_that_run(pmu: Pmu<'_>, together: &[Vec<usize>]) -> Vec<Vec<usize>> {
    // Topdown events need no counter, so keeping all of them together as well costs nothing.
    let all: Vec<_> = (0..pmu.demands.len()).collect();
    let mut sets = topdown_parts(pmu, &all);
    for set in together {
        match with_leaders(pmu, set) {
            set if runs(pmu, &set) => sets.push(set),
            set => sets.extend(topdown_parts(pmu, &set)),
        }
    }
    sets.retain(|set| !set.is_empty() && runs(pmu, set));
    sets.sort_unstable();
    sets.dedup();
    sets
}

/// The topdown metric events among `events`, as one set for each leader.
fn topdown_parts(pmu: Pmu<'_>, events: &[usize]) -> Vec<Vec<usize>> {
    let mut parts = BTreeMap::<usize, Vec<usize>>::new();
    for &event in events {
        if let Some(leader) = pmu.demands[event].leader() {
            parts.entry(leader).or_default().push(event);
        }
    }
    parts.values().map(|part| with_leaders(pmu, part)).collect()
}

/// Those of the distinct `sets` that are part of no other.
fn maximal(sets: &[Vec<usize>]) -> Vec<Item<'_>> {
    let mut sets: Vec<_> = sets.iter().map(Vec::as_slice).collect();
    sets.sort_by_key(|set| Reverse(set.len()));
    let mut kept: Vec<Item<'_>> = Vec::new();
    for set in sets {
        if !kept.iter().any(|larger| holds(larger, set)) {
            kept.push(set);
        }
    }
    kept
}

fn homes(pmu: Pmu<'_>, groups: &[Vec<usize>], together: &[Vec<usize>]) -> Vec<Option<usize>> {
    let shares = live_shares(pmu.capacity, pmu.demands, groups);
    let mut ranked: Vec<_> = (0..groups.len()).filter(|&group| shares[group] > 0.0).collect();
    ranked.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    let mut copies = vec![Vec::new(); pmu.demands.len()];
    for group in ranked {
        groups[group].iter().for_each(|&event| copies[event].push(group));
    }
    let home = |set: &Vec<usize>| {
        let rarest = set.iter().map(|&event| &copies[event]).min_by_key(|copies| copies.len())?;
        rarest.iter().copied().find(|&group| holds(&groups[group], set))
    };
    together.iter().map(home).collect()
}

/// `events` and the leaders that they need, in ascending order and each once.
fn with_leaders(pmu: Pmu<'_>, events: &[usize]) -> Vec<usize> {
    let leaders = events.iter().filter_map(|&event| pmu.demands[event].leader());
    let mut item: Vec<_> = leaders.chain(events.iter().copied()).collect();
    item.sort_unstable();
    item.dedup();
    item
}

fn runs(pmu: Pmu<'_>, events: &[usize]) -> bool {
    Load::default().add_all(pmu, events)
}

fn holds(group: &[usize], events: &[usize]) -> bool {
    events.iter().all(|event| group.contains(event))
}
