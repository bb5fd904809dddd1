//! `pmu-cli snapshot`.

use std::io::{self, Write};

use anyhow::Result;
use pmu_sysfs::Snapshot;

use crate::subcommand::Subcommand;

/// Print this machine's PMUs and topology for a bug report, with nothing that identifies the host
#[derive(clap::Args)]
pub(crate) struct Flags {}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let snapshot = Snapshot::capture(&pmu_counters::Environment::machine())?;
        io::stdout().write_all(snapshot.to_string().as_bytes())?;
        Ok(0)
    }
}
