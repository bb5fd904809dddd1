//! What /proc says of kernel settings, privileges, threads and CPU time.
//!
//! These change from moment to moment, so nothing here is cached. A task may exit between two
//! reads, and is then treated as absent. See
//! [proc(5)](https://man7.org/linux/man-pages/man5/proc.5.html).

use crate::error::Result;
use crate::{CpuSet, Machine};

/// What this process is allowed to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Privileges {
    /// It has `CAP_PERFMON` in the machine's own user namespace, the only one in which the
    /// kernel honours it.
    pub perfmon: bool,
    /// The same for `CAP_SYS_ADMIN`.
    pub sys_admin: bool,
    /// A seccomp filter stands between it and the kernel.
    pub seccomp: bool,
}

/// A process or thread, from its `stat` file. See
/// [proc_pid_stat(5)](https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its id.
    pub id: u32,
    /// The id of its parent process.
    pub parent: u32,
    /// It has exited, and has not been waited for.
    has_exited: bool,
    /// When it started, in clock ticks since boot. This tells it from a later task with the same id.
    pub started: u64,
    /// Its user and system time, in clock ticks.
    pub own_ticks: [u64; 2],
    /// The same for the children that its process has waited for.
    pub child_ticks: [u64; 2],
}

impl TaskStatus {
    fn parse(id: u32, text: &str) -> Option<Self> {
        // The name may hold anything, but is the last thing in parentheses.
        let fields = text.rsplit_once(')')?.1.split_whitespace();
        let number = |position: usize| fields.clone().nth(position - 3)?.parse::<u64>().ok();
        Some(Self {
            id,
            parent: number(4)?.try_into().ok()?,
            has_exited: matches!(fields.clone().next()?, "Z" | "X"),
            started: number(22)?,
            own_ticks: [number(14)?, number(15)?],
            child_ticks: [number(16)?, number(17)?],
        })
    }
}

/// The value of the first `key: value` line with that key.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

impl Machine {
    /// A numeric setting in /proc/sys/kernel, such as `perf_event_paranoid`, if it can be read.
    /// See [proc_sys_kernel(5)](https://man7.org/linux/man-pages/man5/proc_sys_kernel.5.html).
    pub fn kernel_setting(&self, name: &str) -> Option<i64> {
        self.proc().ok()?.optional(&format!("sys/kernel/{name}")).ok()?
    }

    /// Whether the NMI watchdog is on, which keeps a counter busy with cycles on every CPU.
    pub fn has_nmi_watchdog(&self) -> bool {
        self.kernel_setting("nmi_watchdog").is_some_and(|on| on != 0)
    }

    /// The privileges of the calling process.
    /// See [capabilities(7)](https://man7.org/linux/man-pages/man7/capabilities.7.html) and
    /// [proc_pid_status(5)](https://man7.org/linux/man-pages/man5/proc_pid_status.5.html).
    ///
    /// # Errors
    ///
    /// If /proc/self/status cannot be read.
    pub fn privileges(&self) -> Result<Privileges> {
        const CAP_SYS_ADMIN: u32 = 21;
        const CAP_PERFMON: u32 = 38;
        let status = self.proc()?.text("self/status")?;
        let maps_every_user = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
        let top_namespace = self.proc()?.text("self/uid_map").map_or(true, maps_every_user);
        let effective = field(&status, "CapEff").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let has = |cap: u32| top_namespace && effective.unwrap_or(0) >> cap & 1 == 1;
        Ok(Privileges {
            perfmon: has(CAP_PERFMON),
            sys_admin: has(CAP_SYS_ADMIN),
            seccomp: field(&status, "Seccomp").is_some_and(|mode| mode != "0"),
        })
    }

    fn numbered(&self, folder: &str) -> Result<Vec<u32>> {
        Ok(self.proc()?.names(folder)?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The ids of all processes, as they are now.
    ///
    /// # Errors
    ///
    /// If /proc cannot be listed.
    pub fn processes(&self) -> Result<Vec<u32>> {
        self.numbered(".")
    }

    /// The threads that a process has now. A process that does not exist has none.
    /// See [proc_pid_task(5)](https://man7.org/linux/man-pages/man5/proc_pid_task.5.html).
    ///
    /// # Errors
    ///
    /// If the process exists but its threads cannot be listed.
    pub fn threads(&self, pid: u32) -> Result<Vec<u32>> {
        self.numbered(&format!("{pid}/task"))
    }

    /// A thread's name.
    /// See [proc_pid_comm(5)](https://man7.org/linux/man-pages/man5/proc_pid_comm.5.html).
    pub fn thread_name(&self, tid: u32) -> Option<String> {
        self.proc().ok()?.optional(&format!("{tid}/comm")).ok()?
    }

    /// The process that a thread belongs to.
    pub fn process_of(&self, tid: u32) -> Option<u32> {
        field(&self.proc().ok()?.text(&format!("{tid}/status")).ok()?, "Tgid")?.parse().ok()
    }

    /// What the kernel says of a process as a whole, if it exists.
    pub fn process_status(&self, pid: u32) -> Option<TaskStatus> {
        self.task_status(pid, &format!("{pid}/stat")).ok()?
    }

    /// The same of one thread.
    pub fn thread_status(&self, tid: u32) -> Option<TaskStatus> {
        self.task_status(tid, &format!("{tid}/task/{tid}/stat")).ok()?
    }

    fn task_status(&self, id: u32, path: &str) -> Result<Option<TaskStatus>> {
        self.proc()?
            .parse_with(path, |text| TaskStatus::parse(id, text).ok_or("it is not a task's status"))
    }

    /// Whether a thread exists and has not exited. If this process has no descriptor left to
    /// look with, the thread is taken to be alive.
    pub fn is_alive(&self, tid: u32) -> bool {
        match self.task_status(tid, &format!("{tid}/task/{tid}/stat")) {
            Ok(status) => status.is_some_and(|status| !status.has_exited),
            Err(error) => error.is_out_of_descriptors(),
        }
    }

    /// Whether any thread of a process is alive. Its first may have exited before the others.
    pub fn is_process_alive(&self, pid: u32) -> bool {
        self.is_alive(pid)
            || self.threads(pid).unwrap_or_default().into_iter().any(|tid| self.is_alive(tid))
    }

    /// Those processes, and all that descend from them now. Each comes after its parent, unless it
    /// is one of `roots`.
    pub fn descendants(&self, roots: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut family: Vec<u32> = roots.into_iter().collect();
        family.sort_unstable();
        family.dedup();
        let mut children = std::collections::HashMap::<_, Vec<_>>::new();
        for status in
            self.all_processes().filter(|status| family.binary_search(&status.id).is_err())
        {
            children.entry(status.parent).or_default().push(status.id);
        }
        let mut next = 0;
        while let Some(&pid) = family.get(next) {
            family.extend(children.remove(&pid).unwrap_or_default());
            next += 1;
        }
        family
    }

    /// The status of every process that this user can see.
    pub fn all_processes(&self) -> impl Iterator<Item = TaskStatus> {
        self.processes().unwrap_or_default().into_iter().filter_map(|pid| self.process_status(pid))
    }

    /// The user and system time of each of `cpus` since boot, in clock ticks.
    /// See [proc_stat(5)](https://man7.org/linux/man-pages/man5/proc_stat.5.html).
    ///
    /// # Errors
    ///
    /// If /proc/stat cannot be read.
    pub fn cpu_ticks(&self, cpus: &CpuSet) -> Result<Vec<(u32, [u64; 2])>> {
        let line = |line: &str| {
            let numbers = line.strip_prefix("cpu").filter(|rest| !rest.starts_with(' '))?;
            let mut numbers = numbers.split(' ').map_while(|number| number.parse::<u64>().ok());
            let cpu = u32::try_from(numbers.next()?).ok().filter(|&cpu| cpus.contains(cpu))?;
            let user = numbers.next()?;
            let nice = numbers.next()?;
            let system = numbers.next()?;
            Some((cpu, [user + nice, system]))
        };
        Ok(self.proc()?.text("stat")?.lines().filter_map(line).collect())
    }
}
