//! The page of `stat`.

mod charts;
mod distinct;
mod history;
mod leaders;
mod series;
mod tables;
mod timeline;
mod totals;
mod tree;

use std::time::Duration;

use pmu_readings::{Ranking, Readings, Repeats, Tree};
use pmu_sysfs::Identity;

use self::history::History;
use self::leaders::Leaders;
use self::series::Series;
use super::Page;
use crate::format::four_digits;
use crate::{Notes, Subject, TreeView};

/// Gathers the readings of one set of counters, in bounded memory, and turns them into a page.
#[derive(Debug)]
pub struct StatPage {
    subject: Subject,
    command: Option<String>,
    history: Option<History>,
    leaders: Leaders,
    ranking: Ranking,
    whole: Option<Readings>,
    runs: u64,
    is_mean: bool,
    notes: Notes,
    view: TreeView,
    /// The trees of `topdown`, which take the place of the tables.
    trees: Option<Vec<Tree>>,
}

impl StatPage {
    /// A page that has seen nothing yet.
    pub fn new(subject: Subject) -> Self {
        let notes = Notes::default();
        Self {
            subject,
            command: None,
            history: None,
            leaders: Leaders::default(),
            ranking: Ranking::default(),
            whole: None,
            runs: 0,
            is_mean: false,
            notes,
            view: TreeView { all: true, ..TreeView::default() },
            trees: None,
        }
    }

    /// Names the command that set the length of the run, if the subject is something else.
    #[must_use]
    pub fn during(self, command: Option<String>) -> Self {
        Self { command: command.filter(|_| !matches!(self.subject, Subject::Command(_))), ..self }
    }

    /// Says how top-down trees are shown.
    #[must_use]
    pub fn with_view(self, view: TreeView) -> Self {
        Self { view, ..self }
    }

    /// Says in which order tasks are shown, and how many.
    #[must_use]
    pub fn with_ranking(self, ranking: Ranking) -> Self {
        Self { ranking, ..self }
    }

    /// Makes this the page of `topdown`, with these trees in the place of the tables.
    pub fn trees(&mut self, trees: Vec<Tree>) {
        self.trees = Some(trees);
    }

    /// Takes an interval, which ended `time` after counting started.
    pub fn interval(&mut self, time: Duration, readings: &Readings) {
        self.notes.observe(readings);
        let slots = readings
            .aggregation()
            .is_by_task()
            .then(|| self.leaders.regroup(readings, &self.ranking));
        let readings = slots.as_ref().unwrap_or(readings);
        let history = self.history.get_or_insert_with(|| History::new(readings));
        history.add(time, readings);
        if slots.is_some() {
            history.places = self.leaders.labels();
        }
    }

    /// Takes a whole run. The tables show the last.
    pub fn run(&mut self, readings: &Readings) {
        self.notes.observe(readings);
        self.whole = Some(if readings.aggregation().is_by_task() {
            self.ranking.apply(readings)
        } else {
            readings.clone()
        });
        self.runs += 1;
        self.is_mean = false;
        self.history.iter_mut().for_each(|history| history.restart_clock());
    }

    /// Takes the means of several runs, for the tables.
    pub fn repeats(&mut self, repeats: &Repeats) {
        self.run(&repeats.means());
        self.runs = repeats.elapsed().count();
        self.is_mean = true;
    }

    /// The document.
    pub fn to_html(&self, machine: &Identity) -> String {
        let mut page = Page::new(
            if self.trees.is_some() { "topdown" } else { "stat" },
            &self.subject.to_string(),
        );
        page.facts(&self.facts(machine));
        let trees = self.trees.clone().or_else(|| self.whole.as_ref().map(Tree::overall));
        tree::draw(&mut page, &self.view, &trees.unwrap_or_default());
        let whole = self
            .whole
            .as_ref()
            .filter(|_| self.trees.is_none())
            .map(|readings| (readings, Series::all(readings)));
        self.history.iter().for_each(|history| charts::stacks(&mut page, history));
        if let Some(history) = &self.history {
            charts::lines(&mut page, history, self.whole.as_ref());
            charts::heat_maps(&mut page, history);
        }
        whole.iter().for_each(|(readings, series)| tables::totals(&mut page, readings, series));
        page.list(self.notes.to_string().lines().map(|line| ("soft", line.to_owned())));
        whole.iter().for_each(|(readings, series)| tables::by_place(&mut page, readings, series));
        page.finish()
    }

    fn facts(&self, machine: &Identity) -> Vec<(&'static str, String)> {
        let seconds = |time: Duration| four_digits(time.as_secs_f64()) + " s";
        let mut facts = vec![("Machine", machine.to_string())];
        facts.extend(self.command.clone().map(|line| ("During", line)));
        if let Some(whole) = &self.whole {
            facts.push(("Elapsed", seconds(whole.elapsed())));
            let usage = whole.usage().into_iter();
            facts.extend(
                usage.flat_map(|used| {
                    [("User", seconds(used.user)), ("System", seconds(used.system))]
                }),
            );
        }
        if self.runs > 1 {
            let which = if self.is_mean { "mean" } else { "last" };
            facts.push(("Tables", format!("the {which} of {} runs", self.runs)));
        }
        facts.extend(
            self.history.iter().map(|history| ("Intervals", history.lines.intervals.to_string())),
        );
        facts
    }
}

/// A sentence that says what a limit on the page's size has left out, if anything.
fn left_out(shown: usize, all: usize, things: &str) -> String {
    if shown < all { format!(" Only {shown} of {all} {things} are shown.") } else { String::new() }
}
