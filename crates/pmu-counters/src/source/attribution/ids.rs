//! Telling groups' samples apart on kernels that give them the wrong ids.
//!
//! On many kernels since Linux 6.3, all samples of one context switch have the id of the first event
//! that took one, even another program's. On such a kernel, groups are sampled with the id of each member
//! beside its count, which is always right, and the samples are put in their usual form here.

use std::os::fd::AsFd;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::io::Result;

use crate::open::negotiate::{Where, open_counter};
use crate::ring::feeds::Feeds;
use crate::ring::record::{Record, peek};
use crate::sys::kernel::{Sampling, Site, Start, Writes};
use crate::sys::perf::Linux;

/// Whether this kernel is such a one, which is tried with two events of this thread.
pub(super) fn are_shared(switch: &pmu_plan::Attr) -> bool {
    let site = Site::task(crate::sys::this::thread_id());
    let open =
        |attr, writes| open_counter(&Linux, attr, Where::alone(site, Start::Now, writes), None);
    let trial = || -> Result<bool> {
        let mut ring = Feeds::ring(0, |_| {
            open(
                &pmu_plan::Attr::DUMMY,
                Writes::Ring { wake_after: u32::MAX, tasks: false, cgroups: false },
            )
        })?;
        let samplers = [(); 2].map(|()| open(switch, Writes::Samples(Sampling::EACH)));
        for sampler in &samplers {
            Linux::redirect(sampler.as_ref().map_err(|&errno| errno)?.as_fd(), ring.as_fd())?;
        }
        let mut words = Vec::new();
        ring.take(&mut words);
        words.clear();
        std::thread::sleep(Duration::from_micros(1));
        ring.take(&mut words);
        let id = |start: usize| match Record::first(words.get(start..)?) {
            Record::Sample { lead, .. } => Some(lead),
            _ => None,
        };
        // If the thread did not sleep, the safe answer is yes.
        Ok(id(0) == peek(&words).and_then(|(_, length)| id(length)))
    };
    trial().unwrap_or(true)
}

struct Group {
    has_times: bool,
    /// The ids of its sampling members, starting with that of switches.
    samplers: Vec<u64>,
}

/// The groups that are sampled with their members' ids. With none, records are left as they are.
#[derive(Default)]
pub(super) struct IdRepair {
    /// By the id of the leader.
    groups: FxHashMap<u64, Group>,
    words: Vec<u64>,
}

impl IdRepair {
    pub(super) fn add(&mut self, leader: u64, has_times: bool, samplers: Vec<u64>) {
        self.groups.insert(leader, Group { has_times, samplers });
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.groups.extend(other.groups);
    }

    #[inline(always)]
    pub(super) fn apply<'a>(&'a mut self, record: Record<'a>) -> Record<'a> {
        if self.groups.is_empty() { record } else { self.repair(record).unwrap_or(Record::Other) }
    }

    fn repair<'a>(&'a mut self, record: Record<'a>) -> Option<Record<'a>> {
        let Record::Sample { lead, task, time, mode, rest } = record else { return Some(record) };
        // The counts come after their number and, in most groups, two times.
        let (group, head) = [3, 1].into_iter().find_map(|head| {
            Some((
                self.groups
                    .get(rest.get(head + 1)?)
                    .filter(|group| group.has_times == (head == 3))?,
                head,
            ))
        })?;
        let (pairs, tail) =
            rest[head..].split_at_checked(usize::try_from(rest[0]).ok()?.checked_mul(2)?)?;
        self.words.clear();
        self.words.extend(rest[..head].iter().chain(pairs.iter().step_by(2)).chain(tail));
        let lead = if group.samplers.contains(&lead) { lead } else { *group.samplers.first()? };
        Some(Record::Sample { lead, task, time, mode, rest: &self.words })
    }
}

#[test]
fn a_switch_gets_the_id_of_its_own_groups_sampler() {
    use crate::ring::record::{Mode, Task};
    let sample = |lead, rest| Record::Sample {
        lead,
        task: Task { pid: 1, tid: 1 },
        time: 0,
        mode: Mode::Kernel,
        rest,
    };
    let mut repair = IdRepair::default();
    repair.add(10, true, vec![11, 12]);
    repair.add(20, false, vec![21]);
    assert_eq!(
        repair.apply(sample(21, &[2, 7, 20, 100, 10, 5, 11, 99])),
        sample(11, &[2, 7, 20, 100, 5, 99])
    );
    assert_eq!(repair.apply(sample(12, &[1, 7, 6, 100, 10])), sample(12, &[1, 7, 6, 100]));
    assert_eq!(repair.apply(sample(11, &[2, 100, 20, 5, 21])), sample(21, &[2, 100, 5]));
    assert_eq!(repair.apply(sample(11, &[9, 100, 20])), Record::Other);
}
