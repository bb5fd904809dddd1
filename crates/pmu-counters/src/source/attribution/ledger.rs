//! Giving the counts of each CPU to the tasks that ran on it.
//!
//! Each group on a CPU has a member that samples the whole group whenever a task leaves that CPU. What
//! has been counted since the sample before belongs to that task. One group has only software events,
//! and so is always on and misses no switch. It is the CPU's timeline, and says for how long each task ran.
//!
//! A multiplexed group misses the switches that happen while it is off, so a difference may hold the end
//! of one task and the start of another. Such a difference is dropped, and the tasks' other samples are
//! scaled to their whole time. A timer in the group keeps the dropped part small.

use std::mem::{replace, take};

use pmu_readings::{Remainder, Sample};

use super::accounts::{AccountId, Name};
use super::method::Trigger;
use super::owners::Owners;
use crate::ring::record::{GroupCounts, Record, Task};

/// The tasks that have left a CPU since a group was last sampled.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Departures {
    #[default]
    None,
    Only(u32),
    Several,
}

/// A group's times and values at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub(super) enabled: u64,
    pub(super) running: u64,
    pub(super) values: Vec<u64>,
}

/// One group on one CPU.
#[derive(Clone, Default)]
pub(super) struct Track {
    /// The ids of the members that take samples.
    pub(super) samplers: Vec<(u64, Trigger)>,
    /// By member, its event if its counts are wanted.
    pub(super) wanted: Vec<Option<usize>>,
    /// The member that counts the time, if the samples do not have that.
    pub(super) clock: Option<usize>,
    /// Everything up to here has been given to somebody.
    pub(super) last: Reading,
    /// A later read, whose counts belong to the task that was running then.
    pub(super) unclaimed: Option<Reading>,
    /// Whose the next difference is, since it may span any number of tasks.
    pub(super) gap: Option<Remainder>,
    departures: Departures,
    /// The next difference lacks counts, or is of several tasks, and is to be dropped.
    is_spoilt: bool,
    /// The next difference is from before the command began.
    is_before_exec: bool,
    /// The cgroup that the running task has moved itself to.
    moved_to: Option<u64>,
    has_been_off: bool,
}

#[derive(Clone)]
pub(super) struct Cpu {
    pub(super) number: u32,
    /// The timeline is first.
    pub(super) tracks: Vec<Track>,
    /// Some of their counts are wanted.
    pub(super) is_counting: bool,
    /// The id of the event that samples the running task on request.
    probe: u64,
    /// The thread whose exit was the last thing to happen here.
    exiting: Option<u32>,
}

pub(super) struct Ledger {
    /// By ring.
    pub(super) cpus: Vec<Cpu>,
    pub(super) owners: Owners,
    /// By event, whether it has had to wait for a counter.
    pub(super) is_multiplexed: Vec<bool>,
    /// Cgroups that have been made, and their paths.
    pub(super) new_cgroups: Vec<(u64, Vec<u8>)>,
    /// Records have been lost since the tasks were last surveyed.
    pub(super) is_stale: bool,
}

impl Ledger {
    pub(super) fn new(owners: Owners, events: usize) -> Self {
        Self {
            cpus: Vec::new(),
            owners,
            is_multiplexed: vec![false; events],
            new_cgroups: Vec::new(),
            is_stale: false,
        }
    }

    /// Takes the next record, which is from the ring of the CPU at this position.
    #[inline(always)]
    pub(super) fn take(&mut self, cpu: usize, record: Record<'_>) {
        match record {
            Record::Sample { lead: id, task, rest, .. } => self.sample(cpu, id, task, rest),
            other => self.take_other(cpu, other),
        }
    }

    fn take_other(&mut self, cpu: usize, record: Record<'_>) {
        let (cpu, tasks) = (&mut self.cpus[cpu], &mut self.owners.tasks);
        match record {
            Record::Fork { task, parent } => tasks.fork(task, parent.tid),
            Record::Exit { task, .. } => {
                cpu.exiting = Some(task.tid);
                tasks.exit(task.tid);
            }
            Record::Name { task, name, is_exec, .. } => {
                if self.owners.rename(task, Name::new(name), is_exec) {
                    // Without a sample at the `exec`, the command also gets the moment before it.
                    for track in &mut cpu.tracks {
                        track.is_before_exec =
                            track.has(|trigger| matches!(trigger, Trigger::Exec(_)));
                    }
                }
            }
            Record::Cgroup { id, path } => self.new_cgroups.push((id, path.to_vec())),
            Record::Lost { .. } => {
                cpu.tracks.iter_mut().for_each(|track| track.gap = Some(Remainder::Lost));
                self.is_stale = true;
            }
            Record::Throttle => {
                for track in &mut cpu.tracks {
                    track.is_spoilt |= track.has(|trigger| matches!(trigger, Trigger::Timer(_)));
                }
            }
            Record::Sample { .. } | Record::Read { .. } | Record::Map { .. } | Record::Other => {}
        }
    }

    #[inline(always)]
    fn sample(&mut self, ring: usize, id: u64, task: Task, rest: &[u64]) {
        let cpu = &mut self.cpus[ring];
        let Some((position, trigger)) = cpu.sampler(id) else {
            if let Some((_, rest)) = GroupCounts::split(rest).filter(|_| id == cpu.probe) {
                self.claim(ring, Some((task, rest.first().copied())));
            }
            return;
        };
        let track = &mut cpu.tracks[position];
        let counts = match track.clock {
            Some(clock) => GroupCounts::split_with_clock(rest, clock),
            None => GroupCounts::split(rest),
        };
        let Some((counts, rest)) = counts else { return };
        let cgroup = match (rest.first().copied(), trigger) {
            (None, _) => None,
            (Some(new), Trigger::Move(_)) => track
                .moved_to
                .replace(new)
                .or(self.owners.tasks.last_cgroup(task.tid))
                .or(Some(new)),
            (Some(cgroup), _) => {
                self.owners.tasks.set_cgroup(task, cgroup);
                track.moved_to = None;
                Some(cgroup)
            }
        };
        let account = self.owners.account(cpu.number, task.tid, cpu.exiting, cgroup);
        cpu.credit(position, task.tid, account, counts, &mut self.owners, &mut self.is_multiplexed);
        if position == 0 && matches!(trigger, Trigger::Switch) {
            cpu.depart(task.tid);
        }
    }

    /// Gives what the groups of a CPU have been read as to the task that is running there, or to nobody.
    #[inline(never)]
    pub(super) fn claim(&mut self, cpu: usize, running: Option<(Task, Option<u64>)>) {
        let cpu = &mut self.cpus[cpu];
        for position in 0..cpu.tracks.len() {
            let track = &mut cpu.tracks[position];
            let Some(Reading { enabled, running: ran, values }) = track.unclaimed.take() else {
                continue;
            };
            let (tid, account) = match running {
                Some((task, cgroup)) => {
                    // It may have gone off since it was read, and missed a switch.
                    track.is_spoilt |= track.has_been_off && !track.has_seen_only(task.tid);
                    cgroup.inspect(|&cgroup| self.owners.tasks.set_cgroup(task, cgroup));
                    (task.tid, self.owners.account(cpu.number, task.tid, cpu.exiting, cgroup))
                }
                None => {
                    (Task::RELEASED, Some(self.owners.remainder(cpu.number, Remainder::Unknown)))
                }
            };
            let counts = GroupCounts { enabled, running: ran, values: &values };
            cpu.credit(position, tid, account, counts, &mut self.owners, &mut self.is_multiplexed);
        }
    }
}

impl Track {
    /// Starts over from a read of a group that has been switched off.
    pub(super) fn rebase(&mut self, last: Reading) {
        *self = Self {
            samplers: take(&mut self.samplers),
            clock: self.clock,
            last,
            has_been_off: self.has_been_off,
            ..Self::default()
        };
    }

    fn has(&self, is_it: fn(Trigger) -> bool) -> bool {
        self.samplers.iter().any(|&(_, trigger)| is_it(trigger))
    }

    /// Whether a difference that spans some time off the counters may not be all that of `tid`.
    fn is_mixed(&self, tid: u32) -> bool {
        self.is_spoilt || self.is_before_exec || self.gap.is_none() && !self.has_seen_only(tid)
    }

    /// Whether no task but `tid` has run since the last sample.
    fn has_seen_only(&self, tid: u32) -> bool {
        [Departures::None, Departures::Only(tid)].contains(&self.departures)
    }
}

impl Cpu {
    pub(super) fn new(number: u32, probe: u64) -> Self {
        Self { number, tracks: Vec::new(), is_counting: true, probe, exiting: None }
    }

    /// The position of the track that has the sampler `id`, and what triggers that.
    #[inline(always)]
    fn sampler(&self, id: u64) -> Option<(usize, Trigger)> {
        for (position, track) in self.tracks.iter().enumerate() {
            if let Some(&(_, trigger)) = track.samplers.iter().find(|sampler| sampler.0 == id) {
                return Some((position, trigger));
            }
        }
        None
    }

    #[inline(always)]
    fn depart(&mut self, tid: u32) {
        self.exiting = self.exiting.filter(|&exiting| tid == exiting || tid == Task::RELEASED);
        for track in &mut self.tracks[1..] {
            track.departures =
                if track.has_seen_only(tid) { Departures::Only(tid) } else { Departures::Several };
        }
    }

    /// Moves a track on to these times and values, and gives the difference to `account`.
    #[inline(always)]
    fn credit(
        &mut self,
        position: usize,
        tid: u32,
        mut account: Option<AccountId>,
        now: GroupCounts<'_>,
        owners: &mut Owners,
        is_multiplexed: &mut [bool],
    ) {
        let Some((track, later)) = self.tracks[position..].split_first_mut() else { return };
        // A sample from before the last read has been taken into account with that.
        if now.enabled < track.last.enabled || now.values.len() != track.last.values.len() {
            return;
        }
        let elapsed = now.enabled - replace(&mut track.last.enabled, now.enabled);
        let running = now.running.saturating_sub(replace(&mut track.last.running, now.running));
        let was_off = running < elapsed || track.is_spoilt;
        if was_off || track.is_before_exec || track.gap.is_some() {
            let is_mixed = was_off && track.is_mixed(tid);
            track.has_been_off |= was_off;
            track.wanted.iter().flatten().for_each(|&event| is_multiplexed[event] |= was_off);
            track.is_spoilt = false;
            account = match (track.gap.take(), take(&mut track.is_before_exec)) {
                _ if is_mixed => None,
                (Some(kind), _) => Some(owners.remainder(self.number, kind)),
                (None, true) => owners.own_account(),
                (None, false) => account,
            };
        }
        track.unclaimed.take_if(|read| read.enabled <= now.enabled);
        track.departures = Departures::None;
        let Some(account) = account.filter(|_| self.is_counting) else {
            return track.last.values.copy_from_slice(now.values);
        };
        let counts = owners.tasks.accounts.counts(account);
        let time =
            Sample { value: 0, enabled: if position == 0 { elapsed } else { 0 }, running: 0 };
        for ((last, &value), event) in
            track.last.values.iter_mut().zip(now.values).zip(&track.wanted)
        {
            let value = value.saturating_sub(replace(last, value));
            if let Some(event) = *event {
                counts[event].add(Sample { value, running, ..time });
            }
        }
        if position == 0 {
            counts[counts.len() - 1].add(time);
            for track in later {
                track.wanted.iter().flatten().for_each(|&event| counts[event].add(time));
            }
        }
    }

    pub(super) fn has_unclaimed(&self) -> bool {
        self.tracks.iter().any(|track| track.unclaimed.is_some())
    }
}
