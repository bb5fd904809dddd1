//! Standing in for perf, when called through a link of that name.
//!
//! `stat` and `list` are answered here, and any other subcommand is passed to the real perf.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

use crate::profile::INSTEAD_OF_RECORD;

/// The version of perf whose flags and layouts these are.
const PERF_VERSION: &str = "7.3";
/// Set for the perf that a call is passed to, so that two stand-ins cannot pass it back and forth.
const PASSED_FROM: &str = "PMU_CLI_PASSED_FROM";

/// Handles what is perf's and not ours, and returns the status if that was all.
pub(crate) fn divert(arguments: &mut Vec<OsString>) -> Result<Option<u8>> {
    if arguments
        .first()
        .is_none_or(|program| Path::new(program).file_name().is_none_or(|name| name != "perf"))
    {
        return Ok(None);
    }
    let skipped = arguments[1..].iter().take_while(|word| *word == "--no-pager").count();
    match arguments.get(1 + skipped).map(|word| word.to_string_lossy()).as_deref() {
        Some("--version" | "-v" | "version") => {
            writeln!(
                io::stdout(),
                "perf version {PERF_VERSION}.0 (pmu-cli {})",
                env!("CARGO_PKG_VERSION")
            )?;
            Ok(Some(0))
        }
        None | Some("stat" | "list" | "--help" | "-h") => {
            arguments.drain(1..=skipped);
            Ok(None)
        }
        Some(other) => {
            ensure!(
                !pmu_counters::Environment::is_privileged(),
                "'perf {other}' is not part of pmu-cli, which does not look for another perf on PATH when it has more privileges than its caller"
            );
            let (perf, passed) = next_perf().with_context(|| {
                let instead = matches!(other, "record" | "report").then(|| format!("; {INSTEAD_OF_RECORD}"));
                format!("'perf {other}' is not part of pmu-cli, which stands in for stat and list only, and there is no other perf on PATH{}", instead.unwrap_or_default())
            })?;
            let error = std::process::Command::new(&perf)
                .args(&arguments[1..])
                .env(PASSED_FROM, passed)
                .exec();
            Err(error).with_context(|| format!("cannot run {}", perf.display()))
        }
    }
}

/// The first perf on `PATH` that is not a stand-in, and the stand-ins so far.
fn next_perf() -> Option<(PathBuf, String)> {
    let identity = |metadata: &fs::Metadata| format!("[{}:{}]", metadata.dev(), metadata.ino());
    let passed = env::var(PASSED_FROM).unwrap_or_default()
        + &identity(&fs::metadata("/proc/self/exe").ok()?);
    let is_real = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|file| {
            file.is_file() && file.mode() & 0o111 != 0 && !passed.contains(&identity(&file))
        })
    };
    let perf =
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join("perf")).find(is_real)?;
    Some((perf, passed))
}
