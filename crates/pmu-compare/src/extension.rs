//! When to take more samples than were planned, because a limit is neither cleared nor exceeded.

use std::time::Duration;

use crate::{Comparison, Length, Limit, Record};

/// Noise can keep an estimate past a limit for long. Only with this many times the samples does it
/// come back in more than 95% of comparisons, even if the limit is 0%.
const MOST_GROWTH: u32 = 200;
const LEAST_TIME: Duration = Duration::from_secs(120);
const TIME_FACTOR: u32 = 4;
/// Beyond this many times a baseline's samples, nearly all of the doubt is the baseline's own.
const MOST_PER_STORED: usize = 16;
/// Two equal values of a noisy count would pass for an exact one too often.
const FEWEST_TO_FAIL: u32 = 3;

/// Decides, after the planned rounds and after each further one, whether to take another.
#[derive(Clone, Debug)]
pub struct Extension {
    most_rounds: u32,
    time: Duration,
    next_check: u32,
}

impl Extension {
    /// Starts after `rounds` planned rounds that took `spent`.
    ///
    /// It allows 200 times as many rounds in all, and `time` for the further ones. The default for
    /// that is 2 minutes or 4 times `spent`, whichever is longer.
    pub fn new(rounds: u32, spent: Duration, time: Option<Duration>) -> Self {
        Self {
            most_rounds: rounds.saturating_mul(MOST_GROWTH).min(Length::MOST_RUNS),
            time: time.unwrap_or(LEAST_TIME.max(spent.saturating_mul(TIME_FACTOR))),
            next_check: rounds,
        }
    }

    /// Whether another round should be added to `record`, when further rounds have taken `extra` so
    /// far. Limits that cannot be checked need none.
    pub fn wants_round(
        &mut self,
        record: &Record,
        baseline: Option<&Record>,
        limits: &[Limit],
        extra: Duration,
    ) -> bool {
        let runs = record.commands.iter().map(|samples| samples.runs).min().unwrap_or(0);
        let stored = baseline.and_then(|baseline| baseline.commands.iter().map(|s| s.runs).max());
        let rounds = u32::try_from(runs).unwrap_or(u32::MAX);
        if rounds >= self.most_rounds
            || extra >= self.time
            || stored.is_some_and(|stored| runs >= stored.saturating_mul(MOST_PER_STORED))
        {
            return false;
        }
        if rounds < self.next_check {
            return true;
        }
        // A check sorts every sample, so checks get rarer as the samples grow.
        self.next_check = rounds + rounds / 16 + 1;
        let Ok(mut results) = Comparison::new(record, baseline) else { return false };
        if results.apply(limits).is_err() || results.is_within_limits() {
            return false;
        }
        !results.exceeds_a_limit() || rounds < FEWEST_TO_FAIL
    }
}
