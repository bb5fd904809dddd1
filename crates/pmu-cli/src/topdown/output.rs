//! Gathering the trees of `topdown` as its runs end, and printing them.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use pmu_counters::{Hooks, Missing, Observer, Outcome, Progress, Readings, Signals};
use pmu_readings::Tree;
use pmu_report::html::StatPage;
use pmu_report::{Notes, Subject, TreeView};

use crate::destination::Destination;

/// The outputs, which are opened before signals are held back, because opening a FIFO waits.
pub(super) struct Files {
    /// `None` is stderr.
    results: Option<File>,
    page: Option<Destination>,
}

impl Files {
    pub(super) fn open(results: Option<&Path>, page: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            pmu_file::open_stream(path, false)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let page = page.map(Destination::new).transpose()?;
        Ok(Self {
            page,
            results: results.filter(|path| path.as_os_str() != "-").map(open).transpose()?,
        })
    }
}

pub(super) struct Output<'s> {
    pub(super) trees: Vec<Tree>,
    file: Option<File>,
    page: Option<(StatPage, Destination)>,
    pub(super) view: TreeView,
    is_json: bool,
    signals: &'s Signals,
    notes: Notes,
    runs: u64,
    has_intervals: bool,
}

impl<'s> Output<'s> {
    pub(super) fn new(
        files: Files,
        mut view: TreeView,
        is_json: bool,
        subject: Subject,
        signals: &'s Signals,
    ) -> Self {
        let page = files.page.map(|file| (StatPage::new(subject), file));
        let choice = files
            .results
            .as_ref()
            .map_or_else(|| AutoStream::choice(&io::stderr()), AutoStream::choice);
        view.color = choice != ColorChoice::Never;
        Self {
            trees: Vec::new(),
            file: files.results,
            page,
            view,
            is_json,
            signals,
            notes: Notes::default(),
            runs: 0,
            has_intervals: false,
        }
    }

    fn print(&self, text: &str) -> io::Result<()> {
        let stderr = io::stderr();
        self.signals
            .write_all(self.file.as_ref().map_or(stderr.as_fd(), AsFd::as_fd), text.as_bytes())
    }

    /// Prints the trees and notes, and returns the page that is still to be written.
    pub(super) fn finish(
        mut self,
        progress: &Progress,
        has_command: bool,
    ) -> Result<Option<(StatPage, Destination)>> {
        if self.runs == 0 {
            return Ok(None);
        }
        let results = match (self.is_json, self.has_intervals) {
            (true, true) => String::new(),
            (true, false) => self.view.json(&self.trees, None),
            (false, has_intervals) => {
                let heading = if has_intervals { "\n Over the whole run:\n" } else { "" };
                let steps = if has_command { "runs of the command" } else { "windows" };
                let steps =
                    (self.runs > 1).then(|| format!("\n This took {} {steps}.\n", self.runs));
                let (trees, advice) =
                    (self.view.trees(&self.trees), self.view.advice_text(&self.trees));
                format!("{heading}{trees}{advice}{}\n", steps.unwrap_or_default())
            }
        };
        let printed = self.print(&results);
        // A program that parses stderr must find only JSON there.
        if !self.is_json || self.file.is_some() || io::stderr().is_terminal() {
            self.notes.forget(Missing::OtherCoreType);
            let unlike = progress.difference().map(|how| {
                format!(
                    "note: the runs were not alike, so the levels may not fit together: {how}\n"
                )
            });
            // Notes are not worth failing for.
            let _ = self.signals.write_all(
                io::stderr(),
                format!("{}{}", self.notes, unlike.unwrap_or_default()).as_bytes(),
            );
        }
        self.page.iter_mut().for_each(|(page, _)| page.trees(std::mem::take(&mut self.trees)));
        // The page is written even if the printed results could not be.
        if self.page.is_none() {
            printed.context("cannot write the results")?;
        }
        Ok(self.page.map(|(page, file)| (page.with_view(self.view), file)))
    }
}

impl Observer for Output<'_> {
    fn interval(&mut self, time: Duration, readings: &Readings) -> io::Result<()> {
        self.has_intervals = true;
        self.page.iter_mut().for_each(|(page, _)| page.interval(time, readings));
        let trees = Tree::by_place(readings);
        self.print(&match self.is_json {
            true => self.view.json(&trees, Some(time)),
            false => format!("\n At {:.3} s:\n{}", time.as_secs_f64(), self.view.trees(&trees)),
        })
    }
}

impl Hooks for Output<'_> {
    type Error = anyhow::Error;

    fn before_run(&mut self, _: &mut Progress) -> Result<()> {
        Ok(())
    }

    fn after_run(&mut self, mut outcome: Outcome<'_>, progress: &mut Progress) -> Result<()> {
        self.runs += 1;
        if outcome.is_complete || progress.is_cut_short {
            Tree::graft(&mut self.trees, Tree::by_place(outcome.readings));
            self.notes.observe(outcome.readings);
            self.page
                .iter_mut()
                .filter(|_| progress.repetition == 1)
                .for_each(|(page, _)| page.run(outcome.readings));
        }
        outcome.failure.take().map_or(Ok(()), Err).context("cannot write the results")
    }
}
