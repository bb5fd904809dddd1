//! The subcommands.

use std::ffi::{OsStr, OsString};
use std::io::Write;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use crate::{as_perf, bench, completions, encode, stat};

/// A subcommand's flags, and what it does with them.
pub(crate) trait Subcommand: Args + FromArgMatches {
    /// Does the work, and returns the exit status. `matches` has the order of the flags.
    fn run(self, matches: &ArgMatches) -> Result<u8>;
}

struct Entry {
    name: &'static str,
    add_flags: fn(clap::Command) -> clap::Command,
    run: fn(&ArgMatches) -> Result<u8>,
}

const fn entry<S: Subcommand>(name: &'static str) -> Entry {
    Entry {
        name,
        add_flags: S::augment_args,
        run: |matches| S::from_arg_matches(matches)?.run(matches),
    }
}

const SUBCOMMANDS: &[Entry] = &[
    entry::<stat::Flags>("stat"),
    entry::<crate::list::Flags>("list"),
    entry::<crate::compare::Flags>("compare"),
    entry::<crate::doctor::Flags>("doctor"),
    entry::<crate::snapshot::Flags>("snapshot"),
    entry::<encode::Flags>("encode"),
    entry::<crate::export::Flags>("export"),
    entry::<crate::catalog::Flags>("catalog"),
    entry::<completions::Flags>("completions"),
    entry::<crate::man::Flags>("man"),
    entry::<bench::Flags>("bench"),
];

/// The whole interface or, to start faster, only the subcommand called `only`.
pub(crate) fn interface(only: Option<&str>) -> clap::Command {
    let entries = SUBCOMMANDS.iter().filter(|entry| only.is_none_or(|only| only == entry.name));
    clap::Command::new("pmu-cli")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Count what Linux's performance counters see")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .infer_long_args(true)
        .args_override_self(true)
        .subcommands(entries.map(|entry| (entry.add_flags)(clap::Command::new(entry.name))))
}

pub(crate) fn run(mut arguments: Vec<OsString>) -> Result<u8> {
    if std::env::var_os(completions::ASKING).is_some() {
        return completions::answer(arguments);
    }
    if let Some(status) = as_perf::divert(&mut arguments)? {
        return Ok(status);
    }
    let find = |name: &OsStr| SUBCOMMANDS.iter().find(|entry| name == entry.name);
    let named = arguments.get(1).and_then(|word| find(word));
    let has_controls =
        arguments.iter().any(|word| word.to_string_lossy().contains(char::is_control));
    let mut interface = interface(named.map(|entry| entry.name));
    let matches = match interface.try_get_matches_from_mut(arguments) {
        Ok(matches) => matches,
        Err(answer) => {
            // clap repeats what was typed as it is.
            match has_controls && answer.use_stderr() {
                true => std::io::stderr()
                    .write_all(pmu_report::printable_lines(&answer.to_string()).as_bytes())?,
                false => answer.print()?,
            }
            return Ok(if answer.use_stderr() { crate::FAILED } else { 0 });
        }
    };
    let status =
        match matches.subcommand().and_then(|(name, own)| Some((find(name.as_ref())?, own))) {
            Some((entry, own)) => (entry.run)(own),
            None => Ok(crate::FAILED),
        };
    // The process is about to end, so freeing these would be wasted time.
    std::mem::forget((interface, matches));
    status
}
