//! Each command's samples beside those of its reference.

use std::collections::HashMap;

use crate::statistics::Pair;
use crate::{Better, Change, Check, Error, Record, Samples, Series, Summary, Verdict};

/// The chance of any wrong verdict in a whole table, and of any false alarm among all limits.
pub(crate) const RISK: f64 = 0.05;

/// One series of one command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The samples.
    pub series: &'a Series,
    /// Their summary, if there are any.
    pub summary: Option<Summary>,
    /// The position of the same series among the rows of the reference, if it is there.
    pub counterpart: Option<usize>,
    /// The change from the reference, if both have at least two samples.
    pub change: Option<Change>,
}

impl Row<'_> {
    /// Whether it has changed for the worse, if it has changed and has a known direction.
    pub fn is_worse(&self) -> Option<bool> {
        match (self.change?.verdict, self.series.better?) {
            (Verdict::NoDifference, _) => None,
            (verdict, better) => Some((verdict == Verdict::Higher) == (better == Better::Lower)),
        }
    }
}

/// One command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The samples.
    pub samples: &'a Samples,
    /// Whether they are from the baseline.
    pub is_stored: bool,
    /// The position in [`Comparison::entries`] of what it is compared with.
    pub reference: Option<usize>,
    /// One row for each series.
    pub rows: Vec<Row<'a>>,
}

impl<'a> Entry<'a> {
    fn new(samples: &'a Samples, is_stored: bool, reference: Option<usize>) -> Self {
        let row = |series: &'a Series| Row {
            series,
            summary: Summary::of(&series.values),
            counterpart: None,
            change: None,
        };
        Self { samples, is_stored, reference, rows: samples.series.iter().map(row).collect() }
    }
}

/// The results of a comparison. All of its intervals hold together with 95% confidence.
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
    pub fn new(record: &'a Record, baseline: Option<&'a Record>) -> Result<Self, Error> {
        let mut entries: Vec<Entry<'a>> = Vec::new();
        for samples in &record.commands {
            let reference = match baseline.map(|baseline| stored(baseline, samples)).transpose()? {
                None => (!entries.is_empty()).then_some(0),
                Some(stored) => {
                    let known =
                        entries.iter().position(|entry| std::ptr::eq(entry.samples, stored));
                    known.or_else(|| {
                        entries.push(Entry::new(stored, true, None));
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

    /// The commands, each after what it is compared with.
    pub fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    fn find_counterparts(&mut self) {
        let key = |series: &'a Series| (&series.name, &series.unit);
        for index in 0..self.entries.len() {
            let Some(reference) = self.entries[index].reference else { continue };
            let series = self.entries[reference].samples.series.iter();
            let positions: HashMap<_, _> = series.map(key).zip(0..).collect();
            for row in &mut self.entries[index].rows {
                row.counterpart = positions.get(&key(row.series)).copied();
            }
        }
    }

    pub(crate) fn counterpart(&self, entry: &Entry<'_>, row: &Row<'_>) -> Option<&Row<'a>> {
        Some(&self.entries[entry.reference?].rows[row.counterpart?])
    }

    pub(crate) fn pair<'s>(&'s self, entry: &Entry<'_>, row: &'s Row<'_>) -> Option<Pair<'s>> {
        Pair::new(self.counterpart(entry, row)?.summary.as_ref()?, row.summary.as_ref()?)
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

fn stored<'a>(baseline: &'a Record, current: &Samples) -> Result<&'a Samples, Error> {
    match &baseline.commands[..] {
        [only] => Ok(only),
        all => all.iter().find(|stored| stored.command == current.command).ok_or_else(|| {
            let lines: Vec<_> = all.iter().map(|stored| format!("'{}'", stored.command)).collect();
            Error::NotInBaseline { command: current.command.clone(), stored: lines.join(", ") }
        }),
    }
}
