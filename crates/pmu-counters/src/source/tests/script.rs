//! A kernel that refuses, multiplexes and fails as a test tells it to.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard};

use pmu_events::Catalogs;
use pmu_plan::{Attr, Planner, Request};
use pmu_sysfs::{Machine, Snapshot};
use rustix::io::{Errno, Result};

use crate::sys::kernel::{Kernel, Open, Site, Start};
use crate::{Aggregation, Counters, Readings, Setup, Target};

/// Every event is enabled for this long between two reads, and counts as much if it always runs.
const TICK: u64 = 1000;

pub(super) struct Entry {
    fd: RawFd,
    attr: Attr,
    site: Site,
    /// The position of its group's leader.
    leader: usize,
    as_group: bool,
    is_enabled: bool,
    /// Its group was counting when it joined.
    pub(super) joined_late: bool,
    is_detached: bool,
    ticks: u64,
}

#[derive(Default)]
pub(super) struct State {
    /// Every counter that has been opened.
    pub(super) entries: Vec<Entry>,
    /// What every read fails with.
    pub(super) read_error: Option<Errno>,
    /// Pinned events read as nothing until they are enabled again.
    pub(super) is_evicted: bool,
    pub(super) offline: Option<u32>,
}

impl State {
    /// A closed counter's number is used again, so the latest is meant.
    fn position(&self, fd: BorrowedFd<'_>) -> usize {
        self.entries.iter().rposition(|entry| entry.fd == fd.as_raw_fd()).unwrap()
    }

    pub(super) fn unplug(&mut self, cpu: u32) {
        self.offline = Some(cpu);
        self.entries.iter_mut().for_each(|entry| entry.is_detached |= entry.site.cpu == Some(cpu));
    }
}

pub(super) struct Script {
    /// Refuses an open, given how many members its group has so far.
    pub(super) refuse: fn(&Open<'_>, usize) -> Option<Errno>,
    /// The part of the time that an event runs.
    pub(super) share: fn(&Attr, Site) -> f64,
    pub(super) state: Mutex<State>,
}

impl Default for Script {
    fn default() -> Self {
        Self { refuse: |_, _| None, share: |_, _| 1.0, state: Mutex::default() }
    }
}

impl Kernel for Script {
    fn open(&self, open: &Open<'_>) -> Result<OwnedFd> {
        let mut state = self.state();
        let leader = open.leader.map(|leader| state.position(leader));
        let members = state.entries.iter().filter(|entry| Some(entry.leader) == leader).count();
        (self.refuse)(open, members).map_or(Ok(()), Err)?;
        if open.site.cpu.is_some() && open.site.cpu == state.offline {
            return Err(Errno::NODEV);
        }
        let fd = OwnedFd::from(std::fs::File::open("/dev/null").unwrap());
        let entry = Entry {
            fd: fd.as_raw_fd(),
            attr: *open.attr,
            site: open.site,
            leader: leader.unwrap_or(state.entries.len()),
            as_group: open.read_as_group,
            is_enabled: open.start == Start::Now,
            joined_late: leader.is_some_and(|leader| state.entries[leader].is_enabled),
            is_detached: false,
            ticks: 0,
        };
        state.entries.push(entry);
        Ok(fd)
    }

    fn set_filter(&self, _: BorrowedFd<'_>, _: &CStr) -> Result<()> {
        Ok(())
    }

    fn switch(&self, counter: BorrowedFd<'_>, on: bool) -> Result<()> {
        let mut state = self.state();
        let position = state.position(counter);
        state.entries[position].is_enabled = on;
        state.is_evicted &= !on;
        Ok(())
    }

    fn read(&self, counter: BorrowedFd<'_>, words: &mut [u64]) -> Result<usize> {
        let mut state = self.state();
        let position = state.position(counter);
        let Entry { attr, site, as_group, is_detached, leader, .. } = state.entries[position];
        if state.is_evicted && attr.pinned {
            return Ok(0);
        }
        // As in Linux 5.10, a detached member that is read as a group gives its old leader's count.
        let read: Vec<usize> = match (as_group, is_detached) {
            (false, _) => vec![position],
            (true, true) => vec![leader],
            (true, false) => {
                (0..state.entries.len()).filter(|&at| state.entries[at].leader == leader).collect()
            }
        };
        read.iter().for_each(|&at| state.entries[at].ticks += u64::from(!is_detached));
        state.read_error.map_or(Ok(()), Err)?;
        let enabled = state.entries[position].ticks * TICK;
        let running = (enabled as f64 * (self.share)(&attr, site)).round() as u64;
        // Page faults are rarer than the rest, so that a mix-up shows.
        let is_faults = |at: usize| {
            (state.entries[at].attr.kind, state.entries[at].attr.code()) == (Attr::SOFTWARE, 2)
        };
        let values = read.iter().map(|&at| if is_faults(at) { running / 10 } else { running });
        let answer: Vec<u64> = match as_group {
            true => [read.len() as u64, enabled, running].into_iter().chain(values).collect(),
            false => values.chain([enabled, running]).collect(),
        };
        words[..answer.len()].copy_from_slice(&answer);
        Ok(answer.len())
    }
}

impl Script {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Starts counting on a snapshot, as a user without privileges at paranoid level 2.
    pub(super) fn with_counters<T>(
        &self,
        machine: &str,
        request: &Request,
        setup: Setup,
        work: impl FnOnce(&mut Counters<'_>) -> T,
    ) -> T {
        let root = tempfile::tempdir().unwrap();
        let text =
            std::fs::read_to_string(format!("../pmu-sysfs/tests/machines/{machine}.machine"))
                .unwrap();
        let text = text
            + "proc/sys/kernel/perf_event_paranoid\t2\nproc/sys/kernel/nmi_watchdog\t1\n\
               proc/self/status\tCapEff: 0\nproc/1/comm\tinit\n\
               proc/1/task/1/stat\t1 (init) S 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n";
        let snapshot: Snapshot = text.parse().unwrap();
        let machine: Machine =
            snapshot.expand(root.path()).unwrap().with_procfs(root.path().join("proc"));
        let plan = Planner::new(&machine, &Catalogs::builtin()).plan(request).unwrap();
        let mut counters = Counters::open_through(self, &machine, Arc::new(plan), setup).unwrap();
        counters.start();
        std::thread::sleep(std::time::Duration::from_micros(1));
        work(&mut counters)
    }

    pub(super) fn count(&self, machine: &str, request: &Request, setup: Setup) -> Readings {
        self.with_counters(machine, request, setup, |counters| counters.read().clone())
    }

    #[track_caller]
    pub(super) fn check(&self, machine: &str, events: &str, setup: Setup, expected: &[&str]) {
        assert_eq!(lines(&self.count(machine, &Request::events(events), setup)), expected);
    }
}

pub(super) fn lines(readings: &Readings) -> Vec<String> {
    let shown = readings
        .counts()
        .iter()
        .filter(|count| readings.plan()[count.row].visibility != pmu_plan::Visibility::Hidden);
    let line = |count: &crate::Count| {
        let value = count.value.map_or_else(
            |why| format!("{why:?}"),
            |value| format!("{value} {}%", count.percent_running()),
        );
        format!("{} {} {value}", readings.places()[count.place], readings.name(count.row))
            .trim()
            .to_owned()
    };
    shown.map(line).collect()
}

pub(super) fn on_task() -> Setup {
    Setup::new(Target::Command(std::process::id()))
}

pub(super) fn on_cpus(list: &str, aggregation: Aggregation) -> Setup {
    Setup { aggregation, affinity: false, ..Setup::new(Target::Cpus(Some(list.parse().unwrap()))) }
}
