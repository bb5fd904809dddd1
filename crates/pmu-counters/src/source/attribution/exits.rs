//! Splitting a command's counts without privileges, by what each of its tasks reports when it exits.
//!
//! Each group has a last member that writes the report. The kernel does that on whichever CPU the task
//! is on, and keeps only the reports of one event from colliding, so each group has a ring to itself. The
//! command's first thread reports nothing, and has what the others leave of the total.

use std::ops::Range;
use std::os::fd::AsFd;

use pmu_plan::Attr;
use pmu_readings::{Remainder, Sample};
use pmu_sysfs::Machine;
use rustix::io::Result;

use super::accounts::{Name, Owner, Row};
use super::switches::wanted;
use super::tasks::Tasks;
use crate::open::negotiate::{Where, open_counter};
use crate::ring::feeds::Feeds;
use crate::ring::pump::{Consumer, Pump};
use crate::ring::record::{GroupCounts, Record, Task};
use crate::source::{Counter, OpenGroup, Window};
use crate::sys::kernel::{Site, Start, Writes};
use crate::sys::perf::Linux;
use crate::sys::ring::Ring;
use crate::sys::this::thread_id;

/// The rings of one CPU stay within what the kernel lets any user lock for it. Each holds the records of
/// several hundred processes.
const REPORT_RINGS: usize = 256 << 10;
const TASK_RING: usize = 128 << 10;

fn ring_for_reports(site: Site, bytes: usize) -> Result<Ring> {
    Feeds::ring(bytes, |wake_after| {
        let writes = Writes::Ring { wake_after, tasks: false, cgroups: false };
        open_counter(
            &Linux,
            &Attr::USER_DUMMY,
            Where::alone(site, Start::WhenEnabled, writes),
            None,
        )
    })
}

/// Whether this kernel writes the reports. Some take the request and then write none, so it is tried.
pub(super) fn are_reported(machine: &Machine) -> bool {
    let trial = || {
        let site = Site { cpu: machine.online_cpus().ok()?.first(), task: Some(thread_id()) };
        let at = Where { inherit: true, ..Where::alone(site, Start::Now, Writes::CountsAtExit) };
        let event = open_counter(&Linux, &Attr::USER_DUMMY, at, None).ok()?;
        let mut ring = ring_for_reports(site, 0).ok()?;
        Linux::redirect(event.as_fd(), ring.as_fd()).ok()?;
        let child = crate::sys::with_all_blocked(|_| std::thread::Builder::new().spawn(thread_id));
        let (child, mut words) = (child.ok()?.join().ok()?, Vec::new());
        // A thread can be joined a moment before it has finished exiting.
        while machine.thread_status(child).is_some() && words.is_empty() {
            ring.take(&mut words);
        }
        ring.take(&mut words);
        Some(matches!(Record::first(&words), Record::Read { .. }))
    };
    trial() == Some(true)
}

/// One group on one CPU.
#[derive(Clone)]
struct Reporter {
    /// The positions of its counters.
    members: Range<usize>,
    /// By member, the event that it counts.
    events: Vec<Option<usize>>,
    /// If it is its CPU's group that is never multiplexed, all the events on that CPU.
    timeline: Option<Vec<usize>>,
    /// How many reports there have been, and their sums.
    tasks: u64,
    running: u64,
    values: Vec<u64>,
}

impl Reporter {
    /// A group's enabled time is that of its task on any CPU, which says nothing of multiplexing.
    fn credit(&self, counts: &mut [Sample], running: u64, values: &[u64]) {
        for (event, &value) in self.events.iter().zip(values) {
            if let Some(event) = *event {
                counts[event].add(Sample { value, enabled: 0, running });
            }
        }
        let Some(events) = &self.timeline else { return };
        for event in events.iter().copied().chain([counts.len() - 1]) {
            counts[event].add(Sample { value: 0, enabled: running, running: 0 });
        }
    }
}

#[derive(Clone)]
pub(super) struct Reports {
    pub(super) tasks: Tasks,
    command: u32,
    /// By ring. The rings of the CPUs come after these.
    reporters: Vec<Reporter>,
    forks: u64,
    exits: u64,
    pub(super) has_lost: bool,
    /// Later records are of no interest.
    pub(super) is_closed: bool,
}

impl Reports {
    fn take(&mut self, ring: usize, record: Record<'_>) {
        match record {
            _ if self.is_closed => {}
            Record::Read { task, counts } => {
                let (Some(reporter), Some((counts, _))) =
                    (self.reporters.get_mut(ring), GroupCounts::split(counts))
                else {
                    return;
                };
                if counts.values.len() != reporter.values.len() {
                    return;
                }
                reporter.tasks += 1;
                reporter.running = reporter.running.saturating_add(counts.running);
                reporter
                    .values
                    .iter_mut()
                    .zip(counts.values)
                    .for_each(|(sum, value)| *sum = sum.saturating_add(*value));
                let unknown = Owner::Other { kind: Remainder::Unknown, cpu: None };
                let account = self
                    .tasks
                    .account(task.tid)
                    .unwrap_or_else(|| self.tasks.accounts.shared(unknown));
                reporter.credit(self.tasks.accounts.counts(account), counts.running, counts.values);
            }
            Record::Fork { task, parent } => {
                self.tasks.fork(task, parent.tid);
                self.forks += u64::from(self.tasks.account(task.tid).is_some());
            }
            // The first thread is kept to the end, for its share.
            Record::Exit { task, .. } if task.tid == self.command => {}
            Record::Exit { task, .. } => {
                self.exits += 1;
                self.tasks.exit(task.tid);
            }
            Record::Name { task, name, is_exec, .. } => {
                self.tasks.rename(task, Name::new(name), is_exec)
            }
            Record::Lost { .. } => self.has_lost = true,
            _ => {}
        }
    }

    /// The rows of the run so far, given the counters' totals.
    pub(super) fn rows(&mut self, counters: &[Counter], window: Window) -> Vec<Row> {
        // The last reports may have been lost with no later one to say so.
        let is_short = |reporter: &Reporter| {
            reporter.tasks < self.exits && !self.is_closed || reporter.tasks > self.forks
        };
        self.has_lost |= window == Window::Run && self.reporters.iter().any(is_short);
        let mut accounts = self.tasks.accounts.clone();
        let other = |kind| Owner::Other { kind, cpu: None };
        let heir = match self.tasks.account(self.command) {
            _ if self.has_lost => accounts.shared(other(Remainder::Lost)),
            Some(first) if self.reporters.iter().all(|reporter| reporter.tasks == self.forks) => {
                first
            }
            _ => accounts.shared(other(Remainder::Unknown)),
        };
        for reporter in &self.reporters {
            let totals: Vec<_> = counters[reporter.members.clone()]
                .iter()
                .map(|member| member.over(window).unwrap_or_default())
                .collect();
            let left: Vec<_> = totals
                .iter()
                .zip(&reporter.values)
                .map(|(total, reported)| total.value.saturating_sub(*reported))
                .collect();
            reporter.credit(
                accounts.counts(heir),
                totals[0].running.saturating_sub(reporter.running),
                &left,
            );
        }
        accounts.rows(Window::Open)
    }
}

pub(super) struct Reader {
    feeds: Feeds,
    pub(super) reports: Reports,
}

impl Consumer for Reader {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn drain(&mut self) {
        self.feeds.drain(|ring, record| self.reports.take(ring, record));
    }
}

/// Starts following the held `command`, on which `groups` have just been opened.
pub(super) fn follow(
    machine: &Machine,
    mut tasks: Tasks,
    command: u32,
    inherit: bool,
    groups: &[OpenGroup],
    counters: &[Counter],
) -> std::io::Result<Pump<Reader>> {
    let (mut feeds, mut reporters) = (Feeds::new()?, Vec::new());
    let groups: Vec<_> = groups.iter().filter(|group| group.is_sampled(counters)).collect();
    for same_cpu in groups.chunk_by(|a, b| a.site.cpu == b.site.cpu) {
        let events_of = |group: &OpenGroup| wanted(&counters[group.members.clone()], |_| true);
        let mut timeline =
            Some(same_cpu.iter().flat_map(|group| events_of(group)).flatten().collect());
        for group in same_cpu {
            let ring = ring_for_reports(
                Site { task: Some(command), ..group.site },
                1 << (REPORT_RINGS / same_cpu.len()).max(1).ilog2(),
            )?;
            Linux::redirect(counters[group.members.end - 1].fd.as_fd(), ring.as_fd())?;
            feeds.put(None, ring)?;
            reporters.push(Reporter {
                members: group.members.clone(),
                events: events_of(group),
                timeline: timeline.take_if(|_| group.is_software),
                tasks: 0,
                running: 0,
                values: vec![0; group.members.len()],
            });
        }
    }
    for cpu in machine.online_cpus().map_err(std::io::Error::other)?.iter() {
        let ring = Feeds::ring(TASK_RING, |wake_after| {
            let site = Site { cpu: Some(cpu), task: Some(command) };
            let at = Where::alone(
                site,
                Start::Now,
                Writes::Ring { wake_after, tasks: true, cgroups: false },
            );
            open_counter(&Linux, &Attr::USER_DUMMY, Where { inherit, ..at }, None)
        });
        feeds.put(None, ring?)?;
    }
    tasks.add(Task { pid: command, tid: command }, Task::IDLE, Name::UNKNOWN, false);
    let reports = Reports {
        tasks,
        command,
        reporters,
        forks: 0,
        exits: 0,
        has_lost: false,
        is_closed: false,
    };
    Pump::start(Reader { feeds, reports })
}
