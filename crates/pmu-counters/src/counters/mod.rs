//! A plan's counters, open on a target.

mod counter;
mod dropped;
mod family;
mod hotplug;
mod open;
mod passes;
mod peek;
mod residency;
mod spans;
mod starvation;
mod sum;
#[cfg(test)]
mod tests;
mod times;

use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use pmu_plan::Plan;
use pmu_sysfs::Machine;

use self::counter::{Counter, Mark, Purpose, read_group};
use self::dropped::ExecWatches;
pub use self::hotplug::CpuChanges;
use self::hotplug::Hotplug;
use self::passes::Pass;
use self::times::Times;
use crate::affinity::Pin;
use crate::kernel::{Kernel, Site, Start};
use crate::layout::Layout;
use crate::negotiate::Fallback;
use crate::sys::perf::Linux;
use crate::{
    Caveat, Error, Exit, Held, Missing, Readings, Setup, Shortfall, Starvation, Target, Usage,
};

/// A value that grows from zero in each run, as it is now, and as it was at the bounds of the windows.
#[derive(Clone, Copy, Debug, Default)]
struct Marks<T> {
    now: T,
    last_read: T,
    read_before: T,
}

/// The stretch of time that readings cover. It ends at the last read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    Interval,
    Run,
    /// The exception: the interval that the next read will end, so far.
    Open,
}

impl<T: Copy + Default> Marks<T> {
    fn end_interval(&mut self) {
        (self.read_before, self.last_read) = (self.last_read, self.now);
    }

    fn bounds(&self, window: Window) -> (T, T) {
        match window {
            Window::Interval => (self.read_before, self.last_read),
            Window::Run => (T::default(), self.last_read),
            Window::Open => (self.last_read, self.now),
        }
    }
}

/// What the time for which a group was enabled but not running means.
#[derive(Clone, Copy)]
enum Absence {
    /// It was waiting for a counter.
    Multiplexed,
    /// It had nothing to count: it needs no counter, or is bound to a CPU that its task was not on.
    Harmless,
    /// Either its task was on another type of core, or it was waiting.
    OnHybrid { core_type: usize, expected_share: f64 },
}

#[derive(Clone)]
struct OpenGroup {
    /// Its position in the plan's groups, unless it is a witness.
    planned: Option<usize>,
    /// Positions in `Counters::counters`, leader first.
    members: Range<usize>,
    site: Site,
    start: Start,
    read_as_group: bool,
    absence: Absence,
    /// Its CPU has gone offline, so the kernel no longer counts it.
    is_detached: bool,
}

pub(crate) struct Checkpoint {
    marks: Vec<Mark>,
    times: Times,
}

/// The counters of a plan, open on a target. They count nothing until they are started.
pub struct Counters<'m> {
    machine: &'m Machine,
    kernel: &'m dyn Kernel,
    setup: Setup,
    layout: Arc<Layout>,
    cgroups: open::Cgroups,
    descriptor_ceiling: u64,
    passes: Vec<Pass>,
    pass: usize,
    /// The counters of the current pass.
    counters: Vec<Counter>,
    /// By event.
    fallbacks: Vec<Fallback>,
    /// By cell: why it can have no value.
    refusals: Vec<Option<Missing>>,
    times: Times,
    hotplug: Hotplug,
    exec_watches: ExecWatches,
    /// What the counts of this run leave out.
    shortfall: Option<Shortfall>,
    /// By event: why it gets no counter, once that has happened.
    starvation: Vec<Option<Starvation>>,
    /// By cell: for how long those of its counters were enabled that never ran.
    waited: Vec<u64>,
    /// By place: whether its tasks have exited, if that has been asked during this read.
    is_dead: Vec<Option<bool>>,
    words: Vec<u64>,
    readings: Readings,
}

impl<'m> Counters<'m> {
    /// Opens every event of `plan` wherever `setup` needs it.
    ///
    /// An event that the kernel refuses is no error: its counts say why they are missing.
    pub fn open(machine: &'m Machine, plan: Arc<Plan>, setup: Setup) -> Result<Self, Error> {
        open::open(&Linux, machine, plan, setup)
    }

    /// Calls `each` for every group, from the CPU that the group is on where that pays.
    fn for_each_group(
        &mut self,
        mut each: impl FnMut(&dyn Kernel, &OpenGroup, &mut [Counter], &mut [u64]),
    ) {
        let mut pin = Pin::default();
        for same_cpu in self.passes[self.pass].groups.chunk_by(|a, b| a.site.cpu == b.site.cpu) {
            if let Site { cpu: Some(cpu), task: None } = same_cpu[0].site
                && self.setup.affinity
                && same_cpu.len() >= Pin::WORTH_CALLS
            {
                pin.move_to(cpu);
            }
            for group in same_cpu {
                each(
                    self.kernel,
                    group,
                    &mut self.counters[group.members.clone()],
                    &mut self.words,
                );
            }
        }
    }

    /// Starts or stops wanting what the `chosen` counters count. With `is_fresh`, those on a command
    /// have counted nothing yet.
    fn switch(&mut self, on: bool, is_fresh: bool, chosen: impl Fn(&OpenGroup, &Counter) -> bool) {
        if on {
            self.check_cpus();
        }
        self.for_each_group(|kernel, group, members, words| {
            let changes = |member: &Counter| member.is_wanted != on && chosen(group, member);
            if !members.iter().any(changes) {
                return;
            }
            let was_idle = members.iter().all(|member| !member.is_wanted);
            let will_idle =
                !on && members.iter().all(|member| !member.is_wanted || changes(member));
            let is_switched = group.start == Start::WhenEnabled && (was_idle || will_idle);
            if is_switched
                && !group.is_detached
                && let Err(errno) = kernel.switch(members[0].fd.as_fd(), on)
            {
                members
                    .iter_mut()
                    .for_each(|member| member.lose(Missing::Os(errno.raw_os_error())));
            }
            let stood_still = was_idle && (is_switched || is_fresh && group.start == Start::OnExec);
            if !group.is_detached && (!stood_still || members[0].latest().is_err()) {
                read_group(kernel, members, group.read_as_group, words);
            }
            for member in members.iter_mut().filter(|member| chosen(group, member)) {
                // Without a read now, there is no telling what was counted on which side.
                if let Err(why) = member.latest() {
                    member.lose(why);
                }
                member.is_wanted = on;
            }
        });
    }

    /// Reads the groups that are counting.
    fn read_wanted(&mut self) {
        self.for_each_group(|kernel, group, members, words| {
            if !group.is_detached && members.iter().any(|member| member.is_wanted) {
                read_group(kernel, members, group.read_as_group, words);
            }
        });
        self.check_cpus();
        self.exec_watches.look();
    }

    /// Gives pinned groups that have lost their counters another chance, which the kernel does not.
    pub(crate) fn revive_evicted(&self) {
        for group in &self.passes[self.pass].groups {
            let leader = &self.counters[group.members.start];
            if leader.latest() == Err(Missing::Evicted) {
                // If this fails, the next read says so again.
                let _ = self.kernel.switch(leader.fd.as_fd(), true);
            }
        }
    }

    /// Starts a run. A command must still be held.
    pub fn start(&mut self) {
        self.switch(true, true, |_, _| true);
        self.times.switch(self.machine, true);
    }

    /// Starts or resumes counting.
    pub fn enable(&mut self) {
        self.switch(true, false, |_, _| true);
        self.times.switch(self.machine, true);
    }

    /// Pauses counting.
    pub fn disable(&mut self) {
        self.times.was_paused = true;
        self.cut_off();
    }

    /// Stops counting, because the run is about to be ended.
    pub(crate) fn cut_off(&mut self) {
        self.times.switch(self.machine, false);
        self.switch(false, false, |_, _| true);
    }

    /// Enables or disables the rows called `name`, and says whether there are any.
    pub fn switch_event(&mut self, name: &str, on: bool) -> bool {
        let layout = self.layout.clone();
        let is_named = |row: &pmu_plan::Row| row.name == name || *row.spec == *name;
        let is_chosen = |id: pmu_plan::EventId| is_named(&layout.plan[layout.row_of[id.0]]);
        self.times.was_paused |= !on;
        // Witnesses of the time on each core type start with any event, and stop only with all.
        self.switch(on, false, |_, counter| counter.purpose.event().map_or(on, is_chosen));
        layout.plan.rows().iter().any(is_named)
    }

    /// Ends a run. `exit` is how the command ended, if there was one.
    pub fn stop(&mut self, exit: Option<&Exit>) {
        if let (Some(id), Some(exit)) = (self.setup.target.command(), exit) {
            self.reaped(id, exit.usage);
        }
        self.finish_run();
    }

    /// Takes what the command, or an orphan of it, used. This process has just waited for it.
    pub(crate) fn reaped(&mut self, id: u32, usage: Usage) {
        if self.setup.target.command().is_some() {
            self.times.reaped(self.machine, id, usage);
            self.times.usage = Some(self.times.usage.map_or(usage, |known| known.plus(usage)));
        }
    }

    /// Ends a run whose processes have been [`reaped`](Self::reaped).
    pub(crate) fn finish_run(&mut self) {
        let is_whole = self.times.is_enabled() && !self.times.was_paused && self.setup.inherit;
        self.cut_off();
        let on_tasks =
            self.passes[self.pass].groups.iter().filter(|group| group.site.task.is_some());
        let enabled = on_tasks.map(|group| self.counters[group.members.start].raw.enabled).max();
        if let (Target::Command(id), Some(usage), Some(enabled), true) =
            (&self.setup.target, self.times.usage, enabled, is_whole)
        {
            self.exec_watches.check_usage(*id, usage, std::time::Duration::from_nanos(enabled));
        }
    }

    pub(crate) fn counts_children(&self) -> bool {
        self.setup.inherit && !self.layout.plan.rows().is_empty() && self.times.is_enabled()
    }

    /// Says that orphans of the command become children of this process.
    pub(crate) fn adopt_orphans(&mut self) {
        self.times.family.adopt_orphans();
    }

    /// Records that the counts of this run leave something out.
    pub(crate) fn fall_short(&mut self, shortfall: Shortfall) {
        self.shortfall = Some(shortfall);
        if self.setup.keep_incomplete || self.setup.aggregation == crate::Aggregation::Thread {
            self.add_caveat(Caveat::Incomplete(shortfall), None);
        }
    }

    /// What has been counted so far, to go [`back`](Self::go_back) to.
    pub(crate) fn checkpoint(&mut self) -> Checkpoint {
        self.peek();
        Checkpoint {
            marks: self.counters.iter().map(|counter| counter.marks.now).collect(),
            times: self.times.clone(),
        }
    }

    /// Ends the run as it was at `checkpoint`. No interval may have ended since.
    pub(crate) fn go_back(&mut self, checkpoint: Checkpoint) {
        self.cut_off();
        self.counters
            .iter_mut()
            .zip(checkpoint.marks)
            .for_each(|(counter, mark)| counter.marks.now = mark);
        self.times = checkpoint.times;
        self.times.freeze();
    }

    /// Counts one whole run of a command, and reads the counters.
    pub fn run(&mut self, command: Held) -> Result<Exit, Error> {
        self.start();
        let exit = command.release().wait()?;
        self.stop(Some(&exit));
        self.read();
        Ok(exit)
    }

    /// Reads every counter, and returns what was counted since the last read.
    pub fn read(&mut self) -> &Readings {
        self.times.read(self.machine);
        self.read_wanted();
        self.revive_evicted();
        self.counters.iter_mut().for_each(|counter| counter.marks.end_interval());
        self.sum(Window::Interval)
    }

    /// What was counted from the start of the run to the last [`read`](Self::read).
    ///
    /// If the plan has several passes, each of the others adds what its latest run counted.
    pub fn totals(&mut self) -> &Readings {
        self.sum(Window::Run);
        if self.passes.len() > 1 {
            self.merge_passes();
        }
        &self.readings
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.layout.names
    }

    /// Whether [`sample_times`](Self::sample_times) has anything to do.
    pub(crate) fn needs_sampling(&self) -> bool {
        self.times.follows_running_tasks()
    }

    /// Looks at the CPU times of tasks that are not this process's children, which vanish with them.
    pub(crate) fn sample_times(&mut self) {
        self.times.sample(self.machine, false);
    }
}
