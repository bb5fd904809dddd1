//! The choices that shape a profile.

use std::time::Duration;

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
    /// For how many of the first functions to find the [hottest lines](crate::Row::lines).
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
