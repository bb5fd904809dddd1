//! The flags of `stat`, as they are typed. Nothing here touches the system.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ArgAction, value_parser};

use crate::flags::{CommandLine, EventFlags, FunctionFlags, PlaceFlags, TargetFlags};

/// Count events while a command runs, or on running tasks or CPUs
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(super) command: CommandLine,
    #[command(flatten)]
    pub(super) events: EventFlags,
    #[command(flatten)]
    pub(super) presets: Presets,
    #[command(flatten)]
    pub(super) target: TargetFlags,
    #[command(flatten)]
    pub(super) places: PlaceFlags,
    #[command(flatten)]
    pub(super) functions: FunctionFlags,
    #[command(flatten)]
    pub(super) time: TimeFlags,
    #[command(flatten)]
    pub(super) output: OutputFlags,
    #[command(flatten)]
    refused: Refused,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "What to count")]
pub(super) struct Presets {
    /// Add cache events to the default ones; twice for TLBs too, three times for prefetches
    #[arg(short, long, action = ArgAction::Count)]
    pub(super) detailed: u8,
    /// Show where the pipeline's slots go
    #[arg(long)]
    pub(super) topdown: bool,
    /// The level of --topdown; 0 is the deepest
    #[arg(long, value_name = "LEVEL")]
    pub(super) td_level: Option<u8>,
    /// Show the metrics of hardware transactions
    #[arg(short = 'T', long)]
    pub(super) transaction: bool,
    /// Show the cost of system management interrupts
    #[arg(long)]
    pub(super) smi_cost: bool,
    /// Count no default events; with none named, only measure the time
    #[arg(short, long)]
    pub(super) null: bool,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "When to count")]
pub(super) struct TimeFlags {
    /// Print the counts every MS milliseconds
    #[arg(short = 'I', long, value_name = "MS")]
    pub(super) interval_print: Option<u32>,
    /// Stop printing after N intervals
    #[arg(long, value_name = "N", requires = "interval_print")]
    pub(super) interval_count: Option<u64>,
    /// End the command and print the counts after MS milliseconds
    #[arg(long, value_name = "MS", conflicts_with = "interval_print", value_parser = value_parser!(u32).range(10..))]
    pub(super) timeout: Option<u32>,
    /// Start counting after MS milliseconds; with -1, when --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    pub(super) delay: Option<i32>,
    /// Take enable and disable from a descriptor or a FIFO, and acknowledge them on another
    #[arg(long, value_name = "fd:CTL[,ACK]|fifo:CTL[,ACK]")]
    pub(super) control: Option<String>,
    /// Run the command N times and print the mean and noise; with 0, for ever
    #[arg(short, long, value_name = "N")]
    repeat: Option<u32>,
    /// Run the command once for each set of events that fits the counters, so that every count is whole
    #[arg(long, requires = "command", conflicts_with_all = ["interval_print", "pid", "tid", "cgroup", "for_each_cgroup"])]
    pub(super) no_multiplex: bool,
    /// A shell command to run before each run
    #[arg(long, value_name = "COMMAND")]
    pub(super) pre: Option<OsString>,
    /// A shell command to run after each run
    #[arg(long, value_name = "COMMAND")]
    pub(super) post: Option<OsString>,
    /// Flush the file systems before each run
    #[arg(short = 'S', long)]
    pub(super) sync: bool,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// Print CSV with this separator
    #[arg(short = 'x', long, value_name = "SEP", allow_hyphen_values = true, conflicts_with_all = ["json_output", "big_num"])]
    pub(super) field_separator: Option<String>,
    /// Print one JSON object a line
    #[arg(short, long)]
    pub(super) json_output: bool,
    /// Write to this file instead of stderr
    #[arg(short, long, value_name = "FILE", conflicts_with = "log_fd")]
    pub(super) output: Option<PathBuf>,
    /// Add to the file instead of replacing it
    #[arg(long)]
    pub(super) append: bool,
    /// Write to this descriptor instead of stderr
    #[arg(long, value_name = "FD", value_parser = value_parser!(i32).range(0..))]
    pub(super) log_fd: Option<i32>,
    /// Also write a page with the results and, with -I, their course over time
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// Print only the metrics, one line for each place
    #[arg(long)]
    pub(super) metric_only: bool,
    /// After the intervals, print their totals
    #[arg(long)]
    pub(super) summary: bool,
    /// Leave the word "summary" out of those totals in CSV
    #[arg(long)]
    pub(super) no_csv_summary: bool,
    /// Clear the screen before each interval
    #[arg(long, conflicts_with_all = ["output", "log_fd"])]
    pub(super) interval_clear: bool,
    /// With -r, list each run's time
    #[arg(long)]
    pub(super) table: bool,
    /// Leave out counts that are 0
    #[arg(long)]
    pub(super) hide_zero_events: bool,
    /// Group digits as the locale does (the default)
    #[arg(short = 'B', long, alias = "b")]
    big_num: bool,
    /// Do not group digits
    #[arg(long, overrides_with = "big_num")]
    pub(super) no_big_num: bool,
    /// Estimate the whole count of a multiplexed event (the default)
    #[arg(long, short_alias = 'c')]
    scale: bool,
    /// Print what was counted while each event had a counter
    #[arg(long, overrides_with = "scale")]
    pub(super) no_scale: bool,
    /// Show the groups and how long each would be live, and run nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Also print each count's enabled and running time; twice, the groups and encodings too
    #[arg(short, long, action = ArgAction::Count)]
    pub(super) verbose: u8,
    /// Print nothing but errors
    #[arg(long)]
    pub(super) quiet: bool,
}

/// What perf has and pmu-cli does not. They are known so that they can be refused by name.
#[derive(clap::Args)]
#[group(skip)]
struct Refused {
    #[arg(long, hide = true, require_equals = true)]
    iostat: Option<Option<String>>,
    #[arg(long, hide = true, alias = "enable-tpebs-recording")]
    record_tpebs: bool,

    #[arg(short = 'b', long, hide = true, alias = "bpf-attr-map")]
    bpf_prog: Option<String>,
    #[arg(short = 'g', long, hide = true)]
    group: bool,
    #[arg(long, hide = true)]
    pfm_events: Option<String>,
}

impl TimeFlags {
    pub(super) fn runs(&self) -> u32 {
        self.repeat.unwrap_or(1)
    }
}

impl Flags {
    /// Checks what clap cannot. `after_dashes` says whether the command follows `--`.
    pub(super) fn validate(&self, after_dashes: bool) -> Result<()> {
        let Refused { iostat, record_tpebs, bpf_prog, group, pfm_events } = &self.refused;
        ensure!(
            !group,
            "perf no longer has -g and --group; put the events in braces: -e '{{cycles,instructions}}'"
        );
        ensure!(
            pfm_events.is_none(),
            "--pfm-events is not supported; use -e with the vendor's name from `pmu-cli list`, which has . where libpfm4 has :"
        );
        let is_first = |word: &str| {
            !after_dashes && self.command.words.first().is_some_and(|first| first == word)
        };
        let refusals = [
            (iostat.is_some(), "--iostat"),
            (*record_tpebs, "--record-tpebs"),
            (bpf_prog.is_some(), "counting in a BPF program (--bpf-prog)"),
            (is_first("record"), "stat record"),
            (is_first("report"), "stat report"),
        ];
        if let Some((_, what)) = refusals.iter().find(|(is_asked, _)| *is_asked) {
            bail!("{what} is not supported; perf has it");
        }
        ensure!(
            !self.output.table || self.time.runs() > 1,
            "--table needs -r with at least 2 runs"
        );
        Ok(())
    }
}
