//! What kind of machine this is, for the head of a report.
//!
//! Counts from different CPUs or kernels cannot be compared, so reports say where theirs come from.
//! Reports get shared, so there is no host name or serial number in it.

use std::fmt;
use std::path::Path;

use crate::Machine;
use crate::process::field;

/// The kind of a machine. It holds nothing that tells one host from another of the same kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Identity {
    /// See [`Machine::cpuid`].
    pub cpuid: Option<String>,
    /// The vendor's name for the CPU.
    pub cpu_name: Option<String>,
    /// How many CPUs are online.
    pub cpus: usize,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// See [`Machine::is_virtual`].
    pub is_virtual: bool,
}

impl Machine {
    /// The kind of this machine, as far as it tells.
    pub fn identity(&self) -> Identity {
        // Under another CPU's id, the host's name for its own would mislead.
        let cpuinfo = self.cpuid_override.is_none().then(|| self.proc_text("cpuinfo")).flatten();
        Identity {
            cpuid: self.cpuid().map(str::to_owned),
            cpu_name: cpuinfo.and_then(|info| field(&info, "model name").map(str::to_owned)),
            cpus: self.online_cpus().map_or(0, |cpus| cpus.len()),
            kernel: self.proc_text("sys/kernel/osrelease").map(|release| release.trim().to_owned()),
            is_virtual: self.is_virtual(),
        }
    }

    /// Whether a container manager has left one of its usual marks around this process.
    pub fn is_in_container(&self) -> bool {
        let marks = [
            "/.dockerenv",
            "/run/.containerenv",
            "/run/systemd/container",
            "/run/secrets/kubernetes.io",
        ];
        marks.iter().any(|mark| Path::new(mark).exists())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.cpuid.as_deref().unwrap_or("an unknown CPU");
        match &self.cpu_name {
            Some(name) => write!(f, "{name} ({id})")?,
            None => f.write_str(id)?,
        }
        write!(f, ", {} CPU{}", self.cpus, if self.cpus == 1 { "" } else { "s" })?;
        self.kernel.iter().try_for_each(|kernel| write!(f, ", Linux {kernel}"))
    }
}
