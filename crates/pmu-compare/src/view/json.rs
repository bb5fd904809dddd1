//! The results as JSON: a baseline, with more keys.

use serde::Serialize;

use crate::comparison::{Check, Entry};
use crate::record::json_line;
use crate::{Comparison, Record};

#[derive(Serialize)]
struct Export<'a> {
    #[serde(flatten)]
    record: &'a Record,
    results: &'a [Entry<'a>],
    limits: &'a [Check],
}

impl Comparison<'_> {
    /// The samples, the results and the limits. [`Record::from_json`] reads it as a baseline.
    pub fn to_json(&self) -> String {
        json_line(&Export { record: self.record, results: &self.entries, limits: &self.checks })
    }
}
