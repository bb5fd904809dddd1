//! Where the user's imported catalog lives.
//!
//! The command that imports a catalog and those that read it must agree on the place, so it is
//! decided here. Having imported nothing is normal, but a file that the user named has to exist.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Catalogs, Result};

/// The place of the imported catalog, whether or not there is a file there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The file that `PMU_CATALOG` names. It has to exist.
    Chosen(PathBuf),
    /// `pmu-cli/catalog` under `$XDG_DATA_HOME`, or else under `~/.local/share`.
    Default(PathBuf),
}

impl Location {
    /// The location that the environment gives, if it gives one. Nothing else in this crate reads
    /// the environment, and a program with more privilege than its caller should not call this.
    pub fn from_env() -> Option<Self> {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(chosen) = path("PMU_CATALOG") {
            return Some(Self::Chosen(chosen));
        }
        // The XDG specification says to ignore a relative path.
        let data = (path("XDG_DATA_HOME").filter(|data| data.is_absolute()))
            .or_else(|| Some(path("HOME")?.join(".local/share")))?;
        Some(Self::Default(data.join("pmu-cli/catalog")))
    }

    /// The path of the file.
    pub fn path(&self) -> &Path {
        let (Self::Chosen(path) | Self::Default(path)) = self;
        path
    }

    /// Opens the catalog in front of the built-in one. If nothing has been imported to the default
    /// location, this gives the built-in one alone.
    ///
    /// # Errors
    ///
    /// As for [`Catalogs::with_file`], except that the default file may be absent.
    pub fn open(&self) -> Result<Catalogs> {
        match (self, Catalogs::with_file(self.path())) {
            // After a change of user, `HOME` may still be a folder that cannot even be looked into.
            (Self::Default(path), Err(error)) if error.is_not_found() || !path.exists() => {
                Ok(Catalogs::builtin())
            }
            (_, result) => result,
        }
    }
}
