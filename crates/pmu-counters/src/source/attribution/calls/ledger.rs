//! Giving what each group counted between two of its samples to the calls that were open then.
//!
//! One hit of a probe is sampled once by every group that is on the counters, in no fixed order. So a hit
//! takes effect only when all of them have sampled it, or when its thread does something else. A group that
//! was off the counters at a hit has a difference that mixes both sides of it, which is left out.
//!
//! Only the outermost call of a function is open, so that recursion counts nothing twice. The stack
//! pointer tells its return from those of the calls within it.

use std::ops::Range;

use pmu_readings::Sample;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::Trigger;
use super::account::Account;
use super::probes::ProbeHit;
use crate::ring::record::{GroupCounts, Record, Task};
use crate::source::Window;

/// At its return, a function may have taken its return address off the stack, but no more.
const RETURN_ADDRESS_BYTES: u64 = 8;
/// All groups have sampled a hit within this many nanoseconds.
const LONGEST_HIT: u64 = 200_000;

/// The groups at one site. The first is never multiplexed.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupSet {
    /// By group and member, the event that it counts.
    pub(crate) events: Vec<Vec<Option<usize>>>,
    /// The id of each sampling member, and the position of its group.
    pub(crate) samplers: Vec<(u64, usize, Trigger)>,
}

/// The groups that write to one ring.
#[derive(Clone, Debug, Default)]
struct Ring {
    sets: Vec<GroupSet>,
    /// By a sampler's id, the positions of its set and its group.
    samplers: FxHashMap<u64, (usize, usize, Trigger)>,
}

/// By event, what the probes add to its count. Each pair is without and with a return probe.
#[derive(Clone, Debug, Default)]
pub(crate) struct Costs {
    /// To the call that they begin and end.
    pub(crate) own: [Vec<i64>; 2],
    /// To a call that that one is made in.
    pub(crate) nested: [Vec<i64>; 2],
    /// For an instruction that is emulated, which is less than nothing.
    pub(crate) emulation: Vec<i64>,
    /// For the page that the kernel maps into a process at its first hit.
    pub(crate) first_hit: Vec<i64>,
}

/// What every group samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hit {
    Probe(ProbeHit),
    Switch,
    ThreadEnd,
}

/// A group's latest sample.
#[derive(Clone, Debug, Default)]
struct Last {
    /// How many hits there had been.
    hits: u64,
    was_switch: bool,
    enabled: u64,
    running: u64,
    values: Vec<u64>,
}

/// The counters that one thread, or every thread, has on one CPU.
#[derive(Clone, Debug, Default)]
struct Track {
    hits: u64,
    latest: Option<(u32, Hit)>,
    latest_time: u64,
    /// By group.
    last: Vec<Last>,
}

#[derive(Clone, Debug)]
struct Call {
    function: usize,
    stack: u64,
    began: u64,
    /// The time up to which its function has been given its counts.
    settled: u64,
    account: Account,
}

#[derive(Clone, Debug, Default)]
struct Thread {
    /// Outermost first.
    calls: Vec<Call>,
    /// A hit that has not taken effect, with its process and time.
    pending: Option<(Hit, u32, u64)>,
}

/// The threads that are counted, among all that run on the CPUs.
#[derive(Clone, Debug)]
pub(crate) struct Members {
    pub(crate) tids: FxHashSet<u32>,
    pub(crate) inherit: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// The functions that have accounts. Hits of others are ignored.
    functions: Range<usize>,
    /// Counters are the CPUs', instead of each thread's own.
    is_on_cpus: bool,
    pub(crate) members: Option<Members>,
    pub(crate) costs: Costs,
    /// By event.
    is_wanted: Vec<bool>,
    is_counting: bool,
    rings: Vec<Ring>,
    /// By thread, or under 0 if counters are the CPUs', and then by ring.
    tracks: FxHashMap<u32, FxHashMap<usize, Track>>,
    threads: FxHashMap<u32, Thread>,
    /// Processes that have not used the kernel's page for probes since they were forked or executed.
    fresh: FxHashSet<u32>,
    /// By function: the interval that is open, and the run before it.
    open: Vec<Account>,
    run: Vec<Account>,
    /// Whether records were lost in each of those.
    has_lost: [bool; 2],
    /// By event.
    pub(crate) is_multiplexed: Vec<bool>,
    pub(crate) has_unfinished: bool,
}

impl Ledger {
    pub(crate) fn new(functions: Range<usize>, events: usize, is_on_cpus: bool) -> Self {
        let mut ledger = Self {
            functions,
            is_on_cpus,
            is_wanted: vec![false; events],
            is_multiplexed: vec![false; events],
            ..Self::default()
        };
        ledger.restart();
        ledger
    }

    /// Forgets the last run.
    pub(crate) fn restart(&mut self) {
        self.open = vec![Account::new(self.is_wanted.len()); self.functions.len()];
        self.run = self.open.clone();
        self.has_lost = [false; 2];
        self.threads.clear();
    }

    /// Says whose records the ring at this position has from now on.
    pub(crate) fn connect(&mut self, ring: usize, sets: Vec<GroupSet>) {
        let mut samplers = FxHashMap::default();
        for (set, own) in sets.iter().enumerate() {
            samplers.extend(
                own.samplers.iter().map(|&(id, group, trigger)| (id, (set, group, trigger))),
            );
        }
        self.rings.resize_with(self.rings.len().max(ring + 1), Default::default);
        self.rings[ring] = Ring { sets, samplers };
        self.tracks.values_mut().for_each(|tracks| drop(tracks.remove(&ring)));
    }

    /// Says which events are counted from `now` on, if anything is.
    pub(crate) fn want(&mut self, events: Option<Vec<bool>>, now: u64) {
        self.is_counting = events.is_some();
        match events {
            Some(events) => self.is_wanted = events,
            None => {
                let tids: Vec<_> = self.threads.keys().copied().collect();
                tids.into_iter().for_each(|tid| self.end_thread(tid, now));
            }
        }
    }

    pub(crate) fn take(&mut self, ring: usize, record: Record<'_>) {
        match record {
            Record::Sample { lead, task, time, rest, .. } => {
                _ = self.sample(ring, lead, task, time, rest)
            }
            Record::Fork { task, parent } => {
                if let Some(Members { tids, inherit }) = &mut self.members {
                    match *inherit && tids.contains(&parent.tid) {
                        true => tids.insert(task.tid),
                        false => tids.remove(&task.tid),
                    };
                }
                self.fresh.extend((task.pid == task.tid).then_some(task.pid));
            }
            Record::Exit { task, time } => {
                self.end_thread(task.tid, time);
                self.tracks.remove(&task.tid);
                self.fresh.remove(&task.tid);
            }
            Record::Name { task, time, is_exec: true, .. } => {
                self.end_thread(task.tid, time);
                self.fresh.insert(task.pid);
            }
            Record::Lost { .. } | Record::Throttle => self.has_lost[0] |= self.is_counting,
            _ => {}
        }
    }

    fn sample(&mut self, ring: usize, id: u64, task: Task, time: u64, words: &[u64]) -> Option<()> {
        let &(set, group, trigger) = self.rings.get(ring)?.samplers.get(&id)?;
        let (counts, raw) = GroupCounts::split(words)?;
        let hit = match trigger {
            Trigger::Probe(_) => Some(Hit::Probe(ProbeHit::parse(raw, false)?)),
            Trigger::ReturnProbe(_) => Some(Hit::Probe(ProbeHit::parse(raw, true)?)),
            Trigger::ThreadEnd(_) => Some(Hit::ThreadEnd),
            Trigger::Switch => Some(Hit::Switch),
            _ => None,
        };
        let owner = if self.is_on_cpus { 0 } else { task.tid };
        let track = self.tracks.entry(owner).or_default().entry(ring).or_default();
        track.last.resize_with(self.rings[ring].sets[set].events.len(), Last::default);
        let is_sampling_hit = time.saturating_sub(track.latest_time) < LONGEST_HIT
            && track.last.iter().any(|last| last.hits < track.hits);
        if hit.is_none() && is_sampling_hit {
            // The timer has interrupted the groups' samples of one hit. The group's next sample makes up for this.
            return None;
        }
        let is_new = hit.is_some_and(|hit| {
            track.latest != Some((task.tid, hit)) || track.last[group].hits == track.hits
        });
        if is_new {
            track.hits += 1;
            track.latest_time = time;
            track.latest = hit.map(|hit| (task.tid, hit));
        }
        let now = Last {
            hits: track.hits,
            was_switch: hit == Some(Hit::Switch),
            enabled: counts.enabled,
            running: counts.running,
            values: counts.values.to_vec(),
        };
        let before = std::mem::replace(&mut track.last[group], now);
        let has_missed = before.hits + u64::from(hit.is_some()) < track.hits;
        let is_complete = track.last.iter().all(|last| last.hits == track.hits);

        if is_new || hit.is_none() {
            self.apply_pending(task.tid);
        }
        self.credit(task.tid, (ring, set, group), &before, counts, has_missed);
        let is_member =
            self.members.as_ref().is_none_or(|members| members.tids.contains(&task.tid));
        if let Some(hit) =
            hit.filter(|&hit| is_new && hit != Hit::Switch && is_member && self.is_counting)
        {
            self.threads.entry(task.tid).or_default().pending = Some((hit, task.pid, time));
        }
        if is_complete {
            self.apply_pending(task.tid);
        }
        Some(())
    }

    /// Gives the open calls of a thread what a group has counted since `before`.
    fn credit(
        &mut self,
        tid: u32,
        (ring, set, group): (usize, usize, usize),
        before: &Last,
        now: GroupCounts<'_>,
        has_missed: bool,
    ) {
        let groups = &self.rings[ring].sets[set].events;
        let running = now.running.saturating_sub(before.running);
        // A thread's own counter on a CPU is also enabled while the thread is on another.
        let is_enabled_here = self.is_on_cpus || !before.was_switch && !before.values.is_empty();
        let has_waited = is_enabled_here && now.enabled.saturating_sub(before.enabled) > running;
        if group > 0 && (has_missed || has_waited) {
            groups[group].iter().flatten().for_each(|&event| self.is_multiplexed[event] = true);
        }
        let calls =
            self.threads.get_mut(&tid).filter(|_| !has_missed).map(|thread| &mut thread.calls);
        for Call { account: Account { counts, .. }, .. } in calls.into_iter().flatten() {
            for (member, (event, value)) in groups[group].iter().zip(now.values).enumerate() {
                if let Some(event) = event.filter(|&event| self.is_wanted[event]) {
                    let value =
                        value.saturating_sub(before.values.get(member).copied().unwrap_or(0));
                    counts[event].add(Sample { value, enabled: 0, running });
                }
            }
            if group == 0 {
                let events = groups.iter().flatten().flatten().copied();
                for event in
                    events.filter(|&event| self.is_wanted[event]).chain([self.is_wanted.len()])
                {
                    counts[event].add(Sample { value: 0, enabled: running, running: 0 });
                }
            }
        }
    }

    fn apply_pending(&mut self, tid: u32) {
        match self.threads.get_mut(&tid).and_then(|thread| thread.pending.take()) {
            Some((Hit::Probe(hit), pid, time)) if self.functions.contains(&hit.function) => {
                let hit = ProbeHit { function: hit.function - self.functions.start, ..hit };
                let mut calls = std::mem::take(&mut self.threads.entry(tid).or_default().calls);
                match (hit.is_exit, hit.has_return_probe) {
                    (false, _) => self.enter(&mut calls, hit, pid, time),
                    (true, true) => {
                        self.use_page(&mut calls, pid);
                        self.leave(&mut calls, hit, time);
                    }
                    (true, false) => {
                        self.leave(&mut calls, hit, time);
                        // On arm64, the kernel emulates the return instruction.
                        if cfg!(target_arch = "x86_64") {
                            self.use_page(&mut calls, pid);
                        }
                    }
                }
                self.threads.entry(tid).or_default().calls = calls;
            }
            Some((Hit::ThreadEnd, _, time)) => self.end_thread(tid, time),
            _ => {}
        }
    }

    /// Drops the calls from `first` on, whose ends were not seen.
    fn abandon(&mut self, calls: &mut Vec<Call>, first: usize) {
        for call in calls.drain(first..) {
            self.open[call.function].abandoned += call.account.calls.max(1);
        }
    }

    fn enter(&mut self, calls: &mut Vec<Call>, hit: ProbeHit, pid: u32, time: u64) {
        let ProbeHit { function, stack, .. } = hit;
        match calls.iter().position(|call| call.function == function) {
            Some(outer) if stack < calls[outer].stack => calls[outer].account.calls += 1,
            earlier => {
                self.abandon(calls, earlier.unwrap_or(calls.len()));
                let account = Account { calls: 1, ..Account::new(self.is_wanted.len()) };
                calls.push(Call { function, stack, began: time, settled: time, account });
            }
        }
        match hit.is_emulated {
            true => {
                calls.iter_mut().for_each(|call| call.account.charge_all(&self.costs.emulation))
            }
            false => self.use_page(calls, pid),
        }
    }

    /// Takes note that a process runs code in the page that the kernel has mapped into it for probes: the
    /// copy of a probed instruction, or what a return probe returns to.
    fn use_page(&mut self, calls: &mut [Call], pid: u32) {
        if self.fresh.remove(&pid) {
            calls.iter_mut().for_each(|call| call.account.charge_all(&self.costs.first_hit));
        }
    }

    fn leave(&mut self, calls: &mut Vec<Call>, hit: ProbeHit, time: u64) {
        let Some(own) = calls.iter().position(|call| call.function == hit.function) else { return };
        let (stack, way) = (calls[own].stack, usize::from(hit.has_return_probe));
        if hit.stack > stack.saturating_add(RETURN_ADDRESS_BYTES) {
            return self.abandon(calls, own);
        }
        if hit.stack >= stack {
            // A function that this one has jumped to has the same stack, and is about to return too.
            let deeper = calls[own..].iter().position(|call| call.stack < stack);
            self.abandon(calls, deeper.map_or(calls.len(), |deeper| own + deeper));
            let mut call = calls.remove(own);
            call.account.charge(&self.costs.own[way]);
            call.settle(&mut self.open, time);
            self.open[call.function].durations.push(time.saturating_sub(call.began));
        }
        calls.iter_mut().for_each(|call| call.account.charge(&self.costs.nested[way]));
    }

    fn end_thread(&mut self, tid: u32, time: u64) {
        self.apply_pending(tid);
        for mut call in self.threads.remove(&tid).into_iter().flat_map(|thread| thread.calls) {
            call.settle(&mut self.open, time);
            self.has_unfinished = true;
        }
    }

    /// The accounts of a window, unless records were lost in it. An interval is ended at `now`.
    pub(crate) fn accounts(&mut self, window: Window, now: u64) -> Option<Vec<Account>> {
        if window == Window::Run {
            return (!self.has_lost[1]).then(|| self.run.clone());
        }
        let calls = self.threads.values_mut().flat_map(|thread| &mut thread.calls);
        calls.for_each(|call| call.settle(&mut self.open, now));
        let accounts = (!self.has_lost[0]).then(|| self.open.clone());
        if window == Window::Interval {
            for (run, open) in self.run.iter_mut().zip(&mut self.open) {
                run.add(&std::mem::replace(open, Account::new(self.is_wanted.len())));
            }
            self.has_lost = [false, self.has_lost.contains(&true)];
        }
        accounts
    }
}

impl Call {
    /// Moves what it has counted up to `time` to its function's account.
    fn settle(&mut self, accounts: &mut [Account], time: u64) {
        self.account.nanoseconds = time.saturating_sub(self.settled);
        self.settled = self.settled.max(time);
        let empty = Account::new(self.account.costs.len());
        accounts[self.function].add(&std::mem::replace(&mut self.account, empty));
    }
}
