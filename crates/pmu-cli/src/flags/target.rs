//! Whom to count: the command, the flags that choose tasks or CPUs, and the setup that they mean.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use pmu_counters::{Aggregation, Command, Ranking, Selection, Setup, Target};
use pmu_plan::{Plan, Request, Scope};
use pmu_report::Subject;
use pmu_sysfs::Machine;

use super::ids::{self, Ids};
use super::places::PlaceFlags;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct CommandLine {
    /// The command and its arguments
    #[arg(id = "command", trailing_var_arg = true, value_name = "COMMAND", value_hint = clap::ValueHint::CommandWithArguments)]
    pub(crate) words: Vec<OsString>,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Where to count")]
pub(crate) struct TargetFlags {
    /// Count on every CPU
    #[arg(short, long)]
    pub(crate) all_cpus: bool,
    /// Count these running processes, given by their ids or names
    #[arg(short, long, value_name = "PIDS", value_parser = ids::processes)]
    pid: Vec<Ids>,
    /// Count these running threads
    #[arg(short, long, value_name = "TIDS", value_parser = ids::threads)]
    tid: Vec<Ids>,
    /// Count the events before this in these cgroups, by position
    #[arg(short = 'G', long, value_name = "CGROUPS", conflicts_with = "for_each_cgroup")]
    pub(crate) cgroup: Vec<String>,
    /// Do not count the threads and processes that the target starts
    #[arg(short = 'i', long, overrides_with = "inherit")]
    pub(crate) no_inherit: bool,
    #[arg(long, hide = true)]
    inherit: bool,
    /// Show each thread on its own
    #[arg(long)]
    per_thread: bool,
    /// Show each process on its own
    #[arg(long, conflicts_with = "per_thread")]
    per_process: bool,
    /// Sum the processes of each name
    #[arg(long, conflicts_with_all = ["per_thread", "per_process"])]
    per_name: bool,
    #[command(flatten)]
    order: OrderFlags,
    /// With -A, show a core's sum of a percore event for each of its CPUs
    #[arg(long)]
    pub(crate) percore_show_thread: bool,
    /// Move to each CPU to handle its counters, which spares it interrupts (the default)
    #[arg(long)]
    affinity: bool,
    /// Do not move between CPUs
    #[arg(long, overrides_with = "affinity")]
    pub(crate) no_affinity: bool,
}

/// The order of tasks.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct OrderFlags {
    /// Put tasks in the order of this event or metric [default: the first of -e, or else CPU time]
    #[arg(long, value_name = "NAME")]
    pub(crate) sort: Option<String>,
    /// Show only the N largest tasks, and a row for the rest
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) top: Option<u32>,
}

impl OrderFlags {
    pub(crate) fn is_given(&self) -> bool {
        self.sort.is_some() || self.top.is_some()
    }

    /// `plan` is that of `request`.
    pub(crate) fn ranking(&self, request: &Request, plan: &Plan) -> Result<Ranking> {
        let ranking = self.ranking_or(plan, None)?;
        Ok(if request.events.is_empty() { ranking.or_by_time(plan) } else { ranking })
    }

    /// `usual` names what tasks are sorted by unless `--sort` does.
    pub(crate) fn ranking_or(&self, plan: &Plan, usual: Option<&str>) -> Result<Ranking> {
        Ranking::new(plan, self.sort.as_deref().or(usual), self.top.map(|most| most as usize))
            .context("--sort")
    }
}

impl TargetFlags {
    pub(crate) fn pids(&self) -> Vec<u32> {
        self.pid.iter().flat_map(|ids| &ids.0).copied().collect()
    }

    pub(crate) fn tids(&self) -> Vec<u32> {
        self.tid.iter().flat_map(|ids| &ids.0).copied().collect()
    }
}

/// A plan, and how to open it.
pub(crate) struct Job {
    pub(crate) plan: Plan,
    pub(crate) setup: Setup,
    pub(crate) subject: Subject,
    pub(crate) ranking: Ranking,
}

/// All the flags that bear on the target.
pub(crate) struct Aim<'a> {
    pub(crate) command: &'a CommandLine,
    pub(crate) target: &'a TargetFlags,
    pub(crate) places: &'a PlaceFlags,
    /// What is counted makes sense only for the whole machine.
    pub(crate) is_machine_wide: bool,
    /// It is counted only inside functions.
    pub(crate) is_by_function: bool,
}

impl Aim<'_> {
    pub(crate) fn is_attached(&self) -> bool {
        !self.target.pids().is_empty() || !self.target.tids().is_empty()
    }

    pub(crate) fn aggregation(&self) -> Aggregation {
        if self.is_by_function { Aggregation::Function } else { self.places_asked_for() }
    }

    fn places_asked_for(&self) -> Aggregation {
        match self.places.aggregation() {
            _ if self.target.per_process => Aggregation::Process,
            _ if self.target.per_name => Aggregation::Name,
            Aggregation::Cpu if self.target.percore_show_thread => Aggregation::CpuShowingCore,
            Aggregation::Cpu => Aggregation::Cpu,
            _ if self.target.per_thread => Aggregation::Thread,
            other => other,
        }
    }

    /// Whether software events are best read in groups, as they are on CPUs.
    pub(crate) fn batches_software(&self) -> Result<bool> {
        Ok(self.selection()?.scope() != Scope::Tasks || self.aggregation().follows_tasks())
    }

    pub(crate) fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::default();
        selection.processes = self.target.pids();
        selection.threads = self.target.tids();
        selection.cpus = self.places.cpus()?;
        let is_implied = self.places.cpu.is_some() || self.is_machine_wide;
        selection.whole_machine = self.target.all_cpus || selection.cpus.is_none() && is_implied;
        selection.by_task = self.aggregation().follows_tasks();
        selection.has_command = !self.command.words.is_empty();
        Ok(selection)
    }

    /// `plan` is that of `request`.
    pub(crate) fn job(&self, machine: &Machine, request: &Request, mut plan: Plan) -> Result<Job> {
        let target = self.selection()?.target(machine, request, &plan);
        let subject = self.subject(&target);

        let on_cpus = matches!(target, Target::Cpus(_));
        let aggregation = self.aggregation();
        let has_cgroups = !self.target.cgroup.is_empty() || self.places.for_each_cgroup.is_some();
        if self.is_by_function {
            ensure!(
                !has_cgroups
                    && self.places_asked_for() == Aggregation::Global
                    && !self.target.order.is_given(),
                "--function does not go with -A, --per-*, --sort, --top or cgroups"
            );
        } else if aggregation.is_by_task() {
            ensure!(
                !has_cgroups,
                "--per-thread, --per-process and --per-name do not go with -G or --for-each-cgroup"
            );
            ensure!(
                aggregation == Aggregation::Thread
                    || self.places.aggregation() == Aggregation::Global,
                "--per-process and --per-name do not go with -A, or --per-core to --per-node"
            );
        } else {
            ensure!(
                on_cpus || aggregation == Aggregation::Global,
                "-A and --per-core to --per-node need -a or -C"
            );
            ensure!(on_cpus || !has_cgroups, "-G and --for-each-cgroup need -a or -C");
            ensure!(
                !self.target.order.is_given(),
                "--sort and --top need --per-thread, --per-process or --per-name"
            );
        }
        let ranking = self.target.order.ranking(request, &plan)?;
        let mut setup = Setup::new(target);
        setup.aggregation = aggregation;
        setup.inherit = !self.target.no_inherit;
        setup.affinity = !self.target.no_affinity;
        match &self.places.for_each_cgroup {
            None => {}
            Some(list) if self.places.bpf_counters => setup.each_cgroup = Some(list.clone()),
            Some(list) => {
                let hierarchy = machine.cgroups()?;
                let cgroups = hierarchy.select(list)?;
                ensure!(!cgroups.is_empty(), "no cgroup matches '{list}'");
                let exists = |name: &String| hierarchy.id(name).is_some();
                if setup.has_costly_cgroups(machine, &plan, cgroups.len())
                    && cgroups.iter().any(exists)
                {
                    setup.each_cgroup = Some(list.clone());
                } else {
                    plan = plan.for_each_cgroup(&cgroups)?;
                }
            }
        }
        Ok(Job { plan, setup, subject, ranking })
    }

    /// The words that name the same target to `pmu-cli topdown` or `pmu-cli profile`, quoted for a shell.
    pub(crate) fn words(&self) -> String {
        let list = |flag: &str, ids: Vec<u32>| {
            (!ids.is_empty()).then(|| format!("{flag} {}", comma_list(&ids)))
        };
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let mut words: Vec<_> = [list("-p", self.target.pids()), list("-t", self.target.tids())]
            .into_iter()
            .flatten()
            .collect();
        words.extend(self.places.cpu.as_deref().map(|cpus| format!("-C {}", quoted(cpus))));
        if self.target.all_cpus || words.is_empty() && self.command.words.is_empty() {
            words.push("-a".to_owned());
        }
        words.extend(self.command.words.first().map(|_| "--".to_owned()));
        words.extend(self.command.words.iter().map(|word| quoted(&word.to_string_lossy())));
        words.join(" ")
    }

    fn subject(&self, target: &Target) -> Subject {
        match target {
            Target::Threads(_) => Subject::Threads(comma_list(&self.target.tids())),
            Target::Cpus(Some(_)) if self.target.all_cpus => Subject::Machine,
            Target::Cpus(Some(_)) => Subject::Cpus(self.places.cpu.clone().unwrap_or_default()),
            _ => self.command.subject(target),
        }
    }
}

impl CommandLine {
    pub(crate) fn command(&self) -> Result<Option<Command>> {
        let command = (!self.words.is_empty()).then(|| Command::new(&self.words));
        Ok(command.transpose()?.map(Command::inherit_sigpipe))
    }

    pub(crate) fn line(&self) -> Option<String> {
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    /// What a title calls `target`, which may be this command.
    pub(crate) fn subject(&self, target: &Target) -> Subject {
        match target {
            Target::Processes(pids) => Subject::Processes(comma_list(pids)),
            Target::Threads(tids) => Subject::Threads(comma_list(tids)),
            Target::SessionCommand => Subject::Command(self.line().unwrap_or_default()),
            Target::Cpus(Some(cpus)) => Subject::Cpus(cpus.to_string()),
            _ => Subject::Machine,
        }
    }
}

fn comma_list(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}
