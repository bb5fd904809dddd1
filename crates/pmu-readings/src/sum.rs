//! The one way to add counts up: over sites, places, intervals, runs and regions.
//!
//! A part in which there was nothing to count adds 0. A part that never got a counter is estimated
//! from the others, by its time. Any other missing part leaves the sum without a value, since it
//! would be too small. Levels and constants are not added.

use pmu_plan::Quantity;

use crate::{Count, Missing};

/// Counts of one row, added up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    quantity: Quantity,
    /// The latest part's row and place, with the times of all.
    times: Count,
    parts: u64,
    /// How many of the parts had a value.
    values: u64,
    scaled: f64,
    /// The same, as the counters saw it while they ran.
    unscaled: f64,
    latest: f64,
    /// The enabled time of the parts that never got a counter.
    waited: u64,
    /// The most telling cause among the parts without a value.
    cause: Option<Missing>,
}

/// How much a cause says about a sum. The highest spoils it.
fn severity(why: Missing) -> u8 {
    match why {
        Missing::OtherCoreType => 1,
        Missing::NeverScheduled { .. } => 2,
        quiet if quiet.is_quiet() => 0,
        _ => SPOILS,
    }
}

const SPOILS: u8 = 3;

fn part_running(count: &Count) -> f64 {
    if (1..count.enabled).contains(&count.running) {
        count.running as f64 / count.enabled as f64
    } else {
        1.0
    }
}

impl Sum {
    /// A sum of one part.
    #[inline]
    pub fn of(count: &Count, quantity: Quantity) -> Self {
        let value = count.value.unwrap_or(0.0);
        let has_waited = matches!(count.value, Err(Missing::NeverScheduled { .. }));
        Self {
            quantity,
            times: *count,
            parts: 1,
            values: count.value.is_ok().into(),
            scaled: value,
            unscaled: value * part_running(count),
            latest: value,
            waited: if has_waited { count.enabled } else { 0 },
            cause: count.value.err(),
        }
    }

    /// Takes a later part.
    #[inline]
    pub fn add(&mut self, count: &Count) {
        self.merge(&Self::of(count, self.quantity));
    }

    /// Takes all the parts of a later sum.
    #[inline]
    pub fn merge(&mut self, later: &Self) {
        self.times = Count {
            enabled: self.times.enabled.saturating_add(later.times.enabled),
            running: self.times.running.saturating_add(later.times.running),
            elsewhere: self.times.elsewhere.saturating_add(later.times.elsewhere),
            ..later.times
        };
        self.parts = self.parts.saturating_add(later.parts);
        self.values = self.values.saturating_add(later.values);
        self.scaled += later.scaled;
        self.unscaled += later.unscaled;
        self.waited = self.waited.saturating_add(later.waited);
        if later.values > 0 {
            self.latest = later.latest;
        }
        if later.cause.map(severity) > self.cause.map(severity) {
            self.cause = later.cause;
        }
    }

    #[inline]
    fn with_value(&self, value: f64) -> Count {
        let cause = self.cause.filter(|&why| self.values == 0 || severity(why) == SPOILS);
        Count { value: cause.map_or(Ok(value), Err), noise: None, ..self.times }
    }

    /// The sum of the parts, each scaled by its own times. Of levels and constants, the latest stands.
    #[inline]
    pub fn total(&self) -> Count {
        let enabled = self.times.enabled;
        self.with_value(match self.quantity {
            Quantity::Count if (1..enabled).contains(&self.waited) => {
                self.scaled * enabled as f64 / (enabled - self.waited) as f64
            }
            Quantity::Count => self.scaled,
            _ => self.latest,
        })
    }

    /// The sum, scaled as one part with the times of all. That suits parts which are too short to be
    /// estimated on their own.
    pub fn pooled(&self) -> Count {
        match self.quantity {
            Quantity::Count => self.with_value(self.unscaled / part_running(&self.times)),
            _ => self.total(),
        }
    }

    /// The total, unless a part never got a counter. That suits parts whose rates differ by nature.
    pub fn without_estimates(&self) -> Count {
        let starved = self.cause.filter(|_| self.waited > 0);
        let total = self.total();
        Count { value: starved.map_or(total.value, Err), ..total }
    }

    /// The plain sum of the values that there are, with nothing estimated.
    pub(crate) fn plain(&self) -> Count {
        self.with_value(self.scaled)
    }

    /// The average part.
    pub fn mean(&self) -> Count {
        let total = self.total();
        let value = total.value.map(|total| match self.quantity {
            Quantity::Count => total / self.parts as f64,
            Quantity::Constant => total,
            _ => self.scaled / self.values as f64,
        });
        Count {
            value,
            enabled: total.enabled / self.parts,
            running: total.running / self.parts,
            elsewhere: total.elsewhere / self.parts,
            ..total
        }
    }
}
