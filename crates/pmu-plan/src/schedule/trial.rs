//! Checking a plan against the hardware, by trial.
//!
//! Tables say how many counters a PMU has, but not who else holds some, nor every rule of its driver.
//! The kernel also accepts groups that it can never schedule. So a planner that has a [`Probe`](crate::Probe) counts
//! the free counters, tries each group that it makes, and packs again until all of them run.

use std::sync::Arc;

use pmu_pack::{Capacity, Counter, Demand, Packing};
use pmu_sysfs::PmuKind;

use super::hardware::Vendor;
use crate::generic::Generic;
use crate::resolve::Resolver;
use crate::{Attr, Event, PmuInfo, Scope, Source};

/// No core has more general counters than this.
const MOST_COUNTERS: usize = 32;

/// The general counters that one core PMU has free.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct FreeCounters {
    /// The PMU.
    pub pmu: Arc<PmuInfo>,
    /// How many events ran at once beside cycles, or `None` if the trial failed.
    pub general: Option<u32>,
}

/// Trials on one PMU, among the rivals that the request's counters will have.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'t, 's, 'a> {
    resolver: Resolver<'s, 'a>,
    pmu: &'t Arc<PmuInfo>,
    is_pinned: bool,
}

impl<'t, 's, 'a> Trial<'t, 's, 'a> {
    pub(crate) fn new(resolver: Resolver<'s, 'a>, pmu: &'t Arc<PmuInfo>) -> Self {
        // A task gets what CPU-wide counting leaves. Counters on a CPU take turns with that, and
        // lose only what is pinned, as the watchdog is.
        Self { resolver, pmu, is_pinned: resolver.request.scope != Scope::Tasks }
    }

    fn fit(self, group: impl IntoIterator<Item = Attr>) -> Option<usize> {
        let probe = self.resolver.probe.filter(|_| self.pmu.kind == PmuKind::Core)?;
        let mut group: Vec<_> = group.into_iter().collect();
        group.first_mut()?.pinned = self.is_pinned;
        probe.fit(self.pmu, &group)
    }

    /// Whether these events were seen not to run together.
    pub(crate) fn fails<'e>(self, group: impl IntoIterator<Item = &'e Event>) -> bool {
        let attrs: Vec<_> = group.into_iter().filter_map(Event::attr).copied().collect();
        attrs.len() > 1 && self.fit(attrs.iter().copied()).is_some_and(|fit| fit < attrs.len())
    }

    fn generic(self, name: &str) -> Option<Event> {
        let generic @ Generic::Core(kind, config) = Generic::named(name)? else { return None };
        let attr = self.resolver.registry.generic_attr(self.pmu, kind, config);
        let mut event = Event::new(self.pmu.clone(), Source::Kernel(attr));
        event.generic = Some(generic);
        self.resolver.make_portable(&mut event);
        Some(event)
    }

    /// How many events run at once beside cycles, for a task.
    pub(crate) fn free_counters(self) -> FreeCounters {
        let general =
            self.resolver.capacity(self.pmu).zip(self.capacity()).map(|(stated, free)| {
                free.general.saturating_sub((free.fixed != stated.fixed).into())
            });
        FreeCounters { pmu: self.pmu.clone(), general }
    }

    /// The counters that are free, if the trial works.
    fn capacity(self) -> Option<Capacity> {
        let vendor = self.resolver.vendor(self.pmu);
        let plain = if vendor == Vendor::ArmCore { "instructions" } else { "branch-misses" };
        let plain = *self.generic(plain)?.attr()?;
        let cycles = self.generic("cycles")?;
        let mut free = self.resolver.capacity(self.pmu)?;
        let general = self.fit([plain; MOST_COUNTERS])?;
        free.general = general as u32;
        // The watchdog counts cycles, on their fixed counter if there is one.
        if let Counter::Either { fixed, .. } = self.resolver.demand(&cycles, 0).counter
            && self.fit(std::iter::repeat_n(plain, general).chain([*cycles.attr()?]))? <= general
        {
            free.fixed &= !(1 << fixed);
        }
        Some(free)
    }

    /// The counters to plan for, and the trial that found them. If CPU-wide counting leaves a task
    /// none just now, the plan is for the moments when it does.
    pub(crate) fn free_capacity(self) -> Option<(Capacity, Self)> {
        let measured =
            |trial: Self| Some((trial.capacity().filter(|free| free.general > 0)?, trial));
        measured(self)
            .or_else(|| measured(Self { is_pinned: true, ..self }))
            .or_else(|| Some((self.resolver.capacity(self.pmu)?, self)))
    }

    /// Packs `events`, which need `demands`, into groups that run. Also returns the capacity used.
    pub(crate) fn pack(
        self,
        events: &[&Event],
        demands: &mut [Demand],
        pack: &dyn Fn(Capacity, &[Demand]) -> Packing,
    ) -> Option<(Capacity, Packing)> {
        let dead_groups = |trial: Self, packing: &Packing| -> Vec<usize> {
            let fails = |group: &&Vec<usize>| trial.fails(group.iter().map(|&at| events[at]));
            packing.groups.iter().filter(fails).flatten().copied().collect()
        };
        let stated = self.resolver.capacity(self.pmu)?;
        if pmu_pack::fits(stated, demands) {
            let packing = pack(stated, demands);
            if dead_groups(self, &packing).is_empty() {
                return Some((stated, packing));
            }
        }
        let (mut capacity, trial) = self.free_capacity()?;
        self.allow_for_sibling(&mut capacity, demands);
        let mut is_measured = vec![false; demands.len()];
        loop {
            let packing = pack(capacity, demands);
            let suspects = dead_groups(trial, &packing);
            let mut has_learned = false;
            // What made one group fail would make the next packing fail with other events.
            for at in (0..demands.len()).filter(|_| !suspects.is_empty()) {
                if !std::mem::replace(&mut is_measured[at], true) {
                    has_learned |= trial.narrow(events[at], &mut demands[at], &mut capacity);
                }
            }
            // Metrics that are read from `slots` stay with it even if others hold it.
            let can_be_parted = |&at: &usize| {
                !matches!(demands[at].counter, Counter::Fixed(_) | Counter::TopdownMetric { .. })
            };
            if !has_learned && (capacity.general <= 1 || !suspects.iter().any(can_be_parted)) {
                return Some((capacity, packing));
            }
            capacity.general -= u32::from(!has_learned);
        }
    }

    /// An exclusive event limits both threads of its core. When whole CPUs are counted, any group
    /// may meet one on the sibling, and so all must make do with what it leaves.
    fn allow_for_sibling(self, capacity: &mut Capacity, demands: &mut [Demand]) {
        let mut any = false;
        for demand in demands.iter_mut().filter(|_| self.resolver.request.scope != Scope::Tasks) {
            if let Counter::Exclusive(mask) = demand.counter {
                demand.counter = Counter::General(mask);
                any = true;
            }
        }
        if any {
            capacity.general = capacity.general.saturating_sub(2).max(1);
        }
    }

    /// Counts how many copies of `event` run at once. If that is fewer than expected, corrects its
    /// demand or the capacity, and says so.
    fn narrow(self, event: &Event, demand: &mut Demand, capacity: &mut Capacity) -> bool {
        let (fixed, mask) = match demand.counter {
            Counter::General(mask) => (None, mask),
            Counter::Either { fixed, general } => (Some(fixed), general),
            Counter::Fixed(fixed) => (Some(fixed), 0),
            _ => return false,
        };
        let fixed = fixed.map_or(0, |number| capacity.fixed & 1 << number);
        let expected = (fixed.count_ones() + mask.count_ones().min(capacity.general)) as usize;
        let copies = event.attr().and_then(|&attr| self.fit(std::iter::repeat_n(attr, expected)));
        match copies.filter(|&copies| copies < expected) {
            Some(_) if fixed != 0 => capacity.fixed &= !fixed,
            // Every driver restricts events to the lowest counters.
            Some(copies) => demand.counter = Counter::General((1 << copies) - 1),
            None => return false,
        }
        true
    }
}
