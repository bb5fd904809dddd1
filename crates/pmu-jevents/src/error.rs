//! What can go wrong in an import.
//!
//! An [`Error`] ends it. A [`Problem`] is a fault at one place in the source, which a lenient
//! import lists and skips. Names from the source are escaped before they reach a terminal.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::Limit;

/// Why no catalog was made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, folder or archive cannot be read or written.
    #[error("{}: {cause}", printable(path.display()))]
    Io {
        /// Its path.
        path: PathBuf,
        /// The cause.
        cause: io::Error,
    },
    /// The source is past one of the [`limits`](crate::limits).
    #[error("{}: over the limit of {limit}", printable(place))]
    TooLarge {
        /// The source or file.
        place: String,
        /// The limit.
        limit: Limit,
    },
    /// The source holds no event tables.
    #[error(
        "{}: no event tables found; expected a kernel tree, its tools/perf/pmu-events/arch folder, \
         one architecture's folder, or a tar archive of any of them",
        printable(.0)
    )]
    NoTables(String),
    /// A file is broken or, in strict mode, an entry cannot be understood.
    #[error("{0}")]
    Invalid(Problem),
    /// git or perf failed, or perf has nothing that can be used.
    #[error("{}: {}", printable(place), printable(cause))]
    Program {
        /// The repository, or the perf.
        place: String,
        /// What went wrong.
        cause: String,
    },
    /// The caller cancelled a download.
    #[error("the download was cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn io(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.as_ref().to_owned(), cause }
    }

    pub(crate) fn too_large(place: impl fmt::Display, limit: Limit) -> Self {
        Self::TooLarge { place: place.to_string(), limit }
    }

    pub(crate) fn program(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::Program { place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn broken(file: &str, cause: impl fmt::Display) -> Self {
        let file = file.to_owned();
        let cause = cause.to_string();
        Self::Invalid(Problem { file, line: None, entry: None, cause })
    }
}

/// A fault in the source, and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Problem {
    /// The file, from the architecture's folder on: `x86/haswell/cache.json`.
    pub file: String,
    /// The line on which the entry or row starts.
    pub line: Option<usize>,
    /// The entry's name.
    pub entry: Option<String>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.escape_debug())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if let Some(entry) = &self.entry {
            write!(f, ": {}", entry.escape_debug())?;
        }
        write!(f, ": {}", printable(&self.cause))
    }
}

/// `text` with its control characters escaped, since a source's names may hold a terminal's escapes.
fn printable(text: impl fmt::Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.to_string().chars().map(escape).collect()
}
