//! Counting all of one user's tasks, without the right to count whole CPUs.
//!
//! Each thread needs counters of its own then. Threads that are new since the last read get theirs
//! together, as one batch, and a batch is closed when most of its threads have gone.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use pmu_plan::Plan;
use pmu_sysfs::Machine;

use crate::{Aggregation, Counters, Error, Missing, Place, Readings, Setup, SetupError, Target};

/// Beyond this many, the latest batches are opened again as one.
const MOST_BATCHES: usize = 32;

/// The counters of every task that this user may count, followed from one read to the next.
///
/// A task is counted from the first read after it starts, so one that is gone by then is missed.
/// With the right to count whole CPUs, [`Counters`] on [`Target::Cpus`] miss nothing and cost less.
#[derive(Debug)]
pub struct OwnTasks<'m> {
    machine: &'m Machine,
    plan: Arc<Plan>,
    aggregation: Aggregation,
    /// Each with its threads, and their processes.
    batches: Vec<(Counters<'m>, BTreeMap<u32, u32>)>,
}

impl<'m> OwnTasks<'m> {
    /// Starts counting, by thread, process or name.
    ///
    /// # Errors
    /// If the aggregation is another, or the counters cannot be [opened](Counters::open).
    pub fn open(
        machine: &'m Machine,
        plan: Arc<Plan>,
        aggregation: Aggregation,
    ) -> Result<Self, Error> {
        if !aggregation.is_by_task() || aggregation == Aggregation::Cgroup {
            return Err(SetupError::WrongAggregation.into());
        }
        let mut tasks = Self { machine, plan, aggregation, batches: Vec::new() };
        tasks.follow()?;
        Ok(tasks)
    }

    /// What the tasks that ran have counted since the last read.
    ///
    /// # Errors
    /// If /proc cannot be listed, or counters for new threads cannot be opened.
    pub fn read(&mut self) -> Result<Readings, Error> {
        let (mut parts, mut places) = (Vec::new(), BTreeMap::<Place, Vec<(usize, usize)>>::new());
        for (counters, processes) in &mut self.batches {
            let readings = counters.read();
            let mut has_run = vec![false; readings.places().len()];
            for count in readings
                .counts()
                .iter()
                .filter(|count| readings.plan().first_event(count.row).attr().is_some())
            {
                has_run[count.place] |= count.value.is_ok()
                    || matches!(count.value, Err(Missing::TooFewDescriptors { .. }));
            }
            for (position, place) in
                readings.places().iter().enumerate().filter(|(position, _)| has_run[*position])
            {
                let place = match place {
                    Place::Thread { tid, name } => {
                        current(self.machine, self.aggregation, *tid, processes[tid], name)
                    }
                    other => other.clone(),
                };
                places.entry(place).or_default().push((parts.len(), position));
            }
            parts.push(readings);
        }
        let sources = places
            .values()
            .zip(0..)
            .flat_map(|(sources, place)| sources.iter().map(move |&source| (source, place)));
        let place_of: BTreeMap<_, usize> = sources.collect();
        let mut places: Vec<_> = places.into_keys().collect();
        places.extend(places.is_empty().then_some(Place::Other(crate::Remainder::Rest)));
        let (first, others) = parts.split_first().ok_or(Error::NoSuchTask(std::process::id()))?;
        let readings = Readings::gather(first, others, self.aggregation, places, |part, place| {
            place_of.get(&(part, place)).copied()
        });
        self.follow()?;
        Ok(readings)
    }

    fn follow(&mut self) -> Result<(), Error> {
        let user = rustix::process::geteuid().as_raw();
        let is_own = |pid: &u32| {
            std::fs::metadata(format!("/proc/{pid}")).is_ok_and(|folder| folder.uid() == user)
        };
        let threads_of = |pid: u32| {
            self.machine.threads(pid).unwrap_or_default().into_iter().map(move |tid| (tid, pid))
        };
        let mut new: BTreeMap<u32, u32> =
            self.machine.processes()?.into_iter().filter(is_own).flat_map(threads_of).collect();
        self.batches.retain(|(_, known)| {
            2 * known.keys().filter(|tid| new.contains_key(tid)).count() > known.len()
        });
        if self.batches.len() == MOST_BATCHES {
            self.batches.truncate(1);
        }
        self.batches.iter().flat_map(|(_, known)| known.keys()).for_each(|tid| _ = new.remove(tid));
        if new.is_empty() {
            return Ok(());
        }
        let target = Target::Threads(new.keys().copied().collect());
        let setup =
            Setup { aggregation: Aggregation::Thread, inherit: false, ..Setup::new(target) };
        match Counters::open(self.machine, self.plan.clone(), setup) {
            Err(Error::NoSuchTask(_)) => {}
            opened => {
                let mut counters = opened?;
                counters.enable();
                self.batches.push((counters, new));
            }
        }
        Ok(())
    }
}

/// The place of a thread under the name that it, or its process, has now.
fn current(
    machine: &Machine,
    aggregation: Aggregation,
    tid: u32,
    pid: u32,
    old_name: &str,
) -> Place {
    let name = |id| machine.thread_name(id).unwrap_or_else(|| old_name.to_owned());
    match aggregation {
        Aggregation::Thread => Place::Thread { tid, name: name(tid) },
        Aggregation::Process => Place::Process { pid, name: name(pid) },
        _ => Place::Name(name(pid)),
    }
}
