//! Whether events can be on a PMU at the same time.
//!
//! Some events run on only some counters, so counting them is not enough. Each one added is matched
//! to a counter, and earlier ones are moved if that makes room.

use crate::demand::Pmu;
use crate::{Capacity, Counter, Demand, SharedRegister};

/// Whether all of `demands` can count at once.
///
/// This looks at counters and registers only, not at which event leads.
///
/// ```
/// use pmu_pack::{Capacity, Counter, Demand, fits};
///
/// let capacity = Capacity { general: 4, fixed: 0 };
/// let first_only = Demand::from(Counter::General(0b1));
/// assert!(fits(capacity, &[Demand::ANY, Demand::ANY, first_only]));
/// assert!(!fits(capacity, &[first_only, first_only]));
/// ```
pub fn fits(capacity: Capacity, demands: &[Demand]) -> bool {
    let mut load = Load::default();
    (0..demands.len()).all(|event| load.add(Pmu { capacity, demands }, event))
}

/// An assignment of events to counters. After a refusal it is of no further use.
#[derive(Clone, Default)]
pub(crate) struct Load {
    general_used: u32,
    general_count: u32,
    has_exclusive: bool,
    fixed_used: u16,
    topdown_fields: u32,
    /// For each counter in use, the general counters that its event could move to.
    general: [u32; 32],
    fixed: [u32; 16],
    /// One event for each value in a shared register. No PMU has as many as this holds.
    registers: [u32; 8],
    register_count: usize,
}

impl Load {
    pub(crate) fn add_all(&mut self, pmu: Pmu<'_>, events: &[usize]) -> bool {
        events.iter().all(|&event| self.add(pmu, event))
    }

    #[inline]
    pub(crate) fn add(&mut self, pmu: Pmu<'_>, event: usize) -> bool {
        let demand = &pmu.demands[event];
        let placed = match demand.counter {
            Counter::General(mask) => self.add_general(pmu.capacity, mask),
            Counter::Pair => (0..2).all(|_| self.add_general(pmu.capacity, u32::MAX)),
            Counter::Exclusive(mask) => {
                self.general_count += if self.has_exclusive { 0 } else { 2 };
                self.has_exclusive = true;
                self.add_general(pmu.capacity, mask)
            }
            Counter::Fixed(fixed) => self.add_fixed(pmu.capacity, fixed, 0),
            Counter::Either { fixed, general } => self.add_fixed(pmu.capacity, fixed, general),
            Counter::TopdownMetric { field, .. } => {
                let before = self.topdown_fields;
                self.topdown_fields |= 1u32.checked_shl(field.into()).unwrap_or(0);
                self.topdown_fields != before
            }
        };
        placed && demand.register.is_none_or(|register| self.add_register(pmu, event, register))
    }

    /// How many more general counters may be used.
    pub(crate) fn spare(&self, capacity: Capacity) -> u32 {
        capacity.general - self.general_count
    }

    fn add_fixed(&mut self, capacity: Capacity, counter: u8, mut fallback: u32) -> bool {
        let bit = capacity.fixed & 1u16.checked_shl(counter.into()).unwrap_or(0);
        if bit != 0 {
            let holder = &mut self.fixed[usize::from(counter)];
            if self.fixed_used & bit == 0 {
                self.fixed_used |= bit;
                *holder = fallback;
                return true;
            }
            // Of two rivals, the one with fewer other places keeps the fixed counter.
            if (fallback.count_ones(), fallback) < (holder.count_ones(), *holder) {
                std::mem::swap(holder, &mut fallback);
            }
        }
        self.add_general(capacity, fallback)
    }

    fn add_general(&mut self, capacity: Capacity, mask: u32) -> bool {
        self.general_count += 1;
        self.general_count <= capacity.general && self.assign(mask, &mut 0)
    }

    /// Finds a counter in `mask`, moving other events if need be: a step of bipartite matching.
    fn assign(&mut self, mask: u32, tried: &mut u32) -> bool {
        // Restricted events mostly need the low counters, so the highest free one is taken.
        if let Some(counter) = (mask & !self.general_used).checked_ilog2() {
            self.general_used |= 1 << counter;
            self.general[counter as usize] = mask;
            return true;
        }
        let mut candidates = mask & !*tried;
        *tried |= mask;
        while let Some(counter) = candidates.checked_ilog2() {
            candidates ^= 1 << counter;
            let holder = self.general[counter as usize];
            if holder & !*tried != 0 && self.assign(holder, tried) {
                self.general[counter as usize] = mask;
                return true;
            }
        }
        false
    }

    fn add_register(&mut self, pmu: Pmu<'_>, event: usize, wanted: SharedRegister) -> bool {
        let holders = self.registers[..self.register_count].iter();
        let held = holders.filter_map(|&holder| pmu.demands[holder as usize].register);
        let mut rivals = held.filter(|held| held.kind == wanted.kind);
        let taken = rivals.clone().count();
        if rivals.any(|held| held.value == wanted.value) {
            return true;
        }
        if taken >= wanted.available.into() || self.register_count == self.registers.len() {
            return false;
        }
        self.registers[self.register_count] = event as u32;
        self.register_count += 1;
        true
    }
}
