//! Places in code.

use std::path::PathBuf;
use std::sync::Arc;

use crate::By;

/// What a row covers. Whatever is not known, or is finer than the row, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Location {
    /// The function, demangled.
    pub function: Option<Arc<str>>,
    /// The file of source.
    pub file: Option<Arc<str>>,
    /// The line in it.
    pub line: Option<u32>,
    /// The name of the program or library, or a name in brackets such as `[kernel]`.
    pub object: Option<Arc<str>>,
    /// Its path, as its process saw that.
    pub path: Option<Arc<PathBuf>>,
    /// The thread, as `NAME-ID`.
    pub thread: Option<Arc<str>>,
    /// The name of a row that is no code: `[idle]`, `[rest]`, `[unsampled]` or `total`.
    pub other: Option<&'static str>,
}

impl Location {
    pub(crate) fn other(name: &'static str) -> Self {
        Self { other: Some(name), ..Self::default() }
    }

    /// Its name in a table of rows `by` that. Code of which nothing more is known is named by its object, in brackets.
    pub fn label(&self, by: By) -> String {
        let own = match (by, &self.file, self.line) {
            (By::Line, Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (By::File, file, _) => file.as_deref().map(str::to_owned),
            (By::Object, ..) => self.object.as_deref().map(str::to_owned),
            _ => self.function.as_deref().or(self.thread.as_deref()).map(str::to_owned),
        };
        let object = self
            .object
            .as_deref()
            .map(|name| if name.starts_with('[') { name.to_owned() } else { format!("[{name}]") });
        own.or(self.other.map(str::to_owned)).or(object).unwrap_or_default()
    }
}

/// One of the hottest lines of a function.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file.
    pub file: Arc<str>,
    /// The line's number.
    pub line: u32,
    /// What it says, if anybody may read the file.
    pub text: Option<String>,
    /// Its samples of what the profile is sorted by, or else of time.
    pub samples: u64,
    /// Its part of the function's, from 0 to 1.
    pub share: f64,
}
