//! What to count on, and so where each event is opened.

use pmu_plan::{Event, Scope};
use pmu_sysfs::{CpuSet, Level, Machine, PmuKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::Site;
use crate::{Aggregation, Error};

/// Descriptors that counters leave for files, commands and connections.
pub(crate) const SPARE_DESCRIPTORS: u64 = 16;

/// What is counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The [`Held`](crate::Held) process with this id, from its `exec` on.
    Command(u32),
    /// The same, but only once the counters are enabled.
    DelayedCommand(u32),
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
            Self::Command(pid) | Self::DelayedCommand(pid) => Some(pid),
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
            Self::Command(pid) | Self::DelayedCommand(pid) => tasks.push(*pid),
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
            is_guest: false,
            companion: None,
        }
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

/// The tasks or CPUs of a target, fixed at one moment.
pub(crate) struct Sites<'m> {
    machine: &'m Machine,
    pub(crate) tasks: Vec<u32>,
    /// The CPUs, if the target is CPUs.
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) companion: Option<Companion>,
    is_whole_machine: bool,
    /// By a PMU's own CPUs and whether the event is per package.
    known: FxHashMap<(Option<CpuSet>, bool, bool), CpuSet>,
}

impl<'m> Sites<'m> {
    pub(crate) fn new(machine: &'m Machine, setup: &Setup) -> Result<Self, Error> {
        let target = &setup.target;
        let cpus = match target {
            Target::Cpus(None) => Some(machine.online_cpus()?.clone()),
            Target::Cpus(Some(listed)) => {
                match (listed.intersection(machine.online_cpus()?), machine.online_cpus()?) {
                    (cpus, online) if cpus.is_empty() => {
                        return Err(Error::NoOnlineCpu {
                            listed: listed.clone(),
                            online: online.clone(),
                        });
                    }
                    (cpus, _) => Some(cpus),
                }
            }
            _ => None,
        };
        let is_whole_machine = !matches!(target, Target::Cpus(Some(_)));
        Ok(Self {
            machine,
            tasks: target.tasks(machine)?,
            cpus,
            companion: setup.companion.clone(),
            is_whole_machine,
            known: FxHashMap::default(),
        })
    }

    /// Where `event` is opened.
    pub(crate) fn of(&mut self, event: &Event) -> Result<Vec<Site>, Error> {
        let is_uncore = event.pmu.kind == PmuKind::Uncore;
        if self.cpus.is_none() && !is_uncore {
            let cpus = match &event.cpus {
                Some(listed) => {
                    let own = event.pmu.cpus.as_ref().unwrap_or(self.machine.online_cpus()?);
                    listed.intersection(own).iter().map(Some).collect()
                }
                None if event.pmu.cpus.as_ref().is_some_and(CpuSet::is_empty) => Vec::new(),
                None => vec![None],
            };
            return Ok(self
                .tasks
                .iter()
                .flat_map(|&task| cpus.iter().map(move |&cpu| Site { cpu, task: Some(task) }))
                .collect());
        }
        let key = (event.pmu.cpus.clone(), is_uncore, event.per_pkg);
        if !self.known.contains_key(&key) {
            self.known.insert(key.clone(), self.cpus_of(event)?);
        }
        let cpus = match (&event.cpus, &event.pmu.cpus) {
            (Some(listed), Some(_)) if is_uncore => self.readers(listed, &self.known[&key])?,
            (Some(listed), _) => listed.intersection(&self.known[&key]),
            (None, _) => self.known[&key].clone(),
        };
        Ok(cpus.iter().map(|cpu| Site { cpu: Some(cpu), task: None }).collect())
    }

    fn cpus_of(&self, event: &Event) -> Result<CpuSet, Error> {
        let chosen = self.cpus.as_ref().map_or_else(|| self.machine.online_cpus(), Ok)?;
        let cpus = match &event.pmu.cpus {
            Some(own) if event.pmu.kind != PmuKind::Uncore => own.intersection(chosen),
            Some(own) if self.is_whole_machine => own.clone(),
            Some(own) => self.readers(chosen, own)?,
            None => chosen.clone(),
        };
        if !event.per_pkg || cpus.len() < 2 {
            return Ok(cpus);
        }
        let (mut dies, mut first_of_each) = (FxHashSet::default(), Vec::new());
        for cpu in cpus.iter() {
            let id = |level| self.machine.topology_id(cpu, level);
            first_of_each
                .extend(dies.insert((id(Level::Package)?, id(Level::Die)?)).then_some(cpu));
        }
        Ok(first_of_each.into_iter().collect())
    }

    /// The CPUs of an uncore PMU's `mask` that read the counters of the `chosen` CPUs, each once.
    fn readers(&self, chosen: &CpuSet, mask: &CpuSet) -> Result<CpuSet, Error> {
        let mut readers = Vec::new();
        for cpu in chosen.iter() {
            let unit = |level| self.machine.siblings(cpu, level);
            let last_cache =
                || Ok(self.machine.cache(cpu, None)?.map(|cache| cache.cpus).unwrap_or_default());
            let outwards: [&dyn Fn() -> Result<CpuSet, pmu_sysfs::Error>; 6] = [
                &|| Ok(CpuSet::from_iter([cpu])),
                &|| unit(Level::Core),
                &|| unit(Level::Cluster),
                &last_cache,
                &|| unit(Level::Die),
                &|| unit(Level::Package),
            ];
            let mut found =
                outwards.iter().map(|unit| unit().map(|cpus| cpus.intersection(mask).first()));
            readers.extend(found.find_map(Result::transpose).transpose()?);
        }
        Ok(readers.into_iter().collect())
    }
}
