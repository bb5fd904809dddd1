//! Giving the counts of each CPU to the tasks that ran on it.
//!
//! Each group on a CPU has a member that samples the whole group whenever a task leaves that CPU. What
//! has been counted since the sample before belongs to that task. One group has only software events,
//! and so is always on and misses no switch. It is the CPU's timeline, and says for how long each task ran.
//!
//! A multiplexed group misses the switches that happen while it is off, so a difference may hold the end
//! of one task and the start of another. Such a difference is dropped, and the tasks' other samples are
//! scaled to their whole time. A timer in the group keeps the dropped part small.

use pmu_readings::{Remainder, Sample};

use super::accounts::{AccountId, Name, Owner};
use super::method::Trigger;
use super::tasks::{Family, Tasks};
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
    /// The members whose counts are wanted: their positions in the group, and their events.
    pub(super) wanted: Vec<(usize, usize)>,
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
    /// The id of the event that samples the running task on request.
    probe: u64,
    /// The thread whose exit was the last thing to happen here.
    exiting: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Ledger {
    pub(super) tasks: Tasks,
    /// By ring.
    pub(super) cpus: Vec<Cpu>,
    /// By event, whether it has had to wait for a counter.
    pub(super) is_multiplexed: Vec<bool>,
    /// Cgroups are counted on each CPU apart.
    pub(super) is_by_cpu: bool,
    /// Idle time is the root cgroup's, as it is for counters of that cgroup.
    pub(super) root_has_idle: bool,
    /// What the kernel's idle task stands for.
    pub(super) idle: Remainder,
    /// A process that is still to become a command. What it does until then is the work of `own_thread`.
    pub(super) held: Option<u32>,
    own_thread: u32,
    /// Cgroups that have been made, and their paths.
    pub(super) new_cgroups: Vec<(u64, Vec<u8>)>,
    /// Records have been lost since the tasks were last surveyed.
    pub(super) is_stale: bool,
}

impl Ledger {
    pub(super) fn new(tasks: Tasks, events: usize) -> Self {
        Self {
            tasks,
            cpus: Vec::new(),
            is_multiplexed: vec![false; events],
            is_by_cpu: false,
            root_has_idle: false,
            idle: Remainder::Idle,
            held: None,
            own_thread: crate::sys::this::thread_id(),
            new_cgroups: Vec::new(),
            is_stale: false,
        }
    }

    /// Takes the next record, which is from the ring of the CPU at this position.
    #[inline]
    pub(super) fn take(&mut self, cpu: usize, record: Record<'_>) {
        match record {
            Record::Sample { id, task, rest } => self.sample(cpu, id, task, rest),
            Record::Fork { task, parent } => self.tasks.fork(task, parent),
            Record::Exit { task } => {
                self.cpus[cpu].exiting = Some(task.tid);
                self.tasks.exit(task.tid);
            }
            Record::Name { task, name, is_exec } => {
                self.rename(cpu, task, Name::new(name), is_exec)
            }
            Record::Cgroup { id, path } => self.new_cgroups.push((id, path.to_vec())),
            Record::Lost => {
                self.cpus[cpu]
                    .tracks
                    .iter_mut()
                    .for_each(|track| track.gap = Some(Remainder::Lost));
                self.is_stale = true;
            }
            Record::Throttle => {
                let has_timer = |track: &&mut Track| {
                    track.samplers.iter().any(|(_, trigger)| matches!(trigger, Trigger::Timer(_)))
                };
                self.cpus[cpu]
                    .tracks
                    .iter_mut()
                    .filter(has_timer)
                    .for_each(|track| track.is_spoilt = true);
            }
            Record::Read { .. } | Record::Other => {}
        }
    }

    fn rename(&mut self, cpu: usize, task: Task, name: Name, is_exec: bool) {
        if self.held.take_if(|held| is_exec && *held == task.tid).is_some() {
            if self.tasks.family != Family::Everyone {
                self.tasks.add(task, Task::IDLE, name, false);
            }
            // Without a sample at the `exec`, the command also gets the moment before it.
            for track in &mut self.cpus[cpu].tracks {
                track.is_before_exec =
                    track.samplers.iter().any(|(_, trigger)| matches!(trigger, Trigger::Exec(_)));
            }
        }
        if is_exec {
            self.tasks.revive(task.tid);
        }
        self.tasks.rename(task, name);
    }

    #[inline]
    fn sample(&mut self, cpu: usize, id: u64, task: Task, rest: &[u64]) {
        let Some((counts, rest)) = GroupCounts::split(rest) else { return };
        let cgroup = rest.first().copied();
        let own = &self.cpus[cpu];
        if id == own.probe {
            return self.claim(cpu, Some((task, cgroup)));
        }
        let trigger = |(position, track): (usize, &Track)| {
            Some((position, track.samplers.iter().find(|sampler| sampler.0 == id)?.1))
        };
        let Some((position, trigger)) = own.tracks.iter().enumerate().find_map(trigger) else {
            return;
        };
        let account = match trigger {
            Trigger::Move(_) => {
                let moved_to =
                    std::mem::replace(&mut self.cpus[cpu].tracks[position].moved_to, cgroup);
                self.account(cpu, task, moved_to.or(self.tasks.last_cgroup(task.tid)).or(cgroup))
            }
            _ => {
                cgroup.inspect(|&cgroup| self.tasks.set_cgroup(task, cgroup));
                self.cpus[cpu].tracks[position].moved_to = None;
                self.account(cpu, task, cgroup)
            }
        };
        self.credit(cpu, position, task.tid, account, counts);
        if position == 0 && trigger == Trigger::Switch {
            self.depart(cpu, task.tid);
        }
    }

    #[inline]
    fn depart(&mut self, cpu: usize, tid: u32) {
        let cpu = &mut self.cpus[cpu];
        cpu.exiting = cpu.exiting.filter(|&exiting| tid == exiting || tid == Task::RELEASED);
        for track in &mut cpu.tracks[1..] {
            track.departures = match track.departures {
                Departures::None => Departures::Only(tid),
                same if same == Departures::Only(tid) => same,
                _ => Departures::Several,
            };
        }
    }

    /// The account of the running task, unless that is not counted.
    #[inline]
    fn account(&mut self, cpu: usize, task: Task, cgroup: Option<u64>) -> Option<AccountId> {
        let is_idle = task.tid == Task::IDLE && self.idle == Remainder::Idle;
        if let Some(id) = cgroup.filter(|_| self.root_has_idle || !is_idle) {
            let cpu = self.is_by_cpu.then_some(self.cpus[cpu].number);
            return Some(self.tasks.accounts.shared(Owner::Cgroup { id, cpu }));
        }
        let tid = match task.tid {
            Task::RELEASED => self.cpus[cpu].exiting.unwrap_or(Task::RELEASED),
            tid if Some(tid) == self.held => self.own_thread,
            tid => tid,
        };
        let known = self.tasks.account(tid);
        if known.is_some() || self.tasks.family != Family::Everyone {
            return known;
        }
        Some(self.remainder(cpu, if tid == Task::IDLE { self.idle } else { Remainder::Unknown }))
    }

    fn remainder(&mut self, cpu: usize, kind: Remainder) -> AccountId {
        let cpu = self.is_by_cpu.then_some(self.cpus[cpu].number);
        self.tasks.accounts.shared(Owner::Other { kind, cpu })
    }

    /// Gives what the groups of a CPU have been read as to the task that is running there, or to nobody.
    pub(super) fn claim(&mut self, cpu: usize, running: Option<(Task, Option<u64>)>) {
        for position in 0..self.cpus[cpu].tracks.len() {
            let track = &mut self.cpus[cpu].tracks[position];
            let Some(read) = track.unclaimed.take() else { continue };
            // It may have gone off since it was read, and missed a switch.
            let is_doubtful = track.has_been_off
                && running.is_some_and(|(task, _)| !track.has_seen_only(task.tid));
            track.is_spoilt |= is_doubtful;
            let (tid, account) = match running {
                Some((task, cgroup)) => {
                    cgroup.inspect(|&cgroup| self.tasks.set_cgroup(task, cgroup));
                    (task.tid, self.account(cpu, task, cgroup))
                }
                None => (Task::RELEASED, Some(self.remainder(cpu, Remainder::Unknown))),
            };
            self.credit(
                cpu,
                position,
                tid,
                account,
                GroupCounts { enabled: read.enabled, running: read.running, values: &read.values },
            );
        }
    }

    /// Moves a track on to these times and values, and gives the difference to `account`.
    #[inline]
    fn credit(
        &mut self,
        cpu: usize,
        position: usize,
        tid: u32,
        mut account: Option<AccountId>,
        GroupCounts { enabled, running, values }: GroupCounts<'_>,
    ) {
        let track = &mut self.cpus[cpu].tracks[position];
        // A sample from before the last read has been taken into account with that.
        if enabled < track.last.enabled || values.len() != track.last.values.len() {
            return;
        }
        let (elapsed, ran) =
            (enabled - track.last.enabled, running.saturating_sub(track.last.running));
        let was_off = ran < elapsed || track.is_spoilt;
        let is_mixed =
            track.is_spoilt || was_off && !track.has_seen_only(tid) && track.gap.is_none();
        if was_off {
            track.has_been_off = true;
            track.wanted.iter().for_each(|&(_, event)| self.is_multiplexed[event] = true);
        }
        if track.is_before_exec {
            account = self.tasks.account(self.own_thread);
        }
        if let Some(kind) = track.gap.take() {
            account = Some(self.remainder(cpu, kind));
        }
        let tracks = &mut self.cpus[cpu].tracks;
        if let Some(account) =
            account.filter(|_| tracks.iter().any(|track| !track.wanted.is_empty()))
        {
            let counts = self.tasks.accounts.counts(account);
            let track = &tracks[position];
            for &(member, event) in track.wanted.iter().filter(|_| !is_mixed) {
                let value = values[member].saturating_sub(track.last.values[member]);
                counts[event].add(Sample { value, enabled: 0, running: ran });
            }
            if position == 0 {
                let events = tracks.iter().flat_map(|track| &track.wanted).map(|wanted| wanted.1);
                let time = Sample { value: 0, enabled: elapsed, running: 0 };
                events.chain([counts.len() - 1]).for_each(|event| counts[event].add(time));
            }
        }
        let track = &mut tracks[position];
        track.last.enabled = enabled;
        track.last.running = running;
        track.last.values.copy_from_slice(values);
        track.unclaimed.take_if(|read| read.enabled <= enabled);
        track.departures = Departures::None;
        track.is_spoilt = false;
        track.is_before_exec = false;
    }
}

impl Track {
    /// Starts over from a read of a group that has been switched off.
    pub(super) fn rebase(&mut self, last: Reading) {
        *self = Self {
            samplers: std::mem::take(&mut self.samplers),
            last,
            has_been_off: self.has_been_off,
            ..Self::default()
        };
    }

    /// Whether no task but `tid` has run since the last sample.
    fn has_seen_only(&self, tid: u32) -> bool {
        [Departures::None, Departures::Only(tid)].contains(&self.departures)
    }
}

impl Cpu {
    pub(super) fn new(number: u32, probe: u64) -> Self {
        Self { number, tracks: Vec::new(), probe, exiting: None }
    }

    pub(super) fn has_unclaimed(&self) -> bool {
        self.tracks.iter().any(|track| track.unclaimed.is_some())
    }
}
