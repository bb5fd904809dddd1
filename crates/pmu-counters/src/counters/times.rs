//! `duration_time`, `user_time` and `system_time`, which are measured without a counter.

use std::time::{Duration, Instant};

use pmu_plan::{Source, Tool};
use pmu_sysfs::{CpuSet, Machine};
use rustc_hash::FxHashMap;

use super::{Marks, Window};
use crate::kernel::Site;
use crate::layout::Layout;
use crate::{Aggregation, Setup, Target, Usage};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Cpu(u32),
    Thread(u32),
    Process(u32),
    Command,
}

/// The user and system time of one owner, in nanoseconds.
#[derive(Default)]
struct CpuTime {
    /// The owner's totals when they were last seen.
    seen: Option<[u64; 2]>,
    /// What was added to them while counting was enabled.
    marks: Marks<[u64; 2]>,
}

impl CpuTime {
    fn advance(&mut self, totals: [u64; 2], is_enabled: bool) {
        let seen = self.seen.unwrap_or(totals);
        for mode in (0..2).filter(|_| is_enabled) {
            self.marks.now[mode] += totals[mode].saturating_sub(seen[mode]);
        }
        self.seen = Some([0, 1].map(|mode| totals[mode].max(seen[mode])));
    }
}

pub(super) struct Times {
    enabled_since: Option<Instant>,
    /// For how long counting has been enabled.
    wall: Marks<Duration>,
    command: Option<u32>,
    starts_on_exec: bool,
    pub(super) usage: Option<Usage>,
    cpus: CpuSet,
    owners: FxHashMap<Owner, CpuTime>,
    /// Which cell gets which time of which owner.
    uses: Vec<(usize, usize, Owner)>,
}

impl Times {
    pub(super) fn new(layout: &Layout, setup: &Setup, sites: &[Vec<Site>]) -> Self {
        let mut uses = Vec::new();
        for ((event, sites), &row) in layout.plan.events().iter().zip(sites).zip(&layout.row_of) {
            let Source::Tool(tool @ (Tool::UserTime | Tool::SystemTime)) = event.source else {
                continue;
            };
            let (mode, first_cell) =
                (usize::from(tool == Tool::SystemTime), layout.rows[row.0].start);
            match &setup.target {
                Target::Command(_) | Target::DelayedCommand(_) => {
                    uses.push((first_cell, mode, Owner::Command))
                }
                Target::Processes(pids) if setup.aggregation == Aggregation::Global => {
                    uses.extend(pids.iter().map(|&pid| (first_cell, mode, Owner::Process(pid))));
                }
                _ => uses.extend(sites.iter().filter_map(|&site| {
                    Some((
                        layout.cell_of(row, site),
                        mode,
                        site.task.map(Owner::Thread).or(site.cpu.map(Owner::Cpu))?,
                    ))
                })),
            }
        }
        let cpus = uses
            .iter()
            .filter_map(|&(.., owner)| if let Owner::Cpu(cpu) = owner { Some(cpu) } else { None });
        Self {
            enabled_since: None,
            wall: Marks::default(),
            command: setup.target.command(),
            starts_on_exec: matches!(setup.target, Target::Command(_)),
            usage: None,
            cpus: cpus.collect(),
            owners: uses.iter().map(|&(.., owner)| (owner, CpuTime::default())).collect(),
            uses,
        }
    }

    pub(super) fn follows_running_tasks(&self) -> bool {
        self.owners.keys().any(|owner| matches!(owner, Owner::Thread(_) | Owner::Process(_)))
    }

    /// Brings the CPU times up to date.
    pub(super) fn sample(&mut self, machine: &Machine) {
        let is_enabled = self.enabled_since.is_some();
        let nanoseconds = |ticks: [u64; 2]| {
            ticks.map(|ticks| ticks * (1_000_000_000 / rustix::param::clock_ticks_per_second()))
        };
        let of_cpus = (!self.cpus.is_empty()).then(|| machine.cpu_ticks(&self.cpus).ok()).flatten();
        for (cpu, ticks) in of_cpus.into_iter().flatten() {
            self.owners.entry(Owner::Cpu(cpu)).or_default().advance(nanoseconds(ticks), is_enabled);
        }
        for (owner, time) in &mut self.owners {
            let totals = match (*owner, self.usage) {
                (Owner::Cpu(_), _) => None,
                (Owner::Thread(tid), _) => machine.thread_ticks(tid).map(nanoseconds),
                (Owner::Process(pid), _) => machine.process_ticks(pid).map(nanoseconds),
                (Owner::Command, Some(usage)) => {
                    Some([usage.user, usage.system].map(|time| time.as_nanos() as u64))
                }
                (Owner::Command, None) if self.starts_on_exec && time.seen.is_none() => {
                    Some([0, 0])
                }
                (Owner::Command, None) => {
                    self.command.and_then(|pid| machine.process_ticks(pid)).map(nanoseconds)
                }
            };
            totals.inspect(|&totals| time.advance(totals, is_enabled));
        }
    }

    /// Brings the wall-clock time up to date.
    pub(super) fn tick(&mut self) {
        if let Some(since) = &mut self.enabled_since {
            let now = Instant::now();
            self.wall.now += now - std::mem::replace(since, now);
        }
    }

    pub(super) fn switch(&mut self, machine: &Machine, on: bool) {
        self.tick();
        self.sample(machine);
        self.enabled_since = on.then(Instant::now);
    }

    pub(super) fn stop(&mut self, machine: &Machine, usage: Option<Usage>) {
        self.usage = usage;
        self.switch(machine, false);
    }

    /// Starts a new interval, and ends it with what has been measured since the last one.
    pub(super) fn read(&mut self, machine: &Machine) {
        if self.enabled_since.is_some() {
            self.tick();
            self.sample(machine);
        }
        self.wall.end_interval();
        self.owners.values_mut().for_each(|time| time.marks.end_interval());
    }

    pub(super) fn restart(&mut self, command: Option<u32>) {
        (self.command, self.usage, self.wall) = (command, None, Marks::default());
        self.owners.values_mut().for_each(|time| *time = CpuTime::default());
    }

    pub(super) fn duration(&self, window: Window) -> Duration {
        let (start, end) = self.wall.bounds(window);
        end - start
    }

    /// Each CPU time over the window, with its cell.
    pub(super) fn cpu_times(&self, window: Window) -> impl Iterator<Item = (usize, u64)> {
        self.uses.iter().map(move |(cell, mode, owner)| {
            let (start, end) = self.owners[owner].marks.bounds(window);
            (*cell, end[*mode] - start[*mode])
        })
    }
}
