//! Encodings that count the same on every kernel.
//!
//! A few of the encodings that perf uses are refused by older drivers, or accepted and counted as 0.
//! A plan that is going to be counted uses an equivalent that all of them know.

use pmu_sysfs::PmuKind;

use super::Resolver;
use crate::generic::Generic;
use crate::{Attr, Event, Source};

/// The made-up codes of the top-down fixed counters in Intel's efficiency cores, which Linux 6.12
/// does not know, and the real events. Any driver puts those on the same counters if it can.
const TOPDOWN_CODES: [(u64, u64); 3] = [(0x500, 0x73), (0x600, 0x19c), (0x700, 0x2c2)];

/// Generic events, and the names under which Arm's driver offers them in sysfs.
const ARM_NAMES: [(&str, &str); 21] = [
    ("cycles", "cpu_cycles"),
    ("instructions", "inst_retired"),
    ("cache-references", "l1d_cache"),
    ("cache-misses", "l1d_cache_refill"),
    ("branches", "br_retired"),
    ("branch-misses", "br_mis_pred"),
    ("bus-cycles", "bus_cycles"),
    ("stalled-cycles-frontend", "stall_frontend"),
    ("stalled-cycles-backend", "stall_backend"),
    ("L1-dcache-loads", "l1d_cache"),
    ("L1-dcache-load-misses", "l1d_cache_refill"),
    ("L1-icache-loads", "l1i_cache"),
    ("L1-icache-load-misses", "l1i_cache_refill"),
    ("dTLB-loads", "l1d_tlb"),
    ("dTLB-load-misses", "l1d_tlb_refill"),
    ("iTLB-loads", "l1i_tlb"),
    ("iTLB-load-misses", "l1i_tlb_refill"),
    ("LLC-loads", "ll_cache_rd"),
    ("LLC-load-misses", "ll_cache_miss_rd"),
    ("branch-loads", "br_pred"),
    ("branch-load-misses", "br_mis_pred"),
];

impl Resolver<'_, '_> {
    pub(crate) fn make_portable(&self, event: &mut Event) {
        let Some(attr) = event.attr().filter(|_| event.pmu.kind == PmuKind::Core) else { return };
        let real_code = TOPDOWN_CODES.iter().find(|(made_up, _)| *made_up == attr.code());
        if attr.is_generic() {
            event.source = self.own_arm_event(event, attr).map_or(event.source, Source::Kernel);
        } else if let Some(&(_, code)) = real_code.filter(|_| self.is_intel()) {
            event.source = Source::Kernel(Attr::new(attr.kind, code));
            event.counters = None;
        }
    }

    /// Until Linux 6.6, Arm's driver refuses a generic event that names one of several core PMUs.
    fn own_arm_event(&self, event: &Event, attr: &Attr) -> Option<Attr> {
        if !event.pmu.name.starts_with("arm") || !self.is_hybrid(event) {
            return None;
        }
        let (_, name) = ARM_NAMES.iter().find(|(name, _)| Generic::named(name) == event.generic)?;
        // For some cache events a driver has a narrower one than sysfs names, so it is asked first.
        if attr.kind == Attr::CACHE && !self.probe?.lacks(attr) {
            return None;
        }
        let pmu = self.registry.pmu(&event.pmu.name).ok()??;
        let definition = self.registry.lookup(pmu, name).ok().filter(|own| own.sysfs.is_some())?;
        self.registry.encode(pmu, Some(definition), &[]).ok()?.attr().copied()
    }
}
