//! Finding the installed programs that an import may run.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The programs called `name` on `search_path`. Relative folders are passed over, so that the
/// working directory does not choose what is run.
pub(crate) fn find_programs(name: &str, search_path: &OsStr) -> Vec<PathBuf> {
    let folders = env::split_paths(search_path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).filter(|path| is_program(path)).collect()
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
