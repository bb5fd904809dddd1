//! Formulas that stand in for the events that cannot be sampled.
//!
//! Intel's `topdown-*` events are read from a register of shares, which raises no interrupt. Ordinary
//! events count the same slots.

use crate::Basis;
use crate::resolve::Resolver;

const STAND_INS: [(&str, &str); 10] = [
    ("slots", "TOPDOWN.SLOTS_P"),
    ("TOPDOWN.SLOTS", "TOPDOWN.SLOTS_P"),
    ("topdown-retiring", "UOPS_RETIRED.SLOTS"),
    ("topdown-be-bound", "TOPDOWN.BACKEND_BOUND_SLOTS"),
    (
        "topdown-fe-bound",
        "IDQ_BUBBLES.CORE if has_event(IDQ_BUBBLES.CORE) else IDQ_UOPS_NOT_DELIVERED.CORE",
    ),
    // Ice Lake has no event for this, and later cores have only one counter that can take theirs.
    ("topdown-bad-spec", r"slots - topdown\-retiring - topdown\-be\-bound - topdown\-fe\-bound"),
    ("topdown-heavy-ops", "UOPS_RETIRED.HEAVY"),
    ("topdown-br-mispredict", "TOPDOWN.BR_MISPREDICT_SLOTS"),
    ("topdown-mem-bound", "TOPDOWN.MEMORY_BOUND_SLOTS"),
    // The cores that lack the first event have six slots a cycle.
    (
        "topdown-fetch-lat",
        "IDQ_BUBBLES.FETCH_LATENCY if has_event(IDQ_BUBBLES.FETCH_LATENCY) else 6 * IDQ_BUBBLES.CYCLES_0_UOPS_DELIV.CORE",
    ),
];

impl Resolver<'_, '_> {
    /// The formula to sample in place of the event `name`, if it needs one.
    pub(super) fn stand_in(&self, name: &str) -> Option<&'static str> {
        if self.request.basis != Basis::Samples {
            return None;
        }
        let qualified = name.strip_prefix("cpu_core/").or(name.strip_prefix("cpu/"));
        let name = qualified.and_then(|name| name.strip_suffix('/')).unwrap_or(name);
        let (_, formula) = STAND_INS.iter().find(|(event, _)| event.eq_ignore_ascii_case(name))?;
        let cores = self.core.map(std::slice::from_ref).or(self.registry.cores().ok())?;
        let has_slots = cores.iter().any(|core| core.info().is_ok_and(|pmu| self.has_slots(pmu)));
        has_slots.then_some(formula)
    }
}
