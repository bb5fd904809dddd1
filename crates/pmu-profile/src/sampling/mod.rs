//! Adding samples up by instruction, while they are taken.
//!
//! A sample's address means something only in its process, and only at its time. So it is turned at once
//! into a position in an object, and memory grows with the instructions that are hit, not with the samples.

pub(crate) mod objects;
mod processes;
mod threads;

use pmu_counters::{Activity, Mode, Sink, Target, Task};
use pmu_plan::{EventId, Plan};
use pmu_sysfs::Machine;
use rustc_hash::FxHashMap;

use self::objects::{ObjectId, Objects};
use self::processes::Processes;
use self::threads::Threads;
use crate::By;

/// Some samples of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Weight {
    pub(crate) samples: u64,
    /// The sum of their periods.
    pub(crate) sum: f64,
    /// The variance of that sum. A sample with a period of 1 is certain, and adds none.
    pub(crate) variance: f64,
}

impl Weight {
    pub(crate) fn of(period: u64) -> Self {
        let sum = period as f64;
        Self { samples: 1, sum, variance: sum * (sum - 1.0).max(0.0) }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.sum += other.sum;
        self.variance += other.variance;
    }
}

/// Where samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Spot {
    /// At an offset in a file, or else at an address.
    Code(ObjectId, u64),
    /// In the thread at this position.
    Thread(usize),
}

/// What a weight is of: the event with this id or, after those, the time on one type of core.
pub(crate) type Channel = u32;

pub(crate) struct Tally {
    by: By,
    clock: EventId,
    /// By CPU, the channel of its type of core, if there are several.
    core_types: FxHashMap<u32, Channel>,
    processes: Processes,
    pub(crate) objects: Objects,
    pub(crate) threads: Threads,
    pub(crate) weights: FxHashMap<(Spot, Channel), Weight>,
}

impl Tally {
    /// Looks at the tasks of `target` that exist.
    pub(crate) fn new(plan: &Plan, clock: EventId, target: &Target, by: By) -> Self {
        let types = plan.core_types().iter().zip(plan.events().len() as Channel..);
        let cpus = types.flat_map(|(core, channel)| {
            core.cpus.iter().flat_map(|cpus| cpus.iter()).map(move |cpu| (cpu, channel))
        });
        let mut tally = Self {
            by,
            clock,
            core_types: cpus.collect(),
            processes: Processes::default(),
            objects: Objects::new(),
            threads: Threads::default(),
            weights: FxHashMap::default(),
        };
        let machine = Machine::host();
        let pids = match target {
            Target::Command(_) => Vec::new(),
            Target::Processes(ids) | Target::Threads(ids) => {
                ids.iter().filter_map(|&id| machine.process_of(id)).collect()
            }
            Target::CallingThread => vec![std::process::id()],
            _ => machine.processes().unwrap_or_default(),
        };
        for pid in pids {
            match by {
                By::Thread => tally.threads.survey(&machine, pid),
                _ => tally.processes.survey(&machine, pid, &mut tally.objects),
            }
        }
        tally
    }

    fn spot(&mut self, task: Task, mode: Mode, address: u64) -> Spot {
        let (object, place) = match mode {
            _ if self.by == By::Thread => return Spot::Thread(self.threads.position(task)),
            Mode::Kernel if task.pid == 0 => (ObjectId::IDLE, address),
            Mode::Kernel => (ObjectId::KERNEL, address),
            Mode::User => self
                .processes
                .find(task.pid, address, &mut self.objects)
                .unwrap_or((ObjectId::UNKNOWN, 0)),
            Mode::Other => (ObjectId::GUEST, 0),
        };
        self.objects.was_sampled(object);
        Spot::Code(object, place)
    }
}

impl Sink for Tally {
    fn take(&mut self, activity: Activity<'_>) {
        match activity {
            Activity::Sample { event, cpu, task, mode, address, period } => {
                let spot = self.spot(task, mode, address);
                let core_type = self.core_types.get(&cpu).filter(|_| event == self.clock);
                for channel in [event.0 as Channel].into_iter().chain(core_type.copied()) {
                    self.weights.entry((spot, channel)).or_default().add(Weight::of(period));
                }
            }
            other if self.by == By::Thread => self.threads.take(&other),
            other => self.processes.take(other, &mut self.objects),
        }
    }
}
