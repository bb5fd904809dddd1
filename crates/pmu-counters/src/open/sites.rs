//! Where each event of a plan is opened: on which threads or CPUs of the target.
//!
//! A PMU may cover only some CPUs, as on a hybrid CPU, or be read from one CPU for many, as uncore PMUs are.

use std::collections::BTreeMap;

use pmu_plan::{Event, Plan};
use pmu_readings::{Place, Site, Topology};
use pmu_sysfs::{CpuSet, Level, Machine, PmuKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::setup::Companion;
use super::topology::read_topology;
use crate::{Aggregation, Error, Setup, Target};

/// The tasks or CPUs of a target, fixed at one moment.
pub(crate) struct Sites<'m> {
    machine: &'m Machine,
    pub(crate) tasks: Vec<u32>,
    /// The CPUs, if the target is CPUs.
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) companion: Option<Companion>,
    is_whole_machine: bool,
    is_on_each_cpu: bool,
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
            is_on_each_cpu: setup.is_on_each_cpu,
            known: FxHashMap::default(),
        })
    }

    /// The places of the readings, given where each event is opened.
    pub(crate) fn topology(
        &self,
        plan: &Plan,
        aggregation: Aggregation,
        sites: &[Vec<Site>],
    ) -> Result<Topology, Error> {
        let mut kinds = vec![aggregation];
        kinds.extend(plan.events().iter().any(|event| event.percore).then_some(Aggregation::Core));
        let counted: CpuSet = sites.iter().flatten().filter_map(|site| site.cpu).collect();
        let chosen = self.cpus.clone().unwrap_or_default();
        // The chosen CPUs come first, since the first shows what belongs to none.
        let cpus = chosen.iter().chain(counted.iter().filter(|&cpu| !chosen.contains(cpu)));
        let is_by_cpu = aggregation != Aggregation::Global && !aggregation.is_by_task();
        let mut topology = read_topology(self.machine, cpus.filter(|_| is_by_cpu), &kinds)?;
        let mut places = BTreeMap::<(u32, Place), Vec<u32>>::new();
        for &tid in self.tasks.iter().filter(|_| aggregation.is_by_task()) {
            let id = if aggregation == Aggregation::Thread {
                tid
            } else {
                self.machine.process_of(tid).unwrap_or(tid)
            };
            // A command has this program's name until it is released.
            let command = self.companion.as_ref().filter(|command| command.first_id == id);
            let name = command
                .map(|command| command.name.clone())
                .or_else(|| self.machine.thread_name(id));
            let name = name.unwrap_or_else(|| "unknown".to_owned());
            let key = match aggregation {
                Aggregation::Thread => (tid, Place::Thread { tid, name }),
                Aggregation::Process => (id, Place::Process { pid: id, name }),
                _ => (0, Place::Name(name)),
            };
            places.entry(key).or_default().push(tid);
        }
        places.into_iter().for_each(|((_, place), tids)| topology.add_tasks(place, tids));
        Ok(topology)
    }

    /// Where `event` is opened.
    pub(crate) fn of(&mut self, event: &Event) -> Result<Vec<Site>, Error> {
        let is_uncore = event.pmu.kind == PmuKind::Uncore;
        if self.cpus.is_none() && !is_uncore {
            let all = self.is_on_each_cpu.then(|| self.machine.online_cpus()).transpose()?;
            let cpus = match event.cpus.as_ref().or(all) {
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
