//! The `pmu-cli` program: flags in, calls out.

// Rust's own entry point would ignore SIGPIPE and reopen closed standard descriptors, and the
// measured command would inherit both changes.
#![no_main]

mod as_perf;
mod bench;
mod catalog;
mod cli;
mod compare;
mod completions;
mod destination;
mod doctor;
mod encode;
mod export;
mod flags;
mod host;
mod list;
mod man;
mod snapshot;
mod stat;
mod sys;

use std::ffi::OsString;
use std::io::{self, Write};

/// The status for this program's own failures. Like `env` and `timeout`, it leaves the low ones to the command.
const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const BROKEN_PIPE: u8 = 128 + libc::SIGPIPE as u8;

fn run(arguments: Vec<OsString>) -> u8 {
    let error =
        match cli::run(arguments).and_then(|status| Ok(io::stdout().flush().map(|()| status)?)) {
            Ok(status) => return status,
            Err(error) => error,
        };
    let (status, cause) = match error.downcast_ref() {
        Some(pmu_counters::Error::Exec { cause, .. })
            if cause.kind() == io::ErrorKind::NotFound =>
        {
            (NOT_FOUND, None)
        }
        Some(pmu_counters::Error::Exec { .. }) => (CANNOT_RUN, None),
        Some(pmu_counters::Error::Os { cause, .. }) => (FAILED, Some(cause)),
        _ => (FAILED, error.downcast_ref::<io::Error>()),
    };
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return BROKEN_PIPE;
    }
    // If stderr is gone too, the status is all that is left to say it with.
    let _ =
        writeln!(io::stderr(), "pmu-cli: {}", pmu_report::printable_lines(&format!("{error:#}")));
    status
}
