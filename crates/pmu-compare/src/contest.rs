//! Running the commands in shuffled rounds, so that drift hits them all alike.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_counters::{Command, Exit, Observer, Outcome, Readings, Session, Setup, Signals, Target};
use pmu_plan::{Merge, Planner, Request};
use pmu_report::Notes;

use crate::measures::Measures;
use crate::totals::Totals;
use crate::{Error, Record, Samples};

/// What is counted if nothing is named. These fit the counters of any CPU in one run.
const DEFAULT_EVENTS: &str =
    "task-clock,context-switches,page-faults,cycles,instructions,branches,branch-misses";

/// How many samples are planned. Only an [`Extension`](crate::Extension) looks at the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        }
    }
}

struct Entrant {
    command: Command,
    preparation: Option<(String, Command)>,
    totals: Option<Totals>,
}

/// A comparison that is being measured. Call [`round`](Self::round) until it [`is_done`](Self::is_done).
pub struct Contest<'m> {
    rules: Rules,
    entrants: Vec<Entrant>,
    /// One set of counters serves all the commands.
    counted: Session<'m>,
    uncounted: Session<'m>,
    passes: usize,
    has_default_events: bool,
    measures: Option<Measures>,
    record: Record,
    notes: Notes,
    warmed: u32,
    rounds: u32,
    spent: Duration,
}

impl<'m> Contest<'m> {
    /// Plans `request` so that nothing is multiplexed. Nothing runs yet.
    pub fn new(
        planner: &Planner<'m>,
        request: &Request,
        commands: &[impl AsRef<str>],
        rules: Rules,
    ) -> Result<Self, Error> {
        let lines: Vec<&str> = commands.iter().map(AsRef::as_ref).collect();
        let entrants = entrants(&lines, &rules)?;
        let (mut request, has_default_events) = (request.clone(), request.is_default());
        request.events.extend(has_default_events.then(|| DEFAULT_EVENTS.into()));
        // Which type of core a run lands on is chance, so only the sum over the types compares.
        (request.no_multiplex, request.merge) = (true, Merge::CoreTypes);
        request.metric_options.thresholds = false;
        let plan = Arc::new(planner.plan(&request).map_err(pmu_counters::Error::from)?);
        let session = |plan| Session::new(planner.machine(), plan, Setup::new(Target::Command(0)));
        let samples = lines.iter().map(|line| Samples::new(line, Vec::new())).collect();
        Ok(Self {
            rules,
            entrants,
            passes: plan.passes(),
            counted: session(plan),
            uncounted: session(Arc::default()),
            has_default_events,
            measures: None,
            record: Record::new(planner.machine().into(), samples),
            notes: Notes::default(),
            warmed: 0,
            rounds: 0,
            spent: Duration::ZERO,
        })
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
                / (f64::from(self.rules.warmup) + f64::from(wanted))
        };
        match self.rules.length {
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
        &self.record
    }

    /// Why values are missing, and what to do about it.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// Runs each command for one sample, or for a warm-up, in a new order. An error ends the
    /// contest, but leaves its [`record`](Self::record).
    pub fn round(&mut self, signals: &Signals) -> Result<(), Error> {
        let mut order: Vec<_> = (0..self.entrants.len()).collect();
        fastrand::shuffle(&mut order);
        if self.warmed < self.rules.warmup {
            for index in order {
                self.prepare(index, signals)?;
                let (_, exit) = run(&mut self.uncounted, &self.entrants[index].command, signals)?;
                self.rules.has_failed(&self.record.commands[index], exit)?;
            }
            self.warmed += 1;
            return Ok(());
        }
        let start = Instant::now();
        order.into_iter().try_for_each(|index| self.sample(index, signals))?;
        self.rounds += 1;
        self.spent += start.elapsed();
        Ok(())
    }

    fn prepare(&mut self, index: usize, signals: &Signals) -> Result<(), Error> {
        let Some((line, command)) = &self.entrants[index].preparation else { return Ok(()) };
        match run(&mut self.uncounted, command, signals)?.1.code() {
            0 => Ok(()),
            status => Err(Error::PreparationFailed { command: line.clone(), status }),
        }
    }

    /// The times and the memory are those of the last pass, so that their spread is that of one run.
    fn sample(&mut self, index: usize, signals: &Signals) -> Result<(), Error> {
        let mut has_failed = false;
        loop {
            self.prepare(index, signals)?;
            let (outcome, exit) = run(&mut self.counted, &self.entrants[index].command, signals)?;
            has_failed |= self.rules.has_failed(&self.record.commands[index], exit)?;
            if !outcome.is_complete {
                continue;
            }
            let (readings, all) = (outcome.readings, &mut self.record.commands);
            let measures = self.measures.get_or_insert_with(|| {
                let (measures, series) = Measures::new(readings, self.has_default_events);
                all.iter_mut().for_each(|samples| samples.series.clone_from(&series));
                measures
            });
            let known = &mut self.entrants[index].totals;
            known.iter_mut().for_each(|totals| totals.add(readings));
            let totals = known.get_or_insert_with(|| Totals::new(readings));
            measures.take(readings, exit.usage, totals, &mut all[index].series);
            all[index].runs += 1;
            all[index].failures += usize::from(has_failed);
            self.notes.observe(readings);
            return Ok(());
        }
    }
}

impl Rules {
    fn has_failed(&self, samples: &Samples, exit: Exit) -> Result<bool, Error> {
        match exit.code() {
            status if status == 0 || self.allow_failure => Ok(status != 0),
            status => Err(Error::Failed { command: samples.command.clone(), status }),
        }
    }
}

struct Unobserved;

impl Observer for Unobserved {
    fn interval(&mut self, _: Duration, _: &Readings) -> io::Result<()> {
        Ok(())
    }

    fn announce(&mut self, _: &str) {}
}

fn run<'s>(
    session: &'s mut Session<'_>,
    command: &Command,
    signals: &Signals,
) -> Result<(Outcome<'s>, Exit), Error> {
    session.command = Some(command.clone());
    let outcome = session.run(signals, &mut Unobserved)?;
    match (outcome.interrupted, outcome.exit) {
        (None, Some(exit)) => Ok((outcome, exit)),
        (signal, _) => Err(Error::Interrupted(signal.unwrap_or_default())),
    }
}

fn entrants(lines: &[&str], rules: &Rules) -> Result<Vec<Entrant>, Error> {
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
    let entrant = |(index, line): (usize, &&str)| {
        let preparation = rules.prepare.get(index).or(rules.prepare.first());
        let preparation = preparation.map(|line| {
            command(line, shell.or(Some("/bin/sh"))).map(|command| (line.clone(), command))
        });
        Ok(Entrant {
            command: command(line, shell)?,
            preparation: preparation.transpose()?,
            totals: None,
        })
    };
    lines.iter().enumerate().map(entrant).collect()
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
