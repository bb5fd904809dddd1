//! The entry point: where a machine's files are, and which PMUs it has.
//!
//! The roots of sysfs, procfs and tracefs can be moved, so that tests and bug reports can stand in
//! for hardware that is not at hand. Other modules add the methods for their own files to
//! [`Machine`].

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::dir::Dir;
use crate::error::{Result, cached};
use crate::names::sort_key;
use crate::{CpuSet, Pmu, Tracefs};

pub(crate) const DEVICES: &str = "bus/event_source/devices";

/// One machine, read on demand. It does not notice changes to what it has already read.
#[derive(Debug, Default)]
pub struct Machine {
    sysfs: PathBuf,
    procfs: PathBuf,
    tracefs_path: Option<PathBuf>,
    pub(crate) cpuid_override: Option<String>,
    pub(crate) cpuid: OnceLock<String>,
    pub(crate) online: OnceLock<CpuSet>,
    tracefs: OnceLock<Tracefs>,
    sys_dir: OnceLock<Dir>,
    proc_dir: OnceLock<Dir>,
    pmus: OnceLock<Vec<Pmu>>,
    cores: OnceLock<Vec<usize>>,
}

impl Machine {
    /// The machine that this program runs on.
    pub fn host() -> Self {
        Self::at("/sys")
    }

    /// The machine whose sysfs, or a copy of it, is at `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { sysfs: root.into(), procfs: "/proc".into(), ..Self::default() }
    }

    /// The host, unless `SYSFS_PATH`, `PROCFS_PATH`, `TRACEFS_PATH` or `PERF_CPUID` says otherwise.
    ///
    /// A program with more privileges than its caller should use [`Machine::host`] instead.
    pub fn from_env() -> Self {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mut machine = setting("SYSFS_PATH").map_or_else(Self::host, Self::at);
        machine.procfs = setting("PROCFS_PATH").map_or(machine.procfs, PathBuf::from);
        machine.tracefs_path = setting("TRACEFS_PATH").map(PathBuf::from);
        machine.cpuid_override = setting("PERF_CPUID").and_then(|id| id.into_string().ok());
        machine
    }

    /// Uses this CPU id instead of asking the CPU.
    #[must_use]
    pub fn with_cpuid(self, cpuid: impl Into<String>) -> Self {
        Self { cpuid_override: Some(cpuid.into()), ..self }
    }

    /// Uses the procfs at `root`.
    #[must_use]
    pub fn with_procfs(self, root: impl Into<PathBuf>) -> Self {
        Self { procfs: root.into(), ..self }
    }

    /// The machine's tracefs. On most systems only root may read it.
    ///
    /// # Errors
    ///
    /// If none is mounted, or this user may not enter it.
    pub fn tracefs(&self) -> Result<&Tracefs> {
        cached(&self.tracefs, || Tracefs::open(self.tracefs_path.as_ref()))
    }

    /// Where the machine's sysfs is.
    pub fn sysfs_path(&self) -> &Path {
        &self.sysfs
    }

    pub(crate) fn sys(&self) -> Result<&Dir> {
        cached(&self.sys_dir, || Dir::open(self.sysfs.clone()))
    }

    pub(crate) fn proc(&self) -> Result<&Dir> {
        cached(&self.proc_dir, || Dir::open(self.procfs.clone()))
    }

    /// The content of a sysfs file, given by its path below the root, if it exists.
    ///
    /// # Errors
    ///
    /// If the file exists but cannot be read.
    pub fn attribute(&self, path: &str) -> Result<Option<String>> {
        self.sys()?.optional(path)
    }

    /// Every PMU, by name and then by instance number. A machine without the folder has none.
    ///
    /// # Errors
    ///
    /// If the folder of PMUs cannot be listed.
    pub fn pmus(&self) -> Result<&[Pmu]> {
        let list = || {
            let devices = match Dir::open(self.sysfs.join(DEVICES)) {
                Err(error) if error.is_missing() && self.sys().is_ok() => return Ok(Vec::new()),
                opened => Arc::new(opened?),
            };
            let names = devices.names(".")?;
            let mut keys: Vec<_> = names.iter().map(|name| (sort_key(name), name)).collect();
            keys.sort_unstable();
            Ok(keys.into_iter().map(|(_, name)| Pmu::new(devices.clone(), name.clone())).collect())
        };
        cached(&self.pmus, list).map(Vec::as_slice)
    }

    /// The PMU with exactly this name.
    ///
    /// # Errors
    ///
    /// If the folder of PMUs cannot be listed.
    pub fn pmu(&self, name: &str) -> Result<Option<&Pmu>> {
        let pmus = self.pmus()?;
        let key = sort_key(name);
        let found = pmus.binary_search_by(|pmu| sort_key(pmu.name()).cmp(&key));
        Ok(found.ok().map(|index| &pmus[index]))
    }

    /// The core PMUs that have CPUs: several on a hybrid CPU, and none in most virtual machines.
    ///
    /// # Errors
    ///
    /// If the folder of PMUs cannot be listed.
    pub fn core_pmus(&self) -> Result<impl ExactSizeIterator<Item = &Pmu> + Clone> {
        let pmus = self.pmus()?;
        // A hybrid model that is sold with one type of core still has a PMU for the other.
        let has_cpus = |pmu: &Pmu| !matches!(pmu.cpus(), Ok(Some(cpus)) if cpus.is_empty());
        let cores =
            self.cores.get_or_init(|| match pmus.iter().position(|pmu| pmu.name() == "cpu") {
                // A driver that calls itself `cpu` serves every core.
                Some(only) => vec![only],
                None => (0..pmus.len())
                    .filter(|&index| pmus[index].is_core() && has_cpus(&pmus[index]))
                    .collect(),
            });
        Ok(cores.iter().map(|&index| &pmus[index]))
    }
}
