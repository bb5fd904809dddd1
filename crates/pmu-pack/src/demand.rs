//! What a PMU has, and what an event needs of it.
//!
//! The caller describes its hardware in these terms, so this crate needs to know no CPU. Everywhere
//! else in the crate an event is an index into a slice of demands.

/// The counters of one PMU that are free for use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Capacity {
    /// How many general counters may be in use at once. At most 32 are used.
    ///
    /// Lower it when others hold counters. The kernel moves their events around, so this limits
    /// the number in use and rules out no particular counter.
    pub general: u32,
    /// Bit `n` is set if fixed counter `n` is free.
    pub fixed: u16,
}

/// The counter that an event needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Counter {
    /// One of the general counters whose bits are set.
    General(u32),
    /// Two general counters side by side, as AMD's FLOP event takes.
    Pair,
    /// Like `General`, but while any such event counts, two more general counters are out of use.
    ///
    /// With SMT, Linux works around an erratum of Sandy Bridge to Haswell in this way.
    Exclusive(u32),
    /// This fixed counter and no other. Intel's `slots` is `Fixed(3)`.
    Fixed(u8),
    /// A fixed counter if it is free, and otherwise a general one.
    Either {
        /// The number of the fixed counter.
        fixed: u8,
        /// A bit for each general counter that will do.
        general: u32,
    },
    /// None: one of Intel's `topdown-*` events, which are read from a group that `slots` leads.
    TopdownMetric {
        /// The index, among the demands, of the `slots` event that must lead it.
        slots: usize,
        /// Which metric it is: its umask less 0x80. A group holds each at most once.
        field: u8,
    },
}

/// A value that an event needs in one of a few registers that all counters share.
///
/// Events with the same value share a register. An Intel core has two for `offcore_rsp`, one for
/// `frontend` and one for `ldlat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SharedRegister {
    /// Any number that tells this kind of register from the others.
    pub kind: u8,
    /// How many registers of this kind the PMU has.
    pub available: u8,
    /// What the register must hold.
    pub value: u64,
}

/// What one event needs of its PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Demand {
    /// The counter.
    pub counter: Counter,
    /// The shared register, if it needs one.
    pub register: Option<SharedRegister>,
}

impl Demand {
    /// An event that runs on any general counter.
    pub const ANY: Self = Self { counter: Counter::General(u32::MAX), register: None };

    /// The index of the event that must lead this one's group.
    pub(crate) fn leader(&self) -> Option<usize> {
        match self.counter {
            Counter::TopdownMetric { slots, .. } => Some(slots),
            _ => None,
        }
    }
}

impl From<Counter> for Demand {
    fn from(counter: Counter) -> Self {
        Self { counter, register: None }
    }
}

/// A PMU and the distinct events that are to run on it.
#[derive(Clone, Copy)]
pub(crate) struct Pmu<'a> {
    pub(crate) capacity: Capacity,
    pub(crate) demands: &'a [Demand],
}

impl Pmu<'_> {
    /// The part of the counters open to it that `event` takes, in 840ths, so that the share
    /// is a whole number for up to 8 counters.
    pub(crate) fn weight(self, event: usize) -> u32 {
        let Demand { counter, register } = self.demands[event];
        let mask = match counter {
            Counter::General(mask) | Counter::Exclusive(mask) => mask,
            Counter::Pair => return 2 * 840 / self.capacity.general.max(1),
            _ => return 1,
        };
        let registers = register.map_or(u32::MAX, |register| register.available.into());
        840 / mask.count_ones().min(self.capacity.general).min(registers).max(1)
    }
}
