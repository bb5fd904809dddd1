//! From the accounts of one window to a frame, and to its readings.
//!
//! The frame of the counters themselves is made first. An event that has no value there has none for any
//! task, and one that counts the whole machine is passed on as it is.

use std::sync::Arc;

use pmu_plan::{EventId, Plan};
use pmu_readings::{Frame, Layout, Place, Remainder, Sample, Site, Topology};
use pmu_sysfs::PmuKind;

use super::accounts::{Owner, Row};
use super::{Attribution, Follower};
use crate::source::{Counters, Window};
use crate::{Caveat, Missing, Readings};

/// What becomes of one event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    /// Each task has its part.
    Split,
    Missing(Missing),
    /// No task has a part in it.
    Whole,
}

pub(super) fn shares(plan: &Plan, frame: &Frame, not_split: Missing) -> Vec<Share> {
    let mut shares = vec![Share::Whole; plan.events().len()];
    for group in plan.groups().iter().filter(|group| plan.pmu_of(group).kind != PmuKind::Uncore) {
        group.events.iter().for_each(|id| shares[id.0] = Share::Split);
    }
    for seen in &frame.observations {
        let event = &plan[seen.event];
        match seen.sample {
            Err(why) if event.pmu.kind != PmuKind::Uncore => {
                shares[seen.event.0] = Share::Missing(why)
            }
            _ if event.cpu_time().is_some() => shares[seen.event.0] = Share::Missing(not_split),
            _ => {}
        }
    }
    shares
}

/// Drops the time for which an event that was never multiplexed seems to have waited, since its group
/// and the timeline are sampled a moment apart. Returns the task's time on other types of core, by event.
pub(super) fn settle_times(
    plan: &Plan,
    counts: &mut [Sample],
    is_multiplexed: &[bool],
) -> Vec<u64> {
    let Some((time, counts)) = counts.split_last_mut() else { return Vec::new() };
    let each = counts.iter_mut().zip(plan.events()).zip(is_multiplexed);
    each.map(|((count, event), &is_multiplexed)| {
        let is_of_one_type = plan.core_types().contains(&event.pmu);
        let elsewhere = if is_of_one_type { time.enabled.saturating_sub(count.enabled) } else { 0 };
        count.enabled =
            if is_multiplexed { count.enabled.max(count.running) } else { count.running };
        elsewhere
    })
    .collect()
}

impl Counters<'_> {
    /// Splits the frame that has just been filled, if counts are to be split.
    pub(in crate::source) fn attribute(&mut self, window: Window) {
        let Some(mut attribution) = self.attribution.take() else { return };
        let Some((mut rows, is_multiplexed, has_lost)) = attribution.rows(self, window) else {
            self.fill_functions(&mut attribution, window);
            self.attribution = Some(attribution);
            return;
        };
        if has_lost {
            self.add_caveat(Caveat::LostRecords, None);
        }
        let frame = &mut attribution.frame;
        frame.clone_from(&self.frame);
        frame.observations.clear();
        frame.when_silent = if frame.elapsed.is_zero() { Missing::Disabled } else { Missing::Idle };
        if attribution.selection.is_some() {
            self.fill_cgroups(&mut attribution, &rows, &is_multiplexed);
        } else {
            self.fill_tasks(&mut attribution, &mut rows, &is_multiplexed);
        }
        self.attribution = Some(attribution);
    }

    fn fill_tasks(&self, attribution: &mut Attribution, rows: &mut [Row], is_multiplexed: &[bool]) {
        let shares = shares(&self.plan, &self.frame, Missing::NotPerTask);
        let (frame, mut topology) = (&mut attribution.frame, Topology::default());
        let whole =
            self.frame.observations.iter().filter(|seen| shares[seen.event.0] == Share::Whole);
        frame.observations.extend(whole);
        for ((owner, counts), task) in rows.iter_mut().zip(0..) {
            // A command has one row, whatever its id is in each run.
            if let (Owner::Task { id, .. }, Some(command)) = (&mut *owner, &self.setup.companion)
                && *id == command.id
            {
                *id = command.first_id;
            }
            let cgroup = match (&attribution.cgroups, *owner) {
                (Some(names), Owner::Cgroup { id, .. }) => {
                    names.get(id).map(|name| Place::Cgroup(name.to_owned()))
                }
                _ => None,
            };
            let place = owner.place(self.setup.aggregation).or(cgroup);
            topology.add_tasks(place.unwrap_or(Place::Other(Remainder::Unknown)), [task]);
            let site = Site::task(task);

            let elsewhere = settle_times(&self.plan, counts, is_multiplexed);
            for event in (0..shares.len()).filter(|&event| shares[event] == Share::Split) {
                frame.push(EventId(event), site, Ok(counts[event])).elsewhere = elsewhere[event];
            }
        }
        for (event, share) in shares.iter().enumerate() {
            if let Share::Missing(why) = *share {
                let sites = (0..rows.len() as u32)
                    .map(Site::task)
                    .chain(rows.is_empty().then(Site::default));
                sites.for_each(|site| _ = frame.push(EventId(event), site, Err(why)));
            }
        }
        // Only a place by CPU can be unknown.
        if let Ok(mut layout) = Layout::new(
            self.plan.clone(),
            self.setup.aggregation,
            &topology,
            &frame.sites(&self.plan),
        ) {
            layout.describe_like(&self.layout);
            attribution.readings = Readings::of(Arc::new(layout), frame);
        }
    }

    fn fill_cgroups(
        &mut self,
        attribution: &mut Attribution,
        rows: &[Row],
        is_multiplexed: &[bool],
    ) {
        let Attribution {
            selection: Some(selection), cgroups: Some(names), frame, readings, ..
        } = attribution
        else {
            return;
        };
        selection.update(names, rows);
        let layout = selection.layout(&self.plan, self.setup.aggregation, &self.layout);
        // Past the limit on a plan's size, the cgroups that have rows keep them.
        let layout = layout.inspect_err(|_| self.add_caveat(Caveat::TooManyCgroups, None)).ok();
        let shares = shares(&self.plan, &self.frame, Missing::NotPerCgroup);
        let id = |block: usize, event: usize| EventId(block * shares.len() + event);
        let mut sums = std::collections::BTreeMap::<(usize, Option<u32>), Vec<Sample>>::new();
        for (owner, counts) in rows {
            let (Owner::Cgroup { cpu, .. } | Owner::Other { cpu, .. }) = *owner else { continue };
            for block in selection.blocks_of(names, *owner) {
                super::accounts::add(sums.entry((block, cpu)).or_default(), counts);
            }
        }
        for ((block, cpu), mut counts) in sums {
            settle_times(&self.plan, &mut counts, is_multiplexed);
            let counted = (0..shares.len())
                .filter(|&event| shares[event] == Share::Split && counts[event].enabled > 0);
            counted.for_each(|event| {
                _ = frame.push(id(block, event), Site { cpu, task: None }, Ok(counts[event]))
            });
        }
        for (block, &is_found) in selection.is_found.iter().enumerate() {
            let why = |event: usize| match shares[event] {
                Share::Missing(why) => Some(why),
                _ if !is_found => Some(Missing::NoSuchCgroup),
                Share::Split => None,
                Share::Whole => Some(Missing::NotPerCgroup),
            };
            for event in (0..shares.len()).filter(|&event| why(event).is_some()) {
                let sites = self
                    .frame
                    .observations
                    .iter()
                    .filter(|seen| seen.event.0 == event)
                    .map(|seen| seen.site);
                sites
                    .zip(std::iter::repeat(why(event)).flatten())
                    .for_each(|(site, why)| _ = frame.push(id(block, event), site, Err(why)));
            }
        }
        match layout {
            Some(layout) if !std::ptr::eq(layout.plan(), readings.plan()) => {
                *readings = Readings::of(layout, frame)
            }
            _ => readings.update(frame),
        }
    }
}

impl Attribution {
    /// The rows of a window, which events have been multiplexed, and whether records have been lost.
    /// Functions have accounts of another kind.
    fn rows(
        &mut self,
        counters: &Counters<'_>,
        window: Window,
    ) -> Option<(Vec<Row>, Vec<bool>, bool)> {
        Some(match &self.follower {
            Follower::Calls(_) => return None,
            Follower::Exits(pump) => {
                let reports = &mut pump.lock().reports;
                (
                    reports.rows(&counters.counters, window),
                    vec![true; counters.plan.events().len()],
                    reports.has_lost,
                )
            }
            Follower::Switches(switches) => {
                let mut reader = switches.pump.lock();
                let rows = reader.ledger.owners.tasks.accounts.rows(window);
                let announced = std::mem::take(&mut reader.ledger.new_cgroups);
                let (is_multiplexed, has_lost) =
                    (reader.ledger.is_multiplexed.clone(), reader.has_lost);
                drop(reader);
                if let Some(names) = &mut self.cgroups {
                    names.update(
                        announced,
                        &rows,
                        window == Window::Interval && !counters.setup.keep_totals,
                    );
                    if self.selection.is_none() {
                        names.drop_news();
                    }
                }
                (rows, is_multiplexed, has_lost)
            }
        })
    }
}
