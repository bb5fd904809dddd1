//! Noticing that the kernel has taken the counters off a task.
//!
//! It does so when the task executes a program that its owner may not inspect: one that is
//! set-user-ID, has file capabilities, or cannot be read. The counters then read as if the task had
//! exited. For the target itself the kernel's records show this exactly. They cannot be had for its
//! descendants without an event on every CPU, so there it shows only as CPU time that nothing counted.

use std::time::Duration;

use pmu_plan::Plan;

use crate::sys::exec_watch::ExecWatch;
use crate::{Setup, Target, Usage};

/// Each watch locks two pages of memory, of which a user has only so much.
const MOST_WATCHES: usize = 32;
/// Counters miss the start of an `exec` and the end of an exit, but never this much beyond the work between.
const UNCOUNTED_ALLOWANCE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct ExecWatches {
    watches: Vec<(u32, ExecWatch)>,
    /// The tasks whose counters have been dropped, their descendants' included.
    dropped: Vec<u32>,
}

impl ExecWatches {
    pub(super) fn new(target: &Target, plan: &Plan) -> Self {
        let ids = match target {
            _ if plan.groups().is_empty() => &[],
            Target::Command(id) => std::slice::from_ref(id),
            Target::Processes(ids) | Target::Threads(ids) => ids.as_slice(),
            _ => &[],
        };
        // This thread's own `exec` would end the counting anyway.
        let this_thread = crate::sys::this::thread_id();
        let others = ids.iter().filter(|&&id| id != this_thread && id != std::process::id());
        let watches = others.take(MOST_WATCHES).filter_map(|&id| Some((id, ExecWatch::new(id)?)));
        Self { watches: watches.collect(), dropped: Vec::new() }
    }

    pub(super) fn look(&mut self) {
        let ended = self.watches.extract_if(.., |(_, watch)| watch.ended_at_exec());
        self.dropped.extend(ended.map(|(id, _)| id));
    }

    /// Compares what a command used with the time for which its counters were enabled.
    pub(super) fn check_usage(&mut self, command: u32, usage: Usage, enabled: Duration) {
        if usage.user + usage.system > 2 * enabled + UNCOUNTED_ALLOWANCE {
            self.dropped.push(command);
        }
    }

    /// Whether the counters of a site's `task` have been dropped in this run.
    #[inline]
    pub(super) fn has_dropped(&self, setup: &Setup, task: u32) -> bool {
        self.dropped.iter().any(|&dropped| dropped == setup.current_id(task))
    }
}
