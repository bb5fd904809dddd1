//! `pmu-cli completions`, and the answers that its scripts ask for as the user types.

use std::ffi::{OsStr, OsString};
use std::io;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap_complete::env::Shells;
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate};
use pmu_counters::Environment;
use pmu_plan::{Category, Query};

use crate::subcommand::Subcommand;

/// The scripts set this to the shell's name when they call back.
pub(crate) const ASKING: &str = "PMU_CLI_COMPLETE";

/// Print a script that completes flags, and this machine's events, metrics and bundles
#[derive(clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc:  source <(pmu-cli completions bash)")]
pub(crate) struct Flags {
    /// The shell
    #[arg(value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: String,
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell).context("unknown shell")?;
        shell.write_registration(ASKING, "pmu-cli", "pmu-cli", "pmu-cli", &mut io::stdout())?;
        Ok(0)
    }
}

/// Prints the completions of a command line.
pub(crate) fn answer(arguments: Vec<OsString>, interface: clap::Command) -> Result<u8> {
    let with_names = |flag: clap::Arg| {
        let categories: &[Category] = match flag.get_id().as_str() {
            "event" | "specs" => &Category::EVENTS,
            "metrics" => &[Category::Metric],
            "bundle" => &[Category::Bundle],
            _ => return flag,
        };
        flag.add(ArgValueCompleter::new(move |typed: &OsStr| {
            complete(typed, categories).unwrap_or_default()
        }))
    };
    let completer = CompleteEnv::with_factory(|| {
        interface.clone().mut_subcommands(|command| command.mut_args(with_names))
    });
    completer.var(ASKING).try_complete(arguments, std::env::current_dir().ok().as_deref())?;
    Ok(0)
}

/// Completes the last name of a list.
fn complete(typed: &OsStr, categories: &[Category]) -> Result<Vec<CompletionCandidate>> {
    let typed = typed.to_string_lossy();
    let (done, start) =
        typed.split_at(typed.rfind([',', '{']).map_or(0, |separator| separator + 1));
    let (environment, bundles) = (Environment::new()?, Environment::user_bundles(None)?);
    let planner = environment.planner().with_bundles(&bundles);
    let listing = planner.inventory().list(&Query::of(categories.iter().copied()))?;
    let names = listing.names().into_iter().chain(listing.group_names());
    let fitting = names
        .filter(|name| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)));
    Ok(fitting.map(|name| CompletionCandidate::new([done, name].concat())).collect())
}
