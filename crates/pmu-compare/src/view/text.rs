//! The results as tables, for a terminal and in Markdown.

use anstyle::{AnsiColor, Style};
use pmu_report::format::{Columns, markdown, printable};

use super::{HEADINGS, OWN_COLUMNS};
use crate::Comparison;
use crate::comparison::Row;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const WORSE: Style = AnsiColor::Red.on_default();
const UNCLEAR: Style = AnsiColor::Yellow.on_default();
const BETTER: Style = AnsiColor::Green.on_default();

impl Comparison<'_> {
    /// One table for each command, then the limits and remarks.
    pub fn to_text(&self, color: bool) -> String {
        let paint = |style: Style, text: &str| match color {
            true => format!("{style}{text}{style:#}"),
            false => text.to_owned(),
        };
        let cells = |row: &Row<'_>| row.cells().map(|cell| printable(&cell));
        let lines = self.entries.iter().flat_map(|entry| &entry.rows).map(cells);
        let columns = Columns::fitting(lines.chain([HEADINGS.map(str::to_owned)]));
        let mut out = String::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let line = |cells: [String; 9]| {
                // The verdict, which comes last, is not padded.
                let padded = columns.pad(&cells[..8]).into_iter().chain([cells[8].clone()]);
                let cells: Vec<_> =
                    padded.take(entry.columns()).map(|cell| format!("  {cell}")).collect();
                [cells[..OWN_COLUMNS].concat(), cells[OWN_COLUMNS..].concat()]
            };
            let (title, command) = (self.title(index), printable(&entry.samples.command));
            out += &format!("{} ({}): {command}\n", paint(BOLD, &title), self.subtitle(entry));
            out += &(paint(DIM, &line(HEADINGS.map(str::to_owned)).concat()) + "\n");
            for row in &entry.rows {
                let [own, change] = line(cells(row));
                let style =
                    row.is_worse().map_or(Style::new(), |worse| if worse { WORSE } else { BETTER });
                out.extend([(own + &paint(style, &change)).trim_end(), "\n"]);
            }
            out.push('\n');
        }
        for check in &self.checks {
            let mark =
                paint(check.pick(WORSE, UNCLEAR, BETTER), check.pick("FAIL", "UNCLEAR", "ok  "));
            out += &format!("{mark} {}\n", printable(&self.check_line(check)));
        }
        out.extend(self.remarks().iter().map(|remark| format!("note: {}\n", printable(remark))));
        out
    }

    /// The same in GitHub's Markdown, as for a pull request.
    pub fn to_markdown(&self) -> String {
        let mut out = String::new();
        for check in &self.checks {
            let mark = check.pick("**FAIL**", "**UNCLEAR**", "ok");
            out += &format!("- {mark}: {}\n", markdown(&self.check_line(check)));
        }
        out.extend((!self.checks.is_empty()).then_some('\n'));
        for (index, entry) in self.entries.iter().enumerate() {
            let line = |cells: &[String]| format!("| {} |\n", cells[..entry.columns()].join(" | "));
            let (title, command) = (self.title(index), markdown(&entry.samples.command));
            out += &format!("**{title}** ({}): {command}\n\n", self.subtitle(entry));
            out += &line(&HEADINGS.map(str::to_owned));
            out += &line(
                &[":--", "--:", "--:", "--:", "--:", "--:", "--:", "--:", ":--"].map(str::to_owned),
            );
            for row in &entry.rows {
                let mut cells = row.cells().map(|cell| markdown(&cell));
                if row.is_worse().is_some() {
                    cells[8] = format!("**{}**", cells[8]);
                }
                out += &line(&cells);
            }
            out.push('\n');
        }
        out.extend(self.remarks().iter().map(|remark| format!("Note: {}.\n\n", markdown(remark))));
        out + &format!("Measured on {}.\n", markdown(&self.record.machine.description))
    }
}
