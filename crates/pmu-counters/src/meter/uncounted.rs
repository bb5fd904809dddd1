//! The rows of a meter that come from the clock or from resource usage, not from a counter.

use std::time::Instant;

use pmu_plan::{Attr, EventId, RowId, Source, Tool};
use pmu_readings::{Frame, Sample, Site};

use super::Threads;
use crate::open::negotiate::{CONTEXT_SWITCHES, happens_only_in_kernel};
use crate::sys::this::{self, Whose};
use crate::{Caveat, Counters, Missing, Usage};

#[derive(Clone, Copy)]
enum Origin {
    Usage(fn(&Usage) -> u128),
    Nowhere(Missing),
}

/// The clock and the usage at one moment, if they are needed.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    time: Option<Instant>,
    usage: Option<Usage>,
}

#[derive(Default)]
pub(super) struct Uncounted {
    origins: Vec<(EventId, Origin)>,
    needs_clock: bool,
    needs_usage: Option<Whose>,
}

impl Uncounted {
    pub(super) fn new(counters: &mut Counters<'_>, threads: Threads) -> Self {
        let whose = match threads {
            Threads::Calling => Some(Whose::Thread),
            Threads::CallingAndNew => None,
            Threads::All => Some(Whose::Process),
        };
        let from_usage =
            |field, otherwise| whose.map_or(Origin::Nowhere(otherwise), |_| Origin::Usage(field));
        let (layout, mut uncounted) = (counters.layout().clone(), Self::default());
        for row in (0..layout.plan().rows().len()).map(RowId) {
            let event = layout.plan().first_event(row);
            let origin = match event.source {
                Source::Tool(Tool::Duration) => {
                    uncounted.needs_clock = true;
                    continue;
                }
                _ if event.cpu_time() == Some(Tool::UserTime) => {
                    from_usage(|usage| usage.user.as_nanos(), Missing::NotInherited)
                }
                _ if event.cpu_time() == Some(Tool::SystemTime) => {
                    from_usage(|usage| usage.system.as_nanos(), Missing::NotInherited)
                }
                Source::Kernel(attr) if happens_only_in_kernel(event, &attr) => {
                    let Some(why) = counters.refusal(row) else { continue };
                    let is_switches =
                        (attr.kind, attr.code()) == (Attr::SOFTWARE, CONTEXT_SWITCHES);
                    if is_switches && event.cpus.is_none() && whose.is_some() {
                        counters.add_caveat(Caveat::FromUsage, Some(row));
                        Origin::Usage(|usage| usage.context_switches.into())
                    } else {
                        Origin::Nowhere(why)
                    }
                }
                _ => continue,
            };
            if let Origin::Usage(_) = origin {
                uncounted.needs_usage = whose;
            }
            uncounted.origins.push((layout.plan()[row].events[0], origin));
        }
        uncounted
    }

    pub(super) fn is_needed(&self) -> bool {
        self.needs_clock || self.needs_usage.is_some()
    }

    #[inline]
    pub(super) fn read_clock(&self, moment: &mut Moment) {
        if self.needs_clock {
            moment.time = Some(Instant::now());
        }
    }

    #[inline]
    pub(super) fn read_usage(&self, moment: &mut Moment) {
        if let Some(whose) = self.needs_usage {
            moment.usage = Some(this::usage(whose));
        }
    }

    /// Puts these rows into a span's frame, in the place of whatever the counters said of them.
    pub(super) fn complete(&self, start: &Moment, end: &Moment, frame: &mut Frame) {
        frame.elapsed =
            end.time.zip(start.time).map(|(end, start)| end - start).unwrap_or_default();
        for &(event, origin) in &self.origins {
            let growth = match (origin, start.usage.zip(end.usage)) {
                (Origin::Usage(field), Some((start, end))) => {
                    Ok(field(&end).saturating_sub(field(&start)))
                }
                (Origin::Usage(_), None) => Err(Missing::Unmeasured),
                (Origin::Nowhere(why), _) => Err(why),
            };
            frame.observations.retain(|seen| seen.event != event);
            frame.push(
                event,
                Site::default(),
                growth.map(|value| Sample { value: value as u64, enabled: 1, running: 1 }),
            );
        }
    }
}
