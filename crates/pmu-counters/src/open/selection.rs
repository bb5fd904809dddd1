//! Choosing a target as `perf stat` does from `-p`, `-t`, `-a`, `-C` and its command.

use pmu_plan::{Event, Plan, Request, Scope, Source, Tool};
use pmu_sysfs::{CpuSet, Machine, PmuKind};

use crate::Target;

/// What a user asked to count. Tasks take the place of CPUs, and with nothing chosen the target is
/// the command, or the whole machine if there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// `-p`.
    pub processes: Vec<u32>,
    /// `-t`.
    pub threads: Vec<u32>,
    /// `-C`.
    pub cpus: Option<CpuSet>,
    /// `-a`.
    pub whole_machine: bool,
    /// The counts are to be split among threads, processes or names.
    pub by_task: bool,
    /// There is a command to run.
    pub has_command: bool,
}

impl Selection {
    fn is_machine_wide(&self) -> bool {
        self.whole_machine || !self.has_command
    }

    /// The scope to plan for.
    pub fn scope(&self) -> Scope {
        match &self.cpus {
            _ if !self.processes.is_empty() || !self.threads.is_empty() => Scope::Tasks,
            _ if self.by_task => Scope::Tasks,
            Some(cpus) if !self.whole_machine => Scope::Cpus(cpus.clone()),
            None if !self.is_machine_wide() => Scope::Tasks,
            cpus => Scope::Machine(cpus.clone()),
        }
    }

    /// The target of `plan`, which was made from `request`. Events that are all uncore count CPUs even
    /// for a command.
    pub fn target(&self, machine: &Machine, request: &Request, plan: &Plan) -> Target {
        let is_uncore = |event: &Event| event.pmu.kind == PmuKind::Uncore;
        let mut others = plan.events().iter().filter(|event| !is_uncore(event));
        let only_uncore = !request.events.is_empty()
            && plan.events().iter().any(is_uncore)
            && others.all(|event| event.source == Source::Tool(Tool::Duration));
        // A process that does not exist is kept, so that opening says so.
        let threads_of = |&pid: &u32| {
            machine.threads(pid).ok().filter(|tids| !tids.is_empty()).unwrap_or(vec![pid])
        };
        match self.scope() {
            Scope::Tasks if !self.threads.is_empty() => Target::Threads(
                self.threads
                    .iter()
                    .copied()
                    .chain(self.processes.iter().flat_map(threads_of))
                    .collect(),
            ),
            Scope::Tasks if !self.processes.is_empty() => Target::Processes(self.processes.clone()),
            Scope::Tasks if self.cpus.is_some() => Target::Cpus(self.cpus.clone()),
            Scope::Tasks if self.is_machine_wide() => Target::AllThreads,
            Scope::Tasks if !only_uncore => Target::SessionCommand,
            scope => Target::Cpus(scope.listed_cpus().cloned()),
        }
    }
}
