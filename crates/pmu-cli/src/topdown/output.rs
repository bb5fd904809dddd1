//! Gathering the trees of `topdown` as its runs end, and printing them.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use pmu_counters::{Hooks, Missing, Observer, Outcome, Progress, Ranking, Readings};
use pmu_readings::Tree;
use pmu_report::html::StatPage;
use pmu_report::{Notes, TreeView};

use crate::results::Results;

pub(super) struct Output<'s> {
    pub(super) trees: Vec<Tree>,
    results: Results<'s>,
    page: Option<StatPage>,
    pub(super) view: TreeView,
    is_json: bool,
    ranking: Ranking,
    notes: Notes,
    runs: u64,
    has_intervals: bool,
}

impl<'s> Output<'s> {
    pub(super) fn new(
        results: Results<'s>,
        page: Option<StatPage>,
        mut view: TreeView,
        is_json: bool,
        ranking: Ranking,
    ) -> Self {
        view.color = results.has_color();
        Self {
            trees: Vec::new(),
            results,
            page,
            view,
            is_json,
            ranking,
            notes: Notes::default(),
            runs: 0,
            has_intervals: false,
        }
    }

    fn trees_of(&self, readings: &Readings) -> Vec<Tree> {
        match readings.aggregation().is_by_task() {
            true => Tree::by_place(&self.ranking.apply(readings)),
            false => Tree::by_place(readings),
        }
    }

    /// Prints the trees and notes. Returns how that went, and the page that is still to be written.
    pub(super) fn finish(
        mut self,
        progress: &Progress,
        has_command: bool,
    ) -> (Result<()>, Option<StatPage>) {
        if self.runs == 0 {
            return (Ok(()), None);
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
        let printed = self.results.print(&results).context("cannot write the results");
        self.notes.forget(Missing::OtherCoreType);
        self.results.note(&self.notes.to_string());
        if let Some(how) = progress.difference() {
            self.results.note(&format!(
                "note: the runs were not alike, so the levels may not fit together: {how}"
            ));
        }
        self.page.iter_mut().for_each(|page| page.trees(std::mem::take(&mut self.trees)));
        (printed, self.page.map(|page| page.with_view(self.view)))
    }
}

impl Observer for Output<'_> {
    fn interval(&mut self, time: Duration, readings: &Readings) -> io::Result<()> {
        self.has_intervals = true;
        self.page.iter_mut().for_each(|page| page.interval(time, readings));
        let trees = self.trees_of(readings);
        self.results.print(&match self.is_json {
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
            let trees = self.trees_of(outcome.readings);
            Tree::graft(&mut self.trees, trees);
            self.notes.observe(outcome.readings);
            self.page
                .iter_mut()
                .filter(|_| progress.repetition == 1)
                .for_each(|page| page.run(outcome.readings));
        }
        outcome.failure.take().map_or(Ok(()), Err).context("cannot write the results")
    }
}
