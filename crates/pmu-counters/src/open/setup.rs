//! What to count on, and how its counters are opened and summed.
//!
//! A plan says which events to count. A `Setup` adds whose they are, so that one plan can be opened on
//! many targets.

use pmu_plan::{Plan, Scope};
use pmu_readings::Site;
use pmu_sysfs::{CpuSet, Machine};

use crate::{Aggregation, Error, Function, SetupError};

/// Descriptors that counters leave for files, commands and connections.
pub(crate) const SPARE_DESCRIPTORS: u64 = 16;

/// What is counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The [`Held`](crate::Held) process with this id, from its `exec` on.
    Command(u32),
    /// The command of a [`Session`](crate::Session), which starts a new process for each run.
    SessionCommand,
    /// The thread that opens the counters.
    CallingThread,
    /// Running processes, with all their threads.
    Processes(Vec<u32>),
    /// Running threads.
    Threads(Vec<u32>),
    /// Every thread that exists.
    AllThreads,
    /// Whatever runs on the listed CPUs, or on all that are online.
    Cpus(Option<CpuSet>),
}

impl Target {
    /// What a [`Request`](crate::Request) for this target must have as its scope.
    pub fn scope(&self) -> Scope {
        match self {
            Self::Cpus(listed) => Scope::Machine(listed.clone()),
            _ => Scope::Tasks,
        }
    }

    pub(crate) fn command(&self) -> Option<u32> {
        match *self {
            Self::Command(pid) => Some(pid),
            _ => None,
        }
    }

    pub(crate) fn is_running_task(&self) -> bool {
        matches!(self, Self::Processes(_) | Self::Threads(_) | Self::AllThreads)
    }

    /// The threads of the target as they are now, sorted.
    pub(crate) fn tasks(&self, machine: &Machine) -> Result<Vec<u32>, Error> {
        let mut tasks = Vec::new();
        match self {
            Self::Command(pid) => tasks.push(*pid),
            Self::SessionCommand => return Err(SetupError::NoCommand.into()),
            Self::CallingThread => tasks.push(crate::sys::this::thread_id()),
            Self::Threads(tids) => tasks.extend(tids),
            Self::Processes(pids) => pids
                .iter()
                .try_for_each(|&pid| machine.threads(pid).map(|tids| tasks.extend(tids)))?,
            Self::AllThreads => tasks.extend(
                machine.processes()?.into_iter().flat_map(|pid| machine.threads(pid)).flatten(),
            ),
            Self::Cpus(_) => {}
        }
        tasks.sort_unstable();
        tasks.dedup();
        Ok(tasks)
    }

    /// The listed ids that are not running. It fails if none of them exists.
    pub(crate) fn absent(&self, machine: &Machine) -> Result<Vec<u32>, Error> {
        let (Self::Processes(ids) | Self::Threads(ids)) = self else { return Ok(Vec::new()) };
        let absent: Vec<_> =
            ids.iter().copied().filter(|&id| !self.is_alive(machine, id)).collect();
        match absent.first() {
            Some(&id)
                if absent.len() == ids.len()
                    && absent.iter().all(|&id| machine.thread_name(id).is_none()) =>
            {
                Err(Error::NoSuchTask(id))
            }
            _ => Ok(absent),
        }
    }

    /// Whether one of the listed ids is running.
    pub(crate) fn is_alive(&self, machine: &Machine, id: u32) -> bool {
        if matches!(self, Self::Processes(_)) {
            machine.is_process_alive(id)
        } else {
            machine.is_alive(id)
        }
    }
}

/// How counters are opened and summed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setup {
    /// What is counted.
    pub target: Target,
    /// The places that get their own counts.
    pub aggregation: Aggregation,
    /// Count the threads and processes that the target starts.
    pub inherit: bool,
    /// Estimate the whole count of an event that was multiplexed.
    pub scale: bool,
    /// Move to a CPU before making many calls about its counters, which spares it interrupts.
    pub affinity: bool,
    /// Give a count that has a [`Shortfall`](crate::Shortfall) a value and a caveat, instead of no
    /// value. Set it only where the caveats are shown with the values.
    pub keep_incomplete: bool,
    /// Count everything once for each cgroup that this list [selects](pmu_sysfs::Cgroups::select), now
    /// or later, by following the CPUs' switches between tasks. That takes no descriptor for a cgroup.
    /// The plan must have no cgroups of its own. See also [`Setup::has_costly_cgroups`].
    pub each_cgroup: Option<String>,
    /// Remember tasks and cgroups for [`Counters::totals`](crate::Counters::totals). Without it, only
    /// intervals have their counts, and memory does not grow with the time.
    pub keep_totals: bool,
    /// With [`Aggregation::Function`], the functions to count inside. The plan's [`Basis`](pmu_plan::Basis)
    /// must be calls. It takes the right to make probes, which usually only root has.
    pub functions: Vec<Function>,
    /// A task has a counter on each CPU, instead of one that follows it.
    pub(crate) is_on_each_cpu: bool,
    /// Nothing is read or switched before the run ends.
    pub(crate) is_read_once: bool,
    /// A command is counted only once the counters are enabled, instead of from its `exec`.
    pub(crate) is_delayed: bool,
    /// Leave a quarter of the descriptors to the program, instead of a few.
    pub(crate) is_guest: bool,
    /// The command that runs while all threads are counted.
    pub(crate) companion: Option<Companion>,
}

/// A command among all threads. It has one place, whatever its id is in each run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Companion {
    pub(crate) first_id: u32,
    pub(crate) id: u32,
    pub(crate) name: String,
}

impl Setup {
    /// One total for the target and its children, scaled.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            aggregation: Aggregation::Global,
            inherit: true,
            scale: true,
            affinity: true,
            keep_incomplete: false,
            each_cgroup: None,
            keep_totals: true,
            functions: Vec::new(),
            is_on_each_cpu: false,
            is_read_once: false,
            is_delayed: false,
            is_guest: false,
            companion: None,
        }
    }

    /// Fails if this makes no sense in itself, or for `plan`.
    pub(crate) fn check(&self, plan: &Plan) -> Result<(), Error> {
        let (on_cpus, is_by_task) =
            (matches!(self.target, Target::Cpus(_)), self.aggregation.follows_tasks());
        let has_cgroups = plan.events().iter().any(|event| event.cgroup.is_some());
        let is_split = self.each_cgroup.is_some();
        let mistake = match () {
            () if self.target == Target::SessionCommand => SetupError::NoCommand,
            () if self.aggregation == Aggregation::Function
                && (self.functions.is_empty() || plan.calls().is_none()) =>
            {
                SetupError::NoFunctions
            }
            () if !on_cpus
                && (has_cgroups || is_split || self.aggregation == Aggregation::Cgroup) =>
            {
                SetupError::CgroupsOnTasks
            }
            () if is_by_task && (has_cgroups || is_split) || has_cgroups && is_split => {
                SetupError::SplitTwice
            }
            () if !on_cpus && !is_by_task && self.aggregation != Aggregation::Global => {
                SetupError::WrongAggregation
            }
            () => return self.check_scope(plan),
        };
        Err(mistake.into())
    }

    fn check_scope(&self, plan: &Plan) -> Result<(), Error> {
        let needed =
            if self.aggregation.follows_tasks() { Scope::Tasks } else { self.target.scope() };
        // CPUs that are listed without `-a` are planned as threads that may not fill their cores.
        let is_same = |planned: &Scope| {
            *planned == needed
                || planned.listed_cpus().is_some_and(|cpus| Some(cpus) == needed.listed_cpus())
        };
        match plan.required_scope().filter(|planned| !is_same(planned)) {
            Some(planned) => Err(Error::WrongScope { planned: planned.clone(), needed }),
            None => Ok(()),
        }
    }

    /// Whether the target is a command, with all that it does from its `exec` on.
    pub(crate) fn counts_from_exec(&self) -> bool {
        self.target.command().is_some() && !self.is_delayed
    }

    /// The id that the task of a site has in this run.
    pub(crate) fn current_id(&self, task: u32) -> u32 {
        let companion = self.companion.as_ref().filter(|companion| companion.first_id == task);
        self.target.command().or(companion.map(|companion| companion.id)).unwrap_or(task)
    }

    /// Whether a counter at `site` follows children. This process's own children are commands, which
    /// have their own counters.
    pub(crate) fn inherits_at(&self, site: Site) -> bool {
        let is_parent = |task| self.companion.is_some() && task == std::process::id();
        self.inherit && site.task.is_some_and(|task| !is_parent(task))
    }

    /// Counters take no descriptor with this number or a higher one.
    pub(crate) fn descriptor_ceiling(&self) -> u64 {
        let limit = crate::sys::limits::descriptors();
        limit - if self.is_guest { limit / 4 } else { (limit / 4).min(SPARE_DESCRIPTORS) }
    }
}
