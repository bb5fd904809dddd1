//! `cargo xtask expand`, which writes a machine's snapshot out as a folder.
//!
//! It is for reproducing a bug report: with the settings that it prints, pmu-cli plans as it would
//! on the reporter's machine.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pmu_sysfs::Snapshot;

/// Write a snapshot out as a sysfs tree, and print the settings that point pmu-cli at it.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The output of `pmu-cli snapshot`.
    snapshot: PathBuf,
    /// The folder to write.
    folder: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let read = || anyhow::Ok(std::fs::read_to_string(&args.snapshot)?.parse::<Snapshot>()?);
    let snapshot = read().with_context(|| args.snapshot.display().to_string())?;
    snapshot.expand(&args.folder).with_context(|| args.folder.display().to_string())?;
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let folder = std::path::absolute(&args.folder)?;
    println!(
        "export SYSFS_PATH={} PERF_CPUID={}",
        quoted(&folder.to_string_lossy()),
        quoted(snapshot.cpuid())
    );
    Ok(())
}
