//! Groups under construction.
//!
//! A group is made of items, which are sets of events that must stay together. It remembers its
//! items, so that the search can move one to another group, and the counters in use, so that
//! testing for room is quick.

use crate::demand::Pmu;
use crate::load::Load;

/// Events that must share a group, in ascending order, with the leader that any of them needs.
pub(crate) type Item<'a> = &'a [usize];

/// Items that fit on the PMU together. An event that several of them have is counted once.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) events: Vec<usize>,
    pub(crate) load: Load,
}

impl<'a> Group<'a> {
    /// The group of `items`, if they fit.
    pub(crate) fn of(pmu: Pmu<'_>, items: impl IntoIterator<Item = Item<'a>>) -> Option<Self> {
        let members = Vec::with_capacity(16);
        let events = Vec::with_capacity(16);
        let mut group = Self { items: members, events, load: Load::default() };
        items.into_iter().all(|item| group.add(pmu, item)).then_some(group)
    }

    /// Adds `item`. After a refusal the group is of no further use.
    pub(crate) fn add(&mut self, pmu: Pmu<'_>, item: Item<'a>) -> bool {
        self.items.push(item);
        item.iter().all(|&event| {
            self.events.contains(&event) || {
                self.events.push(event);
                self.load.add(pmu, event)
            }
        })
    }

    pub(crate) fn has_room_for(&self, pmu: Pmu<'_>, item: Item<'_>) -> bool {
        let mut load = self.load.clone();
        item.iter().all(|&event| self.events.contains(&event) || load.add(pmu, event))
    }
}
