//! Software events without a system call.
//!
//! While a thread keeps its CPU and takes no page fault, its counts of faults and switches stand
//! still, and its clocks advance with the wall clock. So the last `read` still tells them all.

use std::time::{Duration, Instant};

use pmu_plan::Attr;

use crate::kernel::Sample;
use crate::sys::tripwire::{Faults, Stamp, Tripwire};
use crate::{Counters, Missing};

/// NTP may slew the wall clock by 0.05% against the kernel's, which over this is less than a `read`.
const LONGEST_QUIET: Duration = Duration::from_millis(1);
/// A `read` that took longer was interrupted, and there is no telling when it took its times.
const SLOWEST_READ: Duration = Duration::from_micros(10);
/// Setting the wire and tripping it cost several reads, so it is set only after this many in a row
/// that it would have spared.
const CALM_READS: u32 = 16;

/// The faults that change an event's count, if nothing else does but switches and time.
fn faults_that_change(attr: &Attr) -> Option<Faults> {
    use perf_event_open_sys::bindings::*;
    match u32::try_from(attr.code()).ok().filter(|_| attr.kind == Attr::SOFTWARE)? {
        PERF_COUNT_SW_PAGE_FAULTS
        | PERF_COUNT_SW_PAGE_FAULTS_MIN
        | PERF_COUNT_SW_PAGE_FAULTS_MAJ => {
            Some(if attr.exclude.kernel { Faults::InUserMode } else { Faults::All })
        }
        PERF_COUNT_SW_CPU_CLOCK
        | PERF_COUNT_SW_TASK_CLOCK
        | PERF_COUNT_SW_CONTEXT_SWITCHES
        | PERF_COUNT_SW_CPU_MIGRATIONS
        | PERF_COUNT_SW_CGROUP_SWITCHES => Some(Faults::None),
        _ => None,
    }
}

/// Groups of such events on the calling thread, and what they last read.
pub(super) struct Quiet {
    tripwire: Tripwire,
    groups: Vec<usize>,
    /// The position of each of their counters, and whether it is a clock.
    members: Vec<(usize, bool)>,
    /// By counter.
    samples: Vec<Result<Sample, Missing>>,
    /// When they were read, and the stamp from just before if the read can be built on.
    read_at: (Instant, Option<Stamp>),
    /// The sum of the counts other than clocks.
    happenings: u64,
    calm_reads: u32,
}

impl Quiet {
    /// Takes the groups that qualify. `None` if none does, or the kernel refuses the tripwire.
    pub(super) fn new(counters: &Counters<'_>, thread: u32) -> Option<Self> {
        let (mut groups, mut members, mut faults) = (Vec::new(), Vec::new(), None);
        for (group, (positions, site)) in counters.open_groups().enumerate() {
            let attrs = positions.clone().map(|position| counters.attr(position));
            let needed: Option<Vec<_>> =
                attrs.clone().map(|attr| faults_that_change(&attr?)).collect();
            if let Some(needed) = needed.filter(|_| site.task == Some(thread) && site.cpu.is_none())
            {
                faults = faults.max(needed.into_iter().max());
                groups.push(group);
                members.extend(
                    positions.zip(attrs.map(|attr| attr.is_some_and(|attr| attr.is_clock()))),
                );
            }
        }
        let samples = vec![Err(Missing::Disabled); members.iter().max()?.0 + 1];
        Some(Self {
            tripwire: Tripwire::new(faults?)?,
            groups,
            members,
            samples,
            read_at: (Instant::now(), None),
            happenings: 0,
            calm_reads: 0,
        })
    }

    pub(super) fn covers(&self, group: usize) -> bool {
        self.groups.contains(&group)
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        self.tripwire.stamp()
    }

    /// To be called before a region, which would otherwise count it.
    pub(super) fn prepare(&mut self) {
        if self.calm_reads >= CALM_READS {
            self.tripwire.set();
        }
    }

    fn ask_kernel(
        &mut self,
        counters: &mut Counters<'_>,
        (before, stamp): (Instant, Option<Stamp>),
    ) {
        self.groups.iter().for_each(|&group| counters.read_group(group, &mut self.samples));
        let after = Instant::now();
        let counts = self.members.iter().filter(|(_, is_clock)| !is_clock);
        let happenings = counts
            .flat_map(|&(position, _)| self.samples[position])
            .map(|sample| sample.value)
            .sum();
        let is_calm = happenings == self.happenings && before - self.read_at.0 < LONGEST_QUIET;
        self.calm_reads = if is_calm { self.calm_reads.saturating_add(1) } else { 0 };
        self.read_at = (after, stamp.filter(|_| after - before < SLOWEST_READ));
        self.happenings = happenings;
    }

    pub(super) fn read(
        &mut self,
        counters: &mut Counters<'_>,
        samples: &mut [Result<Sample, Missing>],
    ) {
        // The stamp comes second, so that it vouches for the time too.
        let (now, stamp) = (Instant::now(), self.stamp());
        let is_unchanged = stamp.is_some() && stamp == self.read_at.1;
        let quiet =
            Some(now - self.read_at.0).filter(|&quiet| is_unchanged && quiet < LONGEST_QUIET);
        if quiet.is_none() {
            self.ask_kernel(counters, (now, stamp));
        }
        let passed = u64::from(quiet.unwrap_or_default().subsec_nanos());
        for &(position, is_clock) in &self.members {
            samples[position] = self.samples[position].map(|last| Sample {
                value: last.value + if is_clock { passed } else { 0 },
                enabled: last.enabled + passed,
                running: last.running + passed,
            });
        }
    }
}
