//! A measurement from start to end: the command, intervals, delays, control and cancelling.
//!
//! A session waits on descriptors alone, and changes no state of its process, so any thread of any
//! program can run one.

mod control;
mod input;
mod orphans;
mod repeat;
mod run;
mod smi;
mod watch;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pmu_plan::Plan;
use pmu_sysfs::Machine;

pub use self::control::Control;
use self::orphans::Orphans;
pub use self::repeat::{Hooks, Progress};
pub use self::run::Run;
pub use self::smi::FreezeOnSmi;
use crate::open::setup::Companion;
use crate::{Aggregation, Cancel, Command, Counters, Error, Exit, Held, Readings, Setup, Target};

/// When counting starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
    /// A run is about to start. `command` is the process that will become its command, if it has one.
    ///
    /// # Errors
    /// An error ends the run before the command is executed.
    fn attach(&mut self, _command: Option<u32>) -> Result<(), Error> {
        Ok(())
    }

    /// An interval has ended, `time` after counting started. An error ends the run and its command.
    fn interval(&mut self, _time: Duration, _readings: &Readings) -> io::Result<()> {
        Ok(())
    }

    /// Something has happened that perf announces, such as `Events enabled`.
    fn announce(&mut self, _message: &str) {}
}

/// Takes no notice of anything.
impl Observer for () {}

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
/// to have exited, when its [`Timing`] says so, or when it is cancelled.
///
/// ```
/// use std::time::Duration;
/// use pmu_counters::{Command, Environment, Request, Session, Setup, Target};
///
/// let environment = Environment::new()?;
/// let plan = environment.planner().plan(&Request::events("task-clock"))?;
/// let mut session = Session::new(&environment.machine, plan.into(), Setup::new(Target::SessionCommand));
/// session.command = Some(Command::new(["sleep", "0.1"])?);
///
/// let mut run = session.start(None, &mut ())?;
/// while run.step(Some(Duration::from_millis(20)), &mut ())? {
///     println!("so far: {:?}", run.peek().counts()[0].value);
/// }
/// println!("in all: {:?}", run.finish(&mut ())?.readings.counts()[0].value);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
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
    /// Make [`Usage::peak_memory`](crate::Usage) exact for commands that are smaller than this process.
    /// Each run then takes longer to start.
    pub measures_memory: bool,
}

impl<'m> Session<'m> {
    /// Opens nothing yet. To count the session's own command, the target is [`Target::SessionCommand`].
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
            measures_memory: false,
        }
    }

    /// Runs `command` without counting, so that `cancel` ends it as it would end a measurement. Returns
    /// how it exited, and the signal that interrupted it if one did.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_uncounted(
        machine: &Machine,
        command: &Command,
        cancel: Option<&dyn Cancel>,
    ) -> Result<(Exit, Option<i32>), Error> {
        let mut session = Session::new(machine, Arc::default(), Setup::new(Target::SessionCommand));
        session.command = Some(command.clone());
        let outcome = session.run(cancel, &mut ())?;
        Ok((outcome.exit.ok_or(crate::SetupError::NoCommand)?, outcome.interrupted))
    }

    /// Makes one run.
    ///
    /// # Errors
    /// If the counters cannot be [opened](Counters::open), or the command cannot be executed.
    pub fn run<'r>(
        &'r mut self,
        cancel: Option<&dyn Cancel>,
        observer: &mut dyn Observer,
    ) -> Result<Outcome<'r>, Error> {
        // This thread sleeps as soon as the command is released, which sharing its memory requires.
        self.launch(!self.measures_memory, cancel, observer)?.finish(observer)
    }

    /// Starts a run that the caller takes forward [`step`](Run::step) by step.
    ///
    /// # Errors
    /// If the counters cannot be [opened](Counters::open).
    pub fn start<'r, 'c>(
        &'r mut self,
        cancel: Option<&'c dyn Cancel>,
        observer: &mut dyn Observer,
    ) -> Result<Run<'r, 'c, 'm>, Error> {
        self.launch(false, cancel, observer)
    }

    fn launch<'r, 'c>(
        &'r mut self,
        share_memory: bool,
        cancel: Option<&'c dyn Cancel>,
        observer: &mut dyn Observer,
    ) -> Result<Run<'r, 'c, 'm>, Error> {
        let adopts_orphans = self.command.is_some() && cancel.is_some_and(Cancel::adopts_orphans);
        let orphans = adopts_orphans.then(Orphans::new);
        let held =
            self.command.as_ref().map(|command| command.hold_sharing(share_memory)).transpose()?;
        let pid = held.as_ref().map(Held::id);
        let counters = match self.counters.take() {
            Some(mut counters) => counters.restart(pid).map(|()| counters)?,
            None => Counters::open(self.machine, self.plan.clone(), self.setup_for(pid))?,
        };
        let counters = self.counters.insert(counters);
        observer.attach(pid)?;
        let mut run =
            Run::new(counters, self.timing, &mut self.control, &mut self.had_survivors, cancel);
        run.begin(held, orphans, observer);
        Ok(run)
    }

    /// The setup with the process that the first run's command has.
    fn setup_for(&self, pid: Option<u32>) -> Setup {
        let is_delayed = self.timing.delay != Delay::None;
        let is_read_once = !is_delayed && self.timing.interval.is_none() && self.control.is_none();
        let mut setup = Setup { is_delayed, is_read_once, ..self.setup.clone() };
        match (&setup.target, pid.zip(self.command.as_ref())) {
            (Target::SessionCommand | Target::Command(_), Some((id, _))) => {
                setup.target = Target::Command(id)
            }
            (Target::AllThreads | Target::Cpus(_), Some((id, command)))
                if setup.target == Target::AllThreads
                    || setup.aggregation.is_by_task()
                        && setup.aggregation != Aggregation::Cgroup =>
            {
                setup.companion = Some(Companion { first_id: id, id, name: command.task_name() });
            }
            _ => {}
        }
        setup
    }
}
