//! Finding out why a group that the kernel accepted never got onto the counters.
//!
//! The kernel gives no reason. The group is tried again, pinned and alone, and what fails then names
//! whoever holds the counters.

use pmu_plan::{Attr, EventId};
use pmu_sysfs::PmuKind;

use super::{Counters, OpenGroup};
use crate::Starvation;
use crate::open::probe;

impl Counters<'_> {
    /// Tries the group of `event` again on this thread. That disturbs the counting, so it is done once.
    pub(super) fn explain_starvation(&mut self, event: EventId) {
        if self.frame.starvation.contains_key(&event) {
            return;
        }
        let events = |group: &OpenGroup| {
            self.counters[group.members.clone()]
                .iter()
                .filter_map(|counter| counter.purpose.event())
        };
        let groups = &self.passes[self.pass].groups;
        let Some(group) = groups.iter().find(|group| events(group).any(|id| id == event)) else {
            return;
        };
        let cause = self.try_again(group);
        self.frame.starvation.extend(events(group).map(|id| (id, cause)));
    }

    fn try_again(&self, group: &OpenGroup) -> Starvation {
        let plan = &*self.plan;
        let planned_of = |group: &OpenGroup| Some(&plan.groups()[group.planned?]);
        let Some(planned) = planned_of(group) else { return Starvation::NoTurn };
        let pmu = plan.pmu_of(planned);
        if planned.is_blocked_by_erratum {
            return Starvation::Erratum;
        }
        if pmu.kind != PmuKind::Core {
            return Starvation::NoTurn;
        }
        let members = self.counters[group.members.clone()].iter();
        let mut attrs: Vec<Attr> = members.map(|counter| self.attr_of(counter.purpose)).collect();
        let mut fails = |pinned| {
            attrs[0].pinned = pinned;
            probe::fit(self.kernel, pmu, &attrs).is_some_and(|fit| fit < attrs.len())
        };
        if fails(true) {
            return if self.machine.has_nmi_watchdog() {
                Starvation::Watchdog
            } else {
                Starvation::PinnedEvents
            };
        }
        let beside = self.passes[self.pass].groups.iter().filter(|other| other.site == group.site);
        let rivals = beside.filter_map(planned_of).filter(|other| plan.pmu_of(other) == pmu);
        // Counters on a CPU take turns with other programs'. Those on a task get what is left, but a
        // trial can show that only if this thread's own groups are not in the way.
        let this_thread = crate::sys::this::thread_id();
        let is_crowded_out = match group.site.task {
            None => false,
            Some(task) => rivals.count() == 1 || task != this_thread && fails(false),
        };
        if is_crowded_out { Starvation::OtherUsers } else { Starvation::NoTurn }
    }
}
