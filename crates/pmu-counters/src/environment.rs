//! Finding the machine, the imported catalog and the user's bundles.
//!
//! Environment variables can redirect each of them. A program that has more privileges than its
//! caller, as from file capabilities, must not let the caller choose what it reads, so it takes no
//! path from the environment. That rule is kept here alone.

use std::path::Path;

use pmu_events::{CatalogError, Catalogs, Location};
use pmu_plan::{Planner, UserBundles};
use pmu_sysfs::Machine;

/// The machine and the event tables that `pmu-cli` would use.
#[derive(Debug)]
#[non_exhaustive]
pub struct Environment {
    /// See [`Environment::machine`].
    pub machine: Machine,
    /// See [`Environment::catalogs`].
    pub catalogs: Catalogs,
}

impl Environment {
    /// Finds both.
    ///
    /// # Errors
    /// If there is an imported catalog that cannot be read.
    pub fn new() -> Result<Self, CatalogError> {
        Ok(Self { machine: Self::machine(), catalogs: Self::catalogs()? })
    }

    /// A planner that opens nothing.
    pub fn planner(&self) -> Planner<'_> {
        Planner::new(&self.machine, &self.catalogs)
    }

    /// Whether this process has privileges that its caller lacks. See `AT_SECURE` in
    /// [getauxval(3)](https://man7.org/linux/man-pages/man3/getauxval.3.html).
    pub fn is_privileged() -> bool {
        crate::sys::this::is_privileged()
    }

    /// This machine, or the one that [`Machine::from_env`] finds.
    pub fn machine() -> Machine {
        if Self::is_privileged() { Machine::host() } else { Machine::from_env() }
    }

    /// Where the imported catalog is, if there can be one.
    pub fn catalog_location() -> Option<Location> {
        Location::from_env().filter(|_| !Self::is_privileged())
    }

    /// The built-in tables, under the imported ones if there are any.
    ///
    /// # Errors
    /// If there is an imported catalog that cannot be read.
    pub fn catalogs() -> Result<Catalogs, CatalogError> {
        Self::catalog_location().map_or(Ok(Catalogs::builtin()), |location| location.open())
    }

    /// The bundles in `file`, or else in the user's `bundles.toml` if there is one.
    ///
    /// # Errors
    /// If that file cannot be read or has a mistake.
    pub fn user_bundles(file: Option<&Path>) -> Result<UserBundles, pmu_plan::Error> {
        let default =
            || UserBundles::default_path().filter(|path| !Self::is_privileged() && path.exists());
        let path = file.map(Path::to_owned).or_else(default);
        Ok(path.map(|path| UserBundles::read(&path)).transpose()?.unwrap_or_default())
    }
}
