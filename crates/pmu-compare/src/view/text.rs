//! The results as tables, for a terminal and in Markdown.

use anstyle::{AnsiColor, Style};
use pmu_report::printable;

use super::{HEADINGS, OWN_COLUMNS};
use crate::Comparison;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const WORSE: Style = AnsiColor::Red.on_default();
const UNCLEAR: Style = AnsiColor::Yellow.on_default();
const BETTER: Style = AnsiColor::Green.on_default();

/// Text that Markdown shows as it is, in a table too.
fn markdown(text: &str) -> String {
    let mut safe = String::new();
    for letter in printable(text).chars() {
        safe.extend("\\`*_[]<>|&~$#@!".contains(letter).then_some('\\'));
        safe.push(letter);
    }
    safe
}

impl Comparison<'_> {
    /// One table for each command, then the limits and remarks.
    pub fn to_text(&self, color: bool) -> String {
        let paint = |style: Style, text: &str| match color {
            true => format!("{style}{text}{style:#}"),
            false => text.to_owned(),
        };
        let cells = |row: &crate::Row<'_>| row.cells().map(|cell| printable(&cell));
        let mut widths = HEADINGS.map(|heading| heading.chars().count());
        for line in self.entries.iter().flat_map(|entry| &entry.rows).map(cells) {
            (widths.iter_mut().zip(line))
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let padded = |(column, cell): (usize, &String)| {
            let gap = " ".repeat(widths[column] - cell.chars().count());
            match column {
                0 => format!("  {cell}{gap}"),
                8 => format!("  {cell}"),
                _ => format!("  {gap}{cell}"),
            }
        };
        let mut out = String::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let line = |cells: [String; 9]| {
                let cells: Vec<_> =
                    cells.iter().enumerate().take(entry.columns()).map(padded).collect();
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
            let mark = match (check.exceeded, check.cleared) {
                (true, _) => paint(WORSE, "FAIL"),
                (false, false) => paint(UNCLEAR, "UNCLEAR"),
                (false, true) => paint(BETTER, "ok  "),
            };
            out += &format!("{mark} {}\n", printable(&self.check_line(check)));
        }
        out.extend(self.remarks().iter().map(|remark| format!("note: {}\n", printable(remark))));
        out
    }

    /// The same in GitHub's Markdown, as for a pull request.
    pub fn to_markdown(&self) -> String {
        let mut out = String::new();
        for check in &self.checks {
            let mark = match (check.exceeded, check.cleared) {
                (true, _) => "**FAIL**",
                (false, false) => "**UNCLEAR**",
                (false, true) => "ok",
            };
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
