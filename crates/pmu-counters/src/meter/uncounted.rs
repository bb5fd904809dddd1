//! The rows of a meter that come from the clock or from resource usage, not from a counter.

use std::time::Instant;

use pmu_plan::{Attr, RowId, Source, Tool};

use super::Threads;
use super::quiet::Quiet;
use crate::negotiate::{CONTEXT_SWITCHES, happens_only_in_kernel};
use crate::sys::this::{self, Whose};
use crate::sys::tripwire::Stamp;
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
    needs_cpu_times: bool,
    /// The latest usage, and the stamp from before it was taken.
    last_usage: Option<(Stamp, Usage)>,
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
                Source::Tool(Tool::UserTime) => {
                    from_usage(|usage| usage.user.as_nanos(), Missing::NotInherited)
                }
                Source::Tool(Tool::SystemTime) => {
                    from_usage(|usage| usage.system.as_nanos(), Missing::NotInherited)
                }
                Source::Kernel(attr) if happens_only_in_kernel(event, &attr) => {
                    // In user mode alone, such an event reads 0 whatever happens.
                    let false_zero = attr.exclude.kernel.then_some(Missing::CannotExclude);
                    let Some(why) = counters.refusal(row).or(false_zero) else { continue };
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
            uncounted.needs_cpu_times |=
                matches!(event.source, Source::Tool(Tool::UserTime | Tool::SystemTime));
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

    pub(super) fn read_usage(&mut self, moment: &mut Moment, quiet: Option<&Quiet>) {
        let Some(whose) = self.needs_usage else { return };
        let stamp = quiet.filter(|_| !self.needs_cpu_times).and_then(Quiet::stamp);
        let unchanged = self.last_usage.filter(|&(then, _)| Some(then) == stamp);
        moment.usage = Some(unchanged.map_or_else(|| this::usage(whose), |(_, usage)| usage));
        self.last_usage = stamp.zip(moment.usage);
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
