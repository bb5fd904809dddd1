//! Printing the readings of `stat`, and keeping them for its notes and its page.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use pmu_counters::{Aggregation, Missing, Outcome, Ranking, Readings, Repeats, Signals};
use pmu_report::html::StatPage;
use pmu_report::{Layout, Notes, Printer, Style, Subject, TreeView};

use super::Flags;
use crate::destination::Destination;
use crate::results::{self, Results};
use crate::sys::{self, duplicate_inherited};

pub(super) struct Output<'s> {
    results: Results<'s>,
    printer: Printer,
    notes: Notes,
    page: Option<(StatPage, Destination)>,
    /// The page has been given counts.
    has_results: bool,
    is_quiet: bool,
    is_text: bool,
    /// The results say in one line that the task never ran on a type of core.
    folds_unused_cores: bool,

    /// They are a table of tasks.
    is_table: bool,
    shows_times: bool,
}

/// The descriptor of `--log-fd`.
pub(super) fn log_descriptor(flags: &Flags) -> Result<Option<File>> {
    // perf reads 0 as "not given".
    let fd = flags.output.log_fd.filter(|&fd| fd != 0 && fd != 2);
    fd.map(|fd| duplicate_inherited(fd).map(File::from).with_context(|| format!("--log-fd {fd}")))
        .transpose()
}

/// Where the results go, unless that is stderr.
pub(super) fn open_file(flags: &Flags, log: Option<File>) -> Result<Option<File>> {
    let own = &flags.output;
    let path = own.output.as_deref().filter(|_| !own.quiet);
    let Some((mut file, path)) = results::open(path, own.append)?.zip(path) else { return Ok(log) };
    if !own.json_output {
        writeln!(file, "# started on {}", sys::now())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Some(file))
}

impl<'s> Output<'s> {
    pub(super) fn new(
        flags: &Flags,
        file: Option<File>,
        subject: Subject,
        ranking: Ranking,
        signals: &'s Signals,
    ) -> Result<Self> {
        let own = &flags.output;
        let html = own.html.as_deref().map(Destination::new).transpose()?;
        let mut style = Style::new(match own.field_separator.as_deref() {
            Some(r"\t") => Layout::Csv("\t".to_owned()),
            Some(separator) => Layout::Csv(separator.to_owned()),
            None if own.json_output => Layout::Json,
            None => Layout::Text,
        });
        let is_text = style.layout == Layout::Text;
        let mut results = Results::new(file, is_text, signals);
        results.shows_notes &= !own.quiet;
        if is_text {
            style.numerals = sys::numerals();
            style.color = results.has_color();
        }
        if own.no_big_num {
            style.numerals.thousands.clear();
        }
        style.metric_only = flags.is_metric_only();
        style.hide_zero = own.hide_zero_events;
        style.clear = own.interval_clear;
        style.mark_summary = own.summary && !own.no_csv_summary;
        let mut view = TreeView::default();
        view.color = style.color;
        view.target = flags.aim().words();
        style.tree = Some(view.clone());
        style.ranking = ranking.clone();
        style.lead_with_bundles = !flags.events.bundle.is_empty();
        let folds_unused_cores =
            is_text && !style.metric_only && flags.aim().aggregation() == Aggregation::Global;
        Ok(Self {
            results,
            is_text,
            folds_unused_cores,
            has_results: false,
            page: html.map(|file| {
                (
                    StatPage::new(subject.clone())
                        .during(flags.command.line())
                        .with_view(view.clone())
                        .with_ranking(ranking.clone()),
                    file,
                )
            }),
            printer: Printer::new(style, subject),
            notes: Notes::default(),
            is_quiet: own.quiet,
            is_table: is_text && flags.aim().aggregation().is_by_task(),
            shows_times: own.verbose > 0,
        })
    }

    /// Whether a reader of a value also sees the notes on it.
    pub(super) fn shows_caveats_with_values(&self) -> bool {
        self.is_text && self.results.shows_notes
    }

    fn observe(&mut self, readings: &Readings) {
        if self.results.shows_notes {
            self.notes.observe(readings);
        }
        for count in if self.shows_times { readings.counts() } else { &[] } {
            let value = count.value.map_or_else(|why| why.to_string(), |value| value.to_string());
            self.announce(&format!(
                "{}: {value} {} {}",
                readings.name(count.row),
                count.enabled,
                count.running
            ));
        }
    }

    fn print(&mut self, text: impl FnOnce(&mut Printer) -> &str) -> io::Result<()> {
        if self.is_quiet { Ok(()) } else { self.results.print(text(&mut self.printer)) }
    }

    pub(super) fn run(&mut self, readings: &Readings) -> Result<()> {
        self.observe(readings);
        self.print(|printer| printer.run(readings)).context("cannot write the results")
    }

    pub(super) fn repeats(&mut self, repeats: &Repeats, times: &[Duration]) -> Result<()> {
        self.observe(&repeats.means());
        self.print(|printer| printer.repeats(repeats, times)).context("cannot write the results")
    }

    /// The page has the totals even when only intervals are printed.
    pub(super) fn keep_run(&mut self, outcome: &Outcome<'_>) {
        if let Some((page, _)) =
            self.page.as_mut().filter(|_| outcome.is_complete || outcome.interrupted.is_some())
        {
            page.run(outcome.readings);
            self.has_results = true;
        }
    }

    pub(super) fn keep_repeats(&mut self, repeats: &Repeats) {
        self.page.iter_mut().for_each(|(page, _)| page.repeats(repeats));
    }

    /// Says something that is not a result, unless that would spoil CSV or JSON.
    pub(super) fn warn(&mut self, message: &str) {
        self.results.note(message);
    }

    /// Prints the notes on what has been printed, and returns the page that is still to be written.
    pub(super) fn finish(mut self, has_printed: bool) -> Option<(StatPage, Destination)> {
        if self.is_table {
            // The table has a dash for these.
            [Missing::Idle, Missing::OtherCoreType, Missing::Undefined]
                .into_iter()
                .for_each(|why| self.notes.forget(why));
        }
        if self.folds_unused_cores {
            self.notes.forget(Missing::OtherCoreType);
        }
        if has_printed {
            self.results.note(&self.notes.to_string());
        }
        self.page.filter(|_| self.has_results)
    }

    pub(super) fn interval(&mut self, time: Duration, readings: &Readings) -> io::Result<()> {
        self.observe(readings);
        self.page.iter_mut().for_each(|(page, _)| page.interval(time, readings));
        self.print(|printer| printer.interval(time, readings))
    }

    pub(super) fn announce(&mut self, message: &str) {
        if !self.is_quiet {
            self.results.announce(message);
        }
    }
}
