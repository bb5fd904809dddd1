//! What every subcommand provides, and the exit statuses that they share.

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

/// The status for this program's own failures. Like `env` and `timeout`, it leaves the low ones to the command.
pub(crate) const FAILED: u8 = 125;
pub(crate) const CANNOT_RUN: u8 = 126;
pub(crate) const NOT_FOUND: u8 = 127;

/// A subcommand's flags, and what it does with them.
pub(crate) trait Subcommand: Args + FromArgMatches {
    /// Does the work, and returns the exit status. `matches` has the order of the flags.
    fn run(self, matches: &ArgMatches) -> Result<u8>;
}
