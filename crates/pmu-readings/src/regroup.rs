//! Summing the places of some readings into other places.
//!
//! Tasks come and go, so their readings have other places in each interval and run. This is how they
//! are put in order, cut short, totalled, and lined up with earlier ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use pmu_plan::{Quantity, RowId};

use crate::layout::Cell;
use crate::{Aggregation, Count, CountTable, Missing, Place, Readings, Sum};

impl Readings {
    /// The same counts at `places`, with the metrics computed anew. `place_of` says which of them each
    /// of the present places adds to, if any. A place that gets nothing had nothing to count.
    #[must_use]
    pub fn regroup(&self, places: Vec<Place>, place_of: impl Fn(usize) -> Option<usize>) -> Self {
        let aggregation =
            if places == [Place::Everywhere] { Aggregation::Global } else { self.aggregation() };
        Self::gather(self, &[], aggregation, places, |_, place| place_of(place))
    }

    /// The sum over all places, as readings with one place.
    #[must_use]
    pub fn total(&self) -> Self {
        self.regroup(vec![Place::Everywhere], |_| Some(0))
    }

    /// As [`regroup`](Self::regroup), for several readings of one plan and window. `place_of` also gets
    /// the number of the readings, which is 0 for `first`.
    pub fn gather(
        first: &Self,
        others: &[&Self],
        aggregation: Aggregation,
        places: Vec<Place>,
        place_of: impl Fn(usize, usize) -> Option<usize>,
    ) -> Self {
        let layout = &first.table.layout;
        let parts = || std::iter::once(first).chain(others.iter().copied()).enumerate();
        let mut is_empty = vec![true; places.len()];
        for (part, readings) in parts() {
            let filled = (0..readings.places().len()).filter_map(|place| place_of(part, place));
            filled.for_each(|place| is_empty[place] = false);
        }
        let mut counts = Vec::new();
        for row in (0..layout.rows.len()).map(RowId).filter(|_| !places.is_empty()) {
            if layout.is_everywhere(row) {
                counts
                    .extend(first.own_counts(row).next().map(|&count| Count { place: 0, ..count }));
                continue;
            }
            let mut sums = BTreeMap::<usize, PlaceSum>::new();
            for (part, readings) in parts() {
                for count in readings.own_counts(row) {
                    let Some(place) = place_of(part, count.place) else { continue };
                    sums.entry(place)
                        .and_modify(|sum| sum.add(count))
                        .or_insert_with(|| PlaceSum::of(count));
                }
            }
            for (place, &is_empty) in is_empty.iter().enumerate() {
                let idle = is_empty.then(|| Count::new(row, Err(Missing::Idle), 0, 0));
                let count = sums.get(&place).map(PlaceSum::total).or(idle);
                counts.extend(count.map(|count| Count { place, ..count }));
            }
        }
        let cell =
            |&Count { row, place, counters, absent, .. }| Cell { row, place, counters, absent };
        let layout = layout.with_cells(aggregation, places, counts.iter().map(cell).collect());
        let table = CountTable::missing(Arc::new(layout), Missing::Idle);
        CountTable { counts, elapsed: first.elapsed(), usage: first.usage(), ..table }.into()
    }

    /// A row's count over all of its places, if it has any.
    pub fn overall(&self, row: RowId) -> Option<Count> {
        let mut counts = self.own_counts(row);
        let mut sum = PlaceSum::of(counts.next()?);
        if !self.table.layout.is_everywhere(row) {
            counts.for_each(|count| sum.add(count));
        }
        Some(sum.total())
    }

    /// A row's counts, without those that only repeat another's.
    fn own_counts(&self, row: RowId) -> impl Iterator<Item = &Count> {
        let copies = &self.table.layout.copies;
        let is_own = |cell: &usize| copies.binary_search_by_key(cell, |&(_, to)| to).is_err();
        self.positions(row).filter(is_own).map(|cell| &self.counts()[cell])
    }
}

/// One row's counts at several places.
struct PlaceSum {
    first: Count,
    /// `None` while there is only the first, which then keeps its noise.
    sum: Option<Sum>,
}

impl PlaceSum {
    fn of(count: &Count) -> Self {
        Self { first: *count, sum: None }
    }

    fn add(&mut self, count: &Count) {
        self.sum.get_or_insert_with(|| Sum::of(&self.first, Quantity::Count)).add(count);
        self.first.counters = self.first.counters.saturating_add(count.counters);
        self.first.absent += count.absent;
    }

    fn total(&self) -> Count {
        let Count { counters, absent, place, .. } = self.first;
        self.sum.map_or(self.first, |sum| Count { counters, absent, place, ..sum.total() })
    }
}
