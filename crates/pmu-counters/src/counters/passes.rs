//! Running again: on another command, and with the next of the plan's passes.

use std::os::fd::AsFd;

use pmu_plan::RowId;

use super::residency::Residency;
use super::{Counter, Counters, OpenGroup, Purpose, Window};
use crate::negotiate::{Where, apply_filter, open_counter};
use crate::{Error, Readings, Target};

/// What the kernel agreed to for one pass, so that it can be opened again without asking.
pub(super) struct Pass {
    /// Sorted by CPU.
    pub(super) groups: Vec<OpenGroup>,
    pub(super) purposes: Vec<Purpose>,
    pub(super) residency: Residency,
    /// What its latest run counted. Only a plan with several passes keeps this.
    pub(super) readings: Option<Readings>,
}

impl Counters<'_> {
    /// The pass whose counters are open, from 0.
    pub fn pass(&self) -> usize {
        self.pass
    }

    /// Whether this is the last pass, after which [`totals`](Self::totals) has every count.
    pub fn is_complete(&self) -> bool {
        self.pass + 1 == self.passes.len()
    }

    /// Gets ready for another run, with the next pass if the plan has several. If the target was a
    /// command, `command` is the [`Held`](crate::Held) process that takes its place.
    pub fn restart(&mut self, command: Option<u32>) -> Result<(), Error> {
        if self.passes.len() > 1 {
            self.passes[self.pass].readings = Some(self.sum(Window::Run).clone());
            self.pass = (self.pass + 1) % self.passes.len();
        }
        if let (Target::Command(old) | Target::DelayedCommand(old), Some(new)) =
            (&mut self.setup.target, command)
        {
            *old = new;
        }
        self.times.restart(self.setup.target.command());
        if self.passes.len() > 1 || self.setup.target.command().is_some() {
            return self.reopen();
        }
        self.counters.iter_mut().for_each(|counter| counter.marks = Default::default());
        Ok(())
    }

    fn reopen(&mut self) -> Result<(), Error> {
        let (plan, pass) = (&*self.layout.plan, &mut self.passes[self.pass]);
        // The old ones are closed last: when its last user goes, a tracepoint takes long to switch off.
        let old: Vec<_> = self
            .counters
            .drain(..)
            .filter(|counter| {
                counter.purpose.event().is_some_and(|id| plan[id].tracepoint.is_some())
            })
            .collect();
        pass.groups.sort_by_key(|group| group.members.start);
        for group in &mut pass.groups {
            group.site.task =
                group.site.task.map(|task| self.setup.target.command().unwrap_or(task));
            for &purpose in &pass.purposes[group.members.clone()] {
                let event = purpose.event().map(|id| (&plan[id], self.fallbacks[id.0]));
                let attr = match purpose {
                    Purpose::Witness(witness) => Some(witness.attr(plan)),
                    _ => event.and_then(|(event, fallback)| Some(fallback.apply(*event.attr()?))),
                };
                let cgroup = event
                    .and_then(|(event, _)| self.cgroups.get(event.cgroup.as_ref()?))
                    .map(AsFd::as_fd);
                let inherit = self.setup.inherit && group.site.task.is_some();
                let at = Where {
                    site: group.site,
                    cgroup,
                    start: group.start,
                    inherit,
                    read_as_group: group.read_as_group,
                };
                let leader = self.counters.get(group.members.start).map(|leader| leader.fd.as_fd());
                let fd = open_counter(self.kernel, &attr.unwrap_or_default(), at, leader)
                    .map_err(Error::during("reopen a counter"))?;
                event.map(|(event, _)| apply_filter(self.kernel, event, &fd)).transpose()?;
                self.counters.push(Counter::new(fd, purpose));
            }
        }
        pass.groups.sort_by_key(|group| group.site.cpu);
        drop(old);
        Ok(())
    }

    /// Completes the current pass's readings with the latest of the other passes.
    pub(super) fn merge_passes(&mut self) {
        self.passes[self.pass].readings = Some(self.readings.clone());
        let plan = &*self.layout.plan;
        // What every pass counts is shown from the first.
        let mut pass_of = vec![0; plan.rows().len()];
        for group in plan.groups() {
            group
                .events
                .iter()
                .for_each(|id| pass_of[self.layout.row_of[id.0].0] = group.pass.unwrap_or(0));
        }
        let of_row = |row: RowId| self.passes[pass_of[row.0]].readings.as_ref();
        for (cell, count) in self.readings.counts.iter_mut().enumerate() {
            *count = of_row(count.row).map_or(*count, |readings| readings.counts[cell]);
        }
        if let Some(first) = &self.passes[0].readings {
            (self.readings.elapsed, self.readings.usage) = (first.elapsed, first.usage);
        }
        self.readings.evaluate();
        // A metric is truest from one run, so the mixture serves only where no run had all its inputs.
        for (position, value) in self.readings.metrics.iter_mut().enumerate() {
            let own = of_row(plan[value.metric].row).map(|readings| readings.metrics[position]);
            if let Some(own) = own.filter(|own| own.value.is_ok()) {
                (value.value, value.verdict) = (own.value, own.verdict.or(value.verdict));
            }
        }
    }
}
