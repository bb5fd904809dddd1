//! How a task's time divides between the core types of a hybrid CPU.
//!
//! The kernel keeps an event enabled but not running both while it waits for a counter and while its
//! task is on another type of core. Only the first may be scaled away, so the second is measured: a
//! software event that is bound to one CPU, a witness, runs exactly while the task is on that CPU.

use pmu_plan::Plan;

use crate::Missing;
use crate::sys::kernel::Sample;

/// Counters are not read at the same instant, so shares that are equal differ a little.
const TOLERANCE: f64 = 0.005;

/// An event that is opened only for its running time.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    core_type: usize,
    pub(super) cpu: u32,
}

/// What is known of one task's time on one core type, as parts of its whole time.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// The longest that any of its groups ran.
    counted: f64,
    /// The same, had that group got the turns that the plan expects.
    expected: f64,
    /// The sum of the witnesses on its CPUs.
    witnessed: f64,
    share: f64,
}

#[derive(Clone, Default)]
struct Task {
    /// By core type.
    evidence: Vec<Evidence>,
    /// Why a witness could not be opened.
    refusal: Option<Missing>,
    /// Why the shares of this window are unknown.
    doubt: Option<Missing>,
}

#[derive(Default)]
pub(super) struct Residency {
    ids: Vec<u32>,
    tasks: Vec<Task>,
    /// The core type that has no witnesses, and gets the time that the others leave.
    unwatched: usize,
}

impl Residency {
    /// Also returns the witnesses that each task needs.
    pub(super) fn new(plan: &Plan, tasks: &[u32]) -> (Self, Vec<Witness>) {
        let types = plan.core_types();
        let cpus = |core_type: usize| types[core_type].cpus.iter().flat_map(|cpus| cpus.iter());
        let unwatched =
            (0..types.len()).max_by_key(|&core_type| cpus(core_type).count()).unwrap_or(0);
        let watched = (0..types.len()).filter(|&core_type| core_type != unwatched);
        let witnesses = watched
            .flat_map(|core_type| cpus(core_type).map(move |cpu| Witness { core_type, cpu }));
        let blank = Task { evidence: vec![Evidence::default(); types.len()], ..Task::default() };
        (
            Self { ids: tasks.to_vec(), tasks: vec![blank; tasks.len()], unwatched },
            witnesses.collect(),
        )
    }

    pub(super) fn is_needed(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// A command is the only task, whatever its id is in this run.
    fn position(&self, task: Option<u32>) -> usize {
        task.and_then(|task| self.ids.binary_search(&task).ok()).unwrap_or(0)
    }

    fn task(&mut self, task: Option<u32>) -> &mut Task {
        let position = self.position(task);
        &mut self.tasks[position]
    }

    pub(super) fn refuse_witness(&mut self, task: u32, why: Missing) {
        self.task(Some(task)).refusal = Some(why);
    }

    pub(super) fn clear(&mut self) {
        for task in &mut self.tasks {
            task.evidence.fill(Evidence::default());
            task.doubt = task.refusal;
        }
    }

    pub(super) fn observe(
        &mut self,
        task: Option<u32>,
        core_type: usize,
        expected_share: f64,
        times: Sample,
    ) {
        let evidence = &mut self.task(task).evidence[core_type];
        evidence.counted = evidence.counted.max(part(times));
        if expected_share > 0.0 {
            evidence.expected = evidence.expected.max(part(times) / expected_share).min(1.0);
        }
    }

    pub(super) fn observe_witness(
        &mut self,
        task: Option<u32>,
        witness: Witness,
        times: Result<Sample, Missing>,
    ) {
        let task = self.task(task);
        match times {
            Ok(times) => task.evidence[witness.core_type].witnessed += part(times),
            Err(why) => task.doubt = Some(why),
        }
    }

    /// Works out the shares from what has been observed.
    pub(super) fn settle(&mut self) {
        for task in &mut self.tasks {
            let sum = |field: fn(&Evidence) -> f64| task.evidence.iter().map(field).sum::<f64>();
            let (counted, expected, witnessed) =
                (sum(|own| own.counted), sum(|own| own.expected), sum(|own| own.witnessed));
            // Groups that ran all of the time between them need no witness.
            let is_proven = counted >= 1.0 - TOLERANCE;
            let is_blind = task.doubt.is_some();
            task.doubt = task.doubt.filter(|_| !is_proven);
            for (core_type, own) in task.evidence.iter_mut().enumerate() {
                let share = match () {
                    () if is_blind || is_proven && own.counted > 0.0 => 0.0,
                    // An emulated kernel may ignore a witness's CPU. Then only the plan is left to go by.
                    () if witnessed > 1.5 => own.expected / expected.max(1.0),
                    () if core_type != self.unwatched => own.witnessed,
                    () if own.counted == 0.0 && witnessed >= 1.0 - TOLERANCE => 0.0,
                    () => 1.0 - witnessed,
                };
                own.share = share.max(own.counted);
            }
        }
    }

    /// `times` with only the task's time on `core_type` as enabled.
    pub(super) fn correct(
        &self,
        task: Option<u32>,
        core_type: usize,
        times: Sample,
    ) -> Result<Sample, Missing> {
        let task = &self.tasks[self.position(task)];
        task.doubt.filter(|_| times.enabled > 0).map_or(Ok(()), Err)?;
        let enabled = times.enabled as f64 * task.evidence[core_type].share;
        let is_whole = times.running as f64 >= enabled * (1.0 - TOLERANCE);
        Ok(Sample {
            enabled: if is_whole { times.running } else { enabled.round() as u64 },
            ..times
        })
    }
}

fn part(times: Sample) -> f64 {
    if times.enabled == 0 { 0.0 } else { times.running as f64 / times.enabled as f64 }
}
