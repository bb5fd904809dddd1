//! The functions to count inside.

use anyhow::{Context, Result};
use pmu_counters::Function;
use pmu_profile::Symbols;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Where to count")]
pub(crate) struct FunctionFlags {
    /// Count only inside this function and what it calls; PATH:NAME for one in a library
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Allow a return probe in C++ or Rust, where an exception or a panic that passed it would abort the program
    #[arg(long)]
    assume_no_unwind: bool,
}

/// Looks for symbols in these programs and processes first.
pub(crate) fn symbols_of(
    programs: impl IntoIterator<Item: AsRef<std::path::Path>>,
    pids: impl IntoIterator<Item = u32>,
) -> Symbols {
    let mut symbols = Symbols::default();
    programs.into_iter().for_each(|program| symbols.add_command(program));
    pids.into_iter().for_each(|pid| symbols.add_process(pid));
    symbols
}

impl FunctionFlags {
    pub(crate) fn is_given(&self) -> bool {
        !self.function.is_empty()
    }

    pub(crate) fn apply(&self, mut symbols: Symbols) -> Symbols {
        if self.assume_no_unwind {
            symbols.assume_no_unwinding();
        }
        symbols
    }

    pub(crate) fn find(&self, symbols: &Symbols) -> Result<Vec<Function>> {
        let mut all: Vec<Function> = Vec::new();
        for target in &self.function {
            for mut function in symbols.functions(target.trim()).context("--function")? {
                match all.iter().find(|known| known.name == function.name) {
                    Some(known) if *known == function => continue,
                    // The same name in another file.
                    Some(_) => function.name = target.clone(),
                    None => {}
                }
                all.push(function);
            }
        }
        Ok(all)
    }
}
