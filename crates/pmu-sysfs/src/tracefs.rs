//! Tracepoints, as [tracefs](https://docs.kernel.org/trace/events.html) lists them.
//!
//! There are thousands, each a folder with a file that holds its id. So folders are listed only to
//! match a pattern, and an id is read only when it is asked for.

use std::path::PathBuf;

use crate::NamePattern;
use crate::dir::Dir;
use crate::error::{Error, ErrorKind, Result};

/// The `events` folder of a tracefs.
#[derive(Debug)]
pub struct Tracefs(Dir);

/// A tracepoint's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Tracepoint {
    /// The subsystem, such as `sched`.
    pub system: String,
    /// The event, such as `sched_switch`.
    pub event: String,
}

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

    fn select(&self, folder: &str, pattern: &str) -> Result<Vec<String>> {
        let compiled = NamePattern::new(pattern);
        if !compiled.is_glob() {
            return Ok(vec![pattern.to_owned()]);
        }
        Ok(self.0.folders(folder)?.into_iter().filter(|name| compiled.matches(name)).collect())
    }

    /// The tracepoints that two shell patterns select, in the folders' order. A plain name is
    /// taken on trust: [`Tracefs::id`] says whether it exists.
    ///
    /// # Errors
    ///
    /// If a folder of tracefs cannot be listed.
    pub fn matching(&self, system: &str, event: &str) -> Result<Vec<Tracepoint>> {
        let mut found = Vec::new();
        for system in self.select(".", system)? {
            let events = self.select(&system, event)?.into_iter();
            found.extend(events.map(|event| Tracepoint { system: system.clone(), event }));
        }
        Ok(found)
    }

    /// The value for `perf_event_attr.config`, or `None` if there is no such tracepoint.
    ///
    /// # Errors
    ///
    /// If the `id` file cannot be read or is malformed.
    pub fn id(&self, Tracepoint { system, event }: &Tracepoint) -> Result<Option<u64>> {
        if [system, event].iter().any(|part| part.contains('/') || part.starts_with('.')) {
            return Ok(None);
        }
        self.0.optional(&format!("{system}/{event}/id"))
    }

    /// Every tracepoint, sorted by system and event.
    ///
    /// # Errors
    ///
    /// If a folder of tracefs cannot be listed.
    pub fn all(&self) -> Result<Vec<Tracepoint>> {
        let sorted = |folder: &str| {
            let mut names = self.0.folders(folder)?;
            names.sort_unstable();
            Ok(names)
        };
        let mut all = Vec::new();
        for system in sorted(".")? {
            let events = sorted(&system)?.into_iter();
            all.extend(events.map(|event| Tracepoint { system: system.clone(), event }));
        }
        Ok(all)
    }

    /// A tracepoint's `format` file, which names the fields that a filter can test.
    ///
    /// # Errors
    ///
    /// If there is no such tracepoint, or its file cannot be read.
    pub fn format(&self, Tracepoint { system, event }: &Tracepoint) -> Result<String> {
        self.0.text(&format!("./{system}/{event}/format"))
    }
}
