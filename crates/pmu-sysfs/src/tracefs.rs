//! Tracepoints, as tracefs lists them.

use std::path::PathBuf;

use crate::dir::Dir;
use crate::error::{Error, ErrorKind, Result, cached};
use crate::{Machine, NamePattern};

/// The `events` folder of a tracefs.
#[derive(Debug)]
pub struct Tracefs(pub(crate) Dir);

/// A tracepoint's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tracepoint {
    /// The subsystem, such as `sched`.
    pub system: String,
    /// The event, such as `sched_switch`.
    pub event: String,
}

impl Machine {
    /// The machine's tracefs. On most systems only root may read it.
    pub fn tracefs(&self) -> Result<&Tracefs> {
        cached(&self.tracefs, || {
            let usual = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"].map(PathBuf::from);
            let roots = self.tracefs_path.as_ref().map_or(&usual[..], std::slice::from_ref);
            for (index, root) in roots.iter().enumerate() {
                match Dir::open(root.join("events")) {
                    Ok(events) => return Ok(Tracefs(events)),
                    Err(error) if index == 0 && !error.is_missing() => return Err(error),
                    Err(_) => {}
                }
            }
            Err(Error::new(roots[0].clone(), ErrorKind::NotMounted("tracefs")))
        })
    }
}

impl Tracefs {
    fn select(&self, folder: &str, pattern: &str) -> Result<Vec<String>> {
        let compiled = NamePattern::new(pattern);
        if !compiled.is_glob() {
            return Ok(vec![pattern.to_owned()]);
        }
        Ok(self.0.folders(folder)?.into_iter().filter(|name| compiled.matches(name)).collect())
    }

    /// The tracepoints that two shell patterns select, in the folders' order. A plain name is
    /// taken on trust: [`Tracefs::id`] says whether it exists.
    pub fn matching(&self, system: &str, event: &str) -> Result<Vec<Tracepoint>> {
        let mut found = Vec::new();
        for system in self.select(".", system)? {
            let events = self.select(&system, event)?.into_iter();
            found.extend(events.map(|event| Tracepoint { system: system.clone(), event }));
        }
        Ok(found)
    }

    /// The value for `perf_event_attr.config`, or `None` if there is no such tracepoint.
    pub fn id(&self, Tracepoint { system, event }: &Tracepoint) -> Result<Option<u64>> {
        if [system, event].iter().any(|part| part.contains('/') || part.starts_with('.')) {
            return Ok(None);
        }
        self.0.optional(&format!("{system}/{event}/id"))
    }
}
