//! Whom to count: the command, the flags that choose tasks or CPUs, and the setup that they mean.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use pmu_counters::{Aggregation, Command, Selection, Setup, Target};
use pmu_plan::{Plan, Request};
use pmu_report::Subject;
use pmu_sysfs::Machine;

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
    /// Count these running processes
    #[arg(short, long, value_name = "PIDS", value_parser = ids)]
    pid: Vec<Ids>,
    /// Count these running threads
    #[arg(short, long, value_name = "TIDS", value_parser = ids)]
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
    pub(crate) per_thread: bool,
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

#[derive(Clone)]
struct Ids(Vec<u32>);

/// A list of ids as people type it, or as `pidof`, `pgrep` and `tr` print it.
fn ids(text: &str) -> Result<Ids, String> {
    let words = text
        .split(|letter: char| letter == ',' || letter.is_whitespace())
        .filter(|word| !word.is_empty());
    let id = |word: &str| match word.parse::<i32>() {
        Ok(id @ 1..) => Ok(id.cast_unsigned()),
        _ => Err(format!("'{word}' is not the id of a process or thread")),
    };
    let ids: Vec<_> = words.map(id).collect::<Result<_, _>>()?;
    if ids.is_empty() { Err("the list is empty".to_owned()) } else { Ok(Ids(ids)) }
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
}

/// All the flags that bear on the target.
pub(crate) struct Aim<'a> {
    pub(crate) command: &'a CommandLine,
    pub(crate) target: &'a TargetFlags,
    pub(crate) places: &'a PlaceFlags,
    /// What is counted makes sense only for the whole machine.
    pub(crate) is_machine_wide: bool,
}

impl Aim<'_> {
    pub(crate) fn is_attached(&self) -> bool {
        !self.target.pids().is_empty() || !self.target.tids().is_empty()
    }

    pub(crate) fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::default();
        selection.processes = self.target.pids();
        selection.threads = self.target.tids();
        selection.cpus = self.places.cpus()?;
        let is_implied = self.places.cpu.is_some() || self.is_machine_wide;
        selection.whole_machine = self.target.all_cpus || selection.cpus.is_none() && is_implied;
        selection.by_thread =
            self.target.per_thread && self.places.aggregation() != Aggregation::Cpu;
        selection.has_command = !self.command.words.is_empty();
        Ok(selection)
    }

    /// `plan` is that of `request`.
    pub(crate) fn job(&self, machine: &Machine, request: &Request, mut plan: Plan) -> Result<Job> {
        let target = self.selection()?.target(machine, request, &plan);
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
            let cgroups = machine.cgroups()?.select(list)?;
            ensure!(!cgroups.is_empty(), "no cgroup matches '{list}'");
            plan = plan.for_each_cgroup(&cgroups)?;
        }
        let mut setup = Setup::new(target);
        setup.aggregation = aggregation;
        setup.inherit = !self.target.no_inherit;
        setup.affinity = !self.target.no_affinity;
        Ok(Job { plan, setup, subject })
    }

    pub(crate) fn command(&self) -> Result<Option<Command>> {
        let command = (!self.command.words.is_empty()).then(|| Command::new(&self.command.words));
        Ok(command.transpose()?.map(Command::inherit_sigpipe))
    }

    /// The words that name the same target to `pmu-cli topdown` or `perf record`, quoted for a shell.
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

    pub(crate) fn command_line(&self) -> Option<String> {
        let words: Vec<_> = self.command.words.iter().map(|word| word.to_string_lossy()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    fn subject(&self, target: &Target) -> Subject {
        match target {
            Target::Processes(pids) => Subject::Processes(comma_list(pids)),
            Target::Threads(_) => Subject::Threads(comma_list(&self.target.tids())),
            Target::SessionCommand => Subject::Command(self.command_line().unwrap_or_default()),
            Target::Cpus(Some(_)) if !self.target.all_cpus => {
                Subject::Cpus(self.places.cpu.clone().unwrap_or_default())
            }
            _ => Subject::Machine,
        }
    }
}

fn comma_list(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}
