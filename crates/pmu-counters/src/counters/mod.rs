//! A plan's counters, open on a target.

mod open;
mod passes;
mod residency;
mod sum;
#[cfg(test)]
mod tests;
mod times;

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use pmu_plan::{EventId, Plan};
use pmu_sysfs::Machine;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use self::passes::Pass;
use self::residency::Witness;
use self::times::Times;
use crate::affinity::Pin;
use crate::kernel::{Kernel, Sample, Site, Start};
use crate::layout::Layout;
use crate::negotiate::Fallback;
use crate::sys::perf::Linux;
use crate::{Error, Exit, Held, Missing, Readings, Setup};

/// A child's copy of a group differs from the group only while it forks or exits.
const GROUP_READ_TRIES: usize = 1000;

/// A growing value as it is now, and as it was at the bounds of the windows.
#[derive(Clone, Copy, Debug, Default)]
struct Marks<T> {
    now: T,
    last_read: T,
    read_before: T,
    run_start: T,
}

/// The stretch of time that readings cover. It ends at the last read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    Interval,
    Run,
}

impl<T: Copy> Marks<T> {
    fn end_interval(&mut self) {
        (self.read_before, self.last_read) = (self.last_read, self.now);
    }

    fn bounds(&self, window: Window) -> (T, T) {
        (if window == Window::Run { self.run_start } else { self.read_before }, self.last_read)
    }
}

/// What a counter is for.
#[derive(Clone, Copy)]
enum Purpose {
    Count {
        event: EventId,
        cell: usize,
        is_level: bool,
    },
    /// It keeps its place in a group at a site where another counter already counts the same.
    Passenger(EventId),
    Witness(Witness),
}

impl Purpose {
    fn event(self) -> Option<EventId> {
        match self {
            Self::Count { event, .. } | Self::Passenger(event) => Some(event),
            Self::Witness(_) => None,
        }
    }
}

struct Counter {
    fd: OwnedFd,
    purpose: Purpose,
    marks: Marks<Sample>,
    lost: Option<Missing>,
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

struct OpenGroup {
    /// Positions in `Counters::counters`, leader first.
    members: Range<usize>,
    site: Site,
    start: Start,
    read_as_group: bool,
    absence: Absence,
}

/// The counters of a plan, open on a target. They start disabled, unless the target is a command.
pub struct Counters<'m> {
    machine: &'m Machine,
    kernel: &'m dyn Kernel,
    setup: Setup,
    layout: Arc<Layout>,
    cgroups: FxHashMap<Arc<str>, OwnedFd>,
    passes: Vec<Pass>,
    pass: usize,
    /// The counters of the current pass.
    counters: Vec<Counter>,
    /// By event.
    fallbacks: Vec<Fallback>,
    /// By cell: why it can have no value.
    refusals: Vec<Option<Missing>>,
    times: Times,
    watchdog: std::cell::OnceCell<bool>,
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

    fn switch(&mut self, on: bool, chosen: impl Fn(&OpenGroup) -> bool) {
        self.for_each_group(|kernel, group, members, _| {
            if chosen(group)
                && let Err(errno) = kernel.switch(members[0].fd.as_fd(), on)
            {
                members
                    .iter_mut()
                    .for_each(|member| member.lost = Some(Missing::Os(errno.raw_os_error())));
            }
        });
    }

    /// Starts a run. Counters on a [`Target::Command`] wait for its `exec`; the others start now.
    pub fn start(&mut self) {
        self.switch(true, |group| group.start == Start::WhenEnabled);
        self.times.switch(self.machine, true);
    }

    /// Starts or resumes counting.
    pub fn enable(&mut self) {
        self.switch(true, |_| true);
        self.times.switch(self.machine, true);
    }

    /// Pauses counting.
    pub fn disable(&mut self) {
        self.times.switch(self.machine, false);
        self.switch(false, |_| true);
    }

    /// Enables or disables the rows called `name`, and says whether there are any.
    pub fn switch_event(&mut self, name: &str, on: bool) -> bool {
        let (layout, mut found) = (&self.layout, false);
        for counter in &self.counters {
            let Purpose::Count { event, .. } = counter.purpose else { continue };
            let row = &layout.plan[layout.row_of[event.0]];
            if row.name == name || *row.spec == *name {
                found |= self.kernel.switch(counter.fd.as_fd(), on).is_ok();
            }
        }
        found
    }

    /// Ends a run. `exit` is how the command ended, if there was one.
    pub fn stop(&mut self, exit: Option<&Exit>) {
        let has_exited = self.setup.target.command().and(exit);
        self.times.stop(self.machine, has_exited.map(|exit| exit.usage));
        // Counters on a command stop by themselves when it exits.
        self.switch(false, |group| has_exited.is_none() || group.site.task.is_none());
    }

    /// Counts one whole run of a command, and reads the counters.
    pub fn run(&mut self, command: Held) -> Result<Exit, Error> {
        self.start();
        let exit = command.release().wait()?;
        self.stop(Some(&exit));
        self.read();
        Ok(exit)
    }

    /// Reads every counter, and returns what was counted since the last read. It allocates nothing.
    pub fn read(&mut self) -> &Readings {
        self.times.read(self.machine);
        self.for_each_group(|kernel, group, members, words| {
            let mut done = 0;
            while done < members.len() {
                // A group that has been broken up, as when its CPU goes offline, reads one member at a time.
                done += read_members(kernel, &mut members[done..], group.read_as_group, words);
            }
            members.iter_mut().for_each(|member| member.marks.end_interval());
        });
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
        self.times.sample(self.machine);
    }
}

/// Reads the first of `members`, and returns how many of them that gave values for.
fn read_members(
    kernel: &dyn Kernel,
    members: &mut [Counter],
    as_group: bool,
    words: &mut [u64],
) -> usize {
    let mut attempts = (0..GROUP_READ_TRIES).map(|attempt| {
        if attempt > 0 {
            std::thread::yield_now();
        }
        kernel.read(members[0].fd.as_fd(), words)
    });
    let result = attempts.find(|result| *result != Err(Errno::CHILD)).unwrap_or(Err(Errno::CHILD));
    let (enabled, running, values) = match result.map(|count| &words[..count]) {
        Ok([_, enabled, running, values @ ..])
            if as_group && (1..=members.len()).contains(&values.len()) =>
        {
            (enabled, running, values)
        }
        Ok([value, enabled, running]) if !as_group => {
            (enabled, running, std::slice::from_ref(value))
        }
        failed => {
            let why =
                failed.map_or_else(|errno| Missing::Os(errno.raw_os_error()), |_| Missing::Evicted);
            let affected = if as_group { members.len() } else { 1 };
            members[..affected].iter_mut().for_each(|member| member.lost = Some(why));
            return affected;
        }
    };
    for (member, &value) in members.iter_mut().zip(values) {
        member.marks.now = Sample { value, enabled: *enabled, running: *running };
    }
    values.len()
}
