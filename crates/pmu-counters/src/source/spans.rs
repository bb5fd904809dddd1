//! Counters that are left running, for a caller that keeps the bounds of its own spans of time.
//!
//! This is what a meter is built on. Its regions nest and overlap, so it cannot use the one interval
//! that `Counters` keeps.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use pmu_plan::{EventId, Plan, RowId};
use pmu_sysfs::Machine;

use super::attribution::Method;
use super::counter::read_members;
use super::{Counters, opener};
use crate::sys::kernel::{Kernel, Sample, Site};
use crate::sys::perf::Linux;
use crate::{Caveat, Error, Missing, Readings, Setup};
use pmu_readings::{CountTable, Frame, Layout};

impl<'m> Counters<'m> {
    pub(crate) fn open_through(
        kernel: &'m dyn Kernel,
        machine: &'m Machine,
        plan: Arc<Plan>,
        setup: Setup,
    ) -> Result<Self, Error> {
        setup.check(&plan)?;
        opener::open(kernel, machine, plan, setup, Method::Counters, &Vec::new())
    }

    /// Turns every group on for good, whatever it was waiting for.
    pub(crate) fn leave_running(&self) -> Result<(), Error> {
        self.open_groups()
            .try_for_each(|(members, _)| self.kernel.switch(self.counter(members.start).0, true))
            .map_err(Error::during("enable a counter"))
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub(crate) fn add_caveat(&mut self, caveat: Caveat, row: Option<RowId>) {
        if !self.layout.caveats().contains(&(caveat, row)) {
            Arc::make_mut(&mut self.layout).caveats_mut().push((caveat, row));
            self.readings = Readings::of(self.layout.clone(), &self.frame);
        }
    }

    /// Why a row was not opened, if it was not.
    pub(crate) fn refusal(&self, row: RowId) -> Option<Missing> {
        self.refusals
            .iter()
            .find(|&&(event, ..)| self.layout.row_of(event) == row)
            .map(|&(.., why)| why)
    }

    pub(crate) fn lacks_descriptors(&self) -> bool {
        self.refusals.iter().any(|(.., why)| matches!(why, Missing::TooFewDescriptors { .. }))
    }

    /// Each open group: the positions of its counters, leader first, and where it counts.
    pub(crate) fn open_groups(&self) -> impl Iterator<Item = (Range<usize>, Site)> {
        self.passes[self.pass].groups.iter().map(|group| (group.members.clone(), group.site))
    }

    /// The counter at a position, and its event unless it is there only for its times.
    pub(crate) fn counter(&self, position: usize) -> (BorrowedFd<'_>, Option<EventId>) {
        let counter = &self.counters[position];
        (counter.fd.as_fd(), counter.purpose.event())
    }

    /// Reads one of the [`open_groups`](Self::open_groups) into its counters' positions in `samples`.
    #[inline(always)]
    pub(crate) fn read_group(&mut self, group: usize, samples: &mut [Result<Sample, Missing>]) {
        let group = &self.passes[self.pass].groups[group];
        let members = &mut self.counters[group.members.clone()];
        let samples = &mut samples[group.members.clone()];
        read_members(&Linux, members, group.read_as_group, &mut self.words, |at, _, sample| {
            samples[at] = sample
        });
    }

    /// Fills `table` for a span. `bounds` gives the samples at its start and its end of the counter at a
    /// position. `complete` adds what the caller has measured itself.
    #[inline]
    pub(crate) fn fill_between(
        &mut self,
        bounds: impl Fn(usize) -> Result<(Sample, Sample), Missing>,
        complete: impl FnOnce(&mut Frame),
        table: &mut CountTable,
    ) {
        self.observe(|position, _| {
            bounds(position).map(|(start, end)| (end.since(start), end.value))
        });
        self.frame.shortfall = self.shortfall;
        complete(&mut self.frame);
        table.fill(&self.frame);
        table.counts().iter().for_each(|count| self.look_into(count));
        if self.add_causes() {
            table.fill(&self.frame);
        }
    }
}
