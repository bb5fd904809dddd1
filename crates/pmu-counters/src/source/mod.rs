//! The source of frames that reads perf events and the clocks.
//!
//! [`Counters`] owns the descriptors, keeps what each has counted in the current interval and run,
//! and follows what the kernel does to them: evictions, CPUs that go offline, and dropped counters.

pub(crate) mod attribution;
mod counter;
mod dropped;
mod family;
mod frame;
mod hotplug;
mod opener;
mod passes;
mod residency;
mod spans;
mod starvation;
#[cfg(test)]
mod tests;
mod times;

use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use pmu_plan::{EventId, Plan};
use pmu_readings::Frame;
use pmu_sysfs::Machine;

use self::attribution::{Attribution, Method};
use self::counter::{Counter, Mark, Purpose, read_group};
use self::dropped::ExecWatches;
pub use self::hotplug::CpuChanges;
use self::hotplug::Hotplug;
use self::passes::Pass;
use self::times::Times;
use crate::open::affinity::Pin;
use crate::open::dynamic::DynamicEvents;
use crate::open::negotiate::Fallback;
use crate::sys::kernel::{Kernel, Sample, Site, Start};
use crate::sys::perf::Linux;
use crate::{
    Aggregation, Caveat, Error, Exit, Held, Missing, Readings, Setup, Shortfall, Target, Usage,
};
use pmu_readings::Layout;

/// A value that grows from zero in each run, as it is now, and as it was at the bounds of the windows.
#[derive(Clone, Copy, Debug, Default)]
struct Marks<T> {
    now: T,
    last_read: T,
    read_before: T,
}

/// The stretch of time that readings cover. It ends at the last read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Window {
    Interval,
    Run,
    /// The exception: the interval that the next read will end, so far.
    Open,
}

impl<T: Copy + Default> Marks<T> {
    fn end_interval(&mut self) {
        self.read_before = self.last_read;
        self.last_read = self.now;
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
    /// It takes no hardware counter, and so is never multiplexed.
    is_software: bool,
    /// The member whose count stands for the times in the group's samples, if one does.
    clock: Option<usize>,
    /// Its CPU has gone offline, so the kernel no longer counts it.
    is_detached: bool,
}

impl OpenGroup {
    fn is_sampled(&self, counters: &[Counter]) -> bool {
        counters[self.members.end - 1].purpose.is_sampler()
    }
}

pub(crate) struct Checkpoint {
    marks: Vec<Mark>,
    times: Times,
    tasks: Option<attribution::Saved>,
}

/// The counters of a plan, open on a target. They count nothing until they are started.
pub struct Counters<'m> {
    machine: &'m Machine,
    kernel: &'m dyn Kernel,
    setup: Setup,
    method: Method,
    /// Splits what the counters count among tasks or cgroups, if the method does that.
    attribution: Option<Attribution>,
    plan: Arc<Plan>,
    layout: Arc<Layout>,
    cgroups: opener::Cgroups,
    descriptor_ceiling: u64,
    passes: Vec<Pass>,
    pass: usize,
    /// The counters of the current pass.
    counters: Vec<Counter>,
    /// By event.
    fallbacks: Vec<Fallback>,
    /// Where events can have no value, and why.
    refusals: Vec<(EventId, Site, Missing)>,
    times: Times,
    hotplug: Hotplug,
    exec_watches: ExecWatches,
    /// What the counts of this run leave out.
    shortfall: Option<Shortfall>,
    is_target_gone: bool,
    /// Counts of the latest frame whose causes are still to be found.
    starved: Vec<EventId>,
    idle_places: Vec<usize>,
    /// What was last read.
    frame: Frame,
    /// By pass, what its latest run counted. Only a plan with several keeps them.
    by_pass: Vec<Option<Readings>>,
    words: Vec<u64>,
    readings: Readings,
    /// Last, since a probe can be removed only when its counters have been closed.
    probes: DynamicEvents,
}

impl std::fmt::Debug for Counters<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Counters")
            .field("rows", &self.names())
            .field("setup", &self.setup)
            .finish_non_exhaustive()
    }
}

impl<'m> Counters<'m> {
    /// Opens every event of `plan` wherever `setup` needs it.
    ///
    /// An event that the kernel refuses is no error: its counts say why they are missing.
    /// See [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html).
    ///
    /// # Errors
    /// If nothing of the target exists, the setup does not fit the plan, a filter is refused, or counts
    /// are to be split among tasks or cgroups and cannot be.
    pub fn open(machine: &'m Machine, plan: Arc<Plan>, setup: Setup) -> Result<Self, Error> {
        setup.check(&plan)?;
        let mut probes = DynamicEvents::of_plan(machine, &plan);
        let method = match setup.aggregation {
            Aggregation::Function => Method::for_calls(machine, &plan, &setup, &mut probes)?,
            _ => Method::choose(machine, &plan, &setup)?,
        };
        probes.prepare(machine, &plan, &setup)?;
        let open = |method| {
            opener::open(&Linux, machine, plan.clone(), setup.clone(), method, &probes.ids)
        };
        let mut counters = match open(method) {
            Err(Error::CannotSplit(why)) if setup.aggregation == Aggregation::Function => {
                Err(Error::CannotFollowCalls(why))
            }
            Err(Error::CannotSplit(_)) if setup.can_count_each_thread() => open(Method::Counters),
            opened => opened,
        }?;
        if setup.aggregation == Aggregation::Function {
            counters.calibrate(&probes.ids)?;
        }
        if setup.functions.iter().any(|function| function.is_partly_inlined) {
            counters.add_caveat(Caveat::InlinedCalls, None);
        }
        probes.unlock();
        counters.probes = probes;
        Ok(counters)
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
    fn switch(&mut self, on: bool, is_fresh: bool, chosen: impl Fn(&Counter) -> bool) {
        if on {
            self.check_cpus();
        }
        if !self.switch_attribution(on, &chosen) {
            return;
        }
        self.for_each_group(|kernel, group, members, words| {
            let changes = |member: &Counter| member.is_wanted != on && chosen(member);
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
            for member in members.iter_mut().filter(|member| chosen(member)) {
                // Without a read now, there is no telling what was counted on which side.
                if let Err(why) = member.latest() {
                    member.lose(why);
                }
                member.is_wanted = on;
            }
        });
    }

    /// Reads the groups that are counting.
    fn read_groups(&mut self) {
        self.for_each_group(|kernel, group, members, words| {
            if !group.is_detached && members.iter().any(|member| member.is_wanted) {
                read_group(kernel, members, group.read_as_group, words);
            }
        });
    }

    /// Reads them, and takes note of what the kernel has done to them.
    fn read_wanted(&mut self) {
        self.read_groups();
        self.settle();
        self.check_cpus();
        self.exec_watches.look();
    }

    /// Gives pinned groups that have lost their counters another chance, which the kernel does not.
    /// `latest` gives what the counter at a position last read as.
    #[inline]
    pub(crate) fn revive_evicted(&self, latest: impl Fn(usize) -> Result<Sample, Missing>) {
        for group in &self.passes[self.pass].groups {
            let leader = &self.counters[group.members.start];
            if matches!(latest(group.members.start), Err(Missing::Evicted)) {
                // If this fails, the next read says so again.
                let _ = self.kernel.switch(leader.fd.as_fd(), true);
            }
        }
    }

    /// Starts a run. A command must still be held.
    pub fn start(&mut self) {
        self.switch(true, true, |_| true);
        self.times.switch(self.machine, true);
    }

    /// Starts or resumes counting.
    pub fn enable(&mut self) {
        self.switch(true, false, |_| true);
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
        self.switch(false, false, |_| true);
    }

    /// Enables or disables the rows called `name`, and says whether there are any.
    pub(crate) fn switch_event(&mut self, name: &str, on: bool) -> bool {
        let (layout, plan) = (self.layout.clone(), self.plan.clone());
        let is_named = |row: &pmu_plan::Row| row.name == name || *row.spec == *name;
        let is_chosen = |id: EventId| is_named(&plan[layout.row_of(id)]);
        self.times.was_paused |= !on;
        // The events that measure the time on each core type must run whenever any other does.
        self.switch(on, false, |counter| counter.purpose.event().map_or(on, is_chosen));
        plan.rows().iter().any(is_named)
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
        let is_whole = self.times.is_enabled()
            && !self.times.was_paused
            && self.setup.inherit
            && !self.setup.is_delayed;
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
        self.setup.inherit && !self.plan.rows().is_empty() && self.times.is_enabled()
    }

    /// Says that orphans of the command become children of this process.
    pub(crate) fn adopt_orphans(&mut self) {
        self.times.family.adopt_orphans();
    }

    /// Records that the counts of this run leave something out.
    pub(crate) fn fall_short(&mut self, shortfall: Shortfall) {
        self.shortfall = Some(shortfall);
        if self.setup.keep_incomplete
            || self.setup.aggregation == Aggregation::Thread && self.attribution.is_none()
        {
            self.add_caveat(Caveat::Incomplete(shortfall), None);
        }
    }

    /// What has been counted so far, to go [`back`](Self::go_back) to.
    pub(crate) fn checkpoint(&mut self) -> Checkpoint {
        self.peek();
        Checkpoint {
            marks: self.counters.iter().map(|counter| counter.marks.now).collect(),
            times: self.times.clone(),
            tasks: self.attribution.as_ref().map(Attribution::save),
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
        if let Some((attribution, saved)) = self.attribution.as_ref().zip(checkpoint.tasks) {
            attribution.restore(saved);
        }
    }

    /// Counts one whole run of a command, and reads the counters.
    ///
    /// # Errors
    /// If the command cannot be executed.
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
        self.revive_evicted(|position| self.counters[position].latest());
        self.counters.iter_mut().for_each(|counter| counter.marks.end_interval());
        self.readings_of(Window::Interval)
    }

    /// Reads every counter, and returns what was counted since the last [`read`](Self::read). The
    /// interval goes on, so the next `read` returns the same as if this had not been called.
    pub fn peek(&mut self) -> &Readings {
        self.times.tick();
        self.times.sample(self.machine, true);
        self.read_wanted();
        self.readings_of(Window::Open)
    }

    /// The raw values behind the readings that were last returned, for the current pass.
    pub fn frame(&self) -> &Frame {
        self.attribution.as_ref().map_or(&self.frame, |attribution| &attribution.frame)
    }

    /// What was counted from the start of the run to the last [`read`](Self::read).
    ///
    /// If the plan has several passes, each of the others adds what its latest run counted.
    pub fn totals(&mut self) -> &Readings {
        self.readings_of(Window::Run);
        if self.passes.len() > 1 {
            let latest =
                self.attribution.as_mut().map_or(&mut self.readings, |own| &mut own.readings);
            self.by_pass[self.pass] = Some(latest.clone());
            latest.merge_passes(&self.by_pass);
        }
        self.latest()
    }

    pub(crate) fn machine(&self) -> &'m Machine {
        self.machine
    }

    pub(crate) fn target(&self) -> &Target {
        &self.setup.target
    }

    pub(crate) fn names(&self) -> &[String] {
        self.layout.names()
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
