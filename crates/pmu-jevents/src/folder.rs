//! Reading a source that is a folder.
//!
//! Users point at a kernel tree or at any folder on the way to its tables, so the usual places
//! below it are tried in turn.

use std::fs;
use std::path::{Path, PathBuf};

use crate::limits::{DEPTH, MEMBERS};
use crate::source::{ByteBudget, MAPFILE, is_table_file};
use crate::{Error, Limit, Progress};

/// The folder at or below `source` that holds one folder for each architecture.
pub(crate) fn arch_folder(source: &Path) -> Option<PathBuf> {
    let has_mapfile = |folder: &PathBuf| {
        let mut children = fs::read_dir(folder).into_iter().flatten().flatten();
        children.any(|child| child.path().join(MAPFILE).exists())
    };
    ["tools/perf/pmu-events/arch", "perf/pmu-events/arch", "pmu-events/arch", "arch", ""]
        .into_iter()
        .map(|below| source.join(below))
        .find(has_mapfile)
}

pub(crate) fn read(
    source: &Path,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<(String, Vec<u8>)>, Error> {
    fs::read_dir(source).map_err(Error::io(source))?;
    let one_architecture = || source.join(MAPFILE).exists().then(|| source.to_owned());
    let root = arch_folder(source)
        .or_else(one_architecture)
        .ok_or_else(|| Error::NoTables(source.display().to_string()))?;
    let mut files = Vec::new();
    let mut budget = ByteBudget::default();
    let mut members = 0;
    let mut pending = vec![(root, String::new())];
    while let Some((folder, prefix)) = pending.pop() {
        if prefix.matches('/').count() > DEPTH {
            return Err(Error::too_large(folder.display(), Limit::Depth));
        }
        for child in fs::read_dir(&folder).map_err(Error::io(&folder))? {
            let child = child.map_err(Error::io(&folder))?;
            let path = child.path();
            let name = child.file_name().to_string_lossy().into_owned();
            members += 1;
            if members > MEMBERS {
                return Err(Error::too_large(source.display(), Limit::Files));
            }
            if is_table_file(&name) {
                let name = format!("{prefix}{name}");
                let metadata = path.metadata().map_err(Error::io(&path))?;
                if !metadata.is_file() {
                    return Err(Error::broken(&name, "not a regular file"));
                }
                budget.add(&name, metadata.len())?;
                files.push((name, fs::read(&path).map_err(Error::io(&path))?));
                progress(Progress::Reading { bytes: budget.0, total: None });
            } else if !name.starts_with('.') && path.is_dir() {
                pending.push((path, format!("{prefix}{name}/")));
            }
        }
    }
    Ok(files)
}
