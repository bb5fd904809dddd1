//! Splitting what some counters count among threads, processes, names or cgroups.
//!
//! The counters are opened and read as usual, on the CPUs or on a command. Records from the kernel then say
//! whose each part of their counts is, at a cost that does not depend on how many tasks there are.
//! `method` chooses between the two ways, `switches` and `exits`. Both keep `accounts` for the `tasks`
//! that they follow, and `frames` makes a frame of those. `calls` does the like for functions.

mod accounts;
mod calls;
mod cgroups;
mod exits;
mod frames;
mod ids;
mod ledger;
mod method;
mod owners;
#[cfg(any(test, fuzzing))]
pub(crate) mod replay;
mod switches;
mod tasks;
#[cfg(test)]
mod tests;

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use pmu_readings::{Frame, Remainder, Site, Topology};

use self::accounts::Accounts;
use self::calls::Calls;
use self::cgroups::{Names, Selection};
use self::ledger::Ledger;
pub(crate) use self::method::{Method, Trigger};
use self::owners::Owners;
use self::switches::Switches;
use self::tasks::{Family, Tasks};
use super::{Counter, Counters, OpenGroup};
use crate::open::diagnose::Diagnosis;
use crate::ring::pump::{Consumer, Pump};
use crate::{Aggregation, Caveat, Error, Missing, Readings, Setup, Target};

enum Follower {
    Switches(Switches),
    Exits(Pump<exits::Reader>),
    Calls(Calls),
}

/// The accounts at one moment.
pub(super) struct Saved(Kept);

enum Kept {
    Switches(Tasks),
    Exits(exits::Reports),
    Calls(Box<calls::ledger::Ledger>),
}

pub(super) struct Attribution {
    follower: Follower,
    cgroups: Option<Names>,
    selection: Option<Selection>,
    /// What was last split, and its readings.
    pub(super) frame: Frame,
    pub(super) readings: Readings,
}

impl Attribution {
    pub(super) fn save(&self) -> Saved {
        Saved(match &self.follower {
            Follower::Switches(switches) => {
                Kept::Switches(switches.pump.lock().ledger.owners.tasks.clone())
            }
            Follower::Exits(pump) => Kept::Exits(pump.lock().reports.clone()),
            Follower::Calls(calls) => {
                let mut ledger = calls.pump.lock().ledger.clone();
                ledger.want(None, calls::now());
                Kept::Calls(ledger.into())
            }
        })
    }

    /// Goes back to the end of a run, after which nothing more is counted.
    pub(super) fn restore(&self, saved: Saved) {
        match (&self.follower, saved.0) {
            (Follower::Switches(switches), Kept::Switches(tasks)) => {
                switches.pump.lock().ledger.owners.tasks = tasks
            }
            (Follower::Exits(pump), Kept::Exits(mut reports)) => {
                reports.is_closed = true;
                pump.lock().reports = reports;
            }
            (Follower::Calls(calls), Kept::Calls(ledger)) => calls.pump.lock().ledger = *ledger,
            _ => {}
        }
    }
}

/// Whether the kernel has an id for every task in this process's pid namespace, as it has in the first.
fn sees_every_task() -> bool {
    const FIRST_NAMESPACE: u64 = 0xefff_fffc;
    std::fs::metadata("/proc/self/ns/pid")
        .map_or(true, |namespace| namespace.ino() == FIRST_NAMESPACE)
}

impl Counters<'_> {
    fn tasks(&self) -> Tasks {
        let (setup, width) = (&self.setup, self.plan.events().len() + 1);
        let family = match &setup.target {
            &Target::Command(pid) => Family::Command(pid),
            Target::Processes(pids) => Family::Processes(pids.clone()),
            _ => Family::Everyone,
        };
        let inherit = setup.inherit || family == Family::Everyone;
        let aggregation = Some(setup.aggregation).filter(|_| !self.method.with_cgroup());
        Tasks::new(
            Accounts::new(width, setup.aggregation, setup.keep_totals),
            family,
            inherit,
            aggregation,
        )
    }

    /// The process of this run's command, if it is among the tasks.
    fn held(&self) -> Option<u32> {
        self.setup.target.command().or(self.setup.companion.as_ref().map(|command| command.id))
    }

    fn cannot_split(&self, error: impl Into<std::io::Error>) -> Error {
        let errno =
            rustix::io::Errno::from_io_error(&error.into()).unwrap_or(rustix::io::Errno::IO);
        let mut diagnosis = Diagnosis::new(self.kernel, self.machine);
        diagnosis.descriptors_needed =
            2 * (self.counters.len() as u64 + crate::open::setup::SPARE_DESCRIPTORS);
        Error::CannotSplit(if errno == rustix::io::Errno::PERM {
            Missing::LockedMemory
        } else {
            diagnosis.shortage(errno)
        })
    }

    /// Starts following tasks, if the method does. `asked` is the setup that the caller gave, and `shape`
    /// the topology and the sites of the counters if they are to be shown for each cgroup.
    pub(super) fn begin_attribution(
        &mut self,
        asked: Setup,
        shape: Option<(Topology, Vec<Vec<Site>>)>,
    ) -> Result<(), Error> {
        if self.method == Method::Counters {
            if asked.aggregation.is_by_task() && asked.inherit && asked.target.is_running_task() {
                self.add_caveat(Caveat::ChildrenIncluded, None);
            }
            return Ok(());
        }
        self.setup = asked;
        let follower = match self.method {
            Method::Exits => self.follow_exits()?,
            Method::Calls { on_cpus, first, .. } => self.follow_calls(on_cpus, first)?,
            _ => self.follow_switches()?,
        };
        let mut cgroups =
            self.method.with_cgroup().then(|| Names::new(self.machine)).transpose()?;
        let selection = match (self.setup.each_cgroup.clone(), &mut cgroups, shape) {
            (Some(list), Some(names), Some(shape)) => {
                let mut selection = Selection::new(list, names, shape)?;
                selection.layout(&self.plan, self.setup.aggregation, &self.layout)?;
                Some(selection)
            }
            _ => None,
        };
        let (frame, readings) = (self.frame.clone(), self.readings.clone());
        self.attribution = Some(Attribution { follower, cgroups, selection, frame, readings });
        Ok(())
    }

    fn follow_exits(&self) -> Result<Follower, Error> {
        let command = self.setup.target.command().ok_or(crate::SetupError::NoCommand)?;
        let (tasks, groups) = (self.tasks(), &self.passes[self.pass].groups);
        let pump =
            exits::follow(self.machine, tasks, command, self.setup.inherit, groups, &self.counters);
        pump.map(Follower::Exits).map_err(|error| self.cannot_split(error))
    }

    fn follow_switches(&self) -> Result<Follower, Error> {
        let events = self.plan.events().len();
        let mut ledger = Ledger::new(Owners::new(self.tasks()), events);
        let aggregation = self.setup.aggregation;
        ledger.owners.is_by_cpu = aggregation != Aggregation::Global && !aggregation.is_by_task();
        ledger.owners.root_has_idle = self.setup.each_cgroup.is_some();
        ledger.owners.held = self.held();
        ledger.owners.idle =
            if sees_every_task() { Remainder::Idle } else { Remainder::IdleOrOutside };
        let groups = &self.passes[self.pass].groups;
        let counted = groups.chunk_by(|a, b| a.site.cpu == b.site.cpu).count();
        let mut switches = Switches::new(ledger, counted, &self.method)
            .map_err(|error| self.cannot_split(error))?;
        // A task may be forked or renamed on a CPU that is not counted. Records are held back until the
        // tasks that they are about are known.
        let mut connections = Vec::new();
        for cpu in self.machine.online_cpus()?.iter() {
            match switches.open(cpu, groups, &self.counters) {
                Err(rustix::io::Errno::NODEV) => {}
                opened => connections.push(opened.map_err(|errno| self.cannot_split(errno))?),
            }
        }
        switches.pump.lock().ledger.owners.tasks.survey(self.machine);
        switches.connect(connections).map_err(|errno| self.cannot_split(errno))?;
        Ok(Follower::Switches(switches))
    }

    fn follow_calls(&self, on_cpus: bool, first: usize) -> Result<Follower, Error> {
        let functions = first..first + self.setup.functions.len();
        let mut ledger = calls::ledger::Ledger::new(functions, self.plan.events().len(), on_cpus);
        ledger.members = self.members();
        let cpus = self.machine.online_cpus()?;
        let mut calls = Calls::new(ledger, cpus.len(), self.method.with_ids())
            .map_err(|error| self.cannot_split(error))?;
        for cpu in cpus.iter() {
            let connected = calls.connect(cpu, &self.passes[self.pass].groups, &self.counters);
            connected.map_err(|errno| self.cannot_split(errno))?;
        }
        Ok(Follower::Calls(calls))
    }

    /// The threads whose calls are counted, if the counters see others too.
    fn members(&self) -> Option<calls::ledger::Members> {
        let target = &self.setup.target;
        (self.method.is_on_cpus() && !matches!(target, Target::Cpus(_) | Target::AllThreads)).then(
            || {
                let tids = target.tasks(self.machine).unwrap_or_default().into_iter().collect();
                calls::ledger::Members { tids, inherit: self.setup.inherit }
            },
        )
    }

    /// Follows a CPU whose groups have been opened anew.
    pub(super) fn connect_cpu(&mut self, cpu: u32) -> rustix::io::Result<()> {
        let groups = &self.passes[self.pass].groups;
        match self.attribution.as_mut().map(|attribution| &mut attribution.follower) {
            Some(Follower::Switches(switches)) => {
                let connection = switches.open(cpu, groups, &self.counters)?;
                switches.connect(vec![connection])
            }
            Some(Follower::Calls(calls)) => calls.connect(cpu, groups, &self.counters),
            _ => Ok(()),
        }
    }

    /// Forgets the counts of the last run.
    pub(super) fn restart_attribution(&self) {
        match self.attribution.as_ref().map(|attribution| &attribution.follower) {
            Some(Follower::Switches(switches)) => {
                let mut reader = switches.pump.lock();
                reader.drain();
                reader.ledger.owners.tasks.restart(self.setup.target.command());
                reader.ledger.owners.held = self.held();
            }
            Some(Follower::Calls(calls)) => {
                let mut reader = calls.pump.lock();
                reader.drain();
                reader.ledger.restart();
                reader.ledger.members = self.members();
            }
            _ => {}
        }
    }

    /// Follows a command whose counters have been opened anew.
    pub(super) fn connect_command(&mut self) -> Result<(), Error> {
        if matches!(self.method, Method::Calls { .. }) {
            let connected =
                self.machine.online_cpus()?.iter().try_for_each(|cpu| self.connect_cpu(cpu));
            return connected.map_err(|errno| self.cannot_split(errno));
        }
        if let Some(Attribution { follower, cgroups, selection, frame, readings }) =
            self.attribution.take()
        {
            // The old rings count against the limit on locked memory.
            drop(follower);
            self.attribution = Some(Attribution {
                follower: self.follow_exits()?,
                cgroups,
                selection,
                frame,
                readings,
            });
        }
        Ok(())
    }

    /// Brings the accounts up to the read that has just been made.
    pub(super) fn settle(&self) {
        match self.attribution.as_ref().map(|attribution| &attribution.follower) {
            Some(Follower::Switches(switches)) => switches.settle(&self.counters),
            Some(Follower::Exits(pump)) => pump.lock().drain(),
            Some(Follower::Calls(calls)) => calls.pump.lock().drain(),
            None => {}
        }
    }

    /// Tells the ledger of calls which events will be wanted, once the `chosen` counters are switched.
    fn want_calls(&self, on: bool, chosen: &dyn Fn(&Counter) -> bool) {
        let Some(Attribution { follower: Follower::Calls(calls), .. }) = &self.attribution else {
            return;
        };
        let will_be_wanted =
            |counter: &&Counter| if chosen(counter) { on } else { counter.is_wanted };
        let mut events = None;
        for counter in self.counters.iter().filter(will_be_wanted) {
            let events = events.get_or_insert_with(|| vec![false; self.plan.events().len()]);
            counter.purpose.event().into_iter().for_each(|event| events[event.0] = true);
        }
        let mut reader = calls.pump.lock();
        reader.drain();
        reader.ledger.want(events, calls::now());
    }

    /// Gets ready for the `chosen` counters to be switched, and says whether that is still to be done.
    pub(super) fn switch_attribution(
        &mut self,
        on: bool,
        chosen: &dyn Fn(&Counter) -> bool,
    ) -> bool {
        let groups: &[OpenGroup] = &self.passes[self.pass].groups;
        match &self.method {
            Method::Counters => return true,
            Method::Calls { .. } => {
                self.want_calls(on, chosen);
                return true;
            }
            Method::Exits if on => return true,
            // Tasks report all that they have counted, so their counters must really stop.
            Method::Exits => {
                for group in groups {
                    let _ =
                        self.kernel.switch(self.counters[group.members.start].fd.as_fd(), false);
                }
            }
            Method::Switches { .. } => {}
        }
        self.read_groups();
        self.settle();
        let Some(Attribution { follower: Follower::Switches(switches), .. }) = &self.attribution
        else {
            return false;
        };
        switches
            .want(&self.counters, |counter| if chosen(counter) { on } else { counter.is_wanted });
        true
    }
}
