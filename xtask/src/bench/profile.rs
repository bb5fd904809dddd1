//! What a profile costs, beside `perf record` and `perf report`.
//!
//! The large program is pmu-cli itself, optimised and with full debug information, importing event tables.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::tasks::{median, row};

const ROUNDS: usize = 5;
const EVENTS: &str = "-e task-clock";

/// The seconds that a shell script takes, and what it prints.
fn time(script: &str, folder: &Path) -> Result<(f64, String)> {
    let start = Instant::now();
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()?;
    ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok((start.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
}

/// Times two scripts in turns. `measure` takes a script's time and output.
fn race(
    name: &str,
    peer: &str,
    scripts: [&str; 2],
    folder: &Path,
    measure: fn(f64, &str) -> Option<f64>,
) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (script, times) in scripts.iter().zip(&mut times) {
            let (seconds, output) = time(script, folder)?;
            times.push(
                measure(seconds, &output).with_context(|| format!("{script} printed: {output}"))?,
            );
        }
    }
    let [ours, theirs] = times.map(median);
    row(name, ours, peer, theirs);
    Ok(())
}

/// A command line that prints for how many seconds `work` ran.
fn timed(work: &str) -> String {
    format!("bash -c 'exec 2>&1; TIMEFORMAT=%R; time {{ ({work}) >/dev/null 2>&1; }}'")
}

fn printed(_: f64, output: &str) -> Option<f64> {
    output.trim().parse().ok()
}

fn build_with_debug_information() -> Result<String> {
    let settings = [("DEBUG", "2"), ("STRIP", "false"), ("LTO", "off"), ("CODEGEN_UNITS", "16")];
    let folder = crate::workspace("target/with-debug");
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--release", "-p", "pmu-cli", "--target-dir"]).arg(&folder);
    let status = build
        .envs(settings.map(|(name, value)| (format!("CARGO_PROFILE_RELEASE_{name}"), value)))
        .status()?;
    ensure!(status.success(), "the large program could not be built");
    Ok(folder.join("release/pmu-cli").display().to_string())
}

pub(super) fn run(cli: &str, perf: &str, corpus: &Path, folder: &Path) -> Result<()> {
    let (large, corpus) = (build_with_debug_information()?, corpus.canonicalize()?);
    let import = format!("{large} catalog import {} --output catalog", corpus.display());
    let (record, report) =
        (format!("{perf} record -q -N -o data"), format!("{perf} report -i data --stdio"));
    for (name, command) in [("ls", "ls -lR /usr/share/doc >/dev/null"), ("true", "true")] {
        let scripts = [format!("{cli} profile {command}"), format!("{record} {command}; {report}")];
        race(
            &format!("profile of {name}"),
            "perf record and report",
            [&scripts[0], &scripts[1]],
            folder,
            |seconds, _| Some(seconds),
        )?;
    }
    let work = timed(&format!("{import}; {import}"));
    for rate in [4000, 25_000] {
        let scripts = [
            format!("{cli} profile {EVENTS} -F {rate} {work}"),
            format!("{record} {EVENTS} -F {rate} {work}"),
        ];
        race(
            &format!("the workload's time at {rate} samples a second"),
            "perf record",
            [&scripts[0], &scripts[1]],
            folder,
            printed,
        )?;
    }

    let many = |seconds: u32| {
        timed(&format!(
            "end=$((SECONDS + {seconds})); while ((SECONDS < end)); do {import} & {import}; wait; done"
        ))
    };
    time(&format!("{record} {EVENTS} -F 50000 {}", many(11)), folder)?;
    let theirs = median((0..ROUNDS).map(|_| Ok(time(&report, folder)?.0)).collect::<Result<_>>()?);
    for (seconds, flags) in [(11, ""), (11, "--no-inline"), (2, "")] {
        let script = format!(
            "/usr/bin/time -o memory -f %M {cli} profile {EVENTS} {flags} -o table -F 50000 {}",
            many(seconds)
        );
        let (whole, output) = time(&script, folder)?;
        let [table, memory] =
            ["table", "memory"].map(|name| std::fs::read_to_string(folder.join(name)));
        let samples = table?
            .split_whitespace()
            .skip_while(|word| *word != "from")
            .nth(1)
            .unwrap_or_default()
            .to_owned();
        let name = format!("reporting {samples} samples {flags}, in {} kB", memory?.trim());
        row(
            &name,
            whole - printed(whole, &output).context("no time was printed")?,
            "perf report of a million",
            theirs,
        );
    }
    Ok(())
}
