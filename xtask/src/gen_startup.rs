//! `cargo xtask gen-startup`: lists the code that a short `stat` runs, for the linker to keep together.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

/// Rewrite crates/pmu-cli/startup.ld from a profile. It needs valgrind. A stale list only costs time.
#[derive(clap::Args)]
pub(crate) struct Args {}

const RUNS: [&[&str]; 3] = [
    &["-e", "task-clock,context-switches,cpu-migrations,page-faults"],
    &["-x,", "-e", "cycles:u,cs"],
    &[],
];

fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The symbols that one run executes.
fn executed(binary: &Path, flags: &[&str]) -> Result<Vec<String>> {
    let profile = tempfile::NamedTempFile::new()?;
    let mut valgrind = Command::new("valgrind");
    valgrind.args([
        "--tool=callgrind",
        "--demangle=no",
        "--compress-strings=no",
        "--separate-recs=1",
    ]);
    valgrind.arg(format!("--callgrind-out-file={}", profile.path().display()));
    stdout(valgrind.arg(binary).arg("stat").args(flags).arg("true"))?;
    let text = std::fs::read_to_string(profile.path())?;
    Ok(text.lines().filter_map(|line| line.strip_prefix("fn=")).map(str::to_owned).collect())
}

pub(crate) fn run(_: &Args) -> Result<()> {
    let build = ["build", "--release", "-p", "pmu-cli", "--message-format=json"];
    let messages =
        stdout(Command::new(env!("CARGO")).args(build).env("CARGO_PROFILE_RELEASE_STRIP", "none"))?;
    let executable = |line| {
        serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
            .as_str()
            .map(str::to_owned)
    };
    let binary = messages.lines().rev().find_map(executable).unwrap_or_default();

    let archive = stdout(Command::new("cc").arg("-print-file-name=libc.a"))?;
    let symbols = stdout(Command::new("nm").args([
        "--defined-only",
        "--print-file-name",
        "--quiet",
        archive.trim(),
    ]))?;
    let members: HashMap<_, _> = symbols
        .lines()
        .filter_map(|line| Some((line.rsplit(' ').next()?, line.split(':').nth(1)?)))
        .collect();

    let mut sections = BTreeSet::new();
    for flags in RUNS {
        for symbol in executed(Path::new(&binary), flags)? {
            // Without its hash, a name holds for other builds too. A linker script cannot spell `$`.
            match symbol.rsplit_once("17h").filter(|_| symbol.starts_with("_ZN")) {
                Some((path, _)) => {
                    sections.insert(format!("*(.text*.{}17h*)", path.replace('$', "?")))
                }
                None if symbol.starts_with("_R") => sections.insert(format!("*(.text*.{symbol})")),
                None => members
                    .get(symbol.as_str())
                    .is_some_and(|member| sections.insert(format!("*libc.a:{member}(.text*)"))),
            };
        }
    }
    let mut script = String::from(
        "/* Written by `cargo xtask gen-startup`. */\nSECTIONS {\n.text.startup : {\n*(.text.main )\n",
    );
    sections.iter().try_for_each(|section| writeln!(script, "{section}"))?;
    Ok(std::fs::write(
        crate::workspace("crates/pmu-cli/startup.ld"),
        script + "}\n} INSERT BEFORE .text;\n",
    )?)
}
