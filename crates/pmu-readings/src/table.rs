//! The counts of one window, before any metric is computed: from a frame, and by arithmetic.
//!
//! This is where a frame is scaled and summed by place. It allocates nothing, because a program that
//! measures small regions does it for each of them.

use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{Event, Quantity, Source, Tool};
use pmu_sysfs::PmuKind;

use crate::layout::Cell;
use crate::{Count, Frame, Layout, Missing, Observation, Place, Starvation, Sum, Usage};

/// A count for each row at each of its places. [`Readings`](crate::Readings) add the metrics.
#[derive(Clone, Debug)]
pub struct CountTable {
    pub(crate) layout: Arc<Layout>,
    pub(crate) counts: Vec<Count>,
    pub(crate) elapsed: Duration,
    pub(crate) usage: Option<Usage>,
    /// By cell, while a frame is taken in: how many parts it has had, and their sum if they are several.
    pub(crate) parts: Vec<usize>,
    pub(crate) sums: Vec<Option<Sum>>,
}

impl Count {
    /// Becomes what one counter saw.
    #[inline]
    fn observe(&mut self, seen: &Observation, scales: bool) {
        self.elsewhere = seen.elsewhere;
        match &seen.sample {
            Ok(sample) => {
                self.enabled = sample.enabled;
                self.running = sample.running;
                self.value = match () {
                    () if sample.running > 0 || sample.value > 0 => {
                        Ok(if scales { sample.scaled() } else { sample.value } as f64)
                    }
                    () if sample.enabled > 0 => {
                        Err(Missing::NeverScheduled { cause: Starvation::NoTurn })
                    }
                    () if seen.elsewhere > 0 => Err(Missing::OtherCoreType),
                    () => Err(Missing::Idle),
                };
            }
            Err(why) => self.set_missing(*why),
        }
    }

    #[inline]
    fn set_missing(&mut self, why: Missing) {
        self.value = Err(why);
        self.enabled = 0;
        self.running = 0;
    }

    /// As in perf, what is not a counter has run for one read.
    #[inline]
    fn set_exact(&mut self, value: f64) {
        self.value = Ok(value);
        self.enabled = 1;
        self.running = 1;
    }
}

fn is_of_tasks(event: &Event) -> bool {
    event.cpu_time().is_some() || event.attr().is_some() && event.pmu.kind != PmuKind::Uncore
}

/// Gives the sum of a cell's counters the meaning that it has for `event`.
#[inline]
fn interpret(sum: &mut Count, event: &Event, layout: &Layout, frame: &Frame) {
    match (&event.source, &mut sum.value) {
        // Some kernels count for a cgroup without keeping its times.
        (Source::Kernel(_), Ok(_)) if sum.running == 0 => sum.enabled = 0,
        (Source::Kernel(_), Ok(0.0)) if event.is_doubtful => sum.set_missing(Missing::UnknownToPmu),
        (Source::Kernel(_), Ok(value)) if sum.running < sum.enabled => *value = value.round(),
        (Source::Kernel(_), Ok(_)) => {}
        (_, Err(Missing::NeverScheduled { cause })) => {
            *cause = *frame.starvation.get(&layout.plan[sum.row].events[0]).unwrap_or(cause);
        }
        (Source::Kernel(_), Err(Missing::Idle)) => {
            sum.set_missing(match (&layout.places[sum.place], frame.when_silent) {
                (Place::Thread { tid, .. }, Missing::Idle) if frame.exited.contains(tid) => {
                    Missing::TargetGone
                }
                // Time passes on a CPU even while it is idle, but not in a cgroup.
                (_, Missing::CpuOffline) if event.cgroup.is_some() => Missing::Idle,
                (_, why) => why,
            })
        }
        (_, &mut Err(why)) if !matches!(why, Missing::Idle) => sum.set_missing(why),
        (Source::Tool(Tool::Duration), _) if !layout.has_calls => {
            sum.set_exact(frame.elapsed.as_nanos() as u64 as f64)
        }
        (&Source::Constant(value), _) => sum.set_exact(value),
        (&Source::Unavailable(cause), _) => sum.set_missing(Missing::Unavailable(cause)),
        (_, &mut value) => sum.set_exact(value.unwrap_or(0.0)),
    }
}

impl CountTable {
    /// A table in which every count is missing for one cause.
    pub fn missing(layout: Arc<Layout>, why: Missing) -> Self {
        let blank = |&Cell { row, place, counters, absent }| Count {
            place,
            counters,
            absent,
            ..Count::new(row, Err(why), 0, 0)
        };
        let counts: Vec<_> = layout.cells.iter().map(blank).collect();
        Self {
            parts: vec![0; counts.len()],
            sums: vec![None; counts.len()],
            counts,
            layout,
            elapsed: Duration::ZERO,
            usage: None,
        }
    }

    /// Replaces the counts by those of `frame`. Each counter is scaled on its own, by its own times.
    pub fn fill(&mut self, frame: &Frame) {
        let layout = &*self.layout;
        for seen in &frame.observations {
            let Some(cell) = layout.cell_of(seen.event, seen.site) else { continue };
            let (count, parts) = (&mut self.counts[cell], &mut self.parts[cell]);
            let scales = layout.scales && !layout.plan[seen.event].snapshot;
            *parts += 1;
            if *parts == 1 {
                count.observe(seen, scales);
                continue;
            }
            // Even a level, such as a cache's occupancy, is the sum over its sites.
            let sum = self.sums[cell].get_or_insert_with(|| Sum::of(count, Quantity::Count));
            count.observe(seen, scales);
            sum.add(count);
        }
        for (cell, count) in self.counts.iter_mut().enumerate() {
            let event = layout.plan.first_event(count.row);
            count.noise = None;
            match std::mem::take(&mut self.parts[cell]) {
                0 => {
                    count.elsewhere = 0;
                    count.set_missing(Missing::Idle);
                }
                1 => {}
                _ => {
                    let estimates = layout.scales && !event.snapshot;
                    let total = |sum: Sum| if estimates { sum.total() } else { sum.plain() };
                    *count = self.sums[cell].take().map_or(*count, total);
                }
            }
            interpret(count, event, layout, frame);
            if let Some(shortfall) = frame.shortfall
                && is_of_tasks(event)
                && !count.value.is_err_and(Missing::is_unsupported)
            {
                count.value = Err(Missing::Incomplete(shortfall));
            }
        }
        for &(from, to) in &layout.copies {
            self.counts[to] = Count { place: self.counts[to].place, ..self.counts[from] };
        }
        self.elapsed = frame.elapsed;
        self.usage = frame.usage;
    }

    /// The shape of the table.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Every count, by row and then by place.
    #[inline]
    pub fn counts(&self) -> &[Count] {
        &self.counts
    }

    pub(crate) fn quantity(&self, cell: usize) -> Quantity {
        self.layout.plan.first_event(self.counts[cell].row).quantity()
    }

    /// The count in `other` of the same event at the same place as `cell`.
    fn partner(&self, cell: usize, other: &Self) -> Count {
        let ours = &self.counts[cell];
        let identity = |table: &'_ Self, count: &Count| {
            let layout = &table.layout;
            (
                layout.names[count.row.0].clone(),
                layout.plan.first_event(count.row).source,
                layout.places[count.place].clone(),
            )
        };
        let opposite = other.counts.get(cell);
        let is_certain = |theirs: &&Count| {
            Arc::ptr_eq(&self.layout, &other.layout) || theirs.value == Err(Missing::Unmeasured)
        };
        let search = || {
            let wanted = identity(self, ours);
            opposite
                .into_iter()
                .chain(&other.counts)
                .find(|theirs| identity(other, theirs) == wanted)
        };
        match opposite.filter(is_certain).or_else(search) {
            Some(theirs) => Count { row: ours.row, place: ours.place, ..*theirs },
            None => Count { value: Err(Missing::NotInBoth), ..*ours },
        }
    }

    /// Adds the counts of a later window, by the names of their events, [`pooled`](Sum::pooled).
    pub fn add(&mut self, later: &Self) {
        for cell in 0..self.counts.len() {
            let mut sum = Sum::of(&self.counts[cell], self.quantity(cell));
            sum.add(&self.partner(cell, later));
            self.counts[cell] = sum.pooled();
        }
        self.elapsed = self.elapsed.saturating_add(later.elapsed);
    }

    /// Takes the counts of `other` away. A difference has no value where either side lacks one, unless
    /// that side had nothing to count.
    pub fn subtract(&mut self, other: &Self) {
        let or_zero = |value: Result<f64, Missing>| {
            value.or_else(|why| if why.is_quiet() { Ok(0.0) } else { Err(why) })
        };
        for cell in 0..self.counts.len() {
            let (ours, theirs) = (self.counts[cell].value, self.partner(cell, other).value);
            self.counts[cell].value = match self.quantity(cell) {
                Quantity::Constant => theirs.and(ours),
                _ => ours.or(theirs).and_then(|_| Ok(or_zero(ours)? - or_zero(theirs)?)),
            };
        }
        self.elapsed = self.elapsed.saturating_sub(other.elapsed);
    }

    /// Gives the counts for each of this many operations. Levels and constants stay.
    pub fn divide(&mut self, operations: u64) {
        let divide =
            |value| (operations > 0).then(|| value / operations as f64).ok_or(Missing::Undefined);
        for cell in 0..self.counts.len() {
            if self.quantity(cell) == Quantity::Count {
                self.counts[cell].value = self.counts[cell].value.and_then(divide);
            }
        }
        self.elapsed = self.elapsed.div_f64(operations.max(1) as f64);
    }
}
