//! A machine's PMUs and topology in one text file, to be replayed elsewhere.
//!
//! Expanding a snapshot writes a folder that looks like sysfs, so tests and bug reports go through
//! the same code as a real machine. Users keep these files, so the format must stay readable.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::str::FromStr;
use std::{fmt, fs, io};

use rustix::fs::FileType;

use crate::Machine;
use crate::error::Result;
use crate::machine::DEVICES;
use crate::topology::{CPUS, NODES};

/// The sysfs files that describe a machine's PMUs and CPUs, and nothing that identifies the host.
///
/// As text, `#cpuid: ID` and `#arch: NAME` are headers, other `#` lines are comments, and every
/// other line is a path, a tab and the file's content.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    cpuid: String,
    arch: String,
    files: BTreeMap<String, String>,
}

/// Text that is not a [`Snapshot`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The line with this number is no header, comment or file.
    #[error("line {0}: expected a relative path, a tab and the content")]
    BadLine(usize),
    /// There is no `#cpuid:` header.
    #[error("there is no #cpuid: header")]
    NoCpuid,
}

impl Snapshot {
    /// Records `machine`. Files that cannot be read are left out.
    ///
    /// # Errors
    ///
    /// If the PMUs, the online CPUs or the nodes cannot be listed.
    pub fn capture(machine: &Machine) -> Result<Self> {
        let sys = machine.sys()?;
        let mut folders = Vec::new();
        for pmu in machine.pmus()? {
            let folder = |sub| format!("{DEVICES}/{}{sub}", pmu.name());
            folders.extend(["", "/format", "/events", "/caps"].map(folder));
        }
        let cpu_lists = ["online", "offline", "possible", "present", "smt/active"];
        let mut paths = Vec::from(cpu_lists.map(|file| format!("{CPUS}/{file}")));
        paths.push(format!("{NODES}/online"));
        paths
            .extend(machine.nodes()?.iter().map(|(node, _)| format!("{NODES}/node{node}/cpulist")));
        for cpu in machine.online_cpus()?.iter() {
            let caches = sys.names_of(&format!("{CPUS}/cpu{cpu}/cache"), FileType::is_dir)?;
            folders.extend(caches.iter().map(|index| format!("{CPUS}/cpu{cpu}/cache/{index}")));
            folders.push(format!("{CPUS}/cpu{cpu}/topology"));
            paths.push(format!("{CPUS}/cpu{cpu}/regs/identification/midr_el1"));
        }
        for folder in folders {
            let mut files = sys.names_of(&folder, FileType::is_file)?;
            // `ppin` is the processor's serial number.
            files.retain(|name| name != "ppin" && name != "uevent");
            paths.extend(files.iter().map(|name| format!("{folder}/{name}")));
        }
        let read = |path: String| {
            let content: String = sys.optional(&path).ok()??;
            (!content.contains('\n')).then_some((path, content))
        };
        let arch = match std::env::consts::ARCH {
            "x86_64" => "x86",
            "aarch64" => "arm64",
            other => other,
        };
        Ok(Self {
            cpuid: machine.cpuid().unwrap_or("unknown").to_owned(),
            arch: arch.to_owned(),
            files: paths.into_iter().filter_map(read).collect(),
        })
    }

    /// The CPU id, for `PERF_CPUID`.
    pub fn cpuid(&self) -> &str {
        &self.cpuid
    }

    /// Writes the files below `root`, and returns the machine that they describe.
    ///
    /// # Errors
    ///
    /// If a folder or file cannot be written.
    pub fn expand(&self, root: &Path) -> io::Result<Machine> {
        for (path, content) in &self.files {
            let path = root.join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, format!("{content}\n"))?;
        }
        Ok(Machine::at(root).with_cpuid(&self.cpuid))
    }
}

impl FromStr for Snapshot {
    type Err = SnapshotError;

    fn from_str(text: &str) -> std::result::Result<Self, SnapshotError> {
        let stays_inside = |path: &str| {
            !path.is_empty()
                && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        let mut snapshot = Self::default();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            if let Some(cpuid) = line.strip_prefix("#cpuid:") {
                snapshot.cpuid = cpuid.trim().to_owned();
            } else if let Some(arch) = line.strip_prefix("#arch:") {
                snapshot.arch = arch.trim().to_owned();
            } else if !line.trim().is_empty() && !line.starts_with('#') {
                let file = line.split_once('\t').filter(|(path, _)| stays_inside(path));
                let (path, content) = file.ok_or(SnapshotError::BadLine(index + 1))?;
                snapshot.files.insert(path.to_owned(), content.to_owned());
            }
        }
        if snapshot.cpuid.is_empty() { Err(SnapshotError::NoCpuid) } else { Ok(snapshot) }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#cpuid: {}\n#arch: {}", self.cpuid, self.arch)?;
        self.files.iter().try_for_each(|(path, content)| writeln!(f, "{path}\t{content}"))
    }
}
