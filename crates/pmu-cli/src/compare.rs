//! `pmu-cli compare`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail};
use clap::{ArgMatches, value_parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pmu_compare::{Comparison, Contest, Error, Length, Limit, Record, Rules};
use pmu_counters::{Signals, Trial};

use crate::cli::Subcommand;
use crate::destination::Destination;
use crate::flags::EventFlags;
use crate::host::Host;

const OVER_LIMIT: u8 = 1;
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
    /// Exit with 1 if a row is worse by significantly more than this, as in instructions:u=2%
    #[arg(long, value_name = "NAME=PERCENT%")]
    limit: Vec<Limit>,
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
/// A view of the results and its file. With none it goes to stdout, in place of the table.
type Export = (View, Option<Destination>);

impl ExportFlags {
    fn open(&self) -> Result<Vec<Export>> {
        let views: [(_, View); 3] = [
            (&self.export_json, |results| results.to_json()),
            (&self.export_markdown, |results| results.to_markdown()),
            (&self.html, |results| results.to_html()),
        ];
        let wanted = views.into_iter().filter_map(|(path, view)| Some((path.as_ref()?, view)));
        wanted
            .map(|(path, view)| {
                Ok((view, (path.as_os_str() != "-").then(|| Destination::new(path)).transpose()?))
            })
            .collect()
    }
}

impl RunFlags {
    fn rules(&self) -> Rules {
        let mut rules = Rules::default();
        rules.length = match self.runs {
            Some(runs) => Length::Runs(runs),
            None => Length::Time { budget: self.time, at_least: self.min_runs },
        };
        (rules.warmup, rules.prepare, rules.shell) =
            (self.warmup, self.prepare.clone(), self.shell.clone());
        (rules.allow_failure, rules.show_output, rules.inherit_sigpipe) =
            (self.ignore_failure, self.show_output, true);
        rules
    }
}

/// Adds the flag that would help. A command that cannot be started keeps its own exit status.
fn with_advice(error: Error) -> anyhow::Error {
    let advice = match error {
        Error::Counters(error) => return error.into(),
        Error::Failed { .. } => "see why with --show-output, or go on with --ignore-failure",
        Error::NeedsShell { .. } => "add --shell, or put it in quotes",
        Error::OtherCpu { .. } => "--force compares them all the same",
        _ => return error.into(),
    };
    anyhow::anyhow!("{error}; {advice}")
}

impl Flags {
    /// Runs every round, and returns the signal that cut them short, if one did.
    fn measure(&self, contest: &mut Contest<'_>, baseline: Option<&Record>) -> Result<Option<i32>> {
        let signals = Signals::catch()?;
        let bar = match self.runs.show_output {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(PROGRESS_STEPS).with_finish(ProgressFinish::AndClear),
        };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")?);
        bar.tick();
        while !contest.is_done() {
            match contest.round(&signals) {
                Err(Error::Interrupted(signal)) => return Ok(Some(signal)),
                round => round.map_err(with_advice)?,
            }
            if contest.rounds() == 1 {
                Comparison::new(contest.record(), baseline)?.check_limits(&self.gate.limit)?;
            }
            bar.set_position((contest.progress() * PROGRESS_STEPS as f64) as u64);
        }
        Ok(None)
    }
}

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        let (gate, exports) = (&self.gate, self.exports.open()?);
        let save = gate.save.as_deref().map(Destination::new).transpose()?;
        let baseline = gate.against.as_deref().map(Record::read).transpose()?;
        let (host, bundles) = (Host::new()?, self.events.user_bundles()?);
        let planner = host.planner().with_bundles(&bundles).with_probe(&Trial);
        let request = self.events.request(matches)?;
        let mut contest = Contest::new(&planner, &request, &self.commands, self.runs.rules())
            .map_err(with_advice)?;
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

        let interrupted = self.measure(&mut contest, baseline.as_ref())?;
        let mut results = Comparison::new(contest.record(), baseline.as_ref())?;
        let color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        if let Some(signal) = interrupted {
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
        let is_own_baseline =
            |save: &Destination| gate.against.as_ref().is_some_and(|path| save.is(path));
        match save {
            Some(save) if !has_passed && is_own_baseline(&save) => {
                writeln!(io::stderr(), "note: the baseline is kept, since a limit was not met")?;
            }
            Some(save) => save.write(&contest.record().to_json()?)?,
            None => {}
        }
        let mut printed = String::new();
        for (view, file) in &exports {
            match file {
                Some(file) => file.write(&view(&results))?,
                None => printed += &view(&results),
            }
        }
        let printed = if printed.is_empty() { results.to_text(color) } else { printed };
        io::stdout().write_all(printed.as_bytes())?;
        write!(io::stderr(), "{}", contest.notes())?;
        if let Err(error) = judged {
            bail!(error);
        }
        Ok(if has_passed { 0 } else { OVER_LIMIT })
    }
}
