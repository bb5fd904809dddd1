//! The gate: how much worse a command may be than its reference.
//!
//! A limit is cleared, exceeded, or neither. Two tests decide: one of the means, which is what a
//! limit is about, and one of the ranks, which a few very slow runs cannot blind.

use std::str::FromStr;

use crate::comparison::{Check, Entry, RISK, Row};
use crate::statistics::Verdict;
use crate::{Better, Comparison, Error, ranks};

/// The risk is divided by this, because there are two tests and an [`Extension`](crate::Extension)
/// repeats them as the samples grow. It also leaves most of the risk to limits that stay unclear.
const REPEATED_TESTS: f64 = 100.0;
/// Ranks this unlikely keep a limit from being cleared. A false doubt only costs more samples.
const DOUBT: f64 = 0.05;

/// How much worse one row may be. It parses from `NAME=2%`.
///
/// With a sign, it says which way is worse: `NAME=+2%` limits a rise, and `NAME=-2%` a fall.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    name: String,
    percent: f64,
    better: Option<Better>,
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // An event's terms have their own `=`.
        let (name, amount) = text.rsplit_once('=').ok_or(Error::BadLimit)?;
        // Without its `%`, 0.02 could as well be a ratio or a count.
        let amount = amount.trim().strip_suffix('%').ok_or(Error::BadLimit)?.trim_end();
        let better = match amount.chars().next() {
            Some('+') => Some(Better::Lower),
            Some('-') => Some(Better::Higher),
            _ => None,
        };
        match (name.trim(), amount.parse::<f64>()) {
            (name, Ok(percent)) if !name.is_empty() && percent.is_finite() => {
                Ok(Self { name: name.to_owned(), percent: percent.abs(), better })
            }
            _ => Err(Error::BadLimit),
        }
    }
}

/// A row that a limit applies to, with the position of its entry and the signed limit.
type Subject<'s, 'a> = (usize, &'s Row<'a>, f64);

impl<'a> Comparison<'a> {
    /// Fails if a limit names something that was not counted in every run. One round is enough to tell.
    pub fn check_limits(&self, limits: &[Limit]) -> Result<(), Error> {
        self.subjects(limits).map(drop)
    }

    /// Applies the limits. Identical commands exceed any of them at most 5% of the time, even if this
    /// is repeated as an [`Extension`](crate::Extension) adds samples.
    ///
    /// # Errors
    /// If there is nothing to compare with, or a limit names a row that cannot be judged.
    pub fn apply(&mut self, limits: &[Limit]) -> Result<(), Error> {
        let subjects = self.subjects(limits)?;
        let tail = RISK / REPEATED_TESTS / subjects.len() as f64;
        let doubt = DOUBT / subjects.len() as f64;
        let check = |(entry, row, limit): Subject<'_, 'a>| {
            let name = row.series.name.clone();
            let own = &self.entries[entry];
            let Some((pair, reference)) = self.pair(own, row).zip(self.counterpart(own, row))
            else {
                return Err(Error::Unjudgeable {
                    name,
                    cause: "it has too few samples".to_owned(),
                });
            };
            let (beyond, within) = match limit.is_sign_negative() {
                true => (Verdict::Lower, Verdict::Higher),
                false => (Verdict::Higher, Verdict::Lower),
            };
            let means = pair.against(limit, tail);
            let is_mean_past = pair.excess(limit) * limit.signum() > 0.0;
            let by_chance =
                chance_of_ranks(reference.reference_values(), &row.series.values, limit);
            Ok(Check {
                entry,
                name,
                limit,
                percent: row.change.and_then(|change| change.percent),
                exceeded: means == beyond || is_mean_past && by_chance < tail,
                cleared: means == within || !is_mean_past && by_chance >= doubt,
            })
        };
        self.checks = subjects.into_iter().map(check).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Whether every limit that was applied is cleared.
    pub fn is_within_limits(&self) -> bool {
        self.checks.iter().all(|check| check.cleared)
    }

    /// Whether any limit that was applied is exceeded.
    pub fn exceeds_a_limit(&self) -> bool {
        self.checks.iter().any(|check| check.exceeded)
    }

    fn subjects(&self, limits: &[Limit]) -> Result<Vec<Subject<'_, 'a>>, Error> {
        let later = self.entries.iter().enumerate().filter(|(_, entry)| entry.reference.is_some());
        if !limits.is_empty() && later.clone().next().is_none() {
            return Err(Error::NothingToCompare);
        }
        let mut subjects = Vec::new();
        for (index, entry) in later {
            for limit in limits {
                let refuse = |cause| Error::Unjudgeable { name: limit.name.clone(), cause };
                for row in rows_named(entry, &limit.name).map_err(refuse)? {
                    subjects.push((index, row, self.allowance(limit, entry, row).map_err(refuse)?));
                }
            }
        }
        Ok(subjects)
    }

    /// The signed limit for a row, or why the row cannot be judged.
    fn allowance(&self, limit: &Limit, entry: &Entry<'_>, row: &Row<'_>) -> Result<f64, String> {
        let name = &row.series.name;
        if let Some(why) = &row.series.missing {
            return Err(format!("it was not counted for '{}': {why}", entry.samples.command));
        }
        if let Some(how) = &row.mismatch {
            return Err(format!("{how}; save a new baseline"));
        }
        let reference =
            self.counterpart(entry, row).ok_or(format!("the baseline has no {name}"))?;
        if let Some(why) = &reference.series.missing {
            return Err(format!("it was not counted for the reference: {why}"));
        }
        let percent = limit.percent;
        match limit.better.or(row.series.better) {
            Some(Better::Lower) => Ok(percent),
            Some(Better::Higher) => Ok(-percent),
            None => Err(format!(
                "say which way is worse: =+{percent}% limits a rise, and =-{percent}% a fall"
            )),
        }
    }
}

/// How likely the later runs would rank this badly, if they had changed by just the signed `limit`.
fn chance_of_ranks(reference: &[f64], later: &[f64], limit: f64) -> f64 {
    // As for the means, rounding must not push a value over the limit.
    let slack = limit.abs() / 100.0 + 4.0 * f64::EPSILON;
    let allowed = reference.iter().map(|value| value * limit.signum() + value.abs() * slack);
    let later: Vec<_> = later.iter().map(|value| value * limit.signum()).collect();
    ranks::p_value(allowed.collect(), &later)
}

/// The rows that have that name, or were asked for by it.
fn rows_named<'s, 'a>(entry: &'s Entry<'a>, name: &str) -> Result<Vec<&'s Row<'a>>, String> {
    let is_exact = entry.rows.iter().any(|row| row.series.name == name);
    let answers = |row: &&Row<'_>| {
        let series = row.series;
        let mut names = series.asked_as.iter().chain(&series.aliases).chain([&series.name]);
        names.any(|known| if is_exact { known == name } else { is_same_name(known, name) })
    };
    match entry.rows.iter().filter(answers).collect::<Vec<_>>() {
        rows if rows.is_empty() => {
            let names: Vec<_> = entry.rows.iter().map(|row| row.series.name.as_str()).collect();
            Err(format!("it was not counted; the rows are {}", names.join(", ")))
        }
        rows => Ok(rows),
    }
}

/// Letter case matters only in modifiers, where `h` is not `H`.
fn is_same_name(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.rsplit_once([':', '/']).unwrap_or((name, "")));
    a.0.eq_ignore_ascii_case(b.0) && a.1 == b.1
}
