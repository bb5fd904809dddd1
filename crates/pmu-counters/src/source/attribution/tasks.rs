//! The threads that exist, followed through the kernel's records of forks, renames and exits.
//!
//! A record names a thread only by its id, which the kernel uses again. So an id stands for the thread
//! that was last forked with it.

use std::collections::VecDeque;

use pmu_sysfs::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{AccountId, Accounts, Name, Owner};
use crate::Aggregation;
use crate::ring::record::Task;

/// A thread runs on for a moment after the record of its exit, so this many that have exited are kept.
const KEPT_AFTER_EXIT: usize = 2048;
/// How far to look among a new thread's ancestors for one whose cgroup is known.
const MOST_ANCESTORS: usize = 8;

/// Which tasks are counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Everyone,
    /// These running processes.
    Processes(Vec<u32>),
    /// This process, once it has become its command.
    Command(u32),
}

#[derive(Clone)]
struct Thread {
    name: Name,
    parent: u32,
    /// `None` if counts go by cgroup.
    account: Option<AccountId>,
    /// Its cgroup when it was last sampled.
    cgroup: Option<u64>,
    /// Tells it from other threads with the same id.
    serial: u64,
    has_exited: bool,
}

#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) accounts: Accounts,
    pub(super) family: Family,
    /// Tasks that those of the family start belong to it.
    inherit: bool,
    /// `None` if counts go by cgroup.
    aggregation: Option<Aggregation>,
    /// Only those of the family.
    threads: FxHashMap<u32, Thread>,
    exited: VecDeque<(u32, u64)>,
    serial: u64,
}

impl Tasks {
    pub(super) fn new(
        accounts: Accounts,
        family: Family,
        inherit: bool,
        aggregation: Option<Aggregation>,
    ) -> Self {
        Self {
            accounts,
            family,
            inherit,
            aggregation,
            threads: FxHashMap::default(),
            exited: VecDeque::new(),
            serial: 0,
        }
    }

    /// Takes the threads of the family that are running at the start. Those that are new since records
    /// began will be forked again, which does no harm.
    pub(super) fn survey(&mut self, machine: &Machine) {
        match self.family.clone() {
            _ if self.aggregation.is_none() => {}
            Family::Everyone => {
                _ = self.take_threads(machine, machine.processes().unwrap_or_default(), false)
            }
            Family::Processes(ids) => {
                _ = self.take_threads(
                    machine,
                    ids.into_iter().filter_map(|id| machine.process_of(id)).collect(),
                    true,
                )
            }
            Family::Command(_) => {}
        }
    }

    /// Makes up for records that have been lost, as far as /proc allows.
    pub(super) fn survey_again(&mut self, machine: &Machine) {
        let known = self.threads.keys().copied().filter(|&id| machine.process_of(id) == Some(id));
        let pids = match &self.family {
            Family::Everyone => machine.processes().unwrap_or_default(),
            _ if !self.inherit => known.collect(),
            Family::Command(_) => machine.descendants(known),
            // Children that these had from the start are not counted, and cannot be told from later ones.
            Family::Processes(roots) => {
                let (roots, others): (Vec<_>, Vec<_>) = known.partition(|pid| roots.contains(pid));
                [roots, machine.descendants(others)].concat()
            }
        };
        let alive = self.take_threads(machine, pids, false);
        let gone: Vec<_> =
            self.threads.keys().copied().filter(|tid| !alive.contains(tid)).collect();
        gone.into_iter().for_each(|tid| self.exit(tid));
    }

    /// Adds or renames the threads that these processes have now, and returns them.
    fn take_threads(
        &mut self,
        machine: &Machine,
        pids: Vec<u32>,
        is_listed: bool,
    ) -> FxHashSet<u32> {
        let mut alive = FxHashSet::default();
        for pid in pids {
            // The first thread comes first, and gives the process its name.
            for tid in machine.threads(pid).unwrap_or_default() {
                let Some(mut name) = machine.thread_name(tid) else { continue };
                // /proc adds what a worker thread last worked for.
                if name.starts_with("kworker/") && !name.starts_with("kworker/R-") {
                    name.truncate(name.find(['-', '+']).unwrap_or(name.len()));
                }
                let (task, name) = (Task { pid, tid }, Name::new(name.as_bytes()));
                alive.insert(tid);
                match self.threads.contains_key(&tid) {
                    true => self.rename(task, name, false),
                    false => self.add(task, pid, name, is_listed),
                }
            }
        }
        alive
    }

    /// Starts counting a thread. `sibling` is another of its process, unless it is the first.
    pub(super) fn add(&mut self, task: Task, sibling: u32, name: Name, is_listed: bool) {
        let is_shared = self.aggregation != Some(Aggregation::Thread) && task.tid != task.pid;
        let of_process =
            self.threads.get(&sibling).filter(|_| is_shared).and_then(|thread| thread.account);
        let id = if is_shared { task.pid } else { task.tid };
        let account = of_process
            .or_else(|| self.aggregation.map(|_| self.accounts.open(Owner::Task { id, name })));
        account.inspect(|&account| self.accounts.join(account, is_listed));
        self.remove(task.tid);
        self.serial += 1;
        let thread = Thread {
            name,
            parent: sibling,
            account,
            cgroup: None,
            serial: self.serial,
            has_exited: false,
        };
        self.threads.insert(task.tid, thread);
    }

    fn remove(&mut self, tid: u32) {
        if let Some(account) = self.threads.remove(&tid).and_then(|thread| thread.account) {
            self.accounts.leave(account);
        }
    }

    pub(super) fn fork(&mut self, task: Task, parent: u32) {
        let name = self.threads.get(&parent).filter(|_| self.inherit).map(|thread| thread.name);
        match name.or((self.family == Family::Everyone).then_some(Name::UNKNOWN)) {
            Some(name) if task.tid != Task::IDLE => self.add(task, parent, name, false),
            _ => self.remove(task.tid),
        }
    }

    pub(super) fn rename(&mut self, task: Task, name: Name, is_exec: bool) {
        let Some(thread) = self.threads.get_mut(&task.tid) else { return };
        thread.name = name;
        // A thread other than the first that executes a program takes the id of the first, which exits.
        thread.has_exited &= !is_exec;
        let names_account = task.tid == task.pid || self.aggregation == Some(Aggregation::Thread);
        if let Some(account) = thread.account.filter(|_| names_account) {
            self.accounts.rename(account, name);
        }
    }

    pub(super) fn exit(&mut self, tid: u32) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| !thread.has_exited) else {
            return;
        };
        thread.has_exited = true;
        self.exited.push_back((tid, thread.serial));
        if let Some(account) =
            thread.account.filter(|_| self.aggregation == Some(Aggregation::Thread))
        {
            self.accounts.unlist(account);
        }
        if self.exited.len() > KEPT_AFTER_EXIT
            && let Some((tid, serial)) = self.exited.pop_front()
            && self
                .threads
                .get(&tid)
                .is_some_and(|thread| thread.serial == serial && thread.has_exited)
        {
            self.remove(tid);
        }
    }

    #[inline]
    pub(super) fn account(&self, tid: u32) -> Option<AccountId> {
        self.threads.get(&tid)?.account
    }

    #[inline]
    pub(super) fn set_cgroup(&mut self, task: Task, cgroup: u64) {
        if matches!(task.tid, Task::IDLE | Task::RELEASED) {
            return;
        }
        if !self.threads.contains_key(&task.tid) {
            self.add(task, Task::IDLE, Name::UNKNOWN, false);
        }
        self.threads.entry(task.tid).and_modify(|thread| thread.cgroup = Some(cgroup));
    }

    /// The cgroup that a thread was last seen in or, if it is new, that it was born in.
    pub(super) fn last_cgroup(&self, tid: u32) -> Option<u64> {
        let line = std::iter::successors(self.threads.get(&tid), |thread| {
            self.threads.get(&thread.parent)
        });
        line.take(MOST_ANCESTORS).find_map(|thread| thread.cgroup)
    }

    /// Forgets all counts and, if there is a new `command`, all of the last one's tasks.
    pub(super) fn restart(&mut self, command: Option<u32>) {
        if let (Family::Command(old), Some(new)) = (&mut self.family, command) {
            *old = new;
            self.threads
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|tid| self.remove(tid));
        }
        self.accounts.clear();
    }
}
