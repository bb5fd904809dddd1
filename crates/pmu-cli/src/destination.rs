//! A file that is written, whole or not at all, when a measurement has ended.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;

pub(crate) struct Destination(PathBuf);

impl Destination {
    /// Refuses a path that cannot be written, before any time is spent on measuring.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let check = || {
            ensure!(path.as_os_str() != "-", "this flag takes a file, not standard output");
            let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            ensure!(!names_folder && (target.is_file() || !path.exists()), "not a regular file");
            // Missing folders will be made, in the nearest one that exists.
            let folder = target.ancestors().skip(1).find(|folder| folder.exists());
            let folder = folder.filter(|folder| folder.is_dir()).context("not in a folder")?;
            rustix::fs::access(folder, Access::WRITE_OK)?;
            Ok(Self(target))
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.0)
    }

    pub(crate) fn write(&self, text: &str) -> Result<()> {
        Ok(pmu_jevents::write_atomically(&self.0, text.as_bytes())?)
    }
}
