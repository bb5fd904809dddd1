//! Each command's samples beside those of its reference.
//!
//! The reference is the first command, or a stored baseline. Rows are matched by name, and compared
//! only if they count the same thing.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use crate::statistics::{Change, Pair, Summary, Verdict};
use crate::{Better, Error, Record, Samples, Series};

/// The chance of any wrong verdict in a whole table, and of any false alarm among all limits.
pub(crate) const RISK: f64 = 0.05;

/// One series of one command. Like [`Entry`], it serialises as a part of the exported JSON.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row<'a> {
    /// The samples.
    #[serde(flatten, serialize_with = "name_and_unit")]
    pub(crate) series: &'a Series,
    /// Their summary, if every run had a value.
    pub(crate) summary: Option<Summary>,
    /// The position of the same series among the rows of the reference, if it is there.
    #[serde(skip)]
    pub(crate) counterpart: Option<usize>,
    /// The change from the reference, if both count the same and have at least two samples.
    pub(crate) change: Option<Change>,
    /// How the reference's row of the same name is defined differently, if it is.
    #[serde(skip)]
    pub(crate) mismatch: Option<String>,
    /// The summary of the first values, if only those may serve as a reference.
    #[serde(skip)]
    pub(crate) comparable: Option<Summary>,
}

impl Row<'_> {
    /// The values that a later command is compared with.
    pub(crate) fn reference_values(&self) -> &[f64] {
        let values = &self.series.values;
        &values[..self.comparable.map_or(values.len(), |summary| summary.count)]
    }

    /// Whether it has changed for the worse, if it has changed and has a known direction.
    pub(crate) fn is_worse(&self) -> Option<bool> {
        match (self.change?.verdict, self.series.better?) {
            (Verdict::NoDifference | Verdict::Inconclusive, _) => None,
            (verdict, better) => Some((verdict == Verdict::Higher) == (better == Better::Lower)),
        }
    }
}

/// One command.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry<'a> {
    /// The samples.
    #[serde(rename = "command", serialize_with = "command")]
    pub(crate) samples: &'a Samples,
    /// Whether they are from the baseline.
    #[serde(rename = "baseline")]
    pub(crate) is_stored: bool,
    /// The position in the comparison's entries of what it is compared with.
    pub(crate) reference: Option<usize>,
    /// One row for each series.
    pub(crate) rows: Vec<Row<'a>>,
}

impl<'a> Entry<'a> {
    fn new(samples: &'a Samples, is_stored: bool, reference: Option<usize>) -> Self {
        let row = |series: &'a Series| Row {
            series,
            // The runs that lack a value may be just those that would have had a high one.
            summary: Summary::of(&series.values)
                .filter(|_| series.missing.is_none())
                .map(|summary| summary.centred_on(series.of_totals)),
            mismatch: None,
            comparable: None,
            counterpart: None,
            change: None,
        };
        Self { samples, is_stored, reference, rows: samples.series.iter().map(row).collect() }
    }

    /// Sets aside the stored samples that were not started as those of `current` were.
    fn comparable_with(mut self, current: &Samples) -> Self {
        let runs = self.samples.runs_started_alike().filter(|_| current.has_definitions());
        for row in self.rows.iter_mut().filter(|row| row.summary.is_some()) {
            row.comparable = runs.and_then(|runs| Summary::of(row.series.values.get(..runs)?));
        }
        self
    }
}

/// One limit, applied to one row of one command.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Check {
    /// The command's position in the entries.
    pub(crate) entry: usize,
    /// The row's name.
    pub(crate) name: String,
    /// The change that is allowed, in percent. It is negative if a fall is what is limited.
    pub(crate) limit: f64,
    /// The change that was measured, in percent, unless the reference alone is zero.
    pub(crate) percent: Option<f64>,
    /// Whether the change is significantly beyond the limit.
    pub(crate) exceeded: bool,
    /// Whether it is within the limit. If neither holds, the samples are too noisy to tell.
    pub(crate) cleared: bool,
}

impl Check {
    /// The one of three that fits: if it is exceeded, if it is unclear, and if it is cleared.
    pub(crate) fn pick<T>(&self, exceeded: T, unclear: T, cleared: T) -> T {
        match (self.exceeded, self.cleared) {
            (true, _) => exceeded,
            (false, false) => unclear,
            (false, true) => cleared,
        }
    }
}

/// The results of a comparison. All of its intervals hold together with 95% confidence.
///
/// [`to_json`](Self::to_json) has every summary, change and verdict for a program to read.
#[derive(Clone, Debug)]
pub struct Comparison<'a> {
    pub(crate) record: &'a Record,
    pub(crate) baseline: Option<&'a Record>,
    pub(crate) entries: Vec<Entry<'a>>,
    pub(crate) checks: Vec<Check>,
}

impl<'a> Comparison<'a> {
    /// Compares each later command with the first or, given a baseline, each command with the stored
    /// one that has the same command line. A baseline of one command serves any.
    ///
    /// # Errors
    /// If a baseline of several commands lacks one of them.
    pub fn new(record: &'a Record, baseline: Option<&'a Record>) -> Result<Self, Error> {
        let mut entries: Vec<Entry<'a>> = Vec::new();
        for samples in &record.commands {
            let reference = match baseline.map(|baseline| stored(baseline, samples)).transpose()? {
                None => (!entries.is_empty()).then_some(0),
                Some(stored) => {
                    let known =
                        entries.iter().position(|entry| std::ptr::eq(entry.samples, stored));
                    known.or_else(|| {
                        entries.push(Entry::new(stored, true, None).comparable_with(samples));
                        Some(entries.len() - 1)
                    })
                }
            };
            entries.push(Entry::new(samples, false, reference));
        }
        let mut comparison = Self { record, baseline, entries, checks: Vec::new() };
        comparison.find_counterparts();
        comparison.find_changes();
        Ok(comparison)
    }

    fn find_counterparts(&mut self) {
        for index in 0..self.entries.len() {
            let Some(reference) = self.entries[index].reference else { continue };
            let all = &self.entries[reference].samples.series;
            let positions: HashMap<_, _> = all.iter().map(|series| &series.name).zip(0..).collect();
            for row in &mut self.entries[index].rows {
                let Some(&position) = positions.get(&row.series.name) else { continue };
                let (own, stored): (_, &Series) = (row.series, &all[position]);
                row.mismatch = mismatch(own, stored);
                row.counterpart = row.mismatch.is_none().then_some(position);
                // A baseline that has only a metric's values is met with the same kind of mean.
                if row.counterpart.is_some()
                    && own.of_totals.is_some()
                    && stored.of_totals.is_none()
                {
                    row.summary = row.summary.and(Summary::of(&own.values));
                }
            }
        }
    }

    pub(crate) fn counterpart(&self, entry: &Entry<'_>, row: &Row<'_>) -> Option<&Row<'a>> {
        Some(&self.entries[entry.reference?].rows[row.counterpart?])
    }

    pub(crate) fn pair<'s>(&'s self, entry: &Entry<'_>, row: &'s Row<'_>) -> Option<Pair<'s>> {
        let reference = self.counterpart(entry, row)?;
        Pair::new(
            reference.comparable.as_ref().or(reference.summary.as_ref())?,
            row.summary.as_ref()?,
        )
    }

    fn find_changes(&mut self) {
        let rows =
            self.entries.iter().flat_map(|entry| entry.rows.iter().map(move |row| (entry, row)));
        let pairs: Vec<_> = rows.map(|(entry, row)| self.pair(entry, row)).collect();
        // Bonferroni's correction holds however the rows depend on each other, as times and counts do.
        let tail = RISK / 2.0 / pairs.iter().flatten().count() as f64;
        let changes: Vec<_> = pairs.into_iter().map(|pair| Some(pair?.change(tail))).collect();
        let rows = self.entries.iter_mut().flat_map(|entry| &mut entry.rows);
        rows.zip(changes).for_each(|(row, change)| row.change = change);
    }
}

/// Why two series of the same name cannot be compared, if they cannot.
fn mismatch(own: &Series, stored: &Series) -> Option<String> {
    // Baselines without definitions have perf's spelling of such a unit.
    let is_respelled = stored.definition.is_unknown() && own.unit.ends_with("CPU-second");
    own.definition.difference(&stored.definition).or_else(|| {
        (own.unit != stored.unit && !is_respelled).then(|| {
            format!("the baseline has unit '{}', and this run has '{}'", stored.unit, own.unit)
        })
    })
}

fn stored<'a>(baseline: &'a Record, current: &Samples) -> Result<&'a Samples, Error> {
    match &baseline.commands[..] {
        [only] => Ok(only),
        all => all.iter().find(|stored| stored.command == current.command).ok_or_else(|| {
            let lines: Vec<_> = all.iter().map(|stored| format!("'{}'", stored.command)).collect();
            Error::NotInBaseline { command: current.command.clone(), stored: lines.join(", ") }
        }),
    }
}

fn name_and_unit<S: Serializer>(series: &Series, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map([("name", &series.name), ("unit", &series.unit)])
}

fn command<S: Serializer>(samples: &Samples, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&samples.command)
}
