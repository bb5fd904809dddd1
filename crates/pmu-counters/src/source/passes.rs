//! Running again: on another command, and with the next of the plan's passes.
//!
//! A counter is tied to its process, so each run of a command needs new ones. They are opened as the
//! kernel took them before, with no second negotiation.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, EventId};

use super::dropped::ExecWatches;
use super::residency::Residency;
use super::{Counter, Counters, OpenGroup, Purpose, Window};
use crate::open::negotiate::{Where, apply_filter, complete, open_counter};
use crate::sys::kernel::{Site, Writes};
use crate::{Error, Target};

/// What the kernel agreed to for one pass, so that it can be opened again without asking.
pub(super) struct Pass {
    /// Sorted by CPU.
    pub(super) groups: Vec<OpenGroup>,
    pub(super) purposes: Vec<Purpose>,
    pub(super) residency: Residency,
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
    ///
    /// # Errors
    /// If the kernel refuses a counter that it took before.
    pub fn restart(&mut self, command: Option<u32>) -> Result<(), Error> {
        if self.passes.len() > 1 {
            self.by_pass[self.pass] = Some(self.readings_of(Window::Run).clone());
            self.pass = (self.pass + 1) % self.passes.len();
        }
        if let (Target::Command(old), Some(new)) = (&mut self.setup.target, command) {
            *old = new;
        }
        if let (Some(companion), Some(new)) = (&mut self.setup.companion, command) {
            companion.id = new;
        }
        self.probes.prepare(self.machine, &self.plan, &self.setup)?;
        self.times.restart(&self.setup);
        if self.setup.target.command().is_some() {
            self.exec_watches = ExecWatches::new(&self.setup.target, &self.plan);
            self.shortfall = None;
        }
        self.restart_attribution();
        let is_on_command = self.setup.target.command().is_some() && !self.method.is_on_cpus();
        if self.passes.len() > 1 || is_on_command {
            return self.reopen().and_then(|()| self.connect_command());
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
        let plan = &*self.plan;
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
        let plan = &*self.plan;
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
            writes: if members.last().is_some_and(|last| last.is_sampler()) {
                Writes::NothingButIsSampled
            } else {
                Writes::Nothing
            },
            descriptor_ceiling: self.descriptor_ceiling,
        };
        let mut fds: Vec<OwnedFd> = Vec::with_capacity(members.len());
        for &purpose in members {
            let at = match purpose {
                Purpose::Sampler(trigger, _) => {
                    self.method.for_sampler(trigger, group.clock.is_some(), at)
                }
                _ => at,
            };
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
        let of_event = |id: EventId| Some(self.fallbacks[id.0].apply(*self.plan[id].attr()?));
        match purpose {
            Purpose::Sampler(trigger, _) => trigger.attr(),
            _ => purpose.event().and_then(of_event).unwrap_or(Attr::USER_DUMMY),
        }
    }
}
