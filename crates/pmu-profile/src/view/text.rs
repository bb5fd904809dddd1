//! The table for a terminal.

use anstyle::AnsiColor;
use pmu_report::format::{Numerals, printable};

use super::{cell, shortened};
use crate::{Column, Profile, Row};

/// Columns beyond this width go into another table below, so that names stay in sight.
const WIDEST_NUMBERS: usize = 90;
/// A longer name before the last column pushes only its own line's end to the right.
const WIDEST_NAME: usize = 32;

/// How a profile is printed as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextStyle {
    /// Colour the metrics that pass their thresholds.
    pub color: bool,
    /// How numbers are spelled.
    pub numerals: Numerals,
}

fn width(cells: &[String]) -> usize {
    cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0)
}

impl Profile {
    /// One column's lines, of equal width. Digits line up whether or not a `?` follows them.
    fn column_text(
        &self,
        position: usize,
        column: &Column,
        style: &TextStyle,
    ) -> (usize, Vec<String>) {
        let values = || self.rows.iter().chain([&self.total]).map(|row| row.values[position]);
        let headings = [&column.name, &column.unit].map(|text| printable(text));
        let cells =
            headings.into_iter().chain(values().map(|value| cell(column, value, &style.numerals)));
        let cells: Vec<_> = cells
            .map(|cell| if cell.len() > 1 && cell.ends_with('?') { cell } else { cell + " " })
            .collect();
        let width = width(&cells);
        let is_bad = [false; 2]
            .into_iter()
            .chain(values().map(|value| style.color && value.is_ok_and(|own| own.is_bad)));
        let padded = cells.iter().zip(is_bad).map(|(cell, is_bad)| {
            let color = if is_bad { AnsiColor::Red.on_default() } else { anstyle::Style::new() };
            format!(" {color}{cell:>width$}{color:#}")
        });
        (width + 1, padded.collect())
    }

    /// What stands after the numbers on each line.
    fn name_text(&self) -> Vec<String> {
        let names = |row: &Row| {
            self.names(&row.location)
                .iter()
                .map(|name| printable(&shortened(name)))
                .collect::<Vec<_>>()
        };
        let headings = self.headings().into_iter().map(str::to_owned).collect();
        let lines: Vec<_> = [headings, Vec::new()]
            .into_iter()
            .chain(self.rows.iter().chain([&self.total]).map(names))
            .collect();
        let width_of = |column: usize| {
            width(&Vec::from_iter(lines.iter().filter_map(|line| line.get(column).cloned())))
        };
        let widths: Vec<_> =
            (0..lines[0].len()).map(|column| width_of(column).min(WIDEST_NAME)).collect();
        let padded = |line: &Vec<String>| {
            line.iter().zip(&widths).map(|(name, width)| format!(" {name:<width$} ")).collect()
        };
        lines.iter().map(padded).collect()
    }

    /// The table, under a title that names `subject`.
    pub fn to_text(&self, subject: &str, style: &TextStyle) -> String {
        let mut samples = String::new();
        style.numerals.push(&mut samples, self.total.samples as f64, 0);
        let mut out = format!(
            "\n Profile of {}, estimated from {samples} samples in {:.3} s. ? marks too few samples.\n",
            printable(subject),
            self.elapsed.as_secs_f64()
        );
        let mut columns = self
            .asked_columns()
            .map(|(position, column)| self.column_text(position, column, style))
            .peekable();
        let (Some(share), names) = (columns.next(), self.name_text()) else { return out };
        loop {
            let mut table = vec![share.clone()];
            while let Some(column) = columns.next_if(|(width, _)| {
                table.len() == 1
                    || table.iter().map(|(own, _)| own).sum::<usize>() + width <= WIDEST_NUMBERS
            }) {
                table.push(column);
            }
            out.push('\n');
            for (line, names) in names.iter().enumerate() {
                let text: String = table
                    .iter()
                    .map(|(_, cells)| cells[line].as_str())
                    .chain([names.as_str()])
                    .collect();
                out.extend([" ", text.trim_end(), "\n"]);
            }
            if columns.peek().is_none() {
                return out + "\n";
            }
        }
    }
}
