//! Running again: on another command, and with the next of the plan's passes.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, EventId, RowId};

use super::dropped::ExecWatches;
use super::residency::{Residency, Witness};
use super::{Counter, Counters, OpenGroup, Purpose, Window};
use crate::kernel::Site;
use crate::negotiate::{Where, apply_filter, complete, open_counter};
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
        if let (Some(companion), Some(new)) = (&mut self.setup.companion, command) {
            companion.id = new;
        }
        self.times.restart(&self.setup);
        if self.setup.target.command().is_some() {
            self.exec_watches = ExecWatches::new(&self.setup.target, &self.layout.plan);
            self.shortfall = None;
        }
        if self.passes.len() > 1 || self.setup.target.command().is_some() {
            return self.reopen();
        }
        self.counters.iter_mut().for_each(|counter| counter.marks = Default::default());
        let companion = self.setup.companion.as_ref().map(|companion| companion.first_id);
        let pass = &self.passes[self.pass];
        for group in
            pass.groups.iter().filter(|group| companion.is_some() && group.site.task == companion)
        {
            let fds = self.open_as_agreed(group, &pass.purposes[group.members.clone()])?;
            self.counters[group.members.clone()]
                .iter_mut()
                .zip(fds)
                .for_each(|(counter, fd)| counter.replace(fd));
        }
        Ok(())
    }

    fn reopen(&mut self) -> Result<(), Error> {
        // The old ones are closed last: when its last user goes, a tracepoint takes long to switch off.
        let plan = &*self.layout.plan;
        let is_tracepoint = |counter: &Counter| {
            counter.purpose.event().is_some_and(|id| plan[id].tracepoint.is_some())
        };
        let old: Vec<_> = self.counters.drain(..).filter(is_tracepoint).collect();
        let mut groups = std::mem::take(&mut self.passes[self.pass].groups);
        groups.sort_by_key(|group| group.members.start);
        let opened = groups.iter().try_for_each(|group| {
            let purposes = &self.passes[self.pass].purposes[group.members.clone()];
            let fds = self.open_as_agreed(group, purposes)?;
            self.counters.extend(
                fds.into_iter().zip(purposes).map(|(fd, &purpose)| Counter::new(fd, purpose)),
            );
            Ok(())
        });
        groups.sort_by_key(|group| group.site.cpu);
        self.passes[self.pass].groups = groups;
        drop(old);
        opened
    }

    /// Opens a group as the kernel has taken it before.
    pub(super) fn open_as_agreed(
        &self,
        group: &OpenGroup,
        members: &[Purpose],
    ) -> Result<Vec<OwnedFd>, Error> {
        let plan = &*self.layout.plan;
        let cgroup = members[0]
            .event()
            .and_then(|id| self.cgroups.get(plan[id].cgroup.as_ref()?)?.as_ref().ok());
        let at = Where {
            site: Site {
                task: group.site.task.map(|task| self.setup.current_id(task)),
                ..group.site
            },
            cgroup: cgroup.map(AsFd::as_fd),
            start: group.start,
            inherit: self.setup.inherits_at(group.site),
            read_as_group: group.read_as_group,
            has_members: members.len() > 1,
            descriptor_ceiling: self.descriptor_ceiling,
        };
        let mut fds: Vec<OwnedFd> = Vec::with_capacity(members.len());
        for &purpose in members {
            let fd =
                open_counter(self.kernel, &self.attr_of(purpose), at, fds.first().map(AsFd::as_fd))
                    .map_err(Error::during("reopen a counter"))?;
            purpose.event().map(|id| apply_filter(self.kernel, &plan[id], &fd)).transpose()?;
            fds.push(fd);
        }
        complete(self.kernel, &fds[0], at).map_err(Error::during("enable a counter"))?;
        Ok(fds)
    }

    /// What a counter was opened as.
    pub(super) fn attr_of(&self, purpose: Purpose) -> Attr {
        let of_event =
            |id: EventId| Some(self.fallbacks[id.0].apply(*self.layout.plan[id].attr()?));
        purpose.event().and_then(of_event).unwrap_or(Witness::ATTR)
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
