//! Whose account the task that is running on a CPU adds to.

use pmu_readings::Remainder;

use super::accounts::{AccountId, Name, Owner};
use super::tasks::{Family, Tasks};
use crate::ring::record::Task;

pub(super) struct Owners {
    pub(super) tasks: Tasks,
    /// Cgroups are counted on each CPU apart.
    pub(super) is_by_cpu: bool,
    /// Idle time is the root cgroup's, as it is for counters of that cgroup.
    pub(super) root_has_idle: bool,
    /// What the kernel's idle task stands for.
    pub(super) idle: Remainder,
    /// A process that is still to become a command. What it does until then is the work of `own_thread`.
    pub(super) held: Option<u32>,
    own_thread: u32,
}

impl Owners {
    pub(super) fn new(tasks: Tasks) -> Self {
        Self {
            tasks,
            is_by_cpu: false,
            root_has_idle: false,
            idle: Remainder::Idle,
            held: None,
            own_thread: crate::sys::this::thread_id(),
        }
    }

    /// Says whether this was the `exec` of the command.
    pub(super) fn rename(&mut self, task: Task, name: Name, is_exec: bool) -> bool {
        let is_command = self.held.take_if(|held| is_exec && *held == task.tid).is_some();
        if is_command && self.tasks.family != Family::Everyone {
            self.tasks.add(task, Task::IDLE, name, false);
        }
        self.tasks.rename(task, name, is_exec);
        is_command
    }

    /// The account of a thread on `cpu`, unless it is not counted. `exiting` is the last to exit there.
    #[inline(always)]
    pub(super) fn account(
        &mut self,
        cpu: u32,
        tid: u32,
        exiting: Option<u32>,
        cgroup: Option<u64>,
    ) -> Option<AccountId> {
        let is_idle = tid == Task::IDLE && self.idle == Remainder::Idle;
        if let Some(id) = cgroup.filter(|_| self.root_has_idle || !is_idle) {
            return Some(
                self.tasks
                    .accounts
                    .shared(Owner::Cgroup { id, cpu: self.is_by_cpu.then_some(cpu) }),
            );
        }
        let tid = match tid {
            Task::RELEASED => exiting.unwrap_or(Task::RELEASED),
            _ if Some(tid) == self.held => self.own_thread,
            _ => tid,
        };
        let known = self.tasks.account(tid);
        if known.is_some() || !matches!(self.tasks.family, Family::Everyone) {
            return known;
        }
        Some(self.remainder(cpu, if tid == Task::IDLE { self.idle } else { Remainder::Unknown }))
    }

    pub(super) fn own_account(&self) -> Option<AccountId> {
        self.tasks.account(self.own_thread)
    }

    pub(super) fn remainder(&mut self, cpu: u32, kind: Remainder) -> AccountId {
        self.tasks.accounts.shared(Owner::Other { kind, cpu: self.is_by_cpu.then_some(cpu) })
    }
}
