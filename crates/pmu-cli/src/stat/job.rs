//! What the flags of `stat` mean on this machine.
//!
//! Flags become a request, a plan and a setup. Combinations that make no sense are refused here, by the
//! names of the flags.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use pmu_counters::{Aggregation, Control, Delay, Environment, Target, Timing, Trial};
use pmu_plan::{Basis, Metric, Placement, Plan, Planner, Request, TreeRequest};

use super::Flags;
use crate::flags::{Aim, EventFlags, Job, symbols_of};
use crate::sys::duplicate_inherited;

impl Flags {
    pub(super) fn aim(&self) -> Aim<'_> {
        Aim {
            command: &self.command,
            target: &self.target,
            places: &self.places,
            is_machine_wide: self.presets.smi_cost,
            is_by_function: self.functions.is_given(),
        }
    }

    /// Whether there is a layout that can show a top-down tree.
    fn draws_trees(&self) -> bool {
        let output = &self.output;
        let prints_whole_text = output.field_separator.is_none()
            && !output.json_output
            && (self.timing().interval.is_none() || output.summary);
        output.html.is_some() || prints_whole_text && !output.dry_run
    }

    pub(super) fn is_metric_only(&self) -> bool {
        self.output.metric_only || self.presets.topdown || self.presets.smi_cost
    }

    fn request(&self, matches: &ArgMatches) -> Result<Request> {
        let mut request = self.events.request(matches)?;
        EventFlags::add_cgroups(&mut request.events, matches, &self.target.cgroup)?;
        let presets = [(self.presets.transaction, "transaction"), (self.presets.smi_cost, "smi")];
        request.metrics.extend(
            presets.iter().filter(|(is_on, _)| *is_on).map(|(_, group)| (*group).to_owned()),
        );
        request.basis = if self.functions.is_given() { Basis::Calls } else { Basis::Counts };
        request.detail = self.presets.detailed;
        request.scope = self.aim().selection()?.scope();
        request.merge = self.places.merge();
        // These layouts have no way to show a verdict.
        let has_no_verdict = self.output.field_separator.is_some()
            || self.output.json_output && self.is_metric_only();
        request.metric_options.thresholds &= !has_no_verdict && !self.presets.topdown;
        request.batch_software = self.aim().batches_software()?;
        request.no_multiplex = self.time.no_multiplex;
        if self.draws_trees() {
            request.add_tree_of_metrics();
        }
        Ok(request)
    }

    fn plan(&self, planner: &Planner<'_>, request: &Request) -> Result<Plan> {
        if self.presets.null && request.is_default() && !self.presets.topdown {
            let mut calls = request.clone();
            calls.events.push("calls".into());
            return Ok(if self.functions.is_given() {
                planner.plan(&calls)?
            } else {
                Plan::default()
            });
        }
        if !self.presets.topdown {
            let plan = planner.plan(request)?;
            // A page draws the top level of the default view as a tree too.
            let has_top_level = |metric: &Metric| matches!(&metric.placement, Placement::Under(heading) if heading == "TopdownL1");
            if self.output.html.is_none() || !plan.metrics().iter().any(has_top_level) {
                return Ok(plan);
            }
            let mut request = request.clone();
            request.tree = Some(TreeRequest::new(1..=1));
            return Ok(planner.plan(&request)?);
        }
        let level = Some(self.presets.td_level.unwrap_or(1)).filter(|&level| level > 0);
        Ok(planner.plan_topdown_level(request, level, self.draws_trees())?)
    }

    pub(super) fn job(&self, environment: &Environment, matches: &ArgMatches) -> Result<Job> {
        let (bundles, request) = (self.events.user_bundles()?, self.request(matches)?);
        let program = self.command.words.first().filter(|_| {
            !self.aim().is_attached() && !self.target.all_cpus && self.places.cpu.is_none()
        });
        let symbols = self
            .functions
            .apply(symbols_of(program, self.target.pids().into_iter().chain(self.target.tids())));
        let planner = environment.planner().with_bundles(&bundles).with_symbols(&symbols);
        let planner = if self.output.dry_run { planner } else { planner.with_probe(&Trial) };
        let plan = self.plan(&planner, &request)?;
        let mut job = self.aim().job(&environment.machine, &request, plan)?;
        job.setup.functions = self.functions.find(&symbols)?;
        ensure!(
            job.setup.functions.len() < 2 || self.output.html.is_none(),
            "a page shows the sum over its places, and one function may be inside another; give --html one function"
        );
        job.setup.scale = !self.output.no_scale;
        job.setup.keep_totals =
            self.timing().interval.is_none() || self.output.summary || self.output.html.is_some();
        let has_ids = matches!(job.setup.aggregation, Aggregation::Thread | Aggregation::Process);
        ensure!(
            !has_ids || self.time.runs() < 2 || job.setup.target != Target::SessionCommand,
            "each run of a command has new threads and processes, so -r has nothing to average; use --per-name"
        );
        Ok(job)
    }

    pub(super) fn timing(&self) -> Timing {
        let milliseconds =
            |ms: Option<u32>| ms.filter(|&ms| ms > 0).map(|ms| Duration::from_millis(ms.into()));
        Timing {
            delay: match self.time.delay {
                Some(..0) => Delay::UntilEnabled,
                delay => {
                    milliseconds(delay.map(i32::cast_unsigned)).map_or(Delay::None, Delay::For)
                }
            },
            interval: milliseconds(self.time.interval_print),
            interval_count: self.time.interval_count.filter(|&count| count > 0),
            timeout: milliseconds(self.time.timeout),
        }
    }

    pub(super) fn control(&self) -> Result<Option<Control>> {
        let Some(text) = &self.time.control else { return Ok(None) };
        let (open, ends): (fn(&str) -> Result<OwnedFd>, _) = match text.split_once(':') {
            Some(("fd", ends)) => (|end| Ok(duplicate_inherited(end.parse()?)?), ends),
            Some(("fifo", ends)) => (|end| Ok(Control::open_fifo(end.as_ref())?), ends),
            _ => bail!("--control takes fd:CTL[,ACK] or fifo:CTL[,ACK], not '{text}'"),
        };
        let open = |end| open(end).with_context(|| format!("--control: cannot use '{end}'"));
        let (commands, acknowledgements) = ends.split_once(',').unwrap_or((ends, ""));
        let acknowledgements =
            Some(acknowledgements).filter(|end| !end.is_empty()).map(open).transpose()?;
        Ok(Some(Control::new(open(commands)?, acknowledgements)))
    }
}
