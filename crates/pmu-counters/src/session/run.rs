//! The loop of one run, which sleeps until the next thing to do.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use pmu_sysfs::Machine;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::control::Order;
use super::orphans::Orphans;
use super::watch::Watch;
use super::{Control, Delay, Observer, Timing};
use crate::command::{GRACE, send};
use crate::sys::{Signal, is_ignored};
use crate::{Caveat, Child, Counters, CpuChanges, Error, Exit, Held, Shortfall, Signals, Target};

/// How often to look at what cannot be waited for. The kernel keeps CPU times no finer.
const LOOK_EVERY: Duration = Duration::from_millis(10);

pub(super) struct Run<'r, 'm> {
    machine: &'m Machine,
    counters: &'r mut Counters<'m>,
    timing: Timing,
    control: &'r mut Option<Control>,
    signals: &'r Signals,
    observer: &'r mut dyn Observer,
    child: Option<Child>,
    orphans: Option<Orphans>,
    failure: Option<std::io::Error>,
    watch: Option<Watch>,
    cpu_changes: Option<CpuChanges>,
    /// When counting started, or will.
    origin: Instant,
    intervals_left: u64,
    enable_at: Option<Instant>,
    tick_at: Option<Instant>,
    timeout_at: Option<Instant>,
    kill_at: Option<Instant>,
    interrupted: Option<i32>,
    is_over: bool,
}

pub(super) struct Ending {
    pub(super) exit: Option<Exit>,
    pub(super) interrupted: Option<i32>,
    pub(super) failure: Option<std::io::Error>,
    pub(super) has_survivors: bool,
}

/// Whether `deadline` has come, in which case it is cleared.
fn is_due(deadline: &mut Option<Instant>, now: Instant) -> bool {
    deadline.take_if(|deadline| *deadline <= now).is_some()
}

impl<'r, 'm> Run<'r, 'm> {
    pub(super) fn new(
        machine: &'m Machine,
        counters: &'r mut Counters<'m>,
        timing: Timing,
        control: &'r mut Option<Control>,
        signals: &'r Signals,
        observer: &'r mut dyn Observer,
    ) -> Self {
        let (child, watch, enable_at, tick_at, timeout_at, kill_at, interrupted, is_over) =
            Default::default();
        let (origin, intervals_left) = (
            Instant::now(),
            timing.interval.map_or(0, |_| timing.interval_count.unwrap_or(u64::MAX)),
        );
        Self {
            machine,
            counters,
            timing,
            control,
            signals,
            observer,
            child,
            watch,
            orphans: None,
            failure: None,
            cpu_changes: None,
            origin,
            intervals_left,
            enable_at,
            tick_at,
            timeout_at,
            kill_at,
            interrupted,
            is_over,
        }
    }

    /// Runs to the end, and leaves the counters read.
    pub(super) fn finish(
        mut self,
        command: Option<Held>,
        orphans: Option<Orphans>,
        patience: Duration,
        target: &Target,
    ) -> Result<Ending, Error> {
        if orphans.is_some() {
            self.counters.adopt_orphans();
        }
        self.orphans = orphans;
        self.watch = command.is_none().then(|| Watch::new(target)).flatten();
        // Listening starts before counting does, so that no change falls in between.
        self.cpu_changes = self.counters.counts_cpus().then(CpuChanges::listen).flatten();
        match self.timing.delay {
            Delay::None => self.counters.start(),
            _ => self.observer.announce("Events disabled"),
        }
        match self.timing.delay {
            Delay::For(delay) => self.enable_at = Instant::now().checked_add(delay),
            _ => self.start_clock(),
        }
        self.child = command.map(Held::release);
        let mut exit = None;
        while !self.is_over && exit.is_none() {
            let [signalled, ordered, _, cpus_changed] = self.sleep()?;
            if cpus_changed && self.cpu_changes.as_ref().is_some_and(CpuChanges::has_news) {
                self.counters.follow_cpus();
            }
            if signalled || self.signals.has_backlog() {
                while let Some(signal) = self.signals.take() {
                    self.interrupt(signal);
                }
                exit = self.reap()?;
            }
            if ordered {
                self.obey();
            }
            if exit.is_none() {
                self.keep_deadlines();
            }
        }
        let is_ended_by_us = self.kill_at.is_some();
        let is_counted =
            exit.is_some() && target.command().is_some() && self.counters.counts_children();
        let has_survivors = is_counted && !is_ended_by_us && !self.wait_for_orphans(patience)?;
        self.counters.finish_run();
        if self.kill_at.is_some() {
            send(&self.adopt_orphans(), libc::SIGTERM);
        }
        match self.intervals_left > 0 {
            true => self.report_interval(),
            // A read after the last interval would add the moment since then to the totals.
            false if self.timing.interval.is_some() && exit.is_none() => {}
            false => drop(self.counters.read()),
        }
        Ok(Ending {
            exit,
            interrupted: self.interrupted,
            failure: self.failure.take(),
            has_survivors,
        })
    }

    /// Waits for the children that have exited, and says how the command did if it is one of them.
    fn reap(&mut self) -> Result<Option<Exit>, Error> {
        let Some(child) = &mut self.child else { return Ok(None) };
        // A thread's own times can be seen only until then.
        if self.counters.needs_sampling() {
            self.counters.sample_times();
        }
        let exit = child.try_wait()?;
        exit.inspect(|exit| self.counters.reaped(child.id(), exit.usage));
        self.reap_orphans();
        Ok(exit)
    }

    fn reap_orphans(&mut self) {
        let (Some(orphans), Some(child)) = (&mut self.orphans, &self.child) else { return };
        while let Some((id, usage)) = orphans.reap(child.id()) {
            self.counters.reaped(id, usage);
        }
    }

    fn remaining_orphans(&self) -> Vec<u32> {
        let both = self.orphans.as_ref().zip(self.child.as_ref());
        both.map(|(orphans, child)| orphans.remaining(child.id())).unwrap_or_default()
    }

    /// Makes the orphans share the command's fate, and returns those that did not yet.
    fn adopt_orphans(&mut self) -> Vec<u32> {
        let orphans = self.remaining_orphans();
        let child = self.child.as_mut().filter(|_| !orphans.is_empty());
        child.map(|child| child.find_family(&orphans)).unwrap_or_default()
    }

    /// Counts on until the processes that the command left behind have exited, and says whether they
    /// did in time. If not, the counts are those at the command's exit.
    fn wait_for_orphans(&mut self, patience: Duration) -> Result<bool, Error> {
        if self.remaining_orphans().is_empty() {
            return Ok(true);
        }
        let (checkpoint, deadline) = (self.counters.checkpoint(), Instant::now() + patience);
        (self.enable_at, self.tick_at, self.timeout_at) = (None, None, None);
        let mut is_patient = true;
        while is_patient && let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let timeout = Timespec::try_from(left).ok();
            let mut waits = [PollFd::new(self.signals, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waits, timeout.as_ref()))
                .map_err(Error::during("wait"))?;
            while let Some(signal) = self.signals.take() {
                self.interrupt(signal);
                is_patient = false;
            }
            self.reap_orphans();
            if self.remaining_orphans().is_empty() {
                self.counters.add_caveat(Caveat::WaitedForOrphans, None);
                return Ok(true);
            }
        }
        self.counters.go_back(checkpoint);
        self.counters.fall_short(Shortfall::Survivors);
        Ok(false)
    }

    fn start_clock(&mut self) {
        self.origin = Instant::now();
        self.tick_at = self.timing.interval.and_then(|interval| self.origin.checked_add(interval));
        self.timeout_at = self.timing.timeout.and_then(|timeout| self.origin.checked_add(timeout));
    }

    /// Waits for the next deadline or event, and says which have come: signals, orders, the exit of a
    /// target, and changes of CPUs.
    fn sleep(&self) -> Result<[bool; 4], Error> {
        if self.signals.has_backlog() {
            return Ok([false; 4]);
        }
        let must_look = self.counters.needs_sampling()
            || self.watch.as_ref().is_some_and(|watch| watch.fd().is_none());
        let deadline = [self.enable_at, self.tick_at, self.timeout_at, self.kill_at]
            .into_iter()
            .flatten()
            .min();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left
            .into_iter()
            .chain(must_look.then_some(LOOK_EVERY))
            .min()
            .and_then(|left| Timespec::try_from(left).ok());
        let signals = self.signals.as_fd();
        let sources = [
            Some(signals),
            self.control.as_ref().map(Control::fd),
            self.watch.as_ref().and_then(Watch::fd),
            self.cpu_changes.as_ref().map(AsFd::as_fd),
        ];
        let mut waits =
            sources.map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(signals), PollFlags::IN));
        match poll(&mut waits, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(std::array::from_fn(|at| {
                sources[at].is_some() && !waits[at].revents().is_empty()
            })),
            Err(errno) => Err(Error::during("wait")(errno)),
        }
    }

    fn keep_deadlines(&mut self) {
        if self.counters.needs_sampling() {
            self.counters.sample_times();
        }
        let now = Instant::now();
        if is_due(&mut self.enable_at, now) {
            self.counters.enable();
            self.start_clock();
            self.observer.announce("Events enabled");
        }
        if let Some(interval) = self.timing.interval.filter(|_| is_due(&mut self.tick_at, now)) {
            self.report_interval();
            // Ticks keep to their grid. One that has been missed altogether is skipped.
            let ticks = self.origin.elapsed().as_nanos() / interval.as_nanos().max(1) + 1;
            let next = u64::try_from(ticks * interval.as_nanos()).ok().map(Duration::from_nanos);
            self.tick_at = next
                .and_then(|next| self.origin.checked_add(next))
                .filter(|_| self.intervals_left > 0);
        }
        if is_due(&mut self.timeout_at, now) {
            self.counters.cut_off();
            self.end_command(libc::SIGTERM);
        }
        if is_due(&mut self.kill_at, now) {
            self.end_command(libc::SIGKILL);
        }
        self.is_over |= self.watch.as_mut().is_some_and(|watch| watch.all_gone(self.machine));
    }

    fn report_interval(&mut self) {
        let time = self.origin.elapsed();
        self.intervals_left -= 1;
        if let Err(failure) = self.observer.interval(time, self.counters.read()) {
            (self.failure, self.intervals_left) = (Some(failure), 0);
            self.end_command(libc::SIGTERM);
        }
        self.is_over |= self.intervals_left == 0 && self.child.is_none();
    }

    fn end_command(&mut self, signal: i32) {
        self.adopt_orphans();
        match &mut self.child {
            Some(child) => child.signal(signal),
            None => self.is_over = true,
        }
        self.kill_at = self.kill_at.or(Some(Instant::now() + GRACE));
    }

    fn interrupt(&mut self, signal: Signal) {
        self.interrupted = Some(signal.number);
        match () {
            // The command has had the same key press, and may take its time or carry on.
            () if signal.from_terminal && self.child.is_some() => {}
            // What this process was started ignoring, the command ignores too.
            () if is_ignored(signal.number) => self.end_command(libc::SIGTERM),
            () => self.end_command(signal.number),
        }
    }

    fn obey(&mut self) {
        let Some(orders) = self.control.as_mut().and_then(Control::receive) else {
            *self.control = None;
            return;
        };
        for order in orders {
            match &order {
                Order::Switch(on, Some(event)) => {
                    let message = match (self.counters.switch_event(event, *on), on) {
                        (false, _) => format!("There is no event {event}"),
                        (true, true) => format!("Event {event} enabled"),
                        (true, false) => format!("Event {event} disabled"),
                    };
                    self.observer.announce(&message);
                }
                Order::Switch(true, None) => self.counters.enable(),
                Order::Switch(false, None) => self.counters.disable(),
                Order::ListEvents => {
                    self.counters.names().iter().for_each(|name| self.observer.announce(name))
                }
                Order::Nothing => {}
            }
            self.control.iter_mut().for_each(|control| control.acknowledge(self.signals));
            if let Order::Switch(on, None) = order {
                self.observer.announce(if on { "Events enabled" } else { "Events disabled" });
                if self.intervals_left > 0 {
                    self.report_interval();
                }
            }
        }
    }
}
