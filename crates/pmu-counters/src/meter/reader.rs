//! Reading a meter's counters at one moment, each by the quickest way that works then.
//!
//! A hardware counter that the kernel has mapped is read in user space, and anything else by a system
//! call. The raw values are decoded only after the region has ended, where no counter sees the work.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use pmu_plan::{EventId, Plan};
use pmu_readings::CountTable;
use pmu_sysfs::PmuKind;
use rustc_hash::FxHasher;

use super::MeterError;
use super::uncounted::{Moment, Uncounted};
use crate::sys::kernel::{Sample, Site};
use crate::sys::mapped::Pages;
use crate::sys::page::Capture;
use crate::{Counters, Error, Missing};

/// Everything that was read at one moment.
#[derive(Clone)]
pub(super) struct Snapshot {
    /// By page.
    captures: Box<[Capture]>,
    /// By counter.
    samples: Box<[Result<Sample, Missing>]>,
    moment: Moment,
}

/// The two ends of a region.
#[derive(Clone)]
pub(super) struct Span {
    pub(super) start: Snapshot,
    pub(super) end: Snapshot,
}

/// Which way each group was read, and whether it ran. Regions with the same route cost the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Route(u64);

struct Group {
    members: Range<usize>,
    /// Its members' pages, if they have any.
    pages: Range<usize>,
    /// It counts the thread that reads it.
    is_own: bool,
}

impl Group {
    fn captures<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s [Capture]> {
        let captures = &snapshot.captures[self.pages.clone()];
        (!captures.is_empty() && captures.iter().all(|capture| capture.index != 0))
            .then_some(captures)
    }
}

/// Without [`Pages`], which belong to one thread, any thread may use it.
pub(super) struct Reader<P = Pages> {
    counters: Counters<'static>,
    groups: Vec<Group>,
    pages: P,
    uncounted: Uncounted,
    /// Something has no page.
    needs_calls: bool,
}

/// Whether a user-space read of the event gives its count.
fn has_own_counter(plan: &Plan, event: EventId) -> bool {
    // A topdown event's index names a register of packed shares.
    let in_topdown =
        plan.groups().iter().any(|group| group.topdown > 0 && group.events.contains(&event));
    plan[event].pmu.kind == PmuKind::Core && !in_topdown
}

impl Reader {
    /// `thread` is the caller. Its counters get pages if `map` is set.
    pub(super) fn new(
        counters: Counters<'static>,
        uncounted: Uncounted,
        thread: u32,
        map: bool,
    ) -> Result<Self, Error> {
        let mut pages = Pages::new().map_err(Error::during("map a page"))?;
        let (plan, mut groups, mut mapped) = (counters.layout().plan(), Vec::new(), 0);
        for (members, Site { task, .. }) in counters.open_groups() {
            let (fds, events): (Vec<_>, Vec<_>) =
                members.clone().map(|position| counters.counter(position)).unzip();
            let (is_own, first) = (task == Some(thread), mapped);
            // Mapping fails past the limit on locked memory, and `read` serves then.
            if map
                && is_own
                && events.iter().all(|event| event.is_some_and(|id| has_own_counter(plan, id)))
                && pages.map(&fds, !plan.core_types().is_empty())
            {
                mapped += fds.len();
            }
            groups.push(Group { members, pages: first..mapped, is_own });
        }
        let needs_calls =
            uncounted.is_needed() || groups.iter().any(|group| group.pages.is_empty());
        Ok(Self { counters, groups, pages, uncounted, needs_calls })
    }

    /// For a reader that has mapped no page.
    pub(super) fn for_any_thread(self) -> Reader<()> {
        let Self { counters, groups, uncounted, needs_calls, .. } = self;
        Reader { counters, groups, pages: (), uncounted, needs_calls }
    }

    /// Starts a region if that takes nothing but pages, and says whether it did.
    #[inline(always)]
    pub(super) fn try_start(&self, snapshot: &mut Snapshot) -> bool {
        !self.needs_calls && self.pages.capture_all(&mut snapshot.captures)
    }

    /// The pages come last here and first at the end, so that their counters miss the system calls.
    #[inline(always)]
    pub(super) fn read_start(&mut self, snapshot: &mut Snapshot) -> Result<(), MeterError> {
        if self.needs_calls {
            self.call_at_start(snapshot);
        }
        self.read_pages(snapshot)
    }

    #[inline(always)]
    pub(super) fn read_end(&mut self, snapshot: &mut Snapshot) -> Result<(), MeterError> {
        self.read_pages(snapshot)?;
        if self.needs_calls {
            self.call_at_end(snapshot);
        }
        Ok(())
    }

    #[inline(always)]
    fn read_pages(&mut self, snapshot: &mut Snapshot) -> Result<(), MeterError> {
        if self.pages.capture_all(&mut snapshot.captures) || self.fall_back(snapshot) {
            return Ok(());
        }
        Err(MeterError::Forked)
    }

    /// Reads the groups that have pages, through the kernel where it must. Fails in a forked child.
    #[cold]
    #[inline(never)]
    fn fall_back(&mut self, snapshot: &mut Snapshot) -> bool {
        self.pages.capture_each(&mut snapshot.captures);
        for (index, group) in self.groups.iter().enumerate() {
            if !group.pages.is_empty() && group.captures(snapshot).is_none() {
                self.counters.read_group(index, &mut snapshot.samples);
            }
        }
        !self.pages.is_forked()
    }
}

impl<P> Reader<P> {
    pub(super) fn counters(&self) -> &Counters<'static> {
        &self.counters
    }

    pub(super) fn blank_span(&self) -> Span {
        let most = |end: fn(&Group) -> usize| self.groups.iter().map(end).max().unwrap_or(0);
        let blank = Snapshot {
            captures: vec![Capture::default(); most(|group| group.pages.end)].into(),
            samples: vec![Err(Missing::Disabled); most(|group| group.members.end)].into(),
            moment: Moment::default(),
        };
        Span { start: blank.clone(), end: blank }
    }

    /// What costs more at some times than at others is read outermost, where no counter sees it.
    #[inline(never)]
    pub(super) fn call_at_start(&mut self, snapshot: &mut Snapshot) {
        self.uncounted.read_usage(&mut snapshot.moment);
        self.uncounted.read_clock(&mut snapshot.moment);
        self.read_by_call(snapshot);
    }

    #[inline(never)]
    pub(super) fn call_at_end(&mut self, snapshot: &mut Snapshot) {
        self.read_by_call(snapshot);
        self.uncounted.read_clock(&mut snapshot.moment);
        self.uncounted.read_usage(&mut snapshot.moment);
    }

    #[inline(always)]
    fn read_by_call(&mut self, snapshot: &mut Snapshot) {
        for (index, group) in self.groups.iter().enumerate() {
            if group.pages.is_empty() {
                self.counters.read_group(index, &mut snapshot.samples);
            }
        }
    }

    /// Turns a span's captures into samples. Returns its route, if both ends took the same one.
    pub(super) fn decode(&self, Span { start, end }: &mut Span) -> Option<Route> {
        let (mut route, mut is_steady) = (FxHasher::default(), true);
        for group in self.groups.iter().filter(|group| group.is_own) {
            if !group.pages.is_empty() {
                let by_page = [group.decode(start), group.decode(end)];
                for page in group.pages.clone() {
                    is_steady &= start.captures[page].index == end.captures[page].index;
                    end.captures[page].index.hash(&mut route);
                }
                if by_page.contains(&true) {
                    group.note_running(start, end);
                }
            }
            let running = |at: &Snapshot| at.samples[group.members.start].map(|at| at.running).ok();
            (running(end) > running(start)).hash(&mut route);
        }
        is_steady.then(|| Route(route.finish()))
    }

    #[inline]
    pub(super) fn revive_evicted(&self, span: &Span) {
        self.counters.revive_evicted(|position| span.end.samples[position]);
    }

    /// Whether every hardware counter was read in user space at both ends.
    pub(super) fn was_in_user_space(&self, span: &Span) -> bool {
        let mut captures = span.start.captures.iter().chain(&span.end.captures).peekable();
        captures.peek().is_some() && captures.all(|capture| capture.index != 0)
    }

    /// By counter, what the reading thread counted in a decoded span.
    pub(super) fn own_counts(&self, span: &Span) -> Vec<u64> {
        let mut counts = vec![0; span.end.samples.len()];
        let own = self.groups.iter().filter(|group| group.is_own);
        for position in own.flat_map(|group| group.members.clone()) {
            if let (Ok(start), Ok(end)) = (span.start.samples[position], span.end.samples[position])
            {
                counts[position] = end.since(start).value;
            }
        }
        counts
    }

    /// Fills in the counts of a decoded span, less `overhead`, which is by counter and may be empty.
    pub(super) fn tally(
        &mut self,
        Span { start, end }: &Span,
        overhead: &[u64],
        table: &mut CountTable,
    ) {
        let bounds = |position: usize| match (&start.samples[position], &end.samples[position]) {
            (Ok(start), Ok(end)) => {
                let value =
                    start.value.saturating_add(overhead.get(position).copied().unwrap_or(0));
                Ok((Sample { value, ..*start }, *end))
            }
            (Err(why), _) | (_, Err(why)) => Err(*why),
        };
        let complete = |frame: &mut _| self.uncounted.complete(&start.moment, &end.moment, frame);
        self.counters.fill_between(bounds, complete, table);
    }
}

impl Group {
    /// Says whether the group was read through its pages.
    fn decode(&self, snapshot: &mut Snapshot) -> bool {
        let Some(times) = self.captures(snapshot).map(|captures| captures[0].sample()) else {
            return false;
        };
        for (page, position) in self.pages.clone().zip(self.members.clone()) {
            let value = snapshot.captures[page].sample().value;
            snapshot.samples[position] = Ok(Sample { value, ..times });
        }
        true
    }

    /// A group that was seen counting has run, even if the clock was too coarse to tick.
    fn note_running(&self, start: &Snapshot, end: &mut Snapshot) {
        for position in self.members.clone() {
            if let (Ok(start), Ok(end)) = (start.samples[position], &mut end.samples[position]) {
                end.enabled = end.enabled.max(start.enabled.saturating_add(1));
                end.running = end.running.max(start.running.saturating_add(1));
            }
        }
    }
}
