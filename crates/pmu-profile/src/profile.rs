//! A profile as plain data, and the choices that shape it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pmu_counters::{Exit, Missing};

use crate::{Column, Estimate};

/// What has a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Each function. Those of one object that have the same name share a row.
    #[default]
    Function,
    /// Each line of source.
    Line,
    /// Each file of source.
    File,
    /// Each program and library.
    Object,
    /// Each thread.
    Thread,
}

impl By {
    /// The word for it, such as `function`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Line => "line",
            Self::File => "file",
            Self::Object => "object",
            Self::Thread => "thread",
        }
    }
}

/// How a profile is taken and laid out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// About how many samples each event takes in a second of CPU time. By default that is 4,000, or
    /// as few as 2,000 when several hardware events would interrupt the program.
    pub frequency: Option<u32>,
    /// What has a row.
    pub by: By,
    /// The event or metric to sort by, instead of time.
    pub sort: Option<String>,
    /// How many rows to keep. The others are summed into one.
    pub top: Option<usize>,
    /// Credit inlined code to its own function, instead of the one that it is inlined in.
    pub inlines: bool,
    /// For how many of the first functions to find the [hottest lines](Row::lines).
    pub with_lines: usize,
    /// For how long to sample. A command is ended then.
    pub timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            frequency: None,
            by: By::Function,
            sort: None,
            top: None,
            inlines: true,
            with_lines: 0,
            timeout: None,
        }
    }
}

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

/// One row of a profile.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// What it covers.
    pub location: Location,
    /// How many samples it has, of all events.
    pub samples: u64,
    /// By [column](Profile::columns), its value or why it has none.
    pub values: Vec<Result<Estimate, Missing>>,
    /// Its hottest lines, in the order of the source.
    pub lines: Vec<SourceLine>,
}

/// Where the events of a run happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// What has a row.
    pub by: By,
    /// The share of time, and then the events and the metrics.
    pub columns: Vec<Column>,
    /// The rows, largest first. Their counts add up to the total.
    pub rows: Vec<Row>,
    /// What the counters counted.
    pub total: Row,
    /// What there is to know about the values, as lines for a terminal.
    pub notes: String,
    /// For how long it sampled.
    pub elapsed: Duration,
    /// How the command ended, if there was one.
    pub exit: Option<Exit>,
    /// The signal that cut the run short, if one did.
    pub interrupted: Option<i32>,
}

impl Profile {
    /// The value of `row` in the column called `name`.
    pub fn value(&self, row: &Row, name: &str) -> Option<f64> {
        let column = self.columns.iter().position(|column| column.name == name)?;
        row.values.get(column)?.ok().map(|estimate| estimate.value)
    }
}
