//! What the flags of `stat` mean on this machine.
//!
//! Flags become a request, a plan and a setup. Combinations that make no sense are refused here, by the
//! names of the flags.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use pmu_counters::{
    Aggregation, Control, Delay, Environment, Selection, Setup, Target, Timing, Trial,
};
use pmu_plan::{Plan, Planner, Request, Scope};
use pmu_report::Subject;

use super::Flags;
use crate::flags::EventFlags;
use crate::sys::duplicate_inherited;

pub(super) struct Job {
    pub(super) plan: Plan,
    pub(super) setup: Setup,
    pub(super) subject: Subject,
}

impl Flags {
    pub(super) fn is_attached(&self) -> bool {
        !self.target.pids().is_empty() || !self.target.tids().is_empty()
    }

    pub(super) fn is_metric_only(&self) -> bool {
        self.output.metric_only || self.presets.topdown || self.presets.smi_cost
    }

    fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::default();
        selection.processes = self.target.pids();
        selection.threads = self.target.tids();
        selection.cpus = self.places.cpus()?;
        let is_implied = self.places.cpu.is_some() || self.presets.smi_cost;
        selection.whole_machine = self.target.all_cpus || selection.cpus.is_none() && is_implied;
        selection.by_thread =
            self.target.per_thread && self.places.aggregation() != Aggregation::Cpu;
        selection.has_command = !self.command.words.is_empty();
        Ok(selection)
    }

    fn request(&self, matches: &ArgMatches) -> Result<Request> {
        let mut request = self.events.request(matches)?;
        EventFlags::add_cgroups(&mut request.events, matches, &self.target.cgroup)?;
        let presets = [(self.presets.transaction, "transaction"), (self.presets.smi_cost, "smi")];
        request.metrics.extend(
            presets.iter().filter(|(is_on, _)| *is_on).map(|(_, group)| (*group).to_owned()),
        );
        request.detail = self.presets.detailed;
        request.scope = self.selection()?.scope();
        request.merge = self.places.merge();
        // These layouts have no way to show a verdict.
        let has_no_verdict = self.output.field_separator.is_some()
            || self.output.json_output && self.is_metric_only();
        request.metric_options.thresholds &= !has_no_verdict && !self.presets.topdown;
        request.batch_software = request.scope != Scope::Tasks;
        request.no_multiplex = self.time.no_multiplex;
        Ok(request)
    }

    fn plan(&self, planner: &Planner<'_>, request: &Request) -> Result<Plan> {
        if self.presets.null && request.is_default() && !self.presets.topdown {
            return Ok(Plan::default());
        }
        if !self.presets.topdown {
            return Ok(planner.plan(request)?);
        }
        let level = Some(self.presets.td_level.unwrap_or(1)).filter(|&level| level > 0);
        Ok(planner.plan_topdown_level(request, level)?)
    }

    pub(super) fn job(&self, environment: &Environment, matches: &ArgMatches) -> Result<Job> {
        let (bundles, request) = (self.events.user_bundles()?, self.request(matches)?);
        let planner = environment.planner().with_bundles(&bundles);
        let planner = if self.output.dry_run { planner } else { planner.with_probe(&Trial) };
        let mut plan = self.plan(&planner, &request)?;
        let target = self.selection()?.target(&environment.machine, &request, &plan);
        let subject = self.subject(&target);

        let on_cpus = matches!(target, Target::Cpus(_));
        let aggregation = match self.places.aggregation() {
            Aggregation::Cpu if self.target.percore_show_thread => Aggregation::CpuShowingCore,
            Aggregation::Cpu => Aggregation::Cpu,
            _ if self.target.per_thread => Aggregation::Thread,
            other => other,
        };
        let by_cpu = !matches!(aggregation, Aggregation::Global | Aggregation::Thread);
        ensure!(on_cpus || !by_cpu, "-A and --per-core to --per-node need -a or -C");
        ensure!(
            on_cpus || self.target.cgroup.is_empty() && self.places.for_each_cgroup.is_none(),
            "-G and --for-each-cgroup need -a or -C"
        );
        ensure!(
            aggregation != Aggregation::Thread
                || self.is_attached()
                || target == Target::AllThreads,
            "--per-thread needs -p, -t or -a"
        );
        if let Some(list) = &self.places.for_each_cgroup {
            let cgroups = environment.machine.cgroups()?.select(list)?;
            ensure!(!cgroups.is_empty(), "no cgroup matches '{list}'");
            plan = plan.for_each_cgroup(&cgroups)?;
        }
        let mut setup = Setup::new(target);
        setup.aggregation = aggregation;
        setup.inherit = !self.target.no_inherit;
        setup.scale = !self.output.no_scale;
        setup.affinity = !self.target.no_affinity;
        Ok(Job { plan, setup, subject })
    }

    pub(super) fn command_line(&self) -> Option<String> {
        let words: Vec<_> = self.command.words.iter().map(|word| word.to_string_lossy()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    fn subject(&self, target: &Target) -> Subject {
        let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match target {
            Target::Processes(pids) => Subject::Processes(list(pids)),
            Target::Threads(_) => Subject::Threads(list(&self.target.tids())),
            Target::SessionCommand => Subject::Command(self.command_line().unwrap_or_default()),
            Target::Cpus(Some(_)) if !self.target.all_cpus => {
                Subject::Cpus(self.places.cpu.clone().unwrap_or_default())
            }
            _ => Subject::Machine,
        }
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
