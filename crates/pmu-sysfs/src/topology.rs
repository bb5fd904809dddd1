//! Which CPUs there are, and which of them share a core, a cache, a package or a node.
//!
//! Counts are summed by these, and formulas ask how many there are. Older kernels and other
//! architectures lack some of [the files](https://docs.kernel.org/admin-guide/cputopology.html), so
//! most lookups have a fallback.

use crate::error::{Result, cached};
use crate::{CpuSet, Machine};

pub(crate) const CPUS: &str = "devices/system/cpu";
pub(crate) const NODES: &str = "devices/system/node";

/// A level of the CPU topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Level {
    /// A socket.
    Package,
    /// A die of a package.
    Die,
    /// Cores that share a mid-level cache or a bus.
    Cluster,
    /// A core, with its hardware threads.
    Core,
}

/// One cache.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Cache {
    /// 1 for L1, and so on.
    pub level: u8,
    /// The CPUs that share it.
    pub cpus: CpuSet,
}

impl Machine {
    /// The CPUs that were online when this was first asked.
    ///
    /// # Errors
    ///
    /// If the kernel's list is missing, cannot be read or is malformed.
    pub fn online_cpus(&self) -> Result<&CpuSet> {
        cached(&self.online, || self.online_cpus_now())
    }

    /// The CPUs that are online at this moment.
    ///
    /// # Errors
    ///
    /// If the kernel's list is missing, cannot be read or is malformed.
    pub fn online_cpus_now(&self) -> Result<CpuSet> {
        self.sys()?.required(&format!("{CPUS}/online"))
    }

    /// The CPUs that are installed, online or not.
    ///
    /// # Errors
    ///
    /// If the kernel's list is missing, cannot be read or is malformed.
    pub fn present_cpus(&self) -> Result<CpuSet> {
        self.sys()?.required(&format!("{CPUS}/present"))
    }

    /// The number of the core, cluster, die or package that holds `cpu`, or `None` where the kernel does not know it.
    ///
    /// # Errors
    ///
    /// If a file of the CPU topology cannot be read or is malformed.
    pub fn topology_id(&self, cpu: u32, level: Level) -> Result<Option<u32>> {
        let file = match level {
            Level::Package => "physical_package_id",
            Level::Die => "die_id",
            Level::Cluster => "cluster_id",
            Level::Core => "core_id",
        };
        let id: Option<i64> = self.sys()?.optional(&format!("{CPUS}/cpu{cpu}/topology/{file}"))?;
        Ok(id.and_then(|id| id.try_into().ok()))
    }

    /// The CPUs that share a core, cluster, die or package with `cpu`, which is among them.
    ///
    /// # Errors
    ///
    /// If a file of the CPU topology cannot be read or is malformed.
    pub fn siblings(&self, cpu: u32, level: Level) -> Result<CpuSet> {
        // Where a level does not exist, the next one outwards or inwards stands for it.
        let files: &[&str] = match level {
            Level::Package => &["package_cpus_list", "core_siblings_list"],
            Level::Die => &["die_cpus_list", "package_cpus_list", "core_siblings_list"],
            Level::Cluster => &["cluster_cpus_list", "thread_siblings_list"],
            Level::Core => &["core_cpus_list", "thread_siblings_list"],
        };
        for file in files {
            if let Some(cpus) = self.sys()?.optional(&format!("{CPUS}/cpu{cpu}/topology/{file}"))? {
                return Ok(cpus);
            }
        }
        Ok(CpuSet::from_iter([cpu]))
    }

    /// The online CPUs, as one set for each core, cluster, die or package.
    ///
    /// # Errors
    ///
    /// If a file of the CPU topology cannot be read or is malformed.
    pub fn cpu_sets(&self, level: Level) -> Result<Vec<CpuSet>> {
        let mut seen = std::collections::HashSet::new();
        let mut cpu_sets = Vec::new();
        for cpu in self.online_cpus()?.iter() {
            if !seen.contains(&cpu) {
                let siblings = self.siblings(cpu, level)?;
                seen.extend(siblings.iter());
                cpu_sets.push(siblings);
            }
        }
        Ok(cpu_sets)
    }

    /// Whether some core runs more than one hardware thread.
    ///
    /// # Errors
    ///
    /// If a file of the CPU topology cannot be read or is malformed.
    pub fn smt_active(&self) -> Result<bool> {
        match self.sys()?.optional::<u8>(&format!("{CPUS}/smt/active"))? {
            Some(active) => Ok(active != 0),
            None => Ok(self.cpu_sets(Level::Core)?.iter().any(|core| core.len() > 1)),
        }
    }

    /// The cache of `cpu` at `level`, or its last-level cache.
    ///
    /// # Errors
    ///
    /// If a file that describes the CPU's caches cannot be read or is malformed.
    pub fn cache(&self, cpu: u32, level: Option<u8>) -> Result<Option<Cache>> {
        let sys = self.sys()?;
        let mut best = None;
        let path = |index: u32, file| format!("{CPUS}/cpu{cpu}/cache/index{index}/{file}");
        for index in 0.. {
            let Some(found) = sys.optional::<u8>(&path(index, "level"))? else { break };
            if level.is_none_or(|wanted| wanted == found)
                && best.is_none_or(|(seen, _)| found > seen)
            {
                best = Some((found, index));
            }
        }
        let Some((level, index)) = best else { return Ok(None) };
        Ok(Some(Cache { level, cpus: sys.required(&path(index, "shared_cpu_list"))? }))
    }

    /// The NUMA nodes and their CPUs, by number. A kernel without NUMA has none.
    ///
    /// # Errors
    ///
    /// If the nodes cannot be listed, or a node's `cpulist` cannot be read or is malformed.
    pub fn nodes(&self) -> Result<Vec<(u32, CpuSet)>> {
        let sys = self.sys()?;
        let names = sys.names(NODES)?;
        let numbers = names.iter().filter_map(|name| name.strip_prefix("node")?.parse().ok());
        let cpus = |node: u32| Ok((node, sys.required(&format!("{NODES}/node{node}/cpulist"))?));
        let mut nodes = numbers.map(cpus).collect::<Result<Vec<_>>>()?;
        nodes.sort_unstable();
        Ok(nodes)
    }

    /// Whether the firmware describes persistent memory.
    pub fn has_pmem(&self) -> bool {
        self.sys().is_ok_and(|sys| sys.has("firmware/acpi/tables/NFIT"))
    }
}
