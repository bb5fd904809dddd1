//! `pmu-cli top`.
//!
//! `columns` says what is counted, and `source` counts it. On a terminal, `live` runs the loop, `state`
//! takes the keys and `draw` paints. Anywhere else a table is printed for each interval.

mod columns;
mod draw;
mod live;
mod source;
mod state;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{ArgMatches, value_parser};
use pmu_counters::{Cancel, Environment, Missing, Signals, Trial, raise_descriptor_limit};
use pmu_report::{Layout, Notes, Printer, Style, Subject};

use self::columns::Columns;
use self::source::{Source, View, Wake, Watcher};
use crate::flags::ids::{self, Ids};
use crate::flags::{EventFlags, OrderFlags};
use crate::results::Results;
use crate::subcommand::Subcommand;

/// Show a live table of processes, threads, cgroups or CPUs, and what each counts
#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "On a terminal, press ? for the keys. Anywhere else, a table is printed for each interval."
)]
pub(crate) struct Flags {
    /// What has a row
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    view: View,
    /// Count only these running processes and what they start, given by their ids or names
    #[arg(short, long, value_name = "PIDS", value_parser = ids::processes)]
    pid: Vec<Ids>,
    /// Show only the rows whose names contain this, in any letter case
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    name: String,
    #[command(flatten)]
    order: OrderFlags,
    /// The time between two tables, in milliseconds
    #[arg(short = 'I', long, alias = "interval-print", value_name = "MS", default_value_t = 1000, value_parser = value_parser!(u32).range(10..))]
    interval: u32,
    /// Stop after N tables
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    interval_count: Option<u64>,
    #[command(flatten)]
    events: EventFlags,
}

impl Flags {
    fn interval(&self) -> Duration {
        Duration::from_millis(self.interval.into())
    }

    /// Prints a table for each interval.
    fn print(&self, mut source: Source<'_>, columns: &Columns) -> Result<u8> {
        let signals = Signals::catch()?;
        let notes = Results::new(None, true, &signals);
        source.hint().inspect(|hint| notes.note(&format!("note: {hint}")));
        let mut style = Style::new(Layout::Text);
        style.numerals = crate::sys::numerals();
        style.metric_only = !columns.shows_counts();
        style.ranks_all_places = true;
        style.ranking = self.order.ranking_or(source.plan(), columns.first(source.plan()))?;
        let mut printer = Printer::new(style, Subject::Processes(String::new()));
        let (began, mut said) = (Instant::now(), String::new());
        for _ in 0..self.interval_count.unwrap_or(u64::MAX) {
            let tick = source::next_tick(began, self.interval());
            while source.wait(tick, &signals, None)? != Wake::Tick {
                if let Some(interrupt) = signals.take() {
                    return Ok(128 + interrupt.signal as u8);
                }
            }
            let readings = source::matching(&source.read()?, &self.name);
            signals
                .write_all(io::stdout(), printer.interval(began.elapsed(), &readings).as_bytes())
                .context("cannot write the results")?;
            let latest = notes_on(&readings);
            latest.lines().filter(|line| !said.contains(line)).for_each(|line| notes.note(line));
            said.extend(
                Some(latest).filter(|latest| !latest.lines().all(|line| said.contains(line))),
            );
        }
        Ok(0)
    }
}

/// The notes on some readings, but for what a table shows as a dash.
fn notes_on(readings: &pmu_counters::Readings) -> String {
    let mut notes = Notes::default();
    notes.observe(readings);
    [Missing::Idle, Missing::OtherCoreType, Missing::Undefined]
        .into_iter()
        .for_each(|why| notes.forget(why));
    notes.to_string()
}

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        let environment = Environment::new()?;
        let is_live = io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
        let bundles = self.events.all_user_bundles(is_live)?;
        let symbols = pmu_profile::Symbols::default();
        let planner =
            environment.planner().with_bundles(&bundles).with_symbols(&symbols).with_probe(&Trial);
        raise_descriptor_limit();
        let columns = Columns::new(&planner, self.events.request(matches)?)?;
        let pids = self.pid.iter().flat_map(|ids| &ids.0).copied().collect();
        let watcher = Watcher { planner: &planner, pids };
        let source = watcher.open(self.view, &columns)?;
        self.order.ranking_or(source.plan(), None)?;
        match is_live {
            true => live::run(&self, &watcher, source, columns),
            false => self.print(source, &columns),
        }
    }
}
