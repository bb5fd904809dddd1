//! What /proc says: kernel settings, privileges, threads and CPU time.

use crate::error::Result;
use crate::{CpuSet, Machine};

/// What this process is allowed to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Privileges {
    /// It has `CAP_PERFMON` in the machine's own user namespace, where alone that counts.
    pub perfmon: bool,
    /// The same for `CAP_SYS_ADMIN`.
    pub sys_admin: bool,
    /// A seccomp filter stands between it and the kernel.
    pub seccomp: bool,
}

/// The value of the first `key: value` line with that key.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

impl Machine {
    /// A numeric setting in /proc/sys/kernel, such as `perf_event_paranoid`, if it can be read.
    pub fn kernel_setting(&self, name: &str) -> Option<i64> {
        self.proc().ok()?.optional(&format!("sys/kernel/{name}")).ok()?
    }

    /// Whether the NMI watchdog is on, which keeps a counter busy with cycles on every CPU.
    pub fn has_nmi_watchdog(&self) -> bool {
        self.kernel_setting("nmi_watchdog").is_some_and(|on| on != 0)
    }

    /// The privileges of the calling process.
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
        let mut ids = Vec::new();
        self.proc()?.visit(folder, |name, _| ids.extend(name.parse::<u32>().ok()))?;
        Ok(ids)
    }

    /// The ids of all processes, as they are now.
    pub fn processes(&self) -> Result<Vec<u32>> {
        self.numbered(".")
    }

    /// The threads that a process has now. A process that does not exist has none.
    pub fn threads(&self, pid: u32) -> Result<Vec<u32>> {
        self.numbered(&format!("{pid}/task"))
    }

    /// A thread's name.
    pub fn thread_name(&self, tid: u32) -> Option<String> {
        self.proc().ok()?.optional(&format!("{tid}/comm")).ok()?
    }

    /// The fields of a `stat` file from the third, the state, on.
    fn stat_fields(&self, path: &str) -> Option<Vec<String>> {
        let text = self.proc().ok()?.text(path).ok()?;
        Some(text.rsplit_once(')')?.1.split_whitespace().map(str::to_owned).collect())
    }

    /// Whether a thread exists and has not exited.
    pub fn is_alive(&self, tid: u32) -> bool {
        let fields = self.stat_fields(&format!("{tid}/task/{tid}/stat")).unwrap_or_default();
        fields.first().is_some_and(|state| state != "Z" && state != "X")
    }

    /// Those processes, and all that descend from them now.
    pub fn descendants(&self, roots: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let parent = |pid| self.stat_fields(&format!("{pid}/stat"))?.get(1)?.parse::<u32>().ok();
        let mut family: Vec<u32> = roots.into_iter().collect();
        family.sort_unstable();
        family.dedup();
        let others = self
            .processes()
            .unwrap_or_default()
            .into_iter()
            .filter(|pid| family.binary_search(pid).is_err());
        let mut children = std::collections::HashMap::<_, Vec<_>>::new();
        others.for_each(|pid| children.entry(parent(pid)).or_default().push(pid));
        let mut next = 0;
        while let Some(&pid) = family.get(next) {
            family.extend(children.remove(&Some(pid)).unwrap_or_default());
            next += 1;
        }
        family
    }

    /// The user and system time of one thread, in clock ticks.
    pub fn thread_ticks(&self, tid: u32) -> Option<[u64; 2]> {
        let fields = self.stat_fields(&format!("{tid}/task/{tid}/stat"))?;
        Some([fields.get(11)?.parse().ok()?, fields.get(12)?.parse().ok()?])
    }

    /// The user and system time of a process and the children it has waited for, in clock ticks.
    pub fn process_ticks(&self, pid: u32) -> Option<[u64; 2]> {
        let fields = self.stat_fields(&format!("{pid}/stat"))?;
        let ticks = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some([ticks(11)? + ticks(13)?, ticks(12)? + ticks(14)?])
    }

    /// The user and system time of each of `cpus` since boot, in clock ticks.
    pub fn cpu_ticks(&self, cpus: &CpuSet) -> Result<Vec<(u32, [u64; 2])>> {
        let line = |line: &str| {
            let numbers = line.strip_prefix("cpu").filter(|rest| !rest.starts_with(' '))?;
            let mut numbers = numbers.split(' ').map_while(|number| number.parse::<u64>().ok());
            let cpu = u32::try_from(numbers.next()?).ok().filter(|&cpu| cpus.contains(cpu))?;
            let (user, nice, system) = (numbers.next()?, numbers.next()?, numbers.next()?);
            Some((cpu, [user + nice, system]))
        };
        Ok(self.proc()?.text("stat")?.lines().filter_map(line).collect())
    }
}
