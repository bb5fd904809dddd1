//! Finding the sources that a machine already has.
//!
//! These are kernel trees, archives of them, and installed copies of perf. Each names a Linux
//! release, by which they are ranked.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Perf;
use crate::folder::arch_folder;
use crate::program::find_programs;

const ARCHIVE_ENDINGS: [&str; 5] = [".tar", ".tar.gz", ".tar.xz", ".tar.bz2", ".tar.zst"];

/// A source of tables on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LocalSource {
    /// A kernel tree or an archive of one, for [`Tree::open`](crate::Tree::open).
    Kernel(PathBuf),
    /// An installed perf.
    Perf(Perf),
}

/// The kernel sources in `folder`, which is normally `/usr/src`, and every real perf on
/// `search_path`, which is spelled as `PATH` is. The newest is first. A kernel's source comes
/// before a perf of the same release, since it has more.
///
/// Each perf is run once, for its version.
pub fn find_local_sources(folder: &Path, search_path: &OsStr) -> Vec<LocalSource> {
    let mut sources = Vec::new();
    for (version, path) in kernel_sources(folder) {
        let number = |at| version.get(at).copied().unwrap_or(0);
        sources.push(((number(0), number(1)), LocalSource::Kernel(path)));
    }
    let mut seen = Vec::new();
    for path in find_programs("perf", search_path) {
        let file = path.canonicalize().ok();
        if !seen.contains(&file) {
            seen.push(file);
            sources.extend(Perf::new(&path).map(|perf| (perf.release, LocalSource::Perf(perf))));
        }
    }
    sources.sort_by_key(|(release, _)| Reverse(*release));
    sources.into_iter().map(|(_, source)| source).collect()
}

/// Whether [`find_local_sources`] has anything to try. This runs nothing, so a perf may yet prove useless.
pub fn has_local_candidates(folder: &Path, search_path: &OsStr) -> bool {
    let is_other =
        |path: &PathBuf| path.canonicalize().is_ok_and(|file| !file.ends_with("pmu-cli"));
    !kernel_sources(folder).is_empty() || find_programs("perf", search_path).iter().any(is_other)
}

/// Each source with the numbers of its version, newest first.
fn kernel_sources(folder: &Path) -> Vec<(Vec<u32>, PathBuf)> {
    let candidates = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let path = entry.path();
        let rest = name.strip_prefix("linux-")?;
        let numbers = rest.strip_prefix("source-").unwrap_or(rest).split(['.', '-']);
        let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
        let is_unpacked = arch_folder(&path).is_some();
        let is_archive = ARCHIVE_ENDINGS.iter().any(|end| name.ends_with(end)) && path.is_file();
        (is_unpacked || is_archive && !version.is_empty()).then_some((version, is_unpacked, path))
    });
    let mut found: Vec<_> = candidates.collect();
    found.sort();
    found.into_iter().rev().map(|(version, _, path)| (version, path)).collect()
}
