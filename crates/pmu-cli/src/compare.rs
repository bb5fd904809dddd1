//! `pmu-cli compare`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, value_parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pmu_compare::{Comparison, Contest, Error, Extension, Length, Limit, Record, Rules};
use pmu_counters::{Environment, Signals, Trial};
use pmu_report::format::printable;

use crate::destination::Destination;
use crate::flags::{EventFlags, FunctionFlags, symbols_of};
use crate::subcommand::Subcommand;

const OVER_LIMIT: u8 = 1;
const UNCLEAR: u8 = 2;
const PROGRESS_STEPS: u64 = 1000;

/// Run commands in turns, and show how they differ
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The commands, each in quotes. The others are compared with the first
    #[arg(required = true, value_name = "COMMAND")]
    commands: Vec<String>,
    #[command(flatten)]
    events: EventFlags,
    #[command(flatten)]
    functions: FunctionFlags,
    #[command(flatten)]
    runs: RunFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    exports: ExportFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "How to run")]
struct RunFlags {
    /// Measure each command N times
    #[arg(short, long, value_name = "N", conflicts_with_all = ["time", "min_runs"], value_parser = runs())]
    runs: Option<u32>,
    /// Without --runs, go on for this long in all
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    time: Duration,
    /// Without --runs, measure each command at least N times
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = runs())]
    min_runs: u32,
    /// First run each command N times without measuring it
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    warmup: u32,
    /// A shell command to run before each run; give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    prepare: Vec<String>,
    /// Run the commands with a shell, whose start is measured too
    #[arg(long, value_name = "SHELL", require_equals = true, num_args = 0..=1, default_missing_value = "/bin/sh")]
    shell: Option<String>,
    /// Go on when a command fails
    #[arg(short, long, alias = "allow-failure")]
    ignore_failure: bool,
    /// Let the commands print
    #[arg(long)]
    show_output: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Baselines and limits")]
struct GateFlags {
    /// Store the samples as a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare with a stored baseline instead of the first command
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Accept a baseline from another CPU model
    #[arg(long, requires = "against")]
    force: bool,
    /// Exit with 1 if a row is worse by more than this, as in instructions:u=2%, or with 2 if noise hides the answer
    #[arg(long, value_name = "NAME=PERCENT%")]
    limit: Vec<Limit>,
    /// While a limit is unclear, take more samples for at most this long [default: 120, or 4 times the planned runs' time]
    #[arg(long, value_name = "SECONDS", requires = "limit", value_parser = seconds)]
    extra_time: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct ExportFlags {
    /// Write the results and the samples as JSON; - is stdout
    #[arg(long, value_name = "FILE")]
    export_json: Option<PathBuf>,
    /// Write the results as Markdown; - is stdout
    #[arg(long, value_name = "FILE")]
    export_markdown: Option<PathBuf>,
    /// Write a page with the distributions and intervals; - is stdout
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn runs() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(i64::from(Length::FEWEST_RUNS)..=i64::from(Length::MOST_RUNS))
}

fn seconds(text: &str) -> Result<Duration> {
    let number = text.strip_suffix('s').unwrap_or(text).parse();
    let time = number.ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.context("expected a number of seconds, such as 2.5")
}

type View = fn(&Comparison<'_>) -> String;

/// What is written, and where. Without a destination it goes to stdout, in place of the table.
struct Output {
    /// `None` is the baseline of `--save`.
    view: Option<View>,
    destination: Option<Destination>,
}

impl Output {
    fn is(&self, path: Option<&Path>) -> bool {
        self.destination.as_ref().zip(path).is_some_and(|(own, path)| own.file.is(path))
    }

    fn write(&self, record: &Record, results: &Comparison<'_>) -> Result<()> {
        let text = self.view.map_or_else(|| record.to_json(), |view| Ok(view(results)))?;
        match &self.destination {
            Some(destination) => destination.write(&text),
            None => Ok(io::stdout().write_all(text.as_bytes())?),
        }
    }
}

impl Flags {
    /// Checks every output. Files come first, so that a closed pipe cannot cost one.
    fn outputs(&self) -> Result<Vec<Output>> {
        let (exports, mut outputs) = (&self.exports, Vec::new());
        if let Some(path) = &self.gate.save {
            outputs.push(Output { view: None, destination: Some(Destination::new(path)?) });
        }
        let views: [(_, View, bool); 3] = [
            (&exports.export_json, |results| results.to_json(), true),
            (&exports.export_markdown, |results| results.to_markdown(), false),
            (&exports.html, |results| results.to_html(), false),
        ];
        for (path, view, is_a_baseline) in views {
            let Some(path) = path else { continue };
            let destination = (path.as_os_str() != "-").then(|| Destination::new(path));
            let output = Output { view: Some(view), destination: destination.transpose()? };
            ensure!(
                is_a_baseline || !output.is(self.gate.against.as_deref()),
                "cannot write {}: it is the baseline",
                printable(&path.to_string_lossy())
            );
            outputs.push(output);
        }
        let is_stream = |destination: &Destination| destination.file.is_stream();
        outputs.sort_by_key(|output| output.destination.as_ref().is_none_or(is_stream));
        Ok(outputs)
    }
}

impl RunFlags {
    fn rules(&self) -> Rules {
        let mut rules = Rules::default();
        rules.length = match self.runs {
            Some(runs) => Length::Runs(runs),
            None => Length::Time { budget: self.time, at_least: self.min_runs },
        };
        rules.warmup = self.warmup;
        rules.prepare.clone_from(&self.prepare);
        rules.shell.clone_from(&self.shell);
        rules.allow_failure = self.ignore_failure;
        rules.show_output = self.show_output;
        rules.inherit_sigpipe = true;
        rules
    }
}

/// Adds the flag that would help. A command that cannot be started keeps its own exit status.
fn with_advice(error: Error) -> anyhow::Error {
    let advice = match error {
        Error::Counters(pmu_counters::Error::Exec { program, cause }) => {
            return pmu_counters::Error::Exec { program: printable(&program), cause }.into();
        }
        Error::Counters(error) => return error.into(),
        Error::Failed { .. } => "see why with --show-output, or go on with --ignore-failure",
        Error::NeedsShell { .. } => "add --shell, or put it in quotes",
        Error::OtherCpu { .. } => "--force compares them all the same",
        _ => return error.into(),
    };
    anyhow::anyhow!("{error}; {advice}")
}

impl Flags {
    /// Runs every round.
    fn measure(&self, contest: &mut Contest<'_>, baseline: Option<&Record>) -> Result<()> {
        let signals = Signals::catch()?.adopt_orphans();
        pmu_counters::raise_descriptor_limit();
        let bar = match self.runs.show_output {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(PROGRESS_STEPS).with_finish(ProgressFinish::AndClear),
        };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")?);
        bar.tick();
        while !contest.is_done() {
            contest.round(&signals).map_err(with_advice)?;
            if contest.rounds() == 1 {
                Comparison::new(contest.record(), baseline)?.check_limits(&self.gate.limit)?;
            }
            bar.set_position((contest.progress() * PROGRESS_STEPS as f64) as u64);
        }
        let planned = contest.spent();
        let mut extension = Extension::new(contest.rounds(), planned, self.gate.extra_time);
        bar.set_style(ProgressStyle::with_template("a limit is unclear: {pos} runs so far")?);
        while extension.wants_round(
            contest.record(),
            baseline,
            &self.gate.limit,
            contest.spent() - planned,
        ) {
            bar.set_position(contest.rounds().into());
            contest.round(&signals).map_err(with_advice)?;
        }
        Ok(())
    }
}

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        let (gate, mut outputs) = (&self.gate, self.outputs()?);
        let baseline = gate.against.as_deref().map(Record::read).transpose()?;
        let (environment, bundles) = (Environment::new()?, self.events.user_bundles()?);
        let programs = self.commands.iter().filter_map(|line| shlex::Shlex::new(line).next());
        let symbols = self.functions.apply(symbols_of(programs, []));
        let mut functions = self.functions.find(&symbols)?;
        ensure!(
            functions.len() < 2,
            "compare takes one --function, and these are {}",
            functions.len()
        );
        let mut rules = self.runs.rules();
        rules.function = functions.pop();
        let planner =
            environment.planner().with_bundles(&bundles).with_symbols(&symbols).with_probe(&Trial);
        let request = self.events.request(matches)?;
        let mut contest =
            Contest::new(&planner, &request, &self.commands, rules).map_err(with_advice)?;
        if let Some(baseline) = baseline.as_ref().filter(|_| !gate.force) {
            baseline.check_cpu(contest.record()).map_err(with_advice)?;
        }
        // A baseline that does not fit the commands is refused before they run.
        Comparison::new(contest.record(), baseline.as_ref())?;
        if contest.passes() > 1 {
            let passes = contest.passes();
            writeln!(
                io::stderr(),
                "note: each sample takes {passes} runs, so that nothing is multiplexed"
            )?;
        }

        let measured = self.measure(&mut contest, baseline.as_ref());
        let mut results = Comparison::new(contest.record(), baseline.as_ref())?;
        let color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        if let Err(error) = measured {
            let Some(&Error::Interrupted(signal)) = error.downcast_ref() else { return Err(error) };
            if contest.rounds() > 0 {
                io::stdout().write_all(results.to_text(color).as_bytes())?;
            }
            writeln!(
                io::stderr(),
                "pmu-cli: interrupted; no limit was checked and no file written"
            )?;
            return Ok(128 + signal as u8);
        }
        let judged = results.apply(&gate.limit);
        let has_passed = judged.is_ok() && results.is_within_limits();
        // Were a failure to replace its own baseline, the next attempt would pass.
        let wanted = outputs.len();
        outputs.retain(|output| has_passed || !output.is(gate.against.as_deref()));
        // One output that fails must not cost the others.
        let written: Vec<_> =
            outputs.iter().map(|output| output.write(contest.record(), &results)).collect();
        if outputs.iter().all(|output| output.destination.is_some()) {
            io::stdout().write_all(results.to_text(color).as_bytes())?;
        }
        write!(io::stderr(), "{}", contest.notes())?;
        if outputs.len() < wanted {
            writeln!(io::stderr(), "note: the baseline is kept, since a limit was not met")?;
        }
        written.into_iter().collect::<Result<()>>()?;
        judged?;
        if has_passed {
            return Ok(0);
        }
        if results.exceeds_a_limit() {
            return Ok(OVER_LIMIT);
        }
        let cure = match baseline {
            Some(_) => "save the baseline with more --runs",
            None => "give more --runs or --extra-time",
        };
        writeln!(
            io::stderr(),
            "note: a limit is still unclear after {} runs\n  cure: {cure}, or limit a steadier count",
            contest.rounds()
        )?;
        Ok(UNCLEAR)
    }
}
