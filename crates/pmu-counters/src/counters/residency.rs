//! How a task's time divides between the core types of a hybrid CPU.
//!
//! The kernel keeps an event enabled but not running both while it waits for a counter and while its
//! task is on another type of core. Only the first may be scaled away, so the second must be known.

use pmu_plan::{Attr, Plan};

use super::Absence;
use crate::kernel::Sample;

const DUMMY: u64 = 9;
/// Counters are not switched at the same instant, so shares that are equal differ a little.
const TOLERANCE: f64 = 0.005;

/// An event that is opened only for its running time.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    core_type: usize,
    /// A software event on this one CPU, or else cycles on a PMU that has nothing else to count.
    pub(super) cpu: Option<u32>,
}

impl Witness {
    pub(super) fn attr(self, plan: &Plan) -> Attr {
        let mut attr = match self.cpu {
            Some(_) => Attr::new(Attr::SOFTWARE, DUMMY),
            None => Attr::new(
                Attr::HARDWARE,
                u64::from(plan.core_types()[self.core_type].type_id) << 32,
            ),
        };
        (attr.exclude.kernel, attr.exclude.hv) = (true, true);
        attr
    }
}

/// What is known of one task's time on one core type, as parts of its whole time.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// From the running times of its groups and the turns that they were expected to get.
    estimate: f64,
    /// From witnesses on each of its CPUs.
    witnessed: Option<f64>,
    share: f64,
}

#[derive(Default)]
pub(super) struct Residency {
    tasks: Vec<u32>,
    /// By core type.
    is_multiplexed: Vec<bool>,
    /// By task, and then by core type.
    evidence: Vec<Evidence>,
}

impl Residency {
    /// Also returns the witnesses that each task needs, beside groups with these absences.
    pub(super) fn new(
        plan: &Plan,
        tasks: &[u32],
        groups: impl Iterator<Item = Absence>,
    ) -> (Self, Vec<Witness>) {
        let types = plan.core_types();
        let (mut is_used, mut is_multiplexed) =
            (vec![false; types.len()], vec![false; types.len()]);
        for absence in groups {
            if let Absence::OnHybrid { core_type, expected_share } = absence {
                is_used[core_type] = true;
                is_multiplexed[core_type] |= expected_share < 1.0;
            }
        }
        if !is_used.contains(&true) {
            return Default::default();
        }
        let unused = (0..types.len()).filter(|&core_type| !is_used[core_type]);
        let mut witnesses: Vec<_> =
            unused.map(|core_type| Witness { core_type, cpu: None }).collect();
        // One multiplexed type gets the time that the others leave. Each further one needs watching.
        let cpus = |core_type: usize| types[core_type].cpus.iter().flat_map(|cpus| cpus.iter());
        let mut watched: Vec<_> =
            (0..types.len()).filter(|&core_type| is_multiplexed[core_type]).collect();
        watched.sort_by_key(|&core_type| cpus(core_type).count());
        watched.pop();
        witnesses.extend(watched.into_iter().flat_map(|core_type| {
            cpus(core_type).map(move |cpu| Witness { core_type, cpu: Some(cpu) })
        }));
        let evidence = vec![Evidence::default(); tasks.len() * types.len()];
        (Self { tasks: tasks.to_vec(), is_multiplexed, evidence }, witnesses)
    }

    pub(super) fn is_needed(&self) -> bool {
        !self.evidence.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.evidence.fill(Evidence::default());
    }

    /// A command is the only task, whatever its id is in this run.
    fn position(&self, task: Option<u32>, core_type: usize) -> usize {
        task.and_then(|task| self.tasks.binary_search(&task).ok()).unwrap_or(0)
            * self.is_multiplexed.len()
            + core_type
    }

    pub(super) fn observe(
        &mut self,
        task: Option<u32>,
        core_type: usize,
        expected_share: f64,
        times: Sample,
    ) {
        let position = self.position(task, core_type);
        let estimate = &mut self.evidence[position].estimate;
        *estimate =
            estimate.max(part(times) / if expected_share > 0.0 { expected_share } else { 1.0 });
    }

    pub(super) fn observe_witness(&mut self, task: Option<u32>, witness: Witness, times: Sample) {
        let position = self.position(task, witness.core_type);
        match witness.cpu {
            Some(_) => *self.evidence[position].witnessed.get_or_insert(0.0) += part(times),
            None => self.observe(task, witness.core_type, 1.0, times),
        }
    }

    pub(super) fn settle(&mut self) {
        for task in self.evidence.chunks_mut(self.is_multiplexed.len()) {
            let known = |evidence: &Evidence, is_multiplexed: bool| {
                // A task cannot be on some CPUs for longer than it ran.
                evidence
                    .witnessed
                    .filter(|&part| part <= 1.0 + TOLERANCE)
                    .or((!is_multiplexed).then_some(evidence.estimate))
            };
            let (mut accounted, mut estimated) = (0.0, 0.0);
            for (evidence, &is_multiplexed) in task.iter().zip(&self.is_multiplexed) {
                match known(evidence, is_multiplexed) {
                    Some(part) => accounted += part,
                    None => estimated += evidence.estimate,
                }
            }
            // Time that nothing explains was lost to somebody else's events.
            let stretch =
                if estimated == 0.0 && accounted > 0.0 && !self.is_multiplexed.contains(&true) {
                    1.0 / accounted
                } else {
                    1.0
                };
            let (left, unknown) = (
                (1.0 - accounted).max(0.0),
                self.is_multiplexed.iter().filter(|&&is| is).count() as f64,
            );
            for (evidence, &is_multiplexed) in task.iter_mut().zip(&self.is_multiplexed) {
                evidence.share = match known(evidence, is_multiplexed) {
                    Some(_) if accounted == 0.0 && estimated == 0.0 && unknown == 0.0 => 1.0,
                    Some(part) => part * stretch,
                    None if estimated > 0.0 => left * evidence.estimate / estimated,
                    None => left / unknown,
                };
            }
        }
    }

    /// `times` with only the task's time on `core_type` as enabled.
    pub(super) fn correct(&self, task: Option<u32>, core_type: usize, times: Sample) -> Sample {
        let enabled = times.enabled as f64 * self.evidence[self.position(task, core_type)].share;
        let is_whole = times.running as f64 >= enabled * (1.0 - TOLERANCE);
        Sample { enabled: if is_whole { times.running } else { enabled.round() as u64 }, ..times }
    }
}

fn part(times: Sample) -> f64 {
    if times.enabled == 0 { 0.0 } else { times.running as f64 / times.enabled as f64 }
}
