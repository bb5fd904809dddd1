//! Why a comparison cannot be made or judged.

use std::path::PathBuf;

use pmu_report::format::printable;

/// The size of the largest baseline.
pub(crate) const MOST_BYTES: usize = 64 << 20;

/// Why a comparison cannot be made or judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Counters(#[from] pmu_counters::Error),
    #[error("'{}' is no command: it is empty, or a quote is not closed", printable(.0))]
    BadCommand(String),
    #[error("'{}' has '{operator}', which only a shell understands", printable(command))]
    NeedsShell { command: String, operator: char },
    #[error(
        "there are {preparations} preparations for {commands} commands; give one, or one for each"
    )]
    Preparations { preparations: usize, commands: usize },
    #[error("'{}' failed with status {status}", printable(command))]
    Failed { command: String, status: u8 },
    #[error("the preparation '{}' failed with status {status}", printable(command))]
    PreparationFailed { command: String, status: u8 },
    #[error("interrupted by signal {0}")]
    Interrupted(i32),
    #[error("cannot use the baseline {}: {}", printable(&path.to_string_lossy()), printable(&cause.to_string()))]
    Unreadable { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("not a baseline of pmu-cli compare: {}", printable(.0))]
    NotABaseline(String),
    #[error("its format has version {0}, which needs a later release")]
    NewerBaseline(u64),
    #[error("a baseline may have at most {} MB", MOST_BYTES >> 20)]
    TooLarge,
    #[error(
        "the baseline is from another CPU model: {}, not {}",
        printable(stored),
        printable(here)
    )]
    OtherCpu { stored: String, here: String },
    #[error(
        "the baseline has several commands, and '{}' is none of them: {}",
        printable(command),
        printable(stored)
    )]
    NotInBaseline { command: String, stored: String },
    #[error("expected a name and a percentage, such as instructions:u=2%")]
    BadLimit,
    #[error("a limit needs a second command or a baseline to compare with")]
    NothingToCompare,
    #[error("cannot check the limit on {}: {}", printable(name), printable(cause))]
    Unjudgeable { name: String, cause: String },
}
