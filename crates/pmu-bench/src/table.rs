//! The results, and their three layouts.

use std::fmt;

use pmu_counters::{Caveat, Counts, Missing, NoValue};
use pmu_report::format::{Columns, markdown, printable, three_digits};
use serde_json::{Map, Value, json};

use crate::Format;

const JSON_VERSION: u32 = 1;

/// The results of one function.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Row {
    /// The function's name.
    pub name: String,
    /// How many operations were measured in all.
    pub operations: u64,
    /// One for each of the table's columns.
    pub values: Vec<Result<f64, NoValue>>,
    /// The standard error of the time, in percent, if there were several repeats.
    pub noise: Option<f64>,
    /// Every event and metric, for one operation.
    pub counts: Counts,
}

/// The results of a [`Suite`](crate::Suite). It displays as aligned text.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Table {
    /// The bundle that was counted.
    pub bundle: String,
    /// The bundle that was asked for, if that was another, and why it was not counted.
    pub instead_of: Option<(String, Missing)>,
    /// The headings. The first is `ns/op`.
    pub columns: Vec<String>,
    /// For each column, the unit of its metric, or nothing.
    pub units: Vec<String>,
    /// One for each function.
    pub rows: Vec<Row>,
}

fn escaped(text: &str, format: Format) -> String {
    if format == Format::Markdown { markdown(text) } else { printable(text) }
}

/// A column's heading. A name such as `cs_per_second` does not say that the second is of CPU time.
fn heading(name: &str, unit: &str) -> String {
    match name.strip_suffix("_per_second") {
        _ if !unit.ends_with("CPU-second") => name.to_owned(),
        Some(counted) => format!("{counted}/CPU-second"),
        None => format!("{name} [{unit}]"),
    }
}

impl Table {
    /// The table in one layout, without a newline at its end.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Json => format!("{:#}", self.json()),
            _ => self.grid(format),
        }
    }

    /// Each reason for a missing or doubtful value, once.
    pub fn notes(&self) -> Vec<String> {
        let instead = self.instead_of.iter();
        let instead = instead.map(|(asked, why)| {
            format!("{why}; using the bundle '{}' instead of '{asked}'", self.bundle)
        });
        let mut notes: Vec<String> = instead.collect();

        let mut add = |note| notes.extend((!notes.contains(&note)).then_some(note));
        let with_cure = |cause: String, cure: Option<String>| {
            cure.into_iter().fold(cause, |cause, cure| format!("{cause}\n  cure: {cure}"))
        };
        for row in &self.rows {
            for why in row.values.iter().filter_map(|value| value.err()) {
                let cure = if let NoValue::Missing(why) = why { why.cure() } else { None };
                add(with_cure(format!("a value is missing: {why}"), cure));
            }
            for (caveat, name) in row.counts.caveats() {
                let name = name.filter(|_| !matches!(caveat, Caveat::UserOnly { .. }));
                let subject =
                    name.map(|name| escaped(name, Format::Text) + ": ").unwrap_or_default();
                add(with_cure(format!("{subject}{caveat}"), caveat.cure()));
            }
            let entries = row.counts.entries();
            if entries.iter().any(|entry| entry.value.is_ok() && entry.percent_running < 100.0) {
                add("the events took turns on the counters, so their values are estimates"
                    .to_owned());
            }
        }
        notes
    }

    fn cells(&self, format: Format) -> Vec<Vec<String>> {
        let mut headings = vec!["function".to_owned()];
        let columns = self.columns.iter().zip(&self.units);
        headings.extend(columns.map(|(name, unit)| escaped(&heading(name, unit), format)));
        headings.push("noise".to_owned());
        let line = |row: &Row| {
            let values = row.values.iter().map(|value| value.map_or("-".to_owned(), three_digits));
            let noise = row.noise.map_or("-".to_owned(), |noise| format!("{noise:.1}%"));
            [escaped(&row.name, format)].into_iter().chain(values).chain([noise]).collect()
        };
        [headings].into_iter().chain(self.rows.iter().map(line)).collect()
    }

    fn grid(&self, format: Format) -> String {
        let lines = self.cells(format);
        let columns = Columns::fitting(&lines);
        let mut lines: Vec<_> = lines.iter().map(|line| columns.pad(line)).collect();
        let [before, between, after] = if format == Format::Markdown {
            let rule = |(at, heading): (usize, &String)| {
                "-".repeat(heading.chars().count().max(2) - 1) + if at == 0 { "-" } else { ":" }
            };
            lines.insert(1, lines[0].iter().enumerate().map(rule).collect());
            ["| ", " | ", " |"]
        } else {
            ["", "  ", ""]
        };
        lines
            .iter()
            .map(|cells| [before, &cells.join(between), after].concat())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn json(&self) -> Value {
        let row = |row: &Row| {
            let cells = self.columns.iter().cloned().zip(&row.values);
            let values: Map<_, _> =
                cells.clone().map(|(name, value)| (name, value.ok().into())).collect();
            let missing: Map<_, _> = cells
                .filter_map(|(name, value)| Some((name, value.err()?.to_string().into())))
                .collect();
            json!({
                "name": row.name,
                "operations": row.operations,
                "noise_percent": row.noise,
                "values": values,
                "missing": missing,
            })
        };
        json!({
            "version": JSON_VERSION,
            "bundle": self.bundle,
            "columns": self.columns,
            "units": self.units,
            "functions": self.rows.iter().map(row).collect::<Vec<_>>(),
            "notes": self.notes(),
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Format::Text))
    }
}

#[test]
fn layouts() {
    let row = Row {
        name: "a|b\n".to_owned(),
        operations: 10,
        values: vec![Ok(1234.56), Ok(0.000_123_4), Err(Missing::Busy.into())],
        noise: Some(0.44),
        counts: pmu_counters::Meter::events("duration_time").unwrap().overhead().unwrap(),
    };
    let columns = ["ns/op", "x_y", "IPC"].map(str::to_owned).to_vec();
    let units = vec![String::new(); 3];
    let table =
        Table { bundle: "os".to_owned(), instead_of: None, columns, units, rows: vec![row; 1] };
    let check = |format, lines: &[&str]| assert_eq!(table.render(format), lines.join("\n"));
    check(
        Format::Text,
        &["function  ns/op       x_y  IPC  noise", r"a|b\n      1235  0.000123    -   0.4%"],
    );
    check(
        Format::Markdown,
        &[
            r"| function | ns/op |     x\_y | IPC | noise |",
            r"| -------- | ----: | -------: | --: | ----: |",
            r"| a\|b\\n  |  1235 | 0.000123 |   - |  0.4% |",
        ],
    );
    let json: Value = table.render(Format::Json).parse().unwrap();
    let function = &json["functions"][0];
    assert_eq!(function["values"], json!({"ns/op": 1234.56, "x_y": 0.000_123_4, "IPC": null}));
    assert_eq!(function["missing"], json!({"IPC": "another user has the PMU to itself"}));
    assert_eq!(
        table.notes(),
        ["a value is missing: another user has the PMU to itself\n  cure: stop the other profiler"]
    );
}
