//! One note for each cause of a missing or doubtful value.
//!
//! One cause often hits every row in every interval. It is said once, after the results, with the first
//! few names.

use std::fmt;

use pmu_plan::{Placement, RowId};
use pmu_readings::{Caveat, Missing, Readings};

use crate::format::escape;
use crate::stat::is_shown;

const MOST_NAMES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Missing(Missing),
    Caveat(Caveat),
}

#[derive(Debug)]
struct Note {
    cause: Cause,
    names: Vec<String>,
    has_more: bool,
}

/// The causes seen in any number of readings, each once with its cure. They display as lines for stderr.
#[derive(Debug, Default)]
pub struct Notes(Vec<Note>);

impl Notes {
    /// Takes note of what is missing from `readings`.
    pub fn observe(&mut self, readings: &Readings) {
        let plan = readings.plan();
        for count in readings.counts() {
            if let Err(why) = count.value
                && is_shown(plan, count)
            {
                self.add(Cause::Missing(why), Some(readings.name(count.row)));
            }
        }
        for value in readings.metrics() {
            if let Err(why) = value.value
                && plan[value.metric].placement == Placement::Beside
            {
                self.add(Cause::Missing(why), Some(&plan[value.metric].name));
            }
        }
        let is_listed = |row: RowId| {
            readings.counts()[readings.positions(row)].iter().any(|count| is_shown(plan, count))
        };
        for &(caveat, row) in readings.caveats() {
            let is_in_tree = |row| {
                plan.metrics()
                    .iter()
                    .any(|metric| metric.placement == Placement::InTree && metric.row == row)
            };
            match row {
                Some(row) if is_listed(row) => {
                    self.add(Cause::Caveat(caveat), Some(readings.name(row)))
                }
                Some(row) if !is_in_tree(row) => {}
                _ => self.add(Cause::Caveat(caveat), None),
            }
        }
    }

    /// Drops the note on one cause, because the results themselves have said it.
    pub fn forget(&mut self, why: Missing) {
        self.0.retain(|note| note.cause != Cause::Missing(why));
    }

    fn add(&mut self, cause: Cause, name: Option<&str>) {
        let position = self.0.iter().position(|note| note.cause == cause).unwrap_or_else(|| {
            self.0.push(Note { cause, names: Vec::new(), has_more: false });
            self.0.len() - 1
        });
        let note = &mut self.0[position];
        match name.filter(|name| !note.has_more && note.names.iter().all(|known| known != name)) {
            Some(_) if note.names.len() == MOST_NAMES => note.has_more = true,
            new => note.names.extend(new.map(str::to_owned)),
        }
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Note { cause, names, has_more } in &self.0 {
            let (text, cure) = match cause {
                Cause::Missing(why) => (why.to_string(), why.cure()),
                Cause::Caveat(caveat) => (caveat.to_string(), caveat.cure()),
            };
            let names = escape::printable(&names.join(", "));
            let end = if *has_more {
                " and others: "
            } else if names.is_empty() {
                ""
            } else {
                ": "
            };
            writeln!(f, "note: {names}{end}{text}")?;
            cure.map_or(Ok(()), |cure| writeln!(f, "  cure: {cure}"))?;
        }
        Ok(())
    }
}
