//! Running the commands in shuffled rounds, so that drift hits them all alike.
//!
//! A round runs every command once. Events that do not fit the counters together take several runs,
//! since a multiplexed estimate would add noise of its own.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_counters::{
    Aggregation, Cancel, Command, Function, Hooks, Observer, Outcome, Progress, Session, Setup,
    Target,
};
use pmu_plan::{Basis, Merge, Planner, Request};
use pmu_report::Notes;
use pmu_sysfs::Machine;

use crate::measures::Measures;
use crate::totals::Totals;
use crate::{Error, Record, Samples};

/// What is counted if nothing is named. These fit the counters of any CPU in one run.
const DEFAULT_EVENTS: &str =
    "task-clock,context-switches,page-faults,cycles,instructions,branches,branch-misses";

/// How many samples are planned. Only an [`Extension`](crate::Extension) looks at the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Length {
    /// After this many samples of each command.
    Runs(u32),
    /// After the round in which the time runs out.
    Time {
        /// The time for all commands together, without the warm-up.
        budget: Duration,
        /// The samples of each command to take, however long that takes.
        at_least: u32,
    },
}

impl Length {
    /// One sample says nothing of the spread.
    pub const FEWEST_RUNS: u32 = 2;
    /// The most samples of one command.
    pub const MOST_RUNS: u32 = 100_000;
}

/// How the commands are run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// When to stop.
    pub length: Length,
    /// How many rounds come first that are not measured.
    pub warmup: u32,
    /// Shell commands to run before each run: none, one for all commands, or one for each.
    pub prepare: Vec<String>,
    /// The shell to run the commands with. Without one they are split into words and run directly.
    pub shell: Option<String>,
    /// Keep the samples of a command that fails, instead of stopping.
    pub allow_failure: bool,
    /// Let the commands write to this process's output. Their input is always empty.
    pub show_output: bool,
    /// See [`Command::inherit_sigpipe`].
    pub inherit_sigpipe: bool,
    /// Count only inside this function. Its calls and their durations then take the place of the
    /// commands' own times and memory.
    pub function: Option<Function>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            length: Length::Time { budget: Duration::from_secs(5), at_least: 10 },
            warmup: 0,
            prepare: Vec::new(),
            shell: None,
            allow_failure: false,
            show_output: false,
            inherit_sigpipe: false,
            function: None,
        }
    }
}

#[derive(Debug)]
struct Benchmark {
    command: Command,
    preparation: Option<(String, Command)>,
    totals: Totals,
}

/// A comparison that is being measured. Call [`round`](Self::round) until it [`is_done`](Self::is_done).
#[derive(Debug)]
pub struct Contest<'m> {
    /// One set of counters serves all the commands.
    session: Session<'m>,
    state: State<'m>,
    passes: usize,
    warmed: u32,
    rounds: u32,
    spent: Duration,
}

/// What the runs need, and what they have given so far.
#[derive(Debug)]
struct State<'m> {
    rules: Rules,
    benchmarks: Vec<Benchmark>,
    machine: &'m Machine,
    has_default_events: bool,
    measures: Option<Measures>,
    record: Record,
    notes: Notes,
}

impl<'m> Contest<'m> {
    /// Plans `request` so that nothing is multiplexed. Nothing runs yet.
    ///
    /// # Errors
    /// If the request cannot be planned, or a command line is malformed or needs a shell.
    pub fn new(
        planner: &Planner<'m>,
        request: &Request,
        commands: &[impl AsRef<str>],
        rules: Rules,
    ) -> Result<Self, Error> {
        let lines: Vec<&str> = commands.iter().map(AsRef::as_ref).collect();
        let benchmarks = benchmarks(&lines, &rules)?;
        let (mut request, has_default_events) = (request.clone(), request.is_default());
        request.events.extend(has_default_events.then(|| DEFAULT_EVENTS.into()));
        // Which type of core a run lands on is chance, so only the sum over the types compares.
        request.no_multiplex = true;
        request.merge = Merge::CoreTypes;
        request.metric_options.thresholds = false;
        let mut setup = Setup::new(Target::SessionCommand);
        if let Some(function) = &rules.function {
            request.basis = Basis::Calls;
            request.batch_software = true;
            setup.aggregation = Aggregation::Function;
            setup.functions = vec![function.clone()];
        }
        let plan = Arc::new(planner.plan(&request).map_err(pmu_counters::Error::from)?);
        let mut session = Session::new(planner.machine(), plan.clone(), setup);
        session.measures_memory = true;
        let samples = lines.iter().map(|line| Samples::new(line, Vec::new())).collect();
        let machine = planner.machine();
        let record = Record::new(machine.into(), samples);
        let notes = Notes::default();
        let state =
            State { rules, benchmarks, machine, has_default_events, measures: None, record, notes };
        let passes = plan.passes();
        Ok(Self { session, state, passes, warmed: 0, rounds: 0, spent: Duration::ZERO })
    }

    /// How many runs of a command make one sample.
    pub fn passes(&self) -> usize {
        self.passes
    }

    /// How many samples of each command there are.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// How long the samples took.
    pub fn spent(&self) -> Duration {
        self.spent
    }

    /// How much is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let part_of = |wanted: u32| {
            let wanted = wanted.clamp(Length::FEWEST_RUNS, Length::MOST_RUNS);
            (f64::from(self.warmed) + f64::from(self.rounds))
                / (f64::from(self.state.rules.warmup) + f64::from(wanted))
        };
        match self.state.rules.length {
            Length::Runs(runs) => part_of(runs),
            Length::Time { budget, at_least } => {
                part_of(at_least).min(self.spent.div_duration_f64(budget)).max(part_of(u32::MAX))
            }
        }
        .min(1.0)
    }

    /// Whether there are samples enough.
    pub fn is_done(&self) -> bool {
        self.progress() >= 1.0
    }

    /// The samples so far.
    pub fn record(&self) -> &Record {
        &self.state.record
    }

    /// Why values are missing, and what to do about it.
    pub fn notes(&self) -> &Notes {
        &self.state.notes
    }

    /// Runs each command for one sample, or for a warm-up, in a new order. An error ends the
    /// contest, but leaves its [`record`](Self::record).
    ///
    /// # Errors
    /// If a command or its preparation fails, or `cancel` interrupts them.
    pub fn round(&mut self, cancel: &dyn Cancel) -> Result<(), Error> {
        let mut order: Vec<_> = (0..self.state.benchmarks.len()).collect();
        fastrand::shuffle(&mut order);
        let (start, is_warmup) = (Instant::now(), self.warmed < self.state.rules.warmup);
        for index in order {
            let command = self.state.benchmarks[index].command.clone();
            let mut sampler = Sampler { state: &mut self.state, cancel, index };
            let mut progress = Progress::default();
            if is_warmup {
                sampler.before_run(&mut progress)?;
                sampler.check(sampler.run_uncounted(&command)?)?;
            } else {
                self.session.command = Some(command);
                self.session.repeat(Some(1), Some(cancel), &mut sampler, &mut progress)?;
            }
            progress.interrupted.map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))?;
        }
        if is_warmup {
            self.warmed += 1;
        } else {
            self.rounds += 1;
            self.spent += start.elapsed();
        }
        Ok(())
    }
}

/// Takes one sample of the command at `index`.
struct Sampler<'a, 'm> {
    state: &'a mut State<'m>,
    cancel: &'a dyn Cancel,
    index: usize,
}

impl Sampler<'_, '_> {
    /// Returns the command's exit status.
    fn run_uncounted(&self, command: &Command) -> Result<u8, Error> {
        match Session::run_uncounted(self.state.machine, command, Some(self.cancel))? {
            (exit, None) => Ok(exit.code()),
            (_, Some(signal)) => Err(Error::Interrupted(signal)),
        }
    }

    fn check(&self, status: u8) -> Result<(), Error> {
        if status == 0 || self.state.rules.allow_failure {
            return Ok(());
        }
        Err(Error::Failed {
            command: self.state.record.commands[self.index].command.clone(),
            status,
        })
    }
}

impl Observer for Sampler<'_, '_> {}

impl Hooks for Sampler<'_, '_> {
    type Error = Error;

    fn before_run(&mut self, _: &mut Progress) -> Result<(), Error> {
        let Some((line, command)) = &self.state.benchmarks[self.index].preparation else {
            return Ok(());
        };
        match self.run_uncounted(command)? {
            0 => Ok(()),
            status => Err(Error::PreparationFailed { command: line.clone(), status }),
        }
    }

    /// The times and the memory are those of the last pass, so that their spread is that of one run.
    fn after_run(&mut self, outcome: Outcome<'_>, progress: &mut Progress) -> Result<(), Error> {
        let Some(exit) = outcome.exit.filter(|_| !progress.is_cut_short) else { return Ok(()) };
        self.check(exit.code())?;
        if !outcome.is_complete {
            return Ok(());
        }
        let readings = outcome.readings;
        let State { measures, record, benchmarks, notes, has_default_events, .. } = self.state;
        let measures = measures.get_or_insert_with(|| {
            let (measures, series) = Measures::new(readings, *has_default_events);
            record.commands.iter_mut().for_each(|samples| samples.series.clone_from(&series));
            measures
        });
        let totals = &mut benchmarks[self.index].totals;
        totals.add(readings);
        let samples = &mut record.commands[self.index];
        measures.take(readings, exit.usage, totals, &mut samples.series);
        samples.runs += 1;
        samples.failures += usize::from(progress.current_status != 0);
        notes.observe(readings);
        Ok(())
    }
}

fn benchmarks(lines: &[&str], rules: &Rules) -> Result<Vec<Benchmark>, Error> {
    let (preparations, commands) = (rules.prepare.len(), lines.len());
    if preparations > 1 && preparations != commands {
        return Err(Error::Preparations { preparations, commands });
    }
    let null = File::options().read(true).write(true).open("/dev/null").map(Arc::new);
    let null = null.map_err(|cause| pmu_counters::Error::Os { action: "open /dev/null", cause })?;
    let output = (!rules.show_output).then(|| null.clone());
    let command = |line: &str, shell: Option<&str>| {
        let command = match shell {
            Some(shell) => {
                Command::new(words(shell)?.iter().map(String::as_str).chain(["-c", line]))
            }
            None => Command::new(words(line)?),
        };
        let command = command?.redirect([Some(null.clone()), output.clone(), output.clone()]);
        Ok::<_, Error>(if rules.inherit_sigpipe { command.inherit_sigpipe() } else { command })
    };
    let shell = rules.shell.as_deref();
    let benchmark = |(index, line): (usize, &&str)| {
        let preparation = rules.prepare.get(index).or(rules.prepare.first());
        let preparation = preparation.map(|line| {
            command(line, shell.or(Some("/bin/sh"))).map(|command| (line.clone(), command))
        });
        Ok(Benchmark {
            command: command(line, shell)?,
            preparation: preparation.transpose()?,
            totals: Totals::default(),
        })
    };
    lines.iter().enumerate().map(benchmark).collect()
}

/// Splits a line as a shell would. An operator would become an argument, and the wrong thing be measured.
fn words(line: &str) -> Result<Vec<String>, Error> {
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Error::BadCommand(line.to_owned()))?;
    // A space in an operator's place stays inside its word only if it is quoted there.
    let is_bare = |operator: &char| {
        let blank = |text: &str| text.replace(*operator, " ");
        shlex::split(&blank(line)) != Some(words.iter().map(|word| blank(word)).collect())
    };
    match ['|', '&', ';', '<', '>'].into_iter().find(is_bare) {
        Some(operator) => Err(Error::NeedsShell { command: line.to_owned(), operator }),
        None => Ok(words),
    }
}

#[test]
fn operators_need_quotes_or_a_shell() {
    assert_eq!(
        words(r#"sh -c 'a | b' "x y" \> '|'"#).unwrap(),
        ["sh", "-c", "a | b", "x y", ">", "|"]
    );
    for line in ["a | b", "a >out", "a; b", "a 2>&1", "a&&b"] {
        assert!(matches!(words(line), Err(Error::NeedsShell { .. })), "{line}");
    }
    assert!(["", " ", "a 'b"].iter().all(|line| matches!(words(line), Err(Error::BadCommand(_)))));
}
