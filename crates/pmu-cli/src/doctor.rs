//! `pmu-cli doctor`.

use std::io::{self, Write};

use anyhow::Result;
use pmu_counters::{Checkup, Environment};
use pmu_report::CheckupView;

use crate::subcommand::Subcommand;

/// Show what can be counted here, and what to do about the rest
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let environment = Environment::new()?;
        let checkup = Checkup::run(&environment.machine, &environment.catalogs)?;
        let import = checkup.table.is_none().then(crate::catalog::import_command);
        let mut view = CheckupView::new(&checkup);
        if let Some(command) = &import {
            view = view.with_import_command(command);
        }
        let text = if self.json { view.to_json() + "\n" } else { view.to_string() };
        io::stdout().write_all(text.as_bytes())?;
        Ok(0)
    }
}
