//! `pmu-cli topdown`.
//!
//! The tree is counted in one step, or with `--drilldown` in a step for each level. Each step is an
//! ordinary measurement, whose nodes are grafted onto the trees so far.

mod output;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgMatches, value_parser};
use pmu_counters::{
    Aggregation, Environment, Progress, Session, Signals, Target, Trial, raise_descriptor_limit,
};
use pmu_plan::{Planner, Request, TreeRequest};
use pmu_report::TreeView;
use pmu_report::html::StatPage;

use self::output::Output;
use crate::destination::Destination;
use crate::flags::{Aim, CommandLine, Job, ModeFlags, PlaceFlags, TargetFlags};
use crate::results::{self, Results};
use crate::subcommand::Subcommand;

/// For how long `--drilldown` counts each step, if neither a command nor `--timeout` says.
const WINDOW: Duration = Duration::from_secs(1);

/// Say why a program is slow: where the pipeline's slots go, and what to do about it
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    command: CommandLine,
    /// How deep the tree goes; 0 is as deep as is known [default: 3, or 0 with --drilldown]
    #[arg(short, long, value_name = "N")]
    level: Option<u8>,
    /// Also show the nodes that do not pass their thresholds
    #[arg(long)]
    all: bool,
    /// Count one level at a time, with nothing multiplexed: by running the command again, or in successive windows
    #[arg(long, conflicts_with = "interval_print")]
    drilldown: bool,
    #[command(flatten)]
    modes: ModeFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    places: PlaceFlags,
    /// Print the trees every MS milliseconds
    #[arg(short = 'I', long, value_name = "MS", help_heading = "When to count", value_parser = value_parser!(u32).range(1..))]
    interval_print: Option<u32>,
    /// Stop printing after N intervals
    #[arg(long, value_name = "N", help_heading = "When to count", requires = "interval_print", value_parser = value_parser!(u64).range(1..))]
    interval_count: Option<u64>,
    /// Stop after MS milliseconds; with --drilldown, each step does [default there, without a command: 1000]
    #[arg(long, value_name = "MS", help_heading = "When to count", conflicts_with = "interval_print", value_parser = value_parser!(u32).range(10..))]
    timeout: Option<u32>,
    /// Start counting after MS milliseconds
    #[arg(short = 'D', long, value_name = "MS", help_heading = "When to count")]
    delay: Option<u32>,
    /// Print one JSON object a line for each tree
    #[arg(short, long, help_heading = "Output")]
    json_output: bool,
    /// Write to this file instead of stderr
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Also write a page with the trees and, with -I, their course over time
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
}

impl Flags {
    fn aim(&self) -> Aim<'_> {
        Aim {
            command: &self.command,
            target: &self.target,
            places: &self.places,
            is_machine_wide: false,
            is_by_function: false,
        }
    }

    fn job(&self, planner: &Planner<'_>, tree: TreeRequest) -> Result<Job> {
        // Where there is no tree, the row of cycles says if that is for want of a PMU.
        let mut request =
            Request::events(if tree.figures { "duration_time,cycles" } else { "duration_time" });
        request.tree = Some(tree);
        request.scope = self.aim().selection()?.scope();

        self.modes.apply(&mut request);
        request.batch_software = self.aim().batches_software()?;
        request.no_multiplex = self.drilldown;
        let mut job = self.aim().job(planner.machine(), &request, planner.plan(&request)?)?;
        let cgroups: Vec<_> = self.target.cgroup.iter().flat_map(|list| list.split(',')).collect();
        if !cgroups.is_empty() {
            job.plan = job.plan.for_each_cgroup(&cgroups)?;
        }
        let is_by_id = matches!(job.setup.aggregation, Aggregation::Thread | Aggregation::Process);
        ensure!(
            !is_by_id || !self.drilldown || job.setup.target != Target::SessionCommand,
            "each run of a command has new threads and processes, so --drilldown needs --per-name"
        );
        job.setup.keep_incomplete = !self.json_output;
        Ok(job)
    }

    fn session<'m>(&self, planner: &Planner<'m>, job: Job) -> Result<Session<'m>> {
        let milliseconds = |ms: Option<u32>| ms.map(|ms| Duration::from_millis(ms.into()));
        let mut session = Session::new(planner.machine(), Arc::new(job.plan), job.setup);
        session.command = self.command.command()?;
        let window = (self.drilldown && session.command.is_none()).then_some(WINDOW);
        session.timing.timeout = milliseconds(self.timeout).or(window);
        session.timing.interval = milliseconds(self.interval_print);
        session.timing.interval_count = self.interval_count;
        session.timing.delay =
            milliseconds(self.delay).map_or(Default::default(), pmu_counters::Delay::For);
        Ok(session)
    }

    /// What `--drilldown` counts after `done`: the next level under the nodes that passed, or else
    /// the figures if they are wanted.
    fn next_step(
        &self,
        done: &TreeRequest,
        output: &Output<'_>,
        needs_figures: bool,
    ) -> Option<TreeRequest> {
        let level = *done.levels.end();
        let under: Vec<_> = output
            .trees
            .iter()
            .flat_map(|tree| tree.worth_opening(level))
            .map(str::to_owned)
            .collect();
        let is_deeper = level < self.depth() && !under.is_empty();
        let mut next = TreeRequest::new(level.saturating_add(1)..=level.saturating_add(1));
        next.under = Some(if is_deeper { under } else { Vec::new() });
        next.figures =
            !is_deeper && needs_figures && output.trees.iter().any(|tree| !tree.path().is_empty());
        (self.drilldown && !done.figures && (is_deeper || next.figures)).then_some(next)
    }

    fn depth(&self) -> u8 {
        match self.level {
            None if !self.drilldown => 3,
            None | Some(0) => u8::MAX,
            Some(level) => level,
        }
    }
}

impl Subcommand for Flags {
    fn run(self, _: &ArgMatches) -> Result<u8> {
        let environment = Environment::new()?;
        let planner = environment.planner().with_probe(&Trial);
        let needs_figures = planner.tree_needs_figures()?;
        let mut step = TreeRequest::new(1..=if self.drilldown { 1 } else { self.depth() });
        step.figures = needs_figures && !self.drilldown;
        let mut job = self.job(&planner, step.clone())?;
        if job.plan.metrics().is_empty() && !step.figures {
            step.figures = true;
            job = self.job(&planner, step.clone())?;
        }

        let mut view = TreeView::default();
        view.all = self.all;
        view.target = self.aim().words();
        // Only Intel's tables go deeper than the built-in tree.
        let is_intel = environment.machine.cpuid().is_some_and(|id| id.starts_with("GenuineIntel"));
        let could_go_deeper = is_intel && environment.catalogs.imported().is_none();
        let html = self.html.as_deref().map(Destination::new).transpose()?;
        let file = results::open(self.output.as_deref(), false)?;
        let signals = Signals::catch()?.adopt_orphans();
        let page = html.as_ref().map(|_| StatPage::new(job.subject.clone()));
        let results = Results::new(file, !self.json_output, &signals);
        let mut output = Output::new(results, page, view, self.json_output, job.ranking.clone());
        raise_descriptor_limit();

        let mut progress = Progress::default();
        progress.is_continued = self.drilldown;
        let measured = loop {
            let result = self.session(&planner, job)?.repeat(
                Some(1),
                Some(&signals),
                &mut output,
                &mut progress,
            );
            match self.next_step(&step, &output, needs_figures) {
                Some(next) if result.is_ok() && !progress.is_cut_short => step = next,
                _ => break result,
            }
            job = self.job(&planner, step.clone())?;
            if job.plan.metrics().is_empty() {
                break Ok(());
            }
        };
        if could_go_deeper
            && !self.json_output
            && output.trees.iter().any(|tree| !tree.path().is_empty())
        {
            output.view.import = Some(crate::catalog::import_command());
        }
        // What the earlier steps found is shown even if a later one failed.
        let (printed, page) = output.finish(&progress, self.command.line().is_some());
        drop(signals);
        // The page is written even if the printed results could not be.
        if let Some((page, file)) = page.zip(html) {
            file.write(page.to_html(&environment.machine.identity()))?;
        }
        printed?;
        measured.map(|()| progress.status)
    }
}
