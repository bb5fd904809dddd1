#![doc = include_str!("../README.md")]

mod cgroup;
mod cpu_set;
mod cpuid;
mod dir;
mod error;
mod identity;
mod machine;
mod mapping;
mod names;
mod pmu;
mod process;
mod snapshot;
mod topology;
mod tracefs;

pub use cgroup::Cgroups;
pub use cpu_set::{CpuSet, CpuSetError};
pub use error::{Error, ErrorKind};
pub use identity::Identity;
pub use machine::Machine;
pub use mapping::Mapping;
pub use names::family;
pub use pmu::{Pmu, PmuKind, SysfsEvent};
pub use process::{Privileges, TaskStatus};
pub use snapshot::{Snapshot, SnapshotError};
pub use topology::{Cache, Level};
pub use tracefs::Tracefs;
