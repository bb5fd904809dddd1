//! The files of a source, in memory.
//!
//! Folders and archives both become a sorted map from paths such as `x86/haswell/cache.json` to
//! bytes. So the compiler does no I/O, and its output does not depend on the order in which files
//! were read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::source::MAPFILE;
use crate::{Error, Progress, archive, folder, mapfile};

/// The folders in Linux's `pmu-events/arch` that have a mapfile.
const ARCHITECTURES: [&str; 6] = ["arm64", "nds32", "powerpc", "riscv", "s390", "x86"];

/// The JSON files and mapfiles of a source.
#[derive(Clone, Debug)]
pub struct Tree {
    pub(crate) name: String,
    files: BTreeMap<String, Vec<u8>>,
}

impl Tree {
    /// Reads a kernel tree, its `pmu-events/arch` folder, one architecture's folder, or a tar
    /// archive of any of them.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, holds no event tables, or is over one of the
    /// [`limits`](crate::limits).
    pub fn open(path: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Self, Error> {
        let name = path.display().to_string();
        let metadata = path.metadata().map_err(Error::io(path))?;
        if metadata.is_dir() {
            return Ok(Self::from_source(&name, folder::read(path, progress)?));
        }
        let total = metadata.is_file().then_some(metadata.len());
        let file = File::open(path).map_err(Error::io(path))?;
        Ok(Self::from_source(&name, archive::read(file, &name, total, progress)?))
    }

    /// Reads a tar archive, whose first bytes tell whether it is plain, gzip, xz, bzip2 or zstd.
    /// `name` stands for it in errors and in the catalog.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, holds no event tables, or is over one of the
    /// [`limits`](crate::limits).
    pub fn from_archive(
        archive: impl Read,
        name: &str,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        Ok(Self::from_source(name, archive::read(archive, name, None, progress)?))
    }

    /// A tree of the files that were read. If they are one architecture's, they are moved to that
    /// architecture's folder, whose name decides how CPU ids are matched.
    fn from_source(name: &str, mut files: Vec<(String, Vec<u8>)>) -> Self {
        let mapfiles = files.iter().filter_map(|(path, text)| {
            let folder = path.strip_suffix(MAPFILE)?;
            (folder.is_empty() || folder.find('/') == Some(folder.len() - 1))
                .then_some((folder, text))
        });
        if let [(folder, text)] = mapfiles.collect::<Vec<_>>()[..]
            && !ARCHITECTURES.contains(&folder.trim_end_matches('/'))
            && let Some(arch) =
                mapfile::architecture(String::from_utf8_lossy(text).trim_start_matches('\u{feff}'))
                    .or(folder.is_empty().then_some("unknown"))
        {
            let folder = folder.to_owned();
            for (path, _) in &mut files {
                if let Some(below) = path.strip_prefix(&folder) {
                    *path = format!("{arch}/{below}");
                }
            }
        }
        Self::from_files(name, files)
    }

    /// A tree of the given paths, such as `x86/haswell/cache.json`, and contents. Linux's `test`
    /// architecture is left out.
    pub fn from_files(
        name: impl Into<String>,
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
    ) -> Self {
        let files = (files.into_iter())
            .map(|(path, content)| (path.into(), content.into()))
            .filter(|(path, _)| path.split_once('/').is_some_and(|(arch, _)| arch != "test"));
        Self { name: name.into(), files: files.collect() }
    }

    /// The same tree under another name, which the catalog records as its source.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Each path and its text without a byte order mark, sorted by path.
    pub fn files(&self) -> impl ExactSizeIterator<Item = (&str, Result<&str, Error>)> {
        self.files.iter().map(|(path, bytes)| {
            let text = str::from_utf8(bytes)
                .map_err(|cause| Error::broken(path, format_args!("not UTF-8 text: {cause}")));
            (path.as_str(), text.map(|text| text.trim_start_matches('\u{feff}')))
        })
    }
}
