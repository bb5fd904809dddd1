//! The results as a page, with each interval and each distribution drawn.

use pmu_report::html::{Card, Cell, Page};

use super::{HEADINGS, percent, quantity};
use crate::Comparison;
use crate::comparison::{Entry, Row};

/// Samples this many interquartile ranges out would squeeze the rest into one bin.
const FAR: f64 = 4.0;
const MOST_CARDS: usize = 200;

fn tone(row: &Row<'_>) -> &'static str {
    match (row.is_worse(), row.verdict()) {
        (Some(true), _) => "bad",
        (Some(false), _) => "good",
        (None, "higher" | "lower") => "c0",
        (None, _) => "soft c5",
    }
}

fn table(page: &mut Page, entry: &Entry<'_>) {
    let line = |texts: [String; 9], plot: Cell, tone| {
        let cell = |(column, text): (usize, &String)| match column {
            0 => Cell::code(text),
            2..6 => Cell::number(text).class("soft"),
            6 => Cell::number(text).class(tone),
            8 => Cell::text(text).class(tone),
            _ => Cell::number(text),
        };
        let mut cells: Vec<_> = texts.iter().enumerate().take(entry.columns()).map(cell).collect();
        if entry.reference.is_some() {
            // The distributions show the extremes, and the interval needs their room.
            cells.insert(7, plot);
            cells.drain(3..5);
        }
        cells
    };
    let rows = entry.rows.iter().map(|row| {
        let percent = row.change.and_then(|change| change.percent);
        let interval = row.change.and_then(|change| change.interval);
        line(row.cells(), Cell::change(&row.series.name, percent, interval, tone(row)), tone(row))
    });
    page.table(&line(HEADINGS.map(str::to_owned), Cell::change_scale(percent), ""), rows);
}

impl Comparison<'_> {
    /// One self-contained page, with the tables, the intervals and each command's distributions.
    pub fn to_html(&self) -> String {
        let commands: Vec<_> =
            self.record.commands.iter().map(|samples| &*samples.command).collect();
        let mut page = Page::new("compare", &commands.join("  vs  "));
        let confidence = "95%, for all intervals together".to_owned();
        page.facts(&[
            ("Machine", self.record.machine.description.clone()),
            ("Confidence", confidence),
        ]);
        if !self.checks.is_empty() {
            page.section("Limits", "");
            page.list(self.checks.iter().map(|check| {
                let outcome = check.pick("Failed", "Unclear", "Passed");
                (check.pick("bad", "warn", ""), format!("{outcome}: {}", self.check_line(check)))
            }));
        }
        let heading = |index: usize| {
            format!("{}: {}", self.title(index), self.entries[index].samples.command)
        };
        // The changes are the answer, so the references come last.
        let mut entries: Vec<_> = self.entries.iter().enumerate().collect();
        entries.sort_by_key(|(_, entry)| entry.reference.is_none());
        for (index, entry) in entries {
            page.section(&heading(index), &self.subtitle(entry));
            table(&mut page, entry);
        }
        page.list(self.remarks().into_iter().map(|remark| ("soft", remark)));

        let rows = self.entries.last().map_or(&[][..], |entry| &entry.rows);
        let more = if rows.len() > MOST_CARDS { " Only the first rows are drawn." } else { "" };
        page.section(
            "Distributions",
            &format!("How many runs gave each value. The upright line is the mean.{more}"),
        );
        page.series_legend((0..self.entries.len()).map(heading));
        page.cards(rows.iter().take(MOST_CARDS).filter_map(|row| self.distributions(row)));
        page.finish()
    }

    /// One histogram for each command that has the series of `model`, on one axis.
    fn distributions(&self, model: &Row<'_>) -> Option<Card> {
        let (name, unit) = (&model.series.name, &model.series.unit);
        let is_same = |row: &&Row<'_>| row.series.name == *name;
        let lanes = self.entries.iter().enumerate().filter_map(|(index, entry)| {
            let is_comparable = !entry.is_stored || model.mismatch.is_none();
            let row = entry.rows.iter().find(is_same).filter(|_| is_comparable)?;
            Some((index, &row.series.values, row.summary?))
        });
        let lanes: Vec<_> = lanes.collect();
        let ranges = lanes.iter().map(|(.., summary)| match summary.fences(FAR) {
            [low, high] if low == high => [summary.min, summary.max],
            [low, high] => {
                [low.max(summary.min).min(summary.mean), high.min(summary.max).max(summary.mean)]
            }
        });
        let [low, high] = ranges.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        // Sizes are round in binary units.
        let step =
            if unit == "bytes" { 1024f64.powf(high.max(1.0).log(1024.0).floor()) } else { 1.0 };
        let lanes: Vec<_> = lanes
            .iter()
            .map(|&(index, values, summary)| (index, &values[..], summary.mean))
            .collect();
        let spell = |value| quantity(value, unit);
        Some(Card::histograms(model.label(), name, &lanes, [low, high], step, spell))
    }
}
