//! `duration_time`, `user_time` and `system_time`, which are measured without a counter.
//!
//! They come from the clock, /proc and the resource usage of reaped processes. Each is added up only
//! while counting is enabled, so that it covers the same time as the counters.

use std::time::{Duration, Instant};

use pmu_plan::{EventId, Plan, Tool};
use pmu_sysfs::{CpuSet, Machine};
use rustc_hash::FxHashMap;

use super::family::{CpuTime, Family, excess, from_ticks};
use super::{Marks, Window};
use crate::sys::kernel::Site;
use crate::{Aggregation, Setup, Target, Usage};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Cpu(u32),
    Thread(u32),
    /// The command or the processes, with their descendants.
    Family,
}

/// The user and system time of one owner.
#[derive(Clone, Default)]
struct Account {
    /// The owner's totals when they were last seen.
    seen: Option<CpuTime>,
    /// What was added to them while counting was enabled.
    marks: Marks<CpuTime>,
}

impl Account {
    fn advance(&mut self, totals: CpuTime, is_enabled: bool) {
        let seen = self.seen.unwrap_or(totals);
        let added = excess(totals, seen);
        for mode in (0..2).filter(|_| is_enabled) {
            self.marks.now[mode] += added[mode];
        }
        self.seen = Some([0, 1].map(|mode| seen[mode] + added[mode]));
    }
}

#[derive(Clone)]
pub(super) struct Times {
    enabled_since: Option<Instant>,
    /// For how long counting has been enabled.
    wall: Marks<Duration>,
    setup: Setup,
    /// What the command used, once it has exited.
    pub(super) usage: Option<Usage>,
    /// Counting has been paused, so that `usage` covers more than the counts do.
    pub(super) was_paused: bool,
    cpus: CpuSet,
    pub(super) family: Family,
    owners: FxHashMap<Owner, Account>,
    /// Which event gets which of the two times of which owner.
    uses: Vec<(EventId, Site, usize, Owner)>,
}

impl Times {
    pub(super) fn new(machine: &Machine, plan: &Plan, setup: &Setup, sites: &[Vec<Site>]) -> Self {
        let is_family = match setup.target {
            Target::Command(_) => setup.inherit,
            Target::Processes(_) => setup.aggregation == Aggregation::Global,
            _ => false,
        };
        let mut uses = Vec::new();
        for (index, (event, sites)) in plan.events().iter().zip(sites).enumerate() {
            let Some(tool) = event.cpu_time() else { continue };
            let mode = usize::from(tool == Tool::SystemTime);
            if is_family {
                uses.push((
                    EventId(index),
                    sites.first().copied().unwrap_or_default(),
                    mode,
                    Owner::Family,
                ));
                continue;
            }
            for &site in sites {
                let owner = site.task.map(Owner::Thread).or(site.cpu.map(Owner::Cpu));
                uses.extend(owner.map(|owner| (EventId(index), site, mode, owner)));
            }
        }
        let cpus = uses
            .iter()
            .filter_map(|&(.., owner)| if let Owner::Cpu(cpu) = owner { Some(cpu) } else { None });
        let family = match &setup.target {
            Target::Processes(ids) if is_family && !uses.is_empty() => {
                Family::of_processes(machine, ids, setup.inherit)
            }
            _ => Family::default(),
        };
        let mut times = Self {
            enabled_since: None,
            wall: Marks::default(),
            setup: setup.clone(),
            usage: None,
            was_paused: false,
            cpus: cpus.collect(),
            family,
            owners: uses.iter().map(|&(.., owner)| (owner, Account::default())).collect(),
            uses,
        };
        times.restart(setup);
        times
    }

    /// Whether there are tasks whose times vanish with them, or that vanish into a parent's.
    pub(super) fn follows_running_tasks(&self) -> bool {
        let is_running = |owner: &Owner| match owner {
            Owner::Cpu(_) => false,
            Owner::Thread(_) => true,
            Owner::Family => self.setup.target.is_running_task(),
        };
        self.owners.keys().any(is_running)
    }

    /// Brings the CPU times up to date. New descendants are looked for only at the bound of a window.
    pub(super) fn sample(&mut self, machine: &Machine, is_bound: bool) {
        let is_enabled = self.enabled_since.is_some();
        let of_cpus = (!self.cpus.is_empty()).then(|| machine.cpu_ticks(&self.cpus).ok()).flatten();
        for (cpu, ticks) in of_cpus.into_iter().flatten() {
            self.owners.entry(Owner::Cpu(cpu)).or_default().advance(from_ticks(ticks), is_enabled);
        }
        for (owner, account) in &mut self.owners {
            let totals = match *owner {
                Owner::Cpu(_) => None,
                Owner::Thread(tid) => machine
                    .thread_status(self.setup.current_id(tid))
                    .map(|status| from_ticks(status.own_ticks)),
                // A command that is held has used nothing.
                Owner::Family if self.setup.counts_from_exec() && account.seen.is_none() => {
                    Some([0; 2])
                }
                Owner::Family => {
                    self.family.refresh(machine, None);
                    if is_bound {
                        self.family.discover(machine);
                    }
                    Some(self.family.total)
                }
            };
            totals.inspect(|&totals| account.advance(totals, is_enabled));
        }
    }

    /// Takes the exact time of a process that this one has waited for.
    pub(super) fn reaped(&mut self, machine: &Machine, id: u32, usage: Usage) {
        if self.owners.contains_key(&Owner::Family) && self.setup.target.command().is_some() {
            self.family.refresh(machine, Some((id, usage)));
        }
    }

    /// Brings the wall-clock time up to date.
    pub(super) fn tick(&mut self) {
        if let Some(since) = &mut self.enabled_since {
            let now = Instant::now();
            self.wall.now += now - std::mem::replace(since, now);
        }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled_since.is_some()
    }

    /// Stops without another look at any clock.
    pub(super) fn freeze(&mut self) {
        self.enabled_since = None;
    }

    pub(super) fn switch(&mut self, machine: &Machine, on: bool) {
        self.tick();
        if on || self.enabled_since.is_some() {
            self.sample(machine, true);
        }
        self.enabled_since = on.then(Instant::now);
    }

    /// Starts a new interval, and ends it with what has been measured since the last one.
    pub(super) fn read(&mut self, machine: &Machine) {
        if self.enabled_since.is_some() {
            self.tick();
            self.sample(machine, true);
        }
        self.wall.end_interval();
        self.owners.values_mut().for_each(|time| time.marks.end_interval());
    }

    pub(super) fn restart(&mut self, setup: &Setup) {
        self.setup.clone_from(setup);
        self.usage = None;
        self.was_paused = false;
        self.wall = Marks::default();
        if let Some(id) = setup.target.command() {
            self.family = Family::of_command(id);
        }
        self.owners.values_mut().for_each(|account| *account = Account::default());
    }

    pub(super) fn duration(&self, window: Window) -> Duration {
        let (start, end) = self.wall.bounds(window);
        end - start
    }

    /// Each CPU time over the window, in nanoseconds.
    pub(super) fn cpu_times(&self, window: Window) -> impl Iterator<Item = (EventId, Site, u64)> {
        self.uses.iter().map(move |&(event, site, mode, owner)| {
            let (start, end) = self.owners[&owner].marks.bounds(window);
            (event, site, end[mode] - start[mode])
        })
    }
}
