//! `pmu-cli man`.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_mangen::Man;

/// Print a manual page, made from the flags
#[derive(clap::Args)]
#[command(after_help = "To read one:  pmu-cli man stat | man -l -")]
pub(crate) struct Flags {
    /// The subcommand whose page to print [default: the overview]
    subcommand: Option<String>,
    /// Write every page to this folder instead
    #[arg(long, value_name = "FOLDER", conflicts_with = "subcommand")]
    output: Option<PathBuf>,
}

impl Flags {
    pub(crate) fn run(self, interface: clap::Command) -> Result<u8> {
        let mut whole = interface.disable_help_subcommand(true);
        whole.build();
        if let Some(folder) = &self.output {
            let written = std::fs::create_dir_all(folder)
                .and_then(|()| clap_mangen::generate_to(whole, folder));
            return written
                .map(|()| 0)
                .with_context(|| format!("cannot write to {}", folder.display()));
        }
        let page = match &self.subcommand {
            Some(name) => whole
                .find_subcommand(name)
                .with_context(|| format!("there is no subcommand '{name}'"))?,
            None => &whole,
        };
        Man::new(page.clone()).render(&mut io::stdout())?;
        Ok(0)
    }
}
