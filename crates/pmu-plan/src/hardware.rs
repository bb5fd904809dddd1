//! How many counters a PMU has, and which of them an event can use.

use pmu_events::Counters;
use pmu_pack::{Capacity, Counter, Demand, SharedRegister};
use pmu_sysfs::{PmuKind, family};
use rustc_hash::FxHashMap;

use crate::generic::Generic;
use crate::resolve::Resolver;
use crate::series::Series;
use crate::sources::Unit;
use crate::{Attr, Event, Group, Merge, Plan, PmuInfo, Source};

/// Finds out by trial how many counters are free, which tables cannot know.
pub trait Probe {
    /// How many copies of `general` run in one group with `fixed`, an event that has a counter of
    /// its own. `None` if that cannot be found out.
    fn free_counters(&self, pmu: &PmuInfo, fixed: Option<&Attr>, general: &Attr) -> Option<u32>;

    /// Whether the driver certainly has no code for a generic event.
    fn lacks(&self, generic: &Attr) -> bool;
}

const SLOTS: u64 = 0x400;
const ARM_CYCLES: u64 = 0x11;
const INSTRUCTIONS: u64 = 1;
const BRANCH_MISSES: u64 = 5;

/// An event's part in Intel's topdown counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topdown {
    Slots,
    /// Read from the register that goes with `slots`, at this index.
    Metric(u8),
}

impl Topdown {
    /// Sorts a group's members: `slots`, its topdown events, and then the rest.
    pub(crate) fn rank(role: Option<Self>) -> u8 {
        match role {
            Some(Self::Slots) => 0,
            Some(Self::Metric(_)) => 1,
            None => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Design {
    IntelCore,
    ArmCore,
    Other,
}

impl<'a> Resolver<'_, 'a> {
    fn unit_of(&self, pmu: &PmuInfo) -> Option<&Unit<'a>> {
        self.sources.unit(&pmu.name).ok().flatten()
    }

    pub(crate) fn has_slots(&self, pmu: &PmuInfo) -> bool {
        let names = || self.unit_of(pmu)?.sysfs?.event_names().ok();
        pmu.type_id == Attr::RAW
            && names().is_some_and(|mut names| names.any(|name| name == "slots"))
    }

    fn design(&self, pmu: &PmuInfo) -> Design {
        let is_intel =
            || self.sources.machine.cpuid().is_some_and(|id| id.starts_with("GenuineIntel"));
        match pmu.kind {
            PmuKind::Core if pmu.name.starts_with("arm") => Design::ArmCore,
            PmuKind::Core if is_intel() => Design::IntelCore,
            _ => Design::Other,
        }
    }

    pub(crate) fn topdown(&self, event: &Event) -> Option<Topdown> {
        let code = event.attr().filter(|attr| attr.kind == Attr::RAW)?.code();
        let role = match code {
            SLOTS => Topdown::Slots,
            0x8000..=0x8700 if code & 0xff == 0 => Topdown::Metric((code >> 8 & 7) as u8),
            _ => return None,
        };
        self.has_slots(&event.pmu).then_some(role)
    }

    /// The `slots` event that must lead the topdown event `metric`.
    pub(crate) fn slots_for(&self, metric: &Event) -> Series {
        let exclude = metric.attr().map(|attr| attr.exclude).unwrap_or_default();
        let source = Source::Kernel(Attr { exclude, ..Attr::new(Attr::RAW, SLOTS) });
        let (cgroup, cpus) = (metric.cgroup.clone(), metric.cpus.clone());
        let event = Event { cgroup, cpus, ..Event::new(metric.pmu.clone(), source) };
        match self.is_hybrid(metric) || self.request.merge == Merge::Nothing {
            true => Series::single(&format!("{}/slots/", metric.pmu.name), event),
            false => Series::single("slots", event),
        }
    }

    /// The counters of `pmu` by the tables, or `None` if each of its events has its own.
    pub(crate) fn capacity(&self, pmu: &PmuInfo) -> Option<Capacity> {
        let name = family(&pmu.name);
        let unlimited =
            ["power", "cstate", "i915", "xe_"].iter().any(|start| name.starts_with(start));
        if pmu.is_software() || unlimited || name.ends_with("free_running") {
            return None;
        }
        let tables =
            self.unit_of(pmu).and_then(|unit| self.sources.tables(unit).ok()).unwrap_or_default();
        let stated =
            tables.iter().find_map(|table| table.counters()).filter(|count| count.general > 0);
        let (general, fixed) = match (self.design(pmu), name) {
            (Design::IntelCore, _) if self.has_slots(pmu) => (8, 0b1111),
            (Design::IntelCore, "cpu_atom" | "cpu_lowpower") => (6, 0b111_0111),
            (Design::IntelCore, _) => (4, 0b111_0111),
            (Design::ArmCore, _) => (6, 1),
            (_, "cpu" | "amd_l3") => (6, 0),
            _ => (4, 1),
        };
        Some(Capacity { general: stated.map_or(general, |count| count.general.into()), fixed })
    }

    /// The same, less the counters that a trial shows others to hold. `sample` is an event of
    /// the PMU.
    pub(crate) fn free_capacity(
        &self,
        sample: &Event,
        probe: Option<&dyn Probe>,
    ) -> Option<Capacity> {
        let (pmu, stated) = (&sample.pmu, self.capacity(&sample.pmu)?);
        let trial = || {
            let pmu_type = if self.is_hybrid(sample) { u64::from(pmu.type_id) << 32 } else { 0 };
            let generic = |config| Attr::new(Attr::HARDWARE, pmu_type | config);
            // The NMI watchdog counts cycles, so it costs a general counter only beside ours.
            let cycles = (self.design(pmu) != Design::Other).then(|| generic(0));
            let own = sample
                .attr()
                .filter(|_| matches!(self.demand(sample, 0).counter, Counter::General(_)));
            let general = if pmu.name.starts_with("cpu") {
                generic(BRANCH_MISSES)
            } else {
                own.copied().unwrap_or(generic(INSTRUCTIONS))
            };
            probe?.free_counters(pmu, cycles.as_ref(), &general)
        };
        let free = (pmu.kind == PmuKind::Core).then(trial).flatten();
        Some(Capacity { general: free.unwrap_or(stated.general), ..stated })
    }

    /// What `event` needs. `slots` is the index of the demand that leads it if it is a topdown event.
    pub(crate) fn demand(&self, event: &Event, slots: usize) -> Demand {
        let Some(attr) = event.attr() else { return Demand::ANY };
        let general = match event.counters {
            Some(Counters::General(mask)) if mask as u32 != 0 => mask as u32,
            _ => u32::MAX,
        };
        let either = |fixed| Counter::Either { fixed, general };
        let is_raw = !matches!(attr.kind, Attr::HARDWARE | Attr::CACHE);
        let (generic, code) = if is_raw { (None, attr.code()) } else { (event.generic, u64::MAX) };
        let counter = match (self.design(&event.pmu), self.topdown(event)) {
            (_, Some(Topdown::Metric(index))) => Counter::TopdownMetric { slots, field: index },
            (Design::IntelCore, _) => match (generic, code) {
                (Some(Generic::INSTRUCTIONS), _) | (_, 0xc0) => either(0),
                (Some(Generic::CYCLES), _) | (_, 0x3c) => either(1),
                (Some(Generic::REF_CYCLES), _) => Counter::Fixed(2),
                // Event code 0 stands for the fixed counter that is one less than the umask.
                (_, 0x100..=0x700) if code & 0xff == 0 => Counter::Fixed((code >> 8) as u8 - 1),
                // Most cache events are of the kind that only the first four counters take.
                _ if attr.kind == Attr::CACHE && self.has_slots(&event.pmu) => {
                    Counter::General(0b1111)
                }
                _ => Counter::General(general),
            },
            (Design::ArmCore, _) if generic == Some(Generic::CYCLES) || code == ARM_CYCLES => {
                either(0)
            }
            _ if matches!(event.counters, Some(Counters::Fixed(_)))
                && event.pmu.kind == PmuKind::Uncore =>
            {
                Counter::Fixed(0)
            }
            _ => Counter::General(general),
        };
        let register =
            (self.design(&event.pmu) == Design::IntelCore).then(|| shared_register(attr)).flatten();
        Demand { counter, register }
    }

    /// What the members of `group` need. Its leader's demand will have the index `first`.
    pub(crate) fn demands(&self, plan: &Plan, group: &Group, first: usize) -> Vec<Demand> {
        let members = group.events.iter().map(|&id| &plan[id]);
        members
            .filter(|event| !event.pmu.is_software())
            .map(|event| self.demand(event, first))
            .collect()
    }

    /// Works out for how much of the time each group will be on the counters.
    pub(crate) fn expect_shares(&self, plan: &mut Plan) {
        let mut rivals: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, group) in plan.groups.iter().enumerate() {
            rivals.entry(&plan.pmu_of(group).name).or_default().push(index);
        }
        let mut shares = Vec::new();
        for indices in rivals.values().filter(|indices| indices.len() > 1) {
            let Some(capacity) = self.capacity(plan.pmu_of(&plan.groups[indices[0]])) else {
                continue;
            };
            let (mut demands, mut groups) = (Vec::new(), Vec::new());
            for &index in indices {
                let first = demands.len();
                demands.extend(self.demands(plan, &plan.groups[index], first));
                groups.push((first..demands.len()).collect());
            }
            shares.extend(
                indices.iter().copied().zip(pmu_pack::live_shares(capacity, &demands, &groups)),
            );
        }
        shares.into_iter().for_each(|(index, share)| plan.groups[index].share = share);
    }
}

/// The extra register of an Intel core that an event fills, and how many of that kind there are.
fn shared_register(attr: &Attr) -> Option<SharedRegister> {
    const OFFCORE: (u8, u8) = (0, 2);
    let [config, extra, ..] = attr.config.words();
    let ((kind, available), value) = match (attr.kind, config & 0xff) {
        // The driver counts the last-level cache and the node through the offcore registers.
        (Attr::CACHE, 2 | 6) => (OFFCORE, config),
        _ if extra == 0 => return None,
        (_, 0xb7 | 0xbb | 0x2a | 0x2b) => (OFFCORE, extra),
        (_, 0xcd | 0xd0) => ((1, 1), extra),
        _ => ((2, 1), extra),
    };
    Some(SharedRegister { kind, available, value })
}
