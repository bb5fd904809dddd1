//! `pmu-cli profile`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, value_parser};
use pmu_counters::{Environment, Selection, Signals, Target, Trial, raise_descriptor_limit};
use pmu_plan::{Plan, Request};
use pmu_profile::{By, Options, Profiler, TextStyle};

use crate::destination::Destination;
use crate::flags::ids::{self, Ids};
use crate::flags::{CommandLine, EventFlags, cpu_list, symbols_of};
use crate::results::{self, Results};
use crate::subcommand::Subcommand;

const ROWS_OF_TEXT: usize = 20;
const FUNCTIONS_WITH_LINES: usize = 10;

/// What `record` is answered with, under either name.
pub(crate) const INSTEAD_OF_RECORD: &str = "`pmu-cli profile -- COMMAND` samples and reports in one step; for call graphs and flame graphs, try samply";

/// Show the hottest functions, with any event or metric for each
#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    command: CommandLine,
    #[command(flatten)]
    events: EventFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where to sample")]
struct TargetFlags {
    /// Sample every CPU
    #[arg(short, long, conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// Sample these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "CPUS", conflicts_with_all = ["pid", "tid"])]
    cpu: Option<String>,
    /// Sample the tasks of this cgroup
    #[arg(short = 'G', long, value_name = "CGROUP", conflicts_with_all = ["pid", "tid"])]
    cgroup: Option<String>,
    /// Sample these running processes, given by their ids or names
    #[arg(short, long, value_name = "PIDS", value_parser = ids::processes)]
    pid: Vec<Ids>,
    /// Sample these running threads
    #[arg(short, long, value_name = "TIDS", value_parser = ids::threads)]
    tid: Vec<Ids>,
    /// Do not sample the threads and processes that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Take about this many samples of each event in a second of CPU time [default: 2000 to 4000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(2..=100_000))]
    freq: Option<u32>,
    /// Stop after MS milliseconds, and end the command
    #[arg(long, value_name = "MS", value_parser = value_parser!(u32).range(10..))]
    timeout: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rows {
    Function,
    Line,
    File,
    Object,
    Thread,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct OutputFlags {
    /// What has a row
    #[arg(long, value_name = "WHAT", default_value = "function", ignore_case = true)]
    by: Rows,
    /// Put the rows in the order of this event or metric [default: time]
    #[arg(long, value_name = "NAME")]
    sort: Option<String>,
    /// Show only the first N rows, and one for the rest [default: 20 in text, and otherwise all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Credit inlined code to the function that it is inlined in
    #[arg(long)]
    no_inline: bool,
    /// Print CSV with this separator
    #[arg(
        short = 'x',
        long,
        value_name = "SEP",
        allow_hyphen_values = true,
        conflicts_with = "json_output"
    )]
    field_separator: Option<String>,
    /// Print one JSON object a line
    #[arg(short, long)]
    json_output: bool,
    /// Write to this file instead of stderr
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a page with the table and the hottest lines
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn all_of(lists: &[Ids]) -> Vec<u32> {
    lists.iter().flat_map(|ids| &ids.0).copied().collect()
}

impl Flags {
    fn is_text(&self) -> bool {
        self.output.field_separator.is_none() && !self.output.json_output
    }

    fn options(&self) -> Options {
        let (output, mut options) = (&self.output, Options::default());
        options.frequency = self.target.freq;
        options.by = match output.by {
            Rows::Function => By::Function,
            Rows::Line => By::Line,
            Rows::File => By::File,
            Rows::Object => By::Object,
            Rows::Thread => By::Thread,
        };
        options.sort.clone_from(&output.sort);
        options.top = output.top.map(|top| top as usize).or(self.is_text().then_some(ROWS_OF_TEXT));
        options.inlines = !output.no_inline;
        options.with_lines = if output.html.is_some() { FUNCTIONS_WITH_LINES } else { 0 };
        options.timeout = self.target.timeout.map(|ms| Duration::from_millis(ms.into()));
        options
    }

    fn profiler<'e>(
        &self,
        environment: &'e Environment,
        matches: &ArgMatches,
    ) -> Result<Profiler<'e>> {
        let mut selection = Selection::default();
        selection.processes = all_of(&self.target.pid);
        selection.threads = all_of(&self.target.tid);
        selection.cpus = cpu_list(self.target.cpu.as_deref())?;
        selection.whole_machine =
            self.target.all_cpus || self.target.cpu.is_some() || self.target.cgroup.is_some();
        selection.has_command = !self.command.words.is_empty();
        let target = selection.target(&environment.machine, &Request::default(), &Plan::default());

        let bundles = self.events.user_bundles()?;
        let symbols = symbols_of(self.command.words.first(), selection.processes);
        let planner =
            environment.planner().with_bundles(&bundles).with_symbols(&symbols).with_probe(&Trial);
        let mut profiler =
            Profiler::new(&environment.machine, &planner, &self.events.request(matches)?, target)?;
        if let Some(cgroup) = &self.target.cgroup {
            profiler = profiler.in_cgroup(cgroup.trim())?;
        }
        profiler.setup.inherit = !self.target.no_inherit;
        profiler.command = self.command.command()?;
        profiler.options = self.options();
        Ok(profiler)
    }

    fn subject(&self, target: &Target) -> String {
        match (&self.target.cgroup, self.command.subject(target)) {
            (Some(cgroup), _) => format!("cgroup {cgroup}"),
            (_, subject) => subject.to_string(),
        }
    }
}

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        ensure!(self.output.field_separator.as_deref() != Some(""), "-x needs a separator");
        let environment = Environment::new()?;
        let profiler = self.profiler(&environment, matches)?;
        let page = self.output.html.as_deref().map(Destination::new).transpose()?;
        let file = results::open(self.output.output.as_deref(), false)?;
        let signals = Signals::catch()?.adopt_orphans();
        let results = Results::new(file, self.is_text(), &signals);
        raise_descriptor_limit();
        if profiler.command.is_none() && self.target.timeout.is_none() {
            results.note("Sampling until Ctrl-C");
        }
        let profile = profiler.run(Some(&signals)).map_err(|error| match error {
            // A command that cannot be started keeps its own exit status.
            pmu_profile::Error::Counters(error) => error.into(),
            pmu_profile::Error::Sort(error) => anyhow::Error::new(error).context("--sort"),
            error => error.into(),
        })?;

        let subject = self.subject(&profiler.setup.target);
        let text = match self.output.field_separator.as_deref() {
            Some(separator) => profile.to_csv(if separator == r"\t" { "\t" } else { separator }),
            None if self.output.json_output => profile.to_json(),
            None => {
                let mut style = TextStyle::default();
                style.color = results.has_color();
                style.numerals = crate::sys::numerals();
                let quote = if profiler.setup.target == Target::SessionCommand { "'" } else { "" };
                profile.to_text(&format!("{quote}{subject}{quote}"), &style)
            }
        };
        let printed = results.print(&text).context("cannot write the results");
        results.note(&profile.notes);
        drop(signals);
        // The page is written even if the table could not be.
        page.map_or(Ok(()), |page| {
            page.write(profile.to_html(&subject, &environment.machine.identity()))
        })?;
        printed?;
        let interrupted = profile.interrupted.map(|signal| 128 + signal as u8);
        Ok(profile.exit.map(|exit| exit.code()).or(interrupted).unwrap_or(0))
    }
}

/// Fails if `subcommand` is perf's way to take a profile.
pub(crate) fn refuse_record(subcommand: Option<&std::ffi::OsString>) -> Result<()> {
    match subcommand {
        Some(word) if word == "record" => bail!("there is no record; {INSTEAD_OF_RECORD}"),
        _ => Ok(()),
    }
}
