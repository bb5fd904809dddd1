//! `cargo xtask check-perf`, which runs the same command lines through perf and pmu-cli.
//!
//! Real counts never repeat, so both run under a simulator of PMUs, and their outputs must then
//! agree. The task starts itself again inside the simulator for each machine.

mod cases;
mod rows;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::cases::{Case, Compare};

/// Check that pmu-cli prints what the perf that $PERF names prints, in every mode and layout.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The simulator, which is run as `SIM SNAPSHOT COMMAND...` and must give repeatable counts.
    #[arg(long)]
    sim: PathBuf,
    /// A kernel tree or tarball to import, for the vendors' metrics.
    #[arg(long)]
    corpus: PathBuf,
    /// The binary.
    #[arg(long, default_value = "target/release/pmu-cli")]
    cli: PathBuf,
    /// Snapshots of x86 machines.
    #[arg(required = true)]
    machines: Vec<PathBuf>,
    /// This process is already under the simulator.
    #[arg(long, hide = true)]
    inside: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let perf =
        PathBuf::from(std::env::var_os("PERF").context("set PERF to the perf to compare with")?);
    if args.inside {
        return compare_all(&perf, &args.cli);
    }
    let scratch = tempfile::tempdir()?;
    let catalog = scratch.path().join("catalog");
    crate::import_catalog(&args.cli, &args.corpus, &catalog)?;
    let mut all_agree = true;
    for machine in &args.machines {
        println!("{}", machine.display());
        let mut inside = Command::new(&args.sim);
        inside
            .arg(machine)
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .arg("--inside");
        all_agree &= inside.env("PMU_CATALOG", &catalog).env("LC_ALL", "C").status()?.success();
    }
    ensure!(all_agree, "pmu-cli and perf disagree");
    Ok(())
}

fn output(program: &Path, arguments: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(["stat", "--log-fd", "1"]).args(arguments).output()?;
    ensure!(
        ran.status.success(),
        "{} ended with {}: {}",
        program.display(),
        ran.status,
        String::from_utf8_lossy(&ran.stderr)
    );
    Ok(String::from_utf8(ran.stdout)?)
}

fn compare(perf: &Path, cli: &Path, case: &Case) -> Result<()> {
    let arguments: Vec<_> = case.arguments.split_whitespace().collect();
    let (mut theirs, ours) = (output(perf, &arguments)?, output(cli, &arguments)?);
    // On a busy machine the command can exit before perf first waits, and then perf counts nothing.
    for _ in 0..3 {
        if arguments.contains(&"-I") && theirs.contains("<not counted>") {
            theirs = output(perf, &arguments)?;
        }
    }
    match case.compare {
        Compare::Lines => rows::same_lines(&theirs, &ours),
        Compare::UnorderedLines => rows::same_lines(&rows::sorted(&theirs), &rows::sorted(&ours)),
        Compare::Metrics => rows::same_metrics(&theirs, &ours),
    }
}

fn compare_all(perf: &Path, cli: &Path) -> Result<()> {
    let cases = cases::for_machine(&pmu_sysfs::Machine::from_env())?;
    let faults = cases.iter().filter_map(|case| Some((case, compare(perf, cli, case).err()?)));
    let count = faults
        .inspect(|(case, fault)| println!("  stat {}\n    {fault:#}", case.arguments))
        .count();
    println!("  {} of {} agree", cases.len() - count, cases.len());
    ensure!(count == 0, "{count} cases differ");
    Ok(())
}
