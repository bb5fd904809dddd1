//! Groups under construction.

use crate::demand::Pmu;
use crate::load::Load;

/// Events that must share a group, in ascending order, with the leader that any of them needs.
pub(crate) type Unit<'a> = &'a [usize];

/// Units that fit on the PMU together. An event that several of them have is counted once.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    pub(crate) units: Vec<Unit<'a>>,
    pub(crate) events: Vec<usize>,
    pub(crate) load: Load,
}

impl<'a> Group<'a> {
    /// The group of `units`, if they fit.
    pub(crate) fn of(pmu: Pmu<'_>, units: impl IntoIterator<Item = Unit<'a>>) -> Option<Self> {
        let (members, events) = (Vec::with_capacity(16), Vec::with_capacity(16));
        let mut group = Self { units: members, events, load: Load::default() };
        units.into_iter().all(|unit| group.add(pmu, unit)).then_some(group)
    }

    /// Adds `unit`. After a refusal the group is of no further use.
    pub(crate) fn add(&mut self, pmu: Pmu<'_>, unit: Unit<'a>) -> bool {
        self.units.push(unit);
        unit.iter().all(|&event| {
            self.events.contains(&event) || {
                self.events.push(event);
                self.load.add(pmu, event)
            }
        })
    }

    pub(crate) fn has_room_for(&self, pmu: Pmu<'_>, unit: Unit<'_>) -> bool {
        let mut load = self.load.clone();
        unit.iter().all(|&event| self.events.contains(&event) || load.add(pmu, event))
    }
}
