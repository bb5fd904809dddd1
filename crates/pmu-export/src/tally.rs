//! One count, from window after window to a total that only grows.
//!
//! Each window is scaled for multiplexing on its own, since the share of time on a counter changes. A
//! scrape in mid-window sees an estimate, which later ones never go below.

use pmu_plan::Quantity;
use pmu_readings::{Count, Missing, Sum};

/// A count with the nanoseconds for which it was enabled and running.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts {
    pub(crate) value: f64,
    pub(crate) enabled: u64,
    pub(crate) running: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// The sum of the windows that have ended. Scrapes never change it.
    settled: Amounts,
    /// The windows since then in which it got no counter, which the next count must cover.
    waiting: Option<Sum>,
    shown: Amounts,
    is_known: bool,
}

impl Tally {
    /// The totals, unless nothing has been counted yet or counting has failed.
    pub(crate) fn shown(&self) -> Option<Amounts> {
        self.is_known.then_some(self.shown)
    }

    /// Takes in the current window as far as it has come. Returns the totals with it, and the sum of
    /// all that is not settled.
    pub(crate) fn observe(&mut self, window: &Count) -> (Amounts, Sum) {
        let mut unsettled = Sum::of(window, Quantity::Count);
        self.waiting.iter().for_each(|waiting| unsettled.merge(waiting));
        let added = unsettled.total();
        let total = Amounts {
            value: self.settled.value + added.value.unwrap_or(0.0),
            enabled: self.settled.enabled.saturating_add(added.enabled),
            running: self.settled.running.saturating_add(added.running),
        };
        match added.value {
            Ok(_) => self.is_known = true,
            Err(Missing::NeverScheduled { .. }) => {}
            Err(why) => self.is_known &= why.is_quiet(),
        }
        // An early estimate may prove too high, and Prometheus would take a fall for a restart.
        self.shown = Amounts {
            value: total.value.max(self.shown.value),
            enabled: total.enabled.max(self.shown.enabled),
            running: total.running.max(self.shown.running),
        };
        (total, unsettled)
    }

    pub(crate) fn end_window(&mut self, window: &Count) {
        let (total, unsettled) = self.observe(window);
        if let Err(Missing::NeverScheduled { .. }) = unsettled.total().value {
            self.waiting = Some(unsettled);
            self.is_known = false;
        } else {
            self.waiting = None;
            self.settled = total;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(value: Result<f64, Missing>, enabled: u64, running: u64) -> Count {
        Count::new(pmu_plan::RowId(0), value, enabled, running)
    }

    fn counted(value: f64, enabled: u64, running: u64) -> Count {
        window(Ok(value), enabled, running)
    }

    fn missing(why: Missing, enabled: u64) -> Count {
        window(Err(why), enabled, 0)
    }

    fn value(tally: &Tally) -> Option<f64> {
        tally.shown().map(|amounts| amounts.value)
    }

    #[test]
    fn an_early_overestimate_neither_falls_nor_lasts() {
        let mut tally = Tally::default();
        tally.observe(&counted(900.0, 5, 1));
        tally.end_window(&counted(800.0, 10, 5));
        assert_eq!(value(&tally), Some(900.0));
        tally.end_window(&counted(200.0, 10, 10));
        assert_eq!(tally.shown(), Some(Amounts { value: 1000.0, enabled: 20, running: 15 }));
    }

    #[test]
    fn a_window_without_a_counter_is_absent_and_then_estimated() {
        let (mut tally, starved) =
            (Tally::default(), Missing::NeverScheduled { cause: pmu_counters::Starvation::NoTurn });
        tally.end_window(&counted(100.0, 10, 10));
        tally.observe(&missing(starved, 1));
        assert_eq!(value(&tally), Some(100.0));
        tally.end_window(&missing(starved, 10));
        assert_eq!(value(&tally), None);
        tally.end_window(&counted(50.0, 10, 5));
        tally.end_window(&counted(1.0, 10, 10));
        assert_eq!(tally.shown(), Some(Amounts { value: 201.0, enabled: 40, running: 25 }));
    }

    #[test]
    fn idleness_keeps_a_total_and_failure_hides_it() {
        let mut tally = Tally::default();
        tally.end_window(&missing(Missing::Idle, 0));
        assert_eq!(value(&tally), None);
        tally.end_window(&counted(7.0, 1, 1));
        tally.end_window(&missing(Missing::Idle, 0));
        assert_eq!(value(&tally), Some(7.0));
        tally.observe(&missing(Missing::Evicted, 0));
        assert_eq!(value(&tally), None);
    }
}
