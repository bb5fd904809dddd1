//! A measurement from start to end: the command, intervals, delays, control and signals.

mod control;
mod orphans;
mod run;
mod watch;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pmu_plan::Plan;
use pmu_sysfs::Machine;

pub use self::control::Control;
use self::orphans::Orphans;
use self::run::{Ending, Run};
use crate::setup::Companion;
use crate::{Command, Counters, Error, Exit, Readings, Setup, Signals, Target};

/// For how long a run goes on after its command, while processes that it started are still running.
const ORPHAN_PATIENCE: Duration = Duration::from_millis(500);

/// When counting starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delay {
    /// With the command, or at once.
    #[default]
    None,
    /// This long after that.
    For(Duration),
    /// When the [`Control`] channel says so.
    UntilEnabled,
}

/// When a run starts, reports and ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// When counting starts.
    pub delay: Delay,
    /// How often to report.
    pub interval: Option<Duration>,
    /// How many intervals to report. Without a command, the run ends then.
    pub interval_count: Option<u64>,
    /// For how long to count. A command is ended then.
    pub timeout: Option<Duration>,
}

/// Hears of what happens during a run.
pub trait Observer {
    /// An interval has ended, `time` after counting started. An error ends the run and its command.
    fn interval(&mut self, time: Duration, readings: &Readings) -> io::Result<()>;

    /// Something has happened that perf announces, such as `Events enabled`.
    fn announce(&mut self, message: &str);
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// The counts of the whole run.
    pub readings: &'a Readings,
    /// How the command ended, if there was one.
    pub exit: Option<Exit>,
    /// The signal that cut the run short, if one did.
    pub interrupted: Option<i32>,
    /// The error with which the observer ended the run, if it did.
    pub failure: Option<io::Error>,
    /// Whether this was the last of the plan's passes, so that `readings` has every count.
    pub is_complete: bool,
}

/// A measurement that can be run any number of times.
///
/// A run ends when the command exits. Without a command it ends when the tasks that it is attached
/// to have exited, when its [`Timing`] says so, or on a signal.
pub struct Session<'m> {
    machine: &'m Machine,
    plan: Arc<Plan>,
    setup: Setup,
    counters: Option<Counters<'m>>,
    /// An earlier run's orphans outlasted the wait, so those of later runs are not waited for.
    had_survivors: bool,
    /// The command. If it is not the target, it only sets the length of a run.
    pub command: Option<Command>,
    /// When a run starts, reports and ends.
    pub timing: Timing,
    /// The control channel.
    pub control: Option<Control>,
    /// Start the command without copying this process, which saves a fifth of a short run. The kernel
    /// then reports a [`Usage::peak_memory`](crate::Usage) of at least this process's own.
    pub quick_start: bool,
}

impl<'m> Session<'m> {
    /// Opens nothing yet. For a [`Target::Command`] any id will do, since each run fills in its own.
    pub fn new(machine: &'m Machine, plan: Arc<Plan>, setup: Setup) -> Self {
        Self {
            machine,
            plan,
            setup,
            counters: None,
            had_survivors: false,
            command: None,
            timing: Timing::default(),
            control: None,
            quick_start: false,
        }
    }

    /// Makes one run.
    pub fn run(
        &mut self,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<Outcome<'_>, Error> {
        let orphans = (signals.adopts_orphans && self.command.is_some()).then(Orphans::new);
        let held = self
            .command
            .as_ref()
            .map(|command| command.hold_sharing(self.quick_start))
            .transpose()?;
        let pid = held.as_ref().map(crate::Held::id);
        if self.setup.target.command().is_some() {
            let pid = pid.ok_or(Error::Setup("the target is a command, but there is none"))?;
            let target = if self.timing.delay == Delay::None {
                Target::Command
            } else {
                Target::DelayedCommand
            };
            self.setup.target = target(pid);
        }
        if let (Target::AllThreads, Some(id), Some(command)) =
            (&self.setup.target, pid, &self.command)
        {
            self.setup.companion = Some(Companion { first_id: id, id, name: command.task_name() });
        }
        let counters = match self.counters.take() {
            Some(mut counters) => counters.restart(pid).map(|()| counters)?,
            None => Counters::open(self.machine, self.plan.clone(), self.setup.clone())?,
        };
        let counters = self.counters.insert(counters);
        let run =
            Run::new(self.machine, counters, self.timing, &mut self.control, signals, observer);
        let patience = if self.had_survivors { Duration::ZERO } else { ORPHAN_PATIENCE };
        let Ending { exit, interrupted, failure, has_survivors } =
            run.finish(held, orphans, patience, &self.setup.target)?;
        self.had_survivors |= has_survivors;
        Ok(Outcome {
            is_complete: counters.is_complete(),
            readings: counters.totals(),
            exit,
            interrupted,
            failure,
        })
    }
}
