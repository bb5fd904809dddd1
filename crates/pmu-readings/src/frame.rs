//! What a source saw in one window of time, before anything is scaled or summed.
//!
//! A frame keeps each counter's own value and times, with the CPU or task that it counted. It has no
//! places, so the same frame can be shown by CPU, by core or as one total.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pmu_plan::{EventId, Plan};

use crate::{Missing, Shortfall, Starvation};

/// Whom and where a counter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    /// The CPU, or none for every CPU.
    pub cpu: Option<u32>,
    /// The thread, or none for every thread. A source that follows tasks as they come and go numbers them
    /// itself, because the kernel uses ids again.
    pub task: Option<u32>,
}

impl Site {
    /// Whatever runs on one CPU.
    pub fn cpu(cpu: u32) -> Self {
        Self { cpu: Some(cpu), task: None }
    }

    /// One thread, wherever it runs.
    pub fn task(tid: u32) -> Self {
        Self { cpu: None, task: Some(tid) }
    }
}

/// A counter's value and times, as
/// [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html) defines them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// What it counted while it was running.
    pub value: u64,
    /// For how many nanoseconds it could have counted.
    pub enabled: u64,
    /// For how many it did.
    pub running: u64,
}

impl Sample {
    /// What has been added since `earlier`.
    #[inline]
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// Adds what was counted at another time.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
    }

    /// What the count would be had the event been on a counter whenever it was enabled.
    #[inline]
    pub fn scaled(self) -> u64 {
        if self.running == 0 || self.running >= self.enabled {
            return self.value;
        }
        let estimate = u128::from(self.value) * u128::from(self.enabled) / u128::from(self.running);
        estimate.try_into().unwrap_or(u64::MAX)
    }
}

/// What one event gave at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// The event.
    pub event: EventId,
    /// Where it was counted.
    pub site: Site,
    /// Its growth in the window, or for a level the value at the end. A value that is known without a
    /// counter, such as `user_time`, has times of 0.
    pub sample: Result<Sample, Missing>,
    /// For how many nanoseconds the task ran on other types of core, which `sample` leaves out.
    pub elsewhere: u64,
}

/// Everything that is known of one window of time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// For how long counting was enabled.
    pub elapsed: Duration,
    /// What the command used, if it was the target and has exited.
    pub usage: Option<Usage>,
    /// What the events gave, in any order.
    pub observations: Vec<Observation>,
    /// What it means if a counter was never enabled: by default, that its task did not run.
    pub when_silent: Missing,
    /// The threads that have exited, whose counters read just like those of one that sleeps.
    pub exited: BTreeSet<u32>,
    /// Why events get no counter, where that has been found out.
    pub starvation: BTreeMap<EventId, Starvation>,
    /// What the counts of tasks leave out, so that they must not be shown.
    pub shortfall: Option<Shortfall>,
}

impl Frame {
    /// A window of this length, with nothing observed yet.
    pub fn new(elapsed: Duration) -> Self {
        Self {
            elapsed,
            usage: None,
            observations: Vec::new(),
            when_silent: Missing::Idle,
            exited: BTreeSet::new(),
            starvation: BTreeMap::new(),
            shortfall: None,
        }
    }

    /// Adds an observation, and returns it.
    #[inline]
    pub fn push(
        &mut self,
        event: EventId,
        site: Site,
        sample: Result<Sample, Missing>,
    ) -> &mut Observation {
        let position = self.observations.len();
        self.observations.push(Observation { event, site, sample, elsewhere: 0 });
        &mut self.observations[position]
    }

    /// For each event of `plan`, the sites at which it was observed.
    pub fn sites(&self, plan: &Plan) -> Vec<Vec<Site>> {
        let mut sites = vec![Vec::new(); plan.events().len()];
        for seen in &self.observations {
            if let Some(sites) = sites.get_mut(seen.event.0) {
                sites.push(seen.site);
            }
        }
        for sites in &mut sites {
            sites.sort_unstable();
            sites.dedup();
        }
        sites
    }
}

/// What a command and the children that it waited for used, from its `exec` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Usage {
    /// CPU time in user mode.
    pub user: Duration,
    /// CPU time in the kernel.
    pub system: Duration,
    /// Context switches, voluntary or not.
    pub context_switches: u64,
    /// The largest resident set of any one process, in bytes.
    pub peak_memory: u64,
    /// The resident set that the process had before its `exec`, in bytes. The kernel counts it as a
    /// peak too, so a `peak_memory` that is not clearly above it is only an upper bound.
    pub inherited_memory: u64,
}

impl Usage {
    /// What two processes used together.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            user: self.user + other.user,
            system: self.system + other.system,
            context_switches: self.context_switches + other.context_switches,
            peak_memory: self.peak_memory.max(other.peak_memory),
            ..self
        }
    }
}
