//! `cargo xtask bench`, which times the release binary against perf.
//!
//! Times depend on the machine and its load, so the two programs take turns and the result is a
//! ratio of medians. The output is a Markdown table for docs/performance.md.

mod cases;
mod machines;
mod profile;
mod tasks;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::cases::{Case, Measure};

/// Race the release binary against the perf that $PERF names.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose name holds this.
    filter: Option<String>,
    /// The binary, instead of building it.
    #[arg(long)]
    cli: Option<PathBuf>,
    /// A kernel tree or tarball to import, for the cases with vendors' metrics.
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// A program that only opens four software counters, runs its arguments and reads the counters.
    #[arg(long)]
    floor: Option<PathBuf>,
    /// Instead, time the counting by task and cgroup, as root.
    #[arg(long)]
    tasks: bool,
    /// Instead, time profiles.
    #[arg(long, requires = "corpus")]
    profile: bool,
    /// About how many seconds to spend on a case.
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
}

const FEWEST_ROUNDS: usize = 3;

pub(crate) fn run(args: &Args) -> Result<()> {
    let perf = std::env::var("PERF").context("set PERF to the perf to race")?;
    if args.cli.is_none() {
        let build = ["build", "--release", "-p", "pmu-cli"];
        ensure!(Command::new(env!("CARGO")).args(build).status()?.success(), "the build failed");
    }
    let cli = args.cli.clone().unwrap_or_else(|| crate::workspace("target/release/pmu-cli"));
    let scratch = tempfile::tempdir()?;

    println!("| Case | pmu-cli | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|");
    let filter = args.filter.as_deref().unwrap_or_default();
    if let Some(corpus) = args.corpus.as_ref().filter(|_| args.profile) {
        return profile::run(&cli.to_string_lossy(), &perf, corpus, scratch.path());
    }
    if args.tasks {
        return tasks::run(&cli, &perf, scratch.path(), filter);
    }
    for case in cases::all(&cli, &perf, args, scratch.path())?
        .into_iter()
        .filter(|case| case.name.contains(filter))
    {
        machines::add_threads(case.threads, Duration::MAX)?;
        let times = race(&case, Duration::from_secs_f64(args.seconds))
            .with_context(|| case.name.clone())?;
        let peer = match (&case.peer, times.get(1)) {
            (Some((name, _)), Some(time)) => {
                format!("{name} | {} | {:.2}x", milliseconds(*time), time / times[0])
            }
            _ => " | | ".to_owned(),
        };
        println!("| {} | {} | {peer} |", case.name, milliseconds(times[0]));
    }
    Ok(())
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.*} ms", if seconds < 0.01 { 2 } else { usize::from(seconds < 0.1) }, seconds * 1e3)
}

/// The median seconds of each program. They take turns, so that drift hits both alike.
fn race(case: &Case, budget: Duration) -> Result<Vec<f64>> {
    let commands: Vec<_> =
        std::iter::once(&case.ours).chain(case.peer.as_ref().map(|(_, words)| words)).collect();
    let mut samples = vec![Vec::new(); commands.len()];
    let start = Instant::now();
    while samples[0].len() < FEWEST_ROUNDS || start.elapsed() < budget {
        for (words, samples) in commands.iter().zip(&mut samples) {
            samples.push(measure(case, words)?);
        }
    }
    samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    Ok(samples.iter().map(|samples| samples[samples.len() / 2]).collect())
}

fn measure(case: &Case, words: &[String]) -> Result<f64> {
    let mut command = Command::new(&words[0]);
    // Cargo's library path would make the dynamic loader search more folders.
    command
        .args(&words[1..])
        .env_remove("LD_LIBRARY_PATH")
        .env("LC_ALL", "C")
        .envs(case.environment.iter().cloned());
    match case.measure {
        Measure::WallTime => {
            let start = Instant::now();
            let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
            ensure!(status.success(), "{} ended with {status}", words[0]);
            Ok(start.elapsed().as_secs_f64())
        }
        Measure::CpuTime => {
            let null = Some(std::sync::Arc::new(std::fs::File::create("/dev/null")?));
            let exit = pmu_counters::Command::new(words)?
                .redirect([None, null.clone(), null])
                .hold()?
                .release()
                .wait()?;
            ensure!(exit.status.success(), "{} ended with {}", words[0], exit.status);
            Ok((exit.usage.user + exit.usage.system).as_secs_f64())
        }
        Measure::Scrape => {
            let mut exporter = command.stderr(Stdio::piped()).spawn()?;
            let seconds = exporter.stderr.as_mut().context("no stderr").and_then(time_scrapes);
            exporter.kill().and_then(|()| exporter.wait())?;
            seconds
        }
        Measure::Reported(label) => {
            let output = command.output()?;
            let text = String::from_utf8([output.stdout, output.stderr].concat())?;
            let microseconds =
                text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
            let missing = || format!("{} did not print '{label}'", words[0]);
            Ok(microseconds.with_context(missing)?.parse::<f64>()? / 1e6)
        }
    }
}

/// The mean seconds of a scrape of the exporter that announces its address on `messages`.
fn time_scrapes(messages: impl Read) -> Result<f64> {
    const SCRAPES: u32 = 200;
    let address = |line: String| Some(line.split_once("http://")?.1.split('/').next()?.to_owned());
    let address = BufReader::new(messages)
        .lines()
        .map_while(Result::ok)
        .find_map(address)
        .context("the exporter did not start")?;
    let start = Instant::now();
    for _ in 0..SCRAPES {
        let mut stream = TcpStream::connect(&address)?;
        let mut answer = Vec::new();
        stream
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        stream.read_to_end(&mut answer)?;
        ensure!(answer.starts_with(b"HTTP/1.1 200"), "the exporter refused a scrape");
    }
    Ok((start.elapsed() / SCRAPES).as_secs_f64())
}
