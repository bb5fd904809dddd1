//! The results as JSON: a baseline, with more keys.

use serde::Serialize;

use crate::comparison::Check;
use crate::record::json_line;
use crate::statistics::{Change, Summary};
use crate::{Comparison, Record};

#[derive(Serialize)]
struct Export<'a> {
    #[serde(flatten)]
    record: &'a Record,
    results: Vec<Outcome<'a>>,
    limits: &'a [Check],
}

#[derive(Serialize)]
struct Outcome<'a> {
    command: &'a str,
    baseline: bool,
    reference: Option<usize>,
    rows: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    unit: &'a str,
    summary: Option<Summary>,
    change: Option<Change>,
}

impl Comparison<'_> {
    /// The samples, the results and the limits. [`Record::from_json`] reads it as a baseline.
    pub fn to_json(&self) -> String {
        let results = self.entries.iter().map(|entry| Outcome {
            command: &entry.samples.command,
            baseline: entry.is_stored,
            reference: entry.reference,
            rows: (entry.rows.iter())
                .map(|row| Line {
                    name: &row.series.name,
                    unit: &row.series.unit,
                    summary: row.summary,
                    change: row.change,
                })
                .collect(),
        });
        json_line(&Export { record: self.record, results: results.collect(), limits: &self.checks })
    }
}
