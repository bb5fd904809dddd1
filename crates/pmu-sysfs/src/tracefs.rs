//! Tracepoints, as [tracefs](https://docs.kernel.org/trace/events.html) lists them.
//!
//! There are thousands, each a folder with a file that holds its id. So folders are listed only to
//! match a pattern, and an id is read only when it is asked for.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::dir::Dir;
use crate::error::{Error, ErrorKind, Result};

/// The `events` folder of a tracefs.
#[derive(Debug)]
pub struct Tracefs(Dir);

impl Tracefs {
    /// Opens the tracefs at `root`, or else at the first of its usual mount points that has one.
    pub(crate) fn open(root: Option<&PathBuf>) -> Result<Self> {
        let usual = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"].map(PathBuf::from);
        let roots = root.map_or(&usual[..], std::slice::from_ref);
        for (index, root) in roots.iter().enumerate() {
            match Dir::open(root.join("events")) {
                Ok(events) => return Ok(Self(events)),
                Err(error) if index == 0 && !error.is_missing() => return Err(error),
                Err(_) => {}
            }
        }
        Err(Error::new(roots[0].clone(), ErrorKind::NoTracefs))
    }

    /// Where it is mounted.
    pub fn mount_point(&self) -> &Path {
        self.0.path().parent().unwrap_or(self.0.path())
    }

    /// The events of `system`, or with `None` the systems, in the folders' order.
    ///
    /// # Errors
    ///
    /// If the folder cannot be listed.
    pub fn names(&self, system: Option<&str>) -> Result<Vec<String>> {
        self.0.names_of(system.unwrap_or("."), FileType::is_dir)
    }

    /// The value for `perf_event_attr.config`, or `None` if there is no tracepoint called `name`, which is
    /// `system:event`.
    ///
    /// # Errors
    ///
    /// If the `id` file cannot be read or is malformed.
    pub fn id(&self, name: &str) -> Result<Option<u64>> {
        let Some((system, event)) = name.split_once(':') else { return Ok(None) };
        if [system, event].iter().any(|part| part.contains('/') || part.starts_with('.')) {
            return Ok(None);
        }
        self.0.optional(&format!("{system}/{event}/id"))
    }

    /// A tracepoint's `format` file, which names the fields that a filter can test.
    ///
    /// # Errors
    ///
    /// If there is no such tracepoint, or its file cannot be read.
    pub fn format(&self, name: &str) -> Result<String> {
        self.0.text(&format!("./{}/format", name.replacen(':', "/", 1)))
    }
}
