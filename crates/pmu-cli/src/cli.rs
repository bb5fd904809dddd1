//! Parsing the command line, running the subcommand that it names, and turning a failure into a status.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use crate::subcommand::{CANNOT_RUN, FAILED, NOT_FOUND, Subcommand};
use crate::{as_perf, bench, completions, encode, man, stat};

const BROKEN_PIPE: u8 = 128 + libc::SIGPIPE as u8;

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
    entry::<crate::topdown::Flags>("topdown"),
    entry::<crate::top::Flags>("top"),
    entry::<crate::profile::Flags>("profile"),
    entry::<crate::list::Flags>("list"),
    entry::<crate::compare::Flags>("compare"),
    entry::<crate::doctor::Flags>("doctor"),
    entry::<crate::snapshot::Flags>("snapshot"),
    entry::<encode::Flags>("encode"),
    entry::<crate::export::Flags>("export"),
    entry::<crate::catalog::Flags>("catalog"),
    entry::<completions::Flags>("completions"),
    Entry {
        name: "man",
        add_flags: man::Flags::augment_args,
        run: |matches| man::Flags::from_arg_matches(matches)?.run(interface(None)),
    },
    entry::<bench::Flags>("bench"),
];

/// The whole interface or, to start faster, only the subcommand called `only`.
fn interface(only: Option<&str>) -> clap::Command {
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

fn dispatch(mut arguments: Vec<OsString>) -> Result<u8> {
    if std::env::var_os(completions::ASKING).is_some() {
        return completions::answer(arguments, interface(None));
    }
    if let Some(status) = as_perf::divert(&mut arguments)? {
        return Ok(status);
    }
    crate::profile::refuse_record(arguments.get(1))?;
    let find = |name: &OsStr| SUBCOMMANDS.iter().find(|entry| name == entry.name);
    let named = arguments.get(1).and_then(|word| find(word));
    let has_controls =
        arguments.iter().any(|word| word.to_string_lossy().contains(char::is_control));
    let mut interface = interface(named.map(|entry| entry.name));
    let matches = match interface.try_get_matches_from_mut(&arguments) {
        Ok(matches) => matches,
        Err(answer) => {
            // clap repeats what was typed as it is.
            match has_controls && answer.use_stderr() {
                true => io::stderr().write_all(
                    pmu_report::format::printable_lines(&answer.to_string()).as_bytes(),
                )?,
                false => answer.print()?,
            }
            return Ok(if answer.use_stderr() { FAILED } else { 0 });
        }
    };
    if matches.subcommand().is_some_and(|(_, own)| crate::flags::ids::join_ids(&mut arguments, own))
    {
        return dispatch(arguments);
    }
    let status =
        match matches.subcommand().and_then(|(name, own)| Some((find(name.as_ref())?, own))) {
            Some((entry, own)) => (entry.run)(own),
            None => Ok(FAILED),
        };
    // The process is about to end, so freeing these would be wasted time.
    std::mem::forget((interface, matches));
    status
}

/// Runs a command line, and returns the exit status.
pub(crate) fn run(arguments: Vec<OsString>) -> u8 {
    let error =
        match dispatch(arguments).and_then(|status| Ok(io::stdout().flush().map(|()| status)?)) {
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
    let message = crate::catalog::with_import_command(format!("{error:#}"));
    // If stderr is gone too, the status is all that is left to say it with.
    let _ = writeln!(io::stderr(), "pmu-cli: {}", pmu_report::format::printable_lines(&message));
    status
}
