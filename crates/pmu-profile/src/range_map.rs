//! Values by ranges of addresses, of which a later one replaces what it overlaps, as `mmap` does.

use std::collections::BTreeMap;
use std::ops::Range;

/// By its start, the end and the value of each range.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> RangeMap<T> {
    pub(crate) fn insert(&mut self, Range { start, end }: Range<u64>, value: T) {
        if start >= end {
            return;
        }
        while let Some((&old_start, &(old_end, old))) = self.0.range(..end).next_back()
            && old_end > start
        {
            self.0.remove(&old_start);
            self.0.extend((old_end > end).then_some((end, (old_end, old))));
            self.0.extend((old_start < start).then_some((old_start, (start, old))));
        }
        self.0.insert(start, (end, value));
    }

    pub(crate) fn get(&self, address: u64) -> Option<T> {
        let (_, &(end, value)) = self.0.range(..=address).next_back()?;
        (address < end).then_some(value)
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_address_has_the_last_range_that_covers_it(ranges in proptest::collection::vec((0..40u64, 0..40u64), 0..12)) {
        let mut map = RangeMap::default();
        ranges.iter().enumerate().for_each(|(value, &(start, end))| map.insert(start..end, value));
        for address in 0..40 {
            assert_eq!(map.get(address), ranges.iter().rposition(|&(start, end)| (start..end).contains(&address)));
        }
    }
}
