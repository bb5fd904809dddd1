//! Adding to each group the members that sample it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, EventId, Group};
use pmu_sysfs::PmuKind;

use super::Opener;
use crate::Error;
use crate::open::negotiate::{Where, complete, open_counter};
use crate::source::attribution::{Method, Trigger};
use crate::source::{Absence, Counter, OpenGroup, Purpose};
use crate::sys::kernel::{Site, Writes};

impl Opener<'_, '_> {
    /// How `group` is opened at a site. No task is the cause of what an uncore PMU counts.
    pub(super) fn at_for<'c>(
        &self,
        group: &Group,
        site: Site,
        cgroup: Option<&'c OwnedFd>,
    ) -> Where<'c> {
        let is_sampled =
            !self.method.triggers().is_empty() && self.plan.pmu_of(group).kind != PmuKind::Uncore;
        let at = self.at(site, group.events.len() + usize::from(is_sampled), cgroup);
        if is_sampled { Where { writes: Writes::NothingButIsSampled, ..at } } else { at }
    }

    /// The event that counts just what a sampler of switches does, and so needs no counter of its own.
    pub(super) fn sampled_switches(&self) -> Option<EventId> {
        let plan = self.plan;
        let is_it = |id: &&EventId| {
            plan[**id].attr() == Some(&Trigger::Switch.attr()) && plan[**id].cpus.is_none()
        };
        let software = plan
            .groups()
            .iter()
            .filter(|group| self.method.is_on_cpus() && plan.pmu_of(group).is_software());
        software.flat_map(|group| &group.events).find(is_it).copied()
    }

    /// Adds them to the group whose counters start at `first`, or makes a group of them alone. Returns the
    /// member that counts the group's time, if the samples are to rely on one.
    pub(super) fn add_samplers(
        &mut self,
        first: usize,
        at: Where<'_>,
        is_hardware: bool,
    ) -> Result<Option<usize>, Error> {
        let is_clock = |member: &Counter| {
            member.purpose.event().and_then(|id| self.plan[id].attr()).is_some_and(Attr::is_clock)
        };
        let clock = self.counters[first..]
            .iter()
            .position(is_clock)
            .filter(|_| !is_hardware && matches!(self.method, Method::Switches { .. }));
        let leader =
            (self.counters.len() == first && self.method.with_ids()).then_some(&Trigger::Never);
        for &trigger in leader.into_iter().chain(self.method.triggers()) {
            if is_hardware || self.plan.calls().is_some() || !matches!(trigger, Trigger::Timer(_)) {
                let leader = self.counters.get(first).map(|leader| leader.fd.as_fd());
                let opened = open_counter(
                    self.kernel,
                    &trigger.attr(),
                    self.method.for_sampler(trigger, clock.is_some(), at),
                    leader,
                );
                let fd = opened.map_err(|errno| {
                    Error::CannotSplit(self.negotiator.diagnosis.shortage(errno))
                })?;
                self.counters.push(Counter::new(fd, Purpose::Sampler(trigger, None)));
            }
        }
        Ok(clock)
    }

    /// Gives each CPU a group that is never multiplexed, unless its software events make one.
    pub(super) fn open_timelines(&mut self) -> Result<(), Error> {
        let is_sampled = |group: &&OpenGroup| group.is_sampled(&self.counters);
        let sampled = self.groups.iter().filter(is_sampled);
        let mut lacking: BTreeSet<Site> = sampled.clone().map(|group| group.site).collect();
        let switches = self.sampled_switches();
        lacking.extend(
            switches
                .iter()
                .chain(&self.plan.calls().filter(|_| !self.method.triggers().is_empty()))
                .flat_map(|id| &self.sites[id.0]),
        );
        for timeline in sampled.filter(|group| group.is_software) {
            lacking.remove(&timeline.site);
        }
        for site in lacking {
            let at = Where { writes: Writes::NothingButIsSampled, ..self.at(site, 2, None) };
            let first = self.counters.len();
            self.add_samplers(first, at, false)?;
            complete(self.kernel, &self.counters[first].fd, at)
                .map_err(Error::during("enable a counter"))?;
            self.groups.push(OpenGroup {
                planned: None,
                clock: None,
                is_software: true,
                members: first..self.counters.len(),
                site,
                start: at.start,
                read_as_group: at.read_as_group,
                absence: Absence::Harmless,
                is_detached: false,
            });
        }
        let mut counted = BTreeSet::new();
        for group in
            self.groups.iter().filter(|group| group.is_software && counted.insert(group.site))
        {
            for member in &mut self.counters[group.members.clone()] {
                if let Purpose::Sampler(Trigger::Switch, event) = &mut member.purpose {
                    *event = switches;
                }
            }
        }
        Ok(())
    }
}
