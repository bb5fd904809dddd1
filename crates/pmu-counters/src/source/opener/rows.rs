//! Saying what the kernel made of each row, once every group has been opened.
//!
//! A row gets the name of what is really counted, its caveats, and a cause wherever it has no value.

use pmu_plan::{Attr, EventId, RowId, Source, with_modifiers};
use pmu_readings::Site;
use pmu_sysfs::PmuKind;

use super::{Opener, refuse};
use crate::source::attribution::Method;
use crate::{Aggregation, Caveat, Missing, Target};

impl Opener<'_, '_> {
    /// Marks the cells of threads that exited before they got a counter.
    pub(super) fn mark_vanished_threads(&mut self) {
        for (position, row) in self.layout.cells().enumerate() {
            let is_counter = self.plan.first_event(row).attr().is_some();
            if is_counter
                && self.opened[position] == 0
                && self.setup.aggregation == Aggregation::Thread
            {
                self.refusals[position].get_or_insert(Missing::TargetGone);
            }
        }
    }

    /// Leaves out of each sum the uncore units that the driver rejects where it accepts others, which
    /// is how it says that they do not exist.
    pub(super) fn forgive_absent_units(&mut self) {
        for (position, row) in self.layout.cells().collect::<Vec<_>>().into_iter().enumerate() {
            let is_uncore = self.plan.first_event(row).pmu.kind == PmuKind::Uncore;
            if is_uncore && self.opened[position] > 0 {
                self.refusals[position].take_if(|why| *why == Missing::Rejected);
                self.layout.set_present_units(position, self.opened[position]);
            }
        }
    }

    /// Gives each row what the kernel made of its events.
    pub(super) fn describe_rows(&mut self) {
        let (plan, negotiator) = (self.plan, &mut self.negotiator);
        let usage_is_whole =
            self.setup.counts_from_exec() && self.setup.inherit && *self.method == Method::Counters;
        for (index, row) in plan.rows().iter().enumerate() {
            let mut caveat = |caveat| self.layout.caveats_mut().push((caveat, Some(RowId(index))));
            let (first, event) = (row.events[0], plan.first_event(RowId(index)));
            negotiator.fallbacks[first.0].in_usage &= usage_is_whole && event.cpus.is_none();
            let fallback = negotiator.fallbacks[first.0];
            let letters = event.attr().map_or("", |attr| fallback.letters(attr));
            if letters.starts_with('u') {
                caveat(Caveat::UserOnly { level: negotiator.diagnosis.paranoid() });
            } else if fallback.in_usage {
                caveat(Caveat::FromUsage);
            } else if event.pmu.kind == PmuKind::Uncore
                && !matches!(self.setup.target, Target::Cpus(_))
                && negotiator.refusals[first.0].is_none()
            {
                caveat(Caveat::MachineWide);
            }
            let is_cache = event.attr().is_some_and(|attr| attr.kind == Attr::CACHE);
            if is_cache
                && row.spec.split('/').any(|word| word.starts_with("L2") || word.starts_with("l2"))
            {
                caveat(Caveat::NotLevelTwo);
            }
            if !letters.is_empty() {
                self.layout.rename(RowId(index), with_modifiers(&row.name, letters));
            }
            let is_nowhere = row.events.iter().all(|id| self.sites[id.0].is_empty());
            for &id in &row.events {
                let why = match plan[id].source {
                    Source::Unavailable(cause) => Some(negotiator.diagnosis.unavailable(cause)),
                    _ if event.cpu_time().is_some() && event.cgroup.is_some() => {
                        Some(Missing::NotPerCgroup)
                    }
                    _ if event.cpu_time().is_some()
                        && event.cpus.is_some()
                        && !matches!(self.setup.target, Target::Cpus(_)) =>
                    {
                        Some(Missing::CannotExclude)
                    }
                    _ => negotiator.refusals[id.0],
                };
                let Some(why) = why else { continue };
                let nowhere = is_nowhere.then(Site::default);
                for site in self.sites[id.0].iter().copied().chain(nowhere) {
                    refuse(&mut self.refusals, self.layout.cell_of(id, site), why);
                }
            }
        }
    }

    /// Each site of each event that adds to a cell without a value.
    pub(super) fn refused_sites(&self) -> Vec<(EventId, Site, Missing)> {
        let mut refused = Vec::new();
        for (id, sites) in
            self.sites.iter().enumerate().map(|(index, sites)| (EventId(index), sites))
        {
            let is_nowhere = || {
                self.plan[self.layout.row_of(id)]
                    .events
                    .iter()
                    .all(|id| self.sites[id.0].is_empty())
            };
            let nowhere = (sites.is_empty() && is_nowhere()).then(Site::default);
            let refusal = |site| Some((id, site, self.refusals[self.layout.cell_of(id, site)?]?));
            refused.extend(sites.iter().copied().chain(nowhere).filter_map(refusal));
        }
        refused
    }
}
