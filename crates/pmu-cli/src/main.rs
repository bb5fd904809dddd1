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
mod entry;
mod export;
mod flags;
mod list;
mod man;
mod profile;
mod results;
mod snapshot;
mod stat;
mod subcommand;
mod sys;
mod top;
mod topdown;
