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
    parts: Vec<usize>,
    sums: Vec<Option<Sum>>,
}

fn blank(cell: &Cell, why: Missing) -> Count {
    let &Cell { row, place, counters, absent } = cell;
    Count { place, counters, absent, ..Count::new(row, Err(why), 0, 0) }
}

/// One counter as a part of `cell`.
#[inline]
fn part(cell: &Cell, seen: &Observation, scales: bool) -> Count {
    let sample = seen.sample.unwrap_or_default();
    let value = match seen.sample {
        Err(why) => Err(why),
        _ if sample.running > 0 || sample.value > 0 => {
            Ok(if scales { sample.scaled() } else { sample.value } as f64)
        }
        _ if sample.enabled > 0 => Err(Missing::NeverScheduled { cause: Starvation::NoTurn }),
        _ if seen.elsewhere > 0 => Err(Missing::OtherCoreType),
        _ => Err(Missing::Idle),
    };
    Count {
        value,
        enabled: sample.enabled,
        running: sample.running,
        elsewhere: seen.elsewhere,
        ..blank(cell, Missing::Idle)
    }
}

fn is_of_tasks(event: &Event) -> bool {
    event.cpu_time().is_some() || event.attr().is_some() && event.pmu.kind != PmuKind::Uncore
}

/// Gives the sum of a cell's counters the meaning that it has for `event`.
#[inline]
fn interpret(sum: Count, event: &Event, layout: &Layout, frame: &Frame) -> Count {
    let without = |why| Count { value: Err(why), enabled: 0, running: 0, ..sum };
    // As in perf, what is not a counter has run for one read.
    let exact = |value| Count { value: Ok(value), enabled: 1, running: 1, ..sum };
    match (event.source, sum.value) {
        (_, Err(Missing::NeverScheduled { cause })) => {
            let known = frame.starvation.get(&layout.plan[sum.row].events[0]);
            Count { value: Err(Missing::NeverScheduled { cause: *known.unwrap_or(&cause) }), ..sum }
        }
        (Source::Kernel(_), Err(Missing::Idle)) => {
            without(match (&layout.places[sum.place], frame.when_silent) {
                (Place::Thread { tid, .. }, Missing::Idle) if frame.exited.contains(tid) => {
                    Missing::TargetGone
                }
                // Time passes on a CPU even while it is idle, but not in a cgroup.
                (_, Missing::CpuOffline) if event.cgroup.is_some() => Missing::Idle,
                (_, why) => why,
            })
        }
        (_, Err(why)) if why != Missing::Idle => without(why),
        // Some kernels count for a cgroup without keeping its times.
        (Source::Kernel(_), _) if sum.running == 0 => Count { enabled: 0, ..sum },
        (Source::Kernel(_), Ok(0.0)) if event.is_doubtful => without(Missing::UnknownToPmu),
        (Source::Kernel(_), _) => sum,
        (Source::Tool(Tool::Duration), _) => exact(frame.elapsed.as_nanos() as f64),
        (Source::Constant(value), _) => exact(value),
        (Source::Unavailable(cause), _) => without(Missing::Unavailable(cause)),
        (_, value) => exact(value.unwrap_or(0.0)),
    }
}

impl CountTable {
    /// A table in which every count is missing for one cause.
    pub fn missing(layout: Arc<Layout>, why: Missing) -> Self {
        let counts: Vec<_> = layout.cells.iter().map(|cell| blank(cell, why)).collect();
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
            let part =
                part(&layout.cells[cell], seen, layout.scales && !layout.plan[seen.event].snapshot);
            self.parts[cell] += 1;
            match self.parts[cell] {
                1 => self.counts[cell] = part,
                // Even a level, such as a cache's occupancy, is the sum over its sites.
                _ => self.sums[cell]
                    .get_or_insert_with(|| Sum::of(&self.counts[cell], Quantity::Count))
                    .add(&part),
            }
        }
        for (position, (count, cell)) in self.counts.iter_mut().zip(&layout.cells).enumerate() {
            let event = layout.plan.first_event(cell.row);
            match std::mem::take(&mut self.parts[position]) {
                0 => *count = blank(cell, Missing::Idle),
                1 => {}
                _ => {
                    let estimates = layout.scales && !event.snapshot;
                    let total = |sum: Sum| if estimates { sum.total() } else { sum.plain() };
                    *count = self.sums[position].take().map_or(*count, total);
                }
            }
            let is_plain = count.value.is_ok()
                && count.running > 0
                && event.attr().is_some()
                && !event.is_doubtful;
            if !is_plain {
                *count = interpret(*count, event, layout, frame);
            }
            if count.running < count.enabled {
                count.value = count.value.map(f64::round);
            }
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
