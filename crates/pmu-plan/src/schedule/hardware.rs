//! How many counters a PMU has, and which of them an event can use.
//!
//! The kernel publishes neither. They come from the vendors' tables where those say, and otherwise
//! from the rules here. The result is in the terms of pmu-pack, which knows no CPU.

use pmu_events::Counters;
use pmu_pack::{Capacity, Counter, Demand, SharedRegister};
use pmu_sysfs::{PmuKind, family};
use rustc_hash::FxHashMap;

use crate::generic::Generic;
use crate::plan::Series;
use crate::resolve::Resolver;
use crate::resolve::registry::KnownPmu;
use crate::{Attr, Event, Group, Merge, Plan, PmuInfo, Source};

const SLOTS: u64 = 0x400;
const ARM_CYCLES: u64 = 0x11;
/// The bits of a config that hold AMD's event code.
const AMD_EVENT_MASK: u64 = 0xf_0000_00ff;
const AMD_RETIRED_FLOPS: u64 = 0x003;
/// Sandy Bridge, Ivy Bridge and Haswell, whose memory events leak into the sibling thread's counters.
const LEAKY_MODELS: [&str; 8] = ["2A", "2D", "3A", "3E", "3C", "3F", "45", "46"];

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

/// Whose rules the counters of a PMU follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    IntelCore,
    AmdCore,
    ArmCore,
    Other,
}

impl<'a> Resolver<'_, 'a> {
    fn known_pmu(&self, pmu: &PmuInfo) -> Option<&KnownPmu<'a>> {
        self.registry.pmu(&pmu.name).ok().flatten()
    }

    pub(crate) fn has_slots(&self, pmu: &PmuInfo) -> bool {
        let names = || self.known_pmu(pmu)?.sysfs?.event_names().ok();
        pmu.type_id == Attr::RAW
            && names().is_some_and(|mut names| names.any(|name| name == "slots"))
    }

    /// The vendor, family and model of an x86 CPU.
    fn x86_id(&self) -> Option<(&str, u32, &str)> {
        let mut parts = self.registry.machine.cpuid()?.split('-');
        Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?))
    }

    pub(crate) fn is_intel(&self) -> bool {
        matches!(self.x86_id(), Some(("GenuineIntel", ..)))
    }

    pub(crate) fn vendor(&self, pmu: &PmuInfo) -> Vendor {
        match pmu.kind {
            PmuKind::Core if pmu.name.starts_with("arm") => Vendor::ArmCore,
            PmuKind::Core => match self.x86_id() {
                Some(("GenuineIntel", ..)) => Vendor::IntelCore,
                Some(("AuthenticAMD" | "HygonGenuine", 0x17.., _)) => Vendor::AmdCore,
                _ => Vendor::Other,
            },
            _ => Vendor::Other,
        }
    }

    /// Whether the driver keeps counters idle around an event, for the sake of the sibling thread.
    fn is_exclusive(&self, attr: &Attr) -> bool {
        // L1-dcache-loads and -stores, and the dTLB's, are event 0xd0 on these CPUs.
        let is_memory_event = match attr.kind {
            Attr::CACHE => matches!(attr.code(), 0x000 | 0x100 | 0x003 | 0x103),
            Attr::RAW => matches!(attr.code() & 0xff, 0xd0..=0xd3),
            _ => false,
        };
        is_memory_event
            && matches!(self.x86_id(), Some((_, 6, model)) if LEAKY_MODELS.contains(&model))
            && self.registry.machine.smt_active().unwrap_or(true)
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
        let cgroup = metric.cgroup.clone();
        let cpus = metric.cpus.clone();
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
        let tables = self
            .known_pmu(pmu)
            .and_then(|known| self.registry.tables(known).ok())
            .unwrap_or_default();
        let stated = tables.iter().find_map(|table| table.general_counters());
        let (general, fixed) = match (self.vendor(pmu), name) {
            (Vendor::IntelCore, _) if self.has_slots(pmu) => (8, 0b1111),
            (Vendor::IntelCore, "cpu_atom" | "cpu_lowpower") => (6, 0b111_0111),
            (Vendor::IntelCore, _) => (4, 0b111_0111),
            (Vendor::ArmCore, _) => (6, 1),
            (_, "cpu" | "amd_l3") => (6, 0),
            _ => (4, 1),
        };
        Some(Capacity { general: stated.map_or(general, u32::from), fixed })
    }

    /// What `event` needs. `slots` is the index of the demand that leads it if it is a topdown event.
    pub(crate) fn demand(&self, event: &Event, slots: usize) -> Demand {
        let Some(attr) = event.attr() else { return Demand::ANY };
        let general = match event.counters {
            Some(Counters::General(mask)) if mask as u32 != 0 => mask as u32,
            _ => u32::MAX,
        };
        let either = |fixed| Counter::Either { fixed, general };
        let (generic, code) =
            if attr.is_generic() { (event.generic, u64::MAX) } else { (None, attr.code()) };
        let counter = match (self.vendor(&event.pmu), self.topdown(event)) {
            (_, Some(Topdown::Metric(index))) => Counter::TopdownMetric { slots, field: index },
            (Vendor::IntelCore, _) => match (generic, code) {
                (Some(Generic::INSTRUCTIONS), _) | (_, 0xc0) => either(0),
                (Some(Generic::CYCLES), _) | (_, 0x3c) => either(1),
                (Some(Generic::REF_CYCLES), _) => Counter::Fixed(2),
                // Event code 0 stands for the fixed counter that is one less than the umask.
                (_, 0x100..=0x700) if code & 0xff == 0 => Counter::Fixed((code >> 8) as u8 - 1),
                _ if self.is_exclusive(attr) => Counter::Exclusive(general),
                // Most cache events are of the kind that only the first four counters take.
                _ if attr.kind == Attr::CACHE && self.has_slots(&event.pmu) => {
                    Counter::General(0b1111)
                }
                _ => Counter::General(general),
            },
            (Vendor::AmdCore, _) if code & AMD_EVENT_MASK == AMD_RETIRED_FLOPS => Counter::Pair,
            (Vendor::ArmCore, _) if generic == Some(Generic::CYCLES) || code == ARM_CYCLES => {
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
            (self.vendor(&event.pmu) == Vendor::IntelCore).then(|| shared_register(attr)).flatten();
        Demand { counter, register }
    }

    /// What the members of `group` need. Its leader's demand will have the index `first`.
    pub(crate) fn demands(&self, plan: &Plan, group: &Group, first: usize) -> Vec<Demand> {
        let members = group.events.iter().map(|&id| &plan[id]);
        let on_counters = members.filter(|event| !event.pmu.is_software());
        on_counters.map(|event| self.demand(event, first)).collect()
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
            let mut demands = Vec::new();
            let mut groups = Vec::new();
            for &index in indices {
                let first = demands.len();
                demands.extend(self.demands(plan, &plan.groups[index], first));
                groups.push((first..demands.len()).collect());
            }
            let live = pmu_pack::live_shares(capacity, &demands, &groups);
            shares.extend(indices.iter().copied().zip(live));
        }
        shares.into_iter().for_each(|(index, share)| plan.groups[index].share = share);
    }

    /// Whether `group` would fit, were it not for the counters that its exclusive events keep idle.
    pub(crate) fn is_blocked_by_erratum(&self, plan: &Plan, group: &Group) -> bool {
        if group.events.len() < 2 || self.vendor(plan.pmu_of(group)) != Vendor::IntelCore {
            return false;
        }
        let demands = self.demands(plan, group, 0);
        demands.iter().any(|demand| matches!(demand.counter, Counter::Exclusive(_)))
            && self.capacity(plan.pmu_of(group)).is_some_and(|all| !pmu_pack::fits(all, &demands))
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
