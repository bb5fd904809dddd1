//! The search for the list of groups that keeps events live longest.
//!
//! The fewest groups are not always best. Eleven events on six counters are live half of the time
//! as two groups, but 6/11 of it as eleven, because neighbours in the list run together.

use std::cmp::Reverse;
use std::rc::Rc;

use fastrand::Rng;

use crate::demand::Pmu;
use crate::group::{Group, Item};
use crate::rotation::count_turns;

/// Groups in the order in which they are opened.
pub(crate) type Order<'a> = Vec<Rc<Group<'a>>>;

/// What the search may spend, counted in the events and turns that it scores.
const EFFORT: usize = 60_000;
/// Small problems are solved long before the effort is spent.
const TRIES_PER_EVENT: usize = 20;
/// A set's own share matters because its metric is read from its group, not from the best copies.
const SET_WEIGHT: f64 = 0.25;
/// No group may be starved to less than a third of what the tightest packing would give it.
const STARVATION: usize = 3;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Score {
    /// Whether every group is live for at least the least share allowed.
    fair: bool,
    /// The sum of live shares over events, each by its best copy, and with less weight over sets.
    live: f64,
    opened: Reverse<usize>,
}

struct Search<'a> {
    pmu: Pmu<'a>,
    spent: usize,
    /// Every group must run at least once in this many ticks.
    longest_wait: usize,
    by_group: Vec<u32>,
    by_event: Vec<u32>,
}

/// Improves the best of `starts`, which all hold the same items, by small changes.
pub(crate) fn arrange<'a>(pmu: Pmu<'_>, starts: Vec<Order<'a>>, rng: &mut Rng) -> Order<'a> {
    let by_event = vec![0; pmu.demands.len()];
    let longest_wait = starts.iter().map(Vec::len).min().unwrap_or(0) * STARVATION;
    let mut search = Search { pmu, spent: 0, longest_wait, by_group: Vec::new(), by_event };
    let mut candidates: Vec<_> =
        starts.into_iter().map(|order| (search.score(&order), order)).collect();
    // Each round ends with the worst candidate leaving, so most of the effort goes to the best.
    let effort = EFFORT / candidates.len().max(1);
    loop {
        let share = effort / candidates.len().max(1);
        for (score, order) in &mut candidates {
            search.climb(score, order, share, rng);
        }
        candidates.sort_by(|(a, _), (b, _)| b.fair.cmp(&a.fair).then(b.live.total_cmp(&a.live)));
        let worst = candidates.pop();
        if candidates.is_empty() {
            return worst.map(|(_, order)| order).unwrap_or_default();
        }
    }
}

impl Search<'_> {
    fn climb(&mut self, score: &mut Score, order: &mut Order<'_>, effort: usize, rng: &mut Rng) {
        self.spent = 0;
        for _ in 0..self.pmu.demands.len() * TRIES_PER_EVENT {
            if self.spent >= effort {
                break;
            }
            // Making a change costs about as much as scoring this many events.
            self.spent += 20;
            let Some(changed) = change(self.pmu, order, rng) else { continue };
            let new_score = self.score(&changed);
            if new_score >= *score {
                *score = new_score;
                *order = changed;
            }
        }
    }

    fn score(&mut self, order: &Order<'_>) -> Score {
        self.by_group.clear();
        self.by_group.resize(order.len(), 0);
        let alone = |at: usize| Some(order[at].load.clone());
        count_turns(self.pmu, alone, |at| &order[at].events, &mut self.by_group);
        self.by_event.fill(0);
        let mut opened = 0;
        let mut of_sets = 0.0;
        for (group, &turns) in order.iter().zip(&self.by_group) {
            opened += group.events.len();
            let sets = group.items.iter().filter(|item| item.len() > 1);
            of_sets += sets.count() as f64 * f64::from(turns);
            self.spent += group.events.len() * turns as usize;
            for &event in &group.events {
                self.by_event[event] = turns.max(self.by_event[event]);
            }
        }
        let of_events: f64 = self.by_event.iter().copied().map(f64::from).sum();
        let fair =
            self.by_group.iter().all(|&turns| turns as usize * self.longest_wait >= order.len());
        Score {
            fair,
            live: (of_events + SET_WEIGHT * of_sets) / order.len() as f64,
            opened: Reverse(opened),
        }
    }
}

/// A random neighbour of `order`, or `None` if the one drawn does not fit.
fn change<'a>(pmu: Pmu<'_>, order: &Order<'a>, rng: &mut Rng) -> Option<Order<'a>> {
    let from = rng.usize(..order.len());
    let to = rng.usize(..order.len());
    let source = &order[from];
    let target = &order[to];
    let picked = rng.usize(..source.items.len());
    let item = source.items[picked];
    let rest = || {
        let others = source.items.iter().enumerate().filter(|&(at, _)| at != picked);
        Group::of(pmu, others.map(|(_, &item)| item)).map(Rc::new)
    };
    let joined = |items: &[Item<'a>]| {
        let mut group = Group::clone(target);
        (from != to && items.iter().all(|item| group.add(pmu, item))).then(|| Rc::new(group))
    };
    let mut changed;
    match rng.u8(..4) {
        0 => {
            changed = order.clone();
            let group = changed.remove(from);
            changed.insert(to, group);
        }
        1 => {
            changed = order.clone();
            changed[from] = rest()?;
            changed.insert(to, Rc::new(Group::of(pmu, [item])?));
        }
        2 => {
            let joined = target.has_room_for(pmu, item).then(|| joined(&[item]))??;
            changed = order.clone();
            changed[from] = rest()?;
            changed[to] = joined;
        }
        _ => {
            let joined =
                target.has_room_for(pmu, &source.events).then(|| joined(&source.items))??;
            changed = order.clone();
            changed[to] = joined;
            changed.remove(from);
        }
    }
    changed.retain(|group| !group.items.is_empty());
    Some(changed)
}
