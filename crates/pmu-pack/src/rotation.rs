//! How the kernel shares a PMU among groups that do not all fit.
//!
//! The kernel turns its list of groups at each tick, which perf calls multiplexing. Playing through
//! one full turn gives each group's share of the time, and that is what the search maximises.

use crate::demand::Pmu;
use crate::load::Load;
use crate::{Capacity, Demand};

/// The part of the time, from 0 to 1, that each of `groups` counts when opened in this order.
///
/// A group lists indices into `demands`. At each tick the kernel schedules groups from the head of
/// its list until one does not fit, and then moves the head to the tail.
///
/// # Panics
///
/// If an index is outside `demands`.
///
/// ```
/// use pmu_pack::{Capacity, Demand, live_shares};
///
/// let capacity = Capacity { general: 2, fixed: 0 };
/// let groups = [vec![0, 1], vec![2], vec![3], vec![4]];
/// assert_eq!(live_shares(capacity, &[Demand::ANY; 5], &groups), [0.25, 0.25, 0.5, 0.5]);
/// ```
pub fn live_shares(capacity: Capacity, demands: &[Demand], groups: &[Vec<usize>]) -> Vec<f64> {
    let pmu = Pmu { capacity, demands };
    let alone = |group: usize| {
        let mut load = Load::default();
        load.add_all(pmu, &groups[group]).then_some(load)
    };
    let mut turns = vec![0; groups.len()];
    count_turns(pmu, alone, |group| &groups[group], &mut turns);
    turns.into_iter().map(|turns| f64::from(turns) / groups.len() as f64).collect()
}

/// Adds to `turns` the ticks of one full rotation in which each group runs.
pub(crate) fn count_turns<'a>(
    pmu: Pmu<'_>,
    alone: impl Fn(usize) -> Option<Load>,
    events: impl Fn(usize) -> &'a [usize],
    turns: &mut [u32],
) {
    for head in 0..turns.len() {
        let Some(mut load) = alone(head) else { continue };
        turns[head] += 1;
        for next in (head + 1..turns.len()).chain(0..head) {
            if !load.add_all(pmu, events(next)) {
                break;
            }
            turns[next] += 1;
        }
    }
}
