//! The page: a table shaded by column, and the hottest lines of its first functions.

use pmu_report::format::Numerals;
use pmu_report::html::{Cell, Page};
use pmu_sysfs::Identity;

use super::{cell, shortened};
use crate::{By, Profile, Row, SourceLine};

/// A page is for reading, and browsers are slow with more.
const MOST_ROWS: usize = 1000;

impl Profile {
    fn table(&self, page: &mut Page) {
        let numerals = Numerals { thousands: ",".to_owned(), ..Numerals::default() };
        let known = |row: &Row, position: usize| {
            let value =
                row.values[position].ok().filter(|value| !self.columns[position].is_rough(value));
            value.filter(|_| row.location.other.is_none()).map(|value| value.value)
        };
        let largest = |position| {
            self.rows
                .iter()
                .filter_map(|row| known(row, position))
                .fold(f64::MIN_POSITIVE, f64::max)
        };
        let largest: Vec<_> = (0..self.columns.len()).map(largest).collect();
        let line = |row: &Row| {
            let numbers = self.asked_columns().map(|(position, column)| {
                let cell = Cell::number(&cell(column, row.values[position], &numerals));
                let cell = if row.values[position].is_ok_and(|value| value.is_bad) {
                    cell.class("bad")
                } else {
                    cell
                };
                match known(row, position) {
                    Some(value) => cell.shaded((value / largest[position]).max(0.0)),
                    None if row.location.other.is_some() => cell,
                    None => cell.class("soft"),
                }
            });
            numbers
                .chain(self.names(&row.location).iter().map(|name| Cell::code(&shortened(name))))
                .collect()
        };
        let headings = self
            .asked_columns()
            .map(|(_, column)| Cell::number(format!("{} {}", column.name, column.unit).trim_end()));
        let headings: Vec<_> =
            headings.chain(self.headings().into_iter().map(Cell::text)).collect();
        page.table(&headings, self.rows.iter().take(MOST_ROWS).chain([&self.total]).map(line));
    }

    /// A self-contained page about `subject`, which ran on `machine`.
    pub fn to_html(&self, subject: &str, machine: &Identity) -> String {
        let mut page = Page::new("profile", subject);
        page.facts(&[
            ("Machine", machine.to_string()),
            ("Elapsed", format!("{:.3} s", self.elapsed.as_secs_f64())),
            ("Samples", self.total.samples.to_string()),
        ]);
        let cut = if self.rows.len() > MOST_ROWS {
            format!(" Only the first {MOST_ROWS} rows are shown.")
        } else {
            String::new()
        };
        page.section(&format!("By {}", self.by.name()), &format!("Values are estimates, shaded by their size in their column. ? marks too few samples.{cut}"));
        self.table(&mut page);
        page.list(self.notes.lines().map(|line| ("soft", line.to_owned())));
        for row in self.rows.iter().filter(|row| !row.lines.is_empty()) {
            page.section(
                &shortened(&row.location.label(By::Function)),
                "Its hottest lines, with their share of its samples.",
            );
            let line = |line: &SourceLine| {
                let file = line.file.rsplit('/').next().unwrap_or_default();
                vec![
                    Cell::number(&format!("{:.1}", 100.0 * line.share)).shaded(line.share),
                    Cell::number(&line.samples.to_string()),
                    Cell::code(&format!("{file}:{}", line.line)),
                    Cell::code(line.text.as_deref().unwrap_or_default()).class("rest"),
                ]
            };
            page.table(
                &[
                    Cell::number("%"),
                    Cell::number("samples"),
                    Cell::text("line"),
                    Cell::text("source"),
                ],
                row.lines.iter().map(line),
            );
        }
        page.finish()
    }
}
