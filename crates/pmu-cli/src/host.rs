//! The machine and the event tables, as the environment chooses them.

use std::path::Path;

use anyhow::Result;
use pmu_events::{Catalogs, Location};
use pmu_plan::{Planner, UserBundles};
use pmu_sysfs::Machine;

use crate::sys::is_privileged;

pub(crate) struct Host {
    pub(crate) machine: Machine,
    pub(crate) catalogs: Catalogs,
}

/// With more privileges than its caller, this program takes no path from the environment.
pub(crate) fn machine() -> Machine {
    if is_privileged() { Machine::host() } else { Machine::from_env() }
}

/// Where the imported catalog is, if there can be one.
pub(crate) fn catalog_location() -> Option<Location> {
    Location::from_env().filter(|_| !is_privileged())
}

impl Host {
    pub(crate) fn new() -> Result<Self> {
        let catalogs =
            catalog_location().map_or(Ok(Catalogs::builtin()), |location| location.open())?;
        Ok(Self { machine: machine(), catalogs })
    }

    /// A planner that opens nothing.
    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner::new(&self.machine, &self.catalogs)
    }
}

/// The bundles in `file`, or else in the user's default file if there is one.
pub(crate) fn user_bundles(file: Option<&Path>) -> Result<UserBundles> {
    let default = || UserBundles::default_path().filter(|path| !is_privileged() && path.exists());
    Ok(file
        .map(Path::to_owned)
        .or_else(default)
        .map(|path| UserBundles::read(&path))
        .transpose()?
        .unwrap_or_default())
}
