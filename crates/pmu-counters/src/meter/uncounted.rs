//! The rows of a meter that come from the clock or from resource usage, not from a counter.

use std::time::Instant;

use pmu_plan::{Attr, RowId, Source, Tool};

use super::Threads;
use crate::negotiate::{CONTEXT_SWITCHES, happens_only_in_kernel};
use crate::sys::this::{self, Whose};
use crate::{Caveat, Count, Counters, Missing, Usage};

#[derive(Clone, Copy)]
enum Origin {
    Clock,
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
    /// By the position of the count.
    origins: Vec<(usize, Origin)>,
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
        for row in (0..layout.rows.len()).map(RowId) {
            let event = layout.plan.first_event(row);
            let origin = match event.source {
                Source::Tool(Tool::Duration) => Origin::Clock,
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
            match origin {
                Origin::Clock => uncounted.needs_clock = true,
                Origin::Usage(_) => uncounted.needs_usage = whose,
                Origin::Nowhere(_) => {}
            }
            uncounted.origins.extend(layout.rows[row.0].clone().map(|cell| (cell, origin)));
        }
        uncounted
    }

    pub(super) fn is_needed(&self) -> bool {
        self.needs_clock || self.needs_usage.is_some()
    }

    pub(super) fn read_clock(&self, moment: &mut Moment) {
        moment.time = self.needs_clock.then(Instant::now);
    }

    pub(super) fn read_usage(&self, moment: &mut Moment) {
        moment.usage = self.needs_usage.map(this::usage);
    }

    pub(super) fn fill(&self, start: &Moment, end: &Moment, counts: &mut [Count]) {
        for &(cell, origin) in &self.origins {
            let growth = match origin {
                Origin::Clock => {
                    end.time.zip(start.time).map(|(end, start)| (end - start).as_nanos())
                }
                Origin::Usage(field) => end
                    .usage
                    .zip(start.usage)
                    .map(|(end, start)| field(&end).saturating_sub(field(&start))),
                Origin::Nowhere(why) => {
                    counts[cell].value = Err(why);
                    continue;
                }
            };
            let value = growth.map(|growth| growth as u64 as f64).ok_or(Missing::Disabled);
            counts[cell] = Count { value, enabled: 1, running: 1, residency: 1.0, ..counts[cell] };
        }
    }
}
