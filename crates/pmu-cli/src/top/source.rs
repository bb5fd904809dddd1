//! The counters behind one view, and waiting for their next interval.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use pmu_counters::{
    Aggregation, Counters, CpuChanges, Error, Missing, OwnTasks, Place, Readings, Remainder, Setup,
    Signals, Target,
};
use pmu_plan::{Plan, Planner};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::columns::Columns;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum View {
    #[default]
    #[value(alias = "processes")]
    Process,
    #[value(alias = "threads")]
    Thread,
    #[value(alias = "names")]
    Name,
    #[value(alias = "cgroups")]
    Cgroup,
    #[value(alias = "cpus")]
    Cpu,
}

impl View {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Process => "processes",
            Self::Thread => "threads",
            Self::Name => "names",
            Self::Cgroup => "cgroups",
            Self::Cpu => "CPUs",
        }
    }

    fn aggregation(self) -> Aggregation {
        match self {
            Self::Process => Aggregation::Process,
            Self::Thread => Aggregation::Thread,
            Self::Name => Aggregation::Name,
            Self::Cgroup => Aggregation::Cgroup,
            Self::Cpu => Aggregation::Cpu,
        }
    }
}

/// What stays the same when the view or the columns change.
pub(super) struct Watcher<'p, 'm> {
    pub(super) planner: &'p Planner<'m>,
    /// The processes to count, or none for all.
    pub(super) pids: Vec<u32>,
}

enum Tasks<'m> {
    All(Box<Counters<'m>>),
    /// Only the user's own, since the CPUs cannot be counted for this cause.
    Own(OwnTasks<'m>, Missing),
}

pub(super) struct Source<'m> {
    plan: Arc<Plan>,
    tasks: Tasks<'m>,
    cpu_changes: Option<CpuChanges>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wake {
    Tick,
    /// There may be a signal or a key.
    Input,
    /// The terminal has gone.
    HangUp,
}

impl<'m> Watcher<'_, 'm> {
    pub(super) fn open(&self, view: View, columns: &Columns) -> Result<Source<'m>> {
        let (machine, plan) = (self.planner.machine(), Arc::new(columns.plan(self.planner, view)?));
        let is_of_tasks = !matches!(view, View::Cgroup | View::Cpu);
        ensure!(
            is_of_tasks || self.pids.is_empty(),
            "-p does not go with the view of {}",
            view.title()
        );
        let mut setup = Setup::new(if self.pids.is_empty() {
            Target::Cpus(None)
        } else {
            Target::Processes(self.pids.clone())
        });
        setup.aggregation = view.aggregation();
        setup.keep_totals = false;
        setup.keep_incomplete = true;
        let cpu_changes = CpuChanges::listen();
        let tasks = match Counters::open(machine, plan.clone(), setup) {
            Err(Error::CannotSplit(
                why @ (Missing::Paranoid { needed: 0, .. } | Missing::Denied),
            )) if is_of_tasks => {
                Tasks::Own(OwnTasks::open(machine, plan.clone(), view.aggregation())?, why)
            }
            opened => {
                let mut counters = opened?;
                let is_forbidden = |why: &Missing| {
                    matches!(why, Missing::Paranoid { needed: 0 | 2, .. } | Missing::Seccomp)
                };
                if let Some(why) = counters
                    .peek()
                    .counts()
                    .iter()
                    .filter_map(|count| count.value.err())
                    .find(is_forbidden)
                    .filter(|_| !is_of_tasks)
                {
                    bail!("{why}\n  cure: {}", why.cure().unwrap_or_default());
                }
                counters.enable();
                Tasks::All(Box::new(counters))
            }
        };
        Ok(Source { plan, tasks, cpu_changes })
    }
}

impl Source<'_> {
    pub(super) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What is left out, and how to get it.
    pub(super) fn hint(&self) -> Option<String> {
        let Tasks::Own(_, why) = &self.tasks else { return None };
        Some(format!(
            "only your own processes are shown; for the rest, {}",
            why.cure().unwrap_or_default()
        ))
    }

    pub(super) fn read(&mut self) -> Result<Readings> {
        Ok(match &mut self.tasks {
            Tasks::All(counters) => counters.read().clone(),
            Tasks::Own(tasks, _) => tasks.read()?,
        })
    }

    /// Sleeps until `tick`, a signal, or input from the terminal if there is one.
    pub(super) fn wait(
        &mut self,
        tick: Instant,
        signals: &Signals,
        terminal: Option<BorrowedFd<'_>>,
    ) -> Result<Wake> {
        let Some(left) = tick.checked_duration_since(Instant::now()) else { return Ok(Wake::Tick) };
        let sources = [terminal, Some(signals.as_fd()), self.cpu_changes.as_ref().map(AsFd::as_fd)];
        let mut waits: Vec<_> =
            sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let ready =
            rustix::io::retry_on_intr(|| poll(&mut waits, Timespec::try_from(left).ok().as_ref()))?;
        let has_hung_up =
            terminal.is_some() && waits[0].revents().intersects(PollFlags::HUP | PollFlags::ERR);
        if let (Tasks::All(counters), true) = (
            &mut self.tasks,
            ready > 0 && self.cpu_changes.as_ref().is_some_and(CpuChanges::has_news),
        ) {
            counters.follow_cpus();
        }
        Ok(match ready {
            _ if has_hung_up => Wake::HangUp,
            0 => Wake::Tick,
            _ => Wake::Input,
        })
    }
}

/// The next tick on a grid that starts at `origin`.
pub(super) fn next_tick(origin: Instant, interval: Duration) -> Instant {
    let past_tick = origin.elapsed().as_nanos() % interval.as_nanos();
    Instant::now() + (interval - Duration::from_nanos(past_tick as u64))
}

/// Whether a row's name has `text` in it, in any letter case.
pub(super) fn is_match(place: &Place, text: &str) -> bool {
    text.is_empty() || place.to_string().to_lowercase().contains(&text.to_lowercase())
}

/// The rows whose names have `text` in them.
pub(super) fn matching(readings: &Readings, text: &str) -> Readings {
    if text.is_empty() {
        return readings.clone();
    }
    let kept: Vec<_> = (0..readings.places().len())
        .filter(|&place| is_match(&readings.places()[place], text))
        .collect();
    let mut places: Vec<_> = kept.iter().map(|&place| readings.places()[place].clone()).collect();
    places.extend(kept.is_empty().then_some(Place::Other(Remainder::Rest)));
    readings.regroup(places, |place| kept.binary_search(&place).ok())
}
