//! The tasks that get a line of their own in the charts.
//!
//! A chart needs the same places in every interval, and tasks come and go. So there is a fixed number
//! of slots. A task takes one when it is among the largest of an interval, and is in the rest until then.

use pmu_readings::{Place, Ranking, Readings, Remainder};

const SLOTS: usize = 24;
/// How many of an interval's largest tasks may take a slot.
const NEW_IN_AN_INTERVAL: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Leaders(Vec<Place>);

impl Leaders {
    /// `readings` with a place for each slot, taken or not, and then one for the rest.
    pub(super) fn regroup(&mut self, readings: &Readings, ranking: &Ranking) -> Readings {
        let (places, sizes) = (readings.places(), ranking.sizes(readings));
        let size = |place: usize| sizes[place].unwrap_or(0.0);
        let rest = Place::Other(Remainder::Rest);
        let mut largest: Vec<_> =
            (0..places.len()).filter(|&place| size(place) > 0.0 && places[place] != rest).collect();
        largest.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        for place in largest.into_iter().take(NEW_IN_AN_INTERVAL).map(|place| &places[place]) {
            if self.0.len() < SLOTS && !self.0.contains(place) {
                self.0.push(place.clone());
            }
        }
        let slot_of =
            |place: usize| self.0.iter().position(|known| *known == places[place]).unwrap_or(SLOTS);
        readings.regroup(vec![rest; SLOTS + 1], |place| Some(slot_of(place)))
    }

    /// The label of each place, or none for a slot that is still free.
    pub(super) fn labels(&self) -> Vec<Option<String>> {
        let slots = (0..SLOTS).map(|slot| self.0.get(slot).map(Place::to_string));
        slots.chain([Some(Remainder::Rest.to_string())]).collect()
    }
}
