//! One count, from window after window to a total that only grows.

use pmu_counters::Missing;

/// A count with the nanoseconds for which it was enabled and running.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts {
    pub(crate) value: f64,
    pub(crate) enabled: u64,
    pub(crate) running: u64,
}

/// What one stretch of time gave, already scaled for multiplexing within it.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub(crate) value: Result<f64, Missing>,
    pub(crate) enabled: u64,
    pub(crate) running: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// The sum of the windows that have ended. Scrapes never change it.
    settled: Amounts,
    /// For how long it has waited for a counter in whole windows, which the next count must cover.
    waited: u64,
    shown: Amounts,
    is_known: bool,
}

/// Whether a count is missing only because there was nothing to count.
pub(crate) fn is_quiet(why: Missing) -> bool {
    matches!(why, Missing::Idle | Missing::Disabled | Missing::OtherCoreType)
}

impl Tally {
    /// The totals, unless nothing has been counted yet or counting has failed.
    pub(crate) fn shown(&self) -> Option<Amounts> {
        self.is_known.then_some(self.shown)
    }

    /// Takes in the current window as far as it has come, and returns the totals with it.
    pub(crate) fn observe(&mut self, stretch: Stretch) -> Amounts {
        let mut total = self.settled;
        total.enabled = total.enabled.saturating_add(stretch.enabled);
        total.running = total.running.saturating_add(stretch.running);
        match stretch.value {
            Ok(value) => {
                let unseen = if stretch.enabled > 0 {
                    self.waited as f64 / stretch.enabled as f64
                } else {
                    0.0
                };
                total.value += value * (1.0 + unseen);
                self.is_known = true;
            }
            Err(Missing::NeverScheduled { .. }) => {}
            Err(why) => self.is_known &= is_quiet(why),
        }
        // An early estimate may prove too high, and Prometheus would take a fall for a restart.
        self.shown = Amounts {
            value: total.value.max(self.shown.value),
            enabled: total.enabled.max(self.shown.enabled),
            running: total.running.max(self.shown.running),
        };
        total
    }

    pub(crate) fn end_window(&mut self, stretch: Stretch) {
        self.settled = self.observe(stretch);
        match stretch.value {
            Ok(_) => self.waited = 0,
            Err(Missing::NeverScheduled { .. }) => {
                (self.waited, self.is_known) = (self.waited.saturating_add(stretch.enabled), false);
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(value: f64, enabled: u64, running: u64) -> Stretch {
        Stretch { value: Ok(value), enabled, running }
    }

    fn missing(why: Missing, enabled: u64) -> Stretch {
        Stretch { value: Err(why), enabled, running: 0 }
    }

    fn value(tally: &Tally) -> Option<f64> {
        tally.shown().map(|amounts| amounts.value)
    }

    #[test]
    fn an_early_overestimate_neither_falls_nor_lasts() {
        let mut tally = Tally::default();
        tally.observe(counted(900.0, 5, 1));
        tally.end_window(counted(800.0, 10, 5));
        assert_eq!(value(&tally), Some(900.0));
        tally.end_window(counted(200.0, 10, 10));
        assert_eq!(tally.shown(), Some(Amounts { value: 1000.0, enabled: 20, running: 15 }));
    }

    #[test]
    fn a_window_without_a_counter_is_absent_and_then_estimated() {
        let (mut tally, starved) =
            (Tally::default(), Missing::NeverScheduled { cause: pmu_counters::Starvation::NoTurn });
        tally.end_window(counted(100.0, 10, 10));
        tally.observe(missing(starved, 1));
        assert_eq!(value(&tally), Some(100.0));
        tally.end_window(missing(starved, 10));
        assert_eq!(value(&tally), None);
        tally.end_window(counted(50.0, 10, 5));
        tally.end_window(counted(1.0, 10, 10));
        assert_eq!(tally.shown(), Some(Amounts { value: 201.0, enabled: 40, running: 25 }));
    }

    #[test]
    fn idleness_keeps_a_total_and_failure_hides_it() {
        let mut tally = Tally::default();
        tally.end_window(missing(Missing::Idle, 0));
        assert_eq!(value(&tally), None);
        tally.end_window(counted(7.0, 1, 1));
        tally.end_window(missing(Missing::Idle, 0));
        assert_eq!(value(&tally), Some(7.0));
        tally.observe(missing(Missing::Evicted, 0));
        assert_eq!(value(&tally), None);
    }
}
