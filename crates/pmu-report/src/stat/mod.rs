//! The output of `stat`: one table, and three layouts as views of it.
//!
//! `table` decides which lines there are and escapes their labels once. `text`, `csv` and `json` only
//! place the fields, so the layouts cannot disagree.

mod csv;
mod grid;
mod heading;
mod json;
mod table;
mod tasks;
mod text;

use std::time::Duration;

use pmu_readings::{Ranking, Readings, Repeats, Tree};

pub use self::grid::Column;
use self::table::Table;
pub(crate) use self::table::is_shown;
use crate::format::Numerals;

/// The text layout repeats its column headings after this many intervals.
const HEADING_EVERY: u64 = 25;

/// One of perf's three layouts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Columns for people.
    #[default]
    Text,
    /// Fields with this separator (`-x`).
    Csv(String),
    /// One JSON object a line (`-j`).
    Json,
}

/// How readings are printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Style {
    /// The layout.
    pub layout: Layout,
    /// One line for each place, with a column for each metric and no counts.
    pub metric_only: bool,
    /// Leave out counts that are 0.
    pub hide_zero: bool,
    /// Colour metrics by their thresholds, in the text layout.
    pub color: bool,
    /// How the text layout spells numbers.
    pub numerals: Numerals,
    /// Clear the terminal before each interval.
    pub clear: bool,
    /// In CSV, start the lines of a whole run with the word `summary`, where intervals have their time.
    pub mark_summary: bool,
    /// In the text layout, start with the columns of bundles, in their own order.
    pub lead_with_bundles: bool,
    /// How the text layout draws top-down trees beneath a whole run, if it does.
    pub tree: Option<crate::TreeView>,
    /// The order of tasks, and how many are shown.
    pub ranking: Ranking,
    /// Treat any places as tasks: rank them, and in the text layout make a table of them.
    pub ranks_all_places: bool,
}

impl Style {
    /// A layout with nothing else changed.
    pub fn new(layout: Layout) -> Self {
        let tree = crate::TreeView { all: true, ..Default::default() };
        Self { layout, tree: Some(tree), ..Self::default() }
    }
}

/// What was counted, for the text layout's title.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A command line.
    Command(String),
    /// Processes, by a list of their ids.
    Processes(String),
    /// Threads, by a list of their ids.
    Threads(String),
    /// A list of CPUs.
    Cpus(String),
    /// The whole machine.
    Machine,
}

/// It displays as the command line, or as words such as `process 7`.
impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Command(line) => f.write_str(line),
            Self::Processes(ids) => write!(f, "process {ids}"),
            Self::Threads(ids) => write!(f, "thread {ids}"),
            Self::Cpus(list) => write!(f, "CPU {list}"),
            Self::Machine => f.write_str("the whole machine"),
        }
    }
}

/// What stands in the time column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stamp {
    None,
    Time(Duration),
    Summary,
}

/// What a layout is given to print.
struct Sheet<'a> {
    readings: &'a Readings,
    table: &'a Table,
    style: &'a Style,
    stamp: Stamp,
    /// The stamp's seconds, with nine decimals.
    time: &'a str,
    /// Whether column headings are due.
    headings: bool,
}

/// Turns readings into text. Each call returns what to write, from a
/// buffer that is used again, so that intervals allocate nothing.
#[derive(Debug)]
pub struct Printer {
    style: Style,
    subject: Subject,
    /// The labels, and readings of the shape that they are for.
    table: Option<(Table, Readings)>,
    intervals: u64,
    time: String,
    out: String,
}

impl Printer {
    /// A printer that has printed nothing yet.
    pub fn new(style: Style, subject: Subject) -> Self {
        Self { style, subject, table: None, intervals: 0, time: String::new(), out: String::new() }
    }

    /// One interval, which ended `time` after counting started.
    pub fn interval(&mut self, time: Duration, readings: &Readings) -> &str {
        self.out.clear();
        let is_text = self.style.layout == Layout::Text;
        if self.style.clear && is_text {
            self.out.push_str("\x1b[H\x1b[2J");
        }
        let headings = self.intervals == 0
            || is_text && (self.style.clear || self.intervals.is_multiple_of(HEADING_EVERY));
        self.intervals += 1;
        self.body(readings, Stamp::Time(time), headings);
        &self.out
    }

    /// A whole run. After intervals, this is their summary.
    pub fn run(&mut self, readings: &Readings) -> &str {
        self.whole(readings, None)
    }

    /// The means of several runs. `times` are their wall-clock times to list, or empty for no list.
    pub fn repeats(&mut self, repeats: &Repeats, times: &[Duration]) -> &str {
        self.whole(&repeats.means(), Some((repeats, times)))
    }

    fn whole(&mut self, readings: &Readings, repeats: Option<(&Repeats, &[Duration])>) -> &str {
        self.out.clear();
        let (is_text, is_summary) = (self.style.layout == Layout::Text, self.intervals > 0);
        if is_text && !is_summary {
            heading::title(
                &mut self.out,
                &self.subject,
                repeats.map(|(repeats, _)| repeats.elapsed().count()),
            );
        }
        let before = self.out.len();
        self.body(readings, if is_summary { Stamp::Summary } else { Stamp::None }, !is_summary);
        if is_text {
            if let Some(view) = &self.style.tree {
                // One function may be inside another, so their sum means nothing.
                let trees = match readings.aggregation() {
                    pmu_readings::Aggregation::Function => Tree::by_place(readings),
                    _ => Tree::overall(readings),
                };
                self.out.extend([view.trees(&trees), view.advice_text(&trees)]);
            }
            if self.out.len() > before {
                self.out.push('\n');
            }
            heading::times(&mut self.out, readings, repeats, &self.style.numerals);
        }
        &self.out
    }

    fn body(&mut self, readings: &Readings, stamp: Stamp, headings: bool) {
        self.time.clear();
        if let Stamp::Time(time) = stamp {
            use std::fmt::Write;
            // Writing to a string cannot fail.
            let _ = write!(self.time, "{}.{:09}", time.as_secs(), time.subsec_nanos());
        }
        let is_ranked = readings.aggregation().is_by_task() || self.style.ranks_all_places;
        let ranked = is_ranked.then(|| self.style.ranking.apply(readings));
        let readings = ranked.as_ref().unwrap_or(readings);
        if is_ranked && self.style.layout == Layout::Text {
            let hide_zero = table::hides_zero(readings, &self.style, &self.subject);
            return tasks::write(
                &mut self.out,
                readings,
                &self.style,
                (stamp, &self.time),
                hide_zero,
            );
        }
        self.table.take_if(|(_, model)| !model.is_shaped_like(readings));
        let new = || (Table::new(readings, &self.style, &self.subject), readings.clone());
        let (table, _) = self.table.get_or_insert_with(new);
        let sheet =
            Sheet { readings, table, style: &self.style, stamp, time: &self.time, headings };
        match &self.style.layout {
            Layout::Text => text::write(&mut self.out, &sheet),
            Layout::Csv(separator) => csv::write(&mut self.out, &sheet, separator),
            Layout::Json => json::write(&mut self.out, &sheet),
        }
    }
}
