//! The results as text, Markdown, JSON and HTML. The words that they share are here.

mod html;
mod json;
mod remarks;
mod text;

use pmu_report::format::{compact, four_digits};

use crate::Comparison;
use crate::comparison::{Check, Entry, Row};
use crate::statistics::Verdict;

const HEADINGS: [&str; 9] =
    ["", "mean", "± σ", "min", "max", "outliers", "change", "95% interval", "verdict"];
/// The columns that a command with no reference has.
const OWN_COLUMNS: usize = 6;

/// The units that [`quantity`] writes. Any other follows the row's name.
const SHORT_UNITS: [&str; 5] = ["", "ns", "msec", "bytes", "%"];

/// A value with a unit that suits its size.
fn quantity(value: f64, unit: &str) -> String {
    const TIMES: &[(f64, &str)] = &[(1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
    const SIZES: &[(f64, &str)] =
        &[(1073741824.0, "GiB"), (1048576.0, "MiB"), (1024.0, "KiB"), (1.0, "B")];
    let (value, steps) = match unit {
        "ns" => (value, TIMES),
        "msec" => (value * 1e6, TIMES),
        "bytes" => (value, SIZES),
        "%" => return compact(value) + "%",
        _ => return compact(value),
    };
    if value == 0.0 {
        return "0".to_owned();
    }
    let step = steps.iter().find(|(factor, _)| value.abs() >= *factor);
    let (factor, unit) = step.unwrap_or(&steps[steps.len() - 1]);
    format!("{} {unit}", four_digits(value / factor))
}

/// A signed percentage, with the digits that it takes to tell a small one from zero.
fn percent(value: f64) -> String {
    match value.abs() {
        ..1e-8 => "0%".to_owned(),
        size => format!("{value:+.*}%", (1.0 - size.log10().floor()).clamp(1.0, 9.0) as usize),
    }
}

impl Row<'_> {
    fn label(&self) -> String {
        match (&self.series.name, &*self.series.unit) {
            (name, unit) if SHORT_UNITS.contains(&unit) => name.clone(),
            (name, unit) => format!("{name} [{unit}]"),
        }
    }

    fn verdict(&self) -> &'static str {
        match (self.change.map(|change| change.verdict), self.is_worse()) {
            (None, _) => "not compared",
            (_, Some(true)) => "worse",
            (_, Some(false)) => "better",
            (Some(Verdict::Higher), _) => "higher",
            (Some(Verdict::Lower), _) => "lower",
            (Some(Verdict::NoDifference), _) => "no difference",
            (Some(Verdict::Inconclusive), _) => "inconclusive",
        }
    }

    /// The text under each of [`HEADINGS`].
    fn cells(&self) -> [String; 9] {
        let (mut cells, series) = (<[String; 9]>::default(), self.series);
        cells[0] = self.label() + if series.least_running.is_some() { " ~" } else { "" };
        cells[1] = "<not counted>".to_owned();
        if let Some(summary) = self.summary {
            let values = [summary.mean, summary.stddev, summary.min, summary.max];
            cells[1..5].clone_from_slice(&values.map(|value| quantity(value, &series.unit)));
            cells[5] = summary.outliers.to_string();
        }
        if let Some(change) = self.change {
            cells[6] = change.percent.map_or("from 0".to_owned(), percent);
            cells[7] = match change.interval {
                Some([low, high]) if low == high => "exact".to_owned(),
                Some([low, high]) => format!("{} to {}", percent(low), percent(high)),
                None => String::new(),
            };
        }
        cells[8] = self.verdict().to_owned();
        cells
    }
}

impl Entry<'_> {
    fn columns(&self) -> usize {
        if self.reference.is_some() { HEADINGS.len() } else { OWN_COLUMNS }
    }
}

impl Comparison<'_> {
    /// `Baseline` or `Command 2`.
    fn title(&self, index: usize) -> String {
        let is_stored = self.entries[index].is_stored;
        let alike = |entries: &[Entry<'_>]| {
            entries.iter().filter(|entry| entry.is_stored == is_stored).count()
        };
        match (is_stored, alike(&self.entries), alike(&self.entries[..=index])) {
            (true, 1, _) => "Baseline".to_owned(),
            (true, _, number) => format!("Baseline {number}"),
            (false, _, number) => format!("Command {number}"),
        }
    }

    /// `20 runs, 3 failed, against command 1`.
    fn subtitle(&self, entry: &Entry<'_>) -> String {
        let mut words = format!("{} runs", entry.samples.runs);
        if entry.samples.failures > 0 {
            words += &format!(", {} failed", entry.samples.failures);
        }
        words.extend(
            entry.reference.map(|index| format!(", against {}", self.title(index).to_lowercase())),
        );
        words
    }

    fn check_line(&self, check: &Check) -> String {
        let change = check.percent.map_or("from 0".to_owned(), percent);
        let outcome = check.pick("beyond", "too noisy to clear", "within");
        let title = self.title(check.entry).to_lowercase();
        format!(
            "{} of {title} changed {change}, {outcome} the limit of {:+}%",
            check.name, check.limit
        )
    }
}

#[test]
fn spelling() {
    let quantities =
        [(1_234_567.0, "ns"), (0.5, "msec"), (3_145_728.0, "bytes"), (0.0, "ns"), (12.0, "")];
    assert_eq!(
        quantities.map(|(value, unit)| quantity(value, unit)),
        ["1.235 ms", "500.0 µs", "3.000 MiB", "0", "12"]
    );
    assert_eq!([12.34, -0.5, 0.0, 0.00123].map(percent), ["+12.3%", "-0.50%", "0%", "+0.0012%"]);
}
