//! Every tracepoint, and what each records.

use crate::error::Result;
use crate::{Tracefs, Tracepoint};

impl Tracefs {
    /// Every tracepoint, sorted by system and event.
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
    pub fn format(&self, Tracepoint { system, event }: &Tracepoint) -> Result<String> {
        self.0.text(&format!("./{system}/{event}/format"))
    }
}
