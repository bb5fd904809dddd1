//! What it costs to split counts among tasks and cgroups, beside perf and procps' `top`. It takes root.
//!
//! These are costs to a machine while the counting goes on, so each program is started once, and looked at
//! through /proc before and after the work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{machines, milliseconds};

const FOUR: &str = "task-clock,context-switches,cpu-migrations,page-faults";
const ROUNDS: usize = 5;

/// A program that is counting.
struct Running(Child);

impl Running {
    /// Starts a line of words, and waits until it has opened everything.
    fn start(line: &str, output: impl Into<Stdio>) -> Result<Self> {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        let child =
            command.args(words).stdin(Stdio::null()).stdout(Stdio::null()).stderr(output).spawn();
        let running = Self(child.with_context(|| line.to_owned())?);
        sleep(Duration::from_secs(2));
        Ok(running)
    }

    fn peak_memory(&self) -> Result<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(line.context("it has exited")?.trim().to_owned())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = Command::new("kill").args(["-INT", &self.0.id().to_string()]).status();
        let _ = self.0.wait();
    }
}

/// The seconds that all threads of a process have run for.
fn cpu_time(pid: u32) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}

/// The CPU time that a process takes in each second.
fn cpu_rate(pid: u32) -> Result<f64> {
    let (before, start) = (cpu_time(pid)?, Instant::now());
    sleep(Duration::from_secs(10));
    Ok((cpu_time(pid)? - before) / start.elapsed().as_secs_f64())
}

pub(super) fn row(name: &str, ours: f64, peer: &str, theirs: f64) {
    println!(
        "| {name} | {} | {peer} | {} | {:.2}x |",
        milliseconds(ours),
        milliseconds(theirs),
        theirs / ours
    );
}

pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Two tasks on one CPU that do nothing but wake each other.
fn switches(cli: &str, perf: &str, scratch: &Path) -> Result<()> {
    let work = || -> Result<f64> {
        let start = Instant::now();
        let output = Command::new("taskset")
            .args(["1", perf, "bench", "sched", "pipe", "-l", "500000"])
            .output()?;
        ensure!(output.status.success(), "perf bench failed");
        Ok(start.elapsed().as_secs_f64())
    };
    let (results, data) = (scratch.join("results"), scratch.join("perf.data"));
    let [mut ours, mut theirs, mut own] = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let alone = work()?;
        let stat = Running::start(
            &format!("{cli} stat -a --per-process -e {FOUR}"),
            fs::File::create(&results)?,
        )?;
        let before = cpu_time(stat.0.id())?;
        ours.push(work()? - alone);
        own.push(cpu_time(stat.0.id())? - before);
        drop(stat);
        let text = fs::read_to_string(&results)?;
        ensure!(
            text.contains("sched-pipe") && !text.contains("[lost]"),
            "samples were lost:\n{text}"
        );
        let group = "{context-switches/period=1/,task-clock,cpu-migrations,page-faults}:S";
        let _record = Running::start(
            &format!("{perf} record -a -m 2M -B -N -o {} -e {group}", data.display()),
            Stdio::null(),
        )?;
        theirs.push(work()? - alone);
    }
    let ours = median(ours);
    row("a million switches: time added", ours, "perf record", median(theirs));
    row("a million switches: pmu-cli's own CPU time", median(own), "the time added", ours);
    Ok(())
}

/// Cgroups that are removed when this is dropped. The first holds the others.
struct Cgroups(Vec<PathBuf>);

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|cgroup| _ = fs::remove_dir(cgroup));
    }
}

fn cgroups(cli: &str, perf: &str) -> Result<()> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let root = mounts
        .lines()
        .find(|line| line.contains(" cgroup2 "))
        .and_then(|line| line.split(' ').nth(1));
    let top = Path::new(root.context("cgroup2 is not mounted")?).join("pmu-bench");
    let all = Cgroups(
        [top.clone()]
            .into_iter()
            .chain((0..2000).map(|number| top.join(number.to_string())))
            .collect(),
    );
    all.0.iter().try_for_each(fs::create_dir)?;
    let rate = |program: &str, descriptors: u32| {
        let line = format!(
            "prlimit --nofile={descriptors} {program} stat -a -x, -I 1000 -e {FOUR} --for-each-cgroup ^pmu-bench/"
        );
        let stat = Running::start(&line, Stdio::null())?;
        // perf takes long to open so many.
        sleep(Duration::from_secs(5));
        cpu_rate(stat.0.id())
    };
    let cpus = std::thread::available_parallelism()?.get() as u32;
    row(
        "2,000 cgroups, four events: CPU time of an interval",
        rate(cli, 80 + 10 * cpus)?,
        "perf",
        rate(perf, 2100 + 8000 * cpus)?,
    );
    Ok(())
}

fn short_processes(cli: &str, scratch: &Path) -> Result<()> {
    let program = scratch.join("short-processes");
    let source = crate::workspace("xtask/src/bench/short_processes.c");
    ensure!(
        Command::new("cc").arg(source).arg("-o").arg(&program).status()?.success(),
        "cc failed"
    );
    let stat = Running::start(&format!("{cli} stat -a --per-name -e {FOUR}"), Stdio::null())?;
    let mut peaks = Vec::new();
    for count in ["100000", "900000"] {
        ensure!(Command::new(&program).arg(count).status()?.success(), "a process did not start");
        peaks.push(stat.peak_memory()?);
    }
    println!(
        "| --per-name: peak memory after a million processes | {} | after 100,000 | {} | |",
        peaks[1], peaks[0]
    );
    Ok(())
}

fn top(cli: &str, scratch: &Path) -> Result<()> {
    let tmux = |words: &[&str]| {
        Command::new("tmux").arg("-S").arg(scratch.join("tmux")).args(words).output()
    };
    let rate = |line: &str| {
        let started = tmux(&[
            "new",
            "-dP",
            "-F",
            "#{pane_pid}",
            "-x",
            "150",
            "-y",
            "50",
            &format!("exec {line}"),
        ])?;
        sleep(Duration::from_secs(2));
        let rate = cpu_rate(String::from_utf8(started.stdout)?.trim().parse()?);
        tmux(&["kill-server"])?;
        sleep(Duration::from_millis(200));
        rate
    };
    machines::add_threads(5000, Duration::from_millis(500))?;
    row(
        "top, 5,000 busy threads: CPU time of an interval",
        rate(&format!("{cli} top --view thread"))?,
        "top -H",
        rate("top -H -d 1")?,
    );
    Ok(())
}

/// Prints the rows whose names hold `filter`.
pub(super) fn run(cli: &Path, perf: &str, scratch: &Path, filter: &str) -> Result<()> {
    let cli = &cli.display().to_string();
    // The threads stay, so they come last.
    let cases: [(&str, &dyn Fn() -> Result<()>); 4] = [
        ("switches", &|| switches(cli, perf, scratch)),
        ("cgroups", &|| cgroups(cli, perf)),
        ("processes", &|| short_processes(cli, scratch)),
        ("top", &|| top(cli, scratch)),
    ];
    cases
        .iter()
        .filter(|(name, _)| name.contains(filter))
        .try_for_each(|(name, case)| case().context(*name))
}
