//! The loop of one run, which sleeps until the next thing to do.
//!
//! Deadlines, the command's exit, orders and requests to cancel all end one `poll`, so a run needs no
//! thread and no signal handler.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::control::Order;
use super::orphans::Orphans;
use super::watch::{Watch, exit_of};
use super::{Control, Delay, Observer, Outcome, Timing};
use crate::command::{GRACE, send};
use crate::sys::is_ignored;
use crate::{
    Cancel, Caveat, Child, Counters, CpuChanges, Error, Exit, Held, Interrupt, Readings, Shortfall,
};

/// For how long a run goes on after its command, while processes that it started are still running.
const ORPHAN_PATIENCE: Duration = Duration::from_millis(500);
/// How often to look at what cannot be waited for. The kernel keeps CPU times no finer.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// A run that has started. Dropping it ends its command.
pub struct Run<'r, 'c, 'm> {
    counters: &'r mut Counters<'m>,
    timing: Timing,
    control: &'r mut Option<Control>,
    had_survivors: &'r mut bool,
    cancel: Option<&'c dyn Cancel>,
    child: Option<Child>,
    /// Readable once the child has exited.
    child_exit: Option<OwnedFd>,
    exit: Option<Exit>,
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

impl std::fmt::Debug for Run<'_, '_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("child", &self.child).finish_non_exhaustive()
    }
}

/// Whether `deadline` has come, in which case it is cleared.
fn is_due(deadline: &mut Option<Instant>, now: Instant) -> bool {
    deadline.take_if(|deadline| *deadline <= now).is_some()
}

impl<'r, 'c, 'm> Run<'r, 'c, 'm> {
    pub(super) fn new(
        counters: &'r mut Counters<'m>,
        timing: Timing,
        control: &'r mut Option<Control>,
        had_survivors: &'r mut bool,
        cancel: Option<&'c dyn Cancel>,
    ) -> Self {
        Self {
            counters,
            timing,
            control,
            had_survivors,
            cancel,
            child: None,
            child_exit: None,
            exit: None,
            orphans: None,
            failure: None,
            watch: None,
            cpu_changes: None,
            origin: Instant::now(),
            intervals_left: timing
                .interval
                .map_or(0, |_| timing.interval_count.unwrap_or(u64::MAX)),
            enable_at: None,
            tick_at: None,
            timeout_at: None,
            kill_at: None,
            interrupted: None,
            is_over: false,
        }
    }

    pub(super) fn begin(
        &mut self,
        command: Option<Held>,
        orphans: Option<Orphans>,
        observer: &mut dyn Observer,
    ) {
        if orphans.is_some() {
            self.counters.adopt_orphans();
        }
        self.orphans = orphans;
        match &command {
            Some(held) => self.child_exit = exit_of(held.id()),
            None => self.watch = Watch::new(self.counters.target()),
        }
        // Listening starts before counting does, so that no change falls in between.
        self.cpu_changes = self.counters.counts_cpus().then(CpuChanges::listen).flatten();
        match self.timing.delay {
            Delay::None => self.counters.start(),
            _ => observer.announce("Events disabled"),
        }
        match self.timing.delay {
            Delay::For(delay) => self.enable_at = Instant::now().checked_add(delay),
            _ => self.start_clock(),
        }
        self.child = command.map(Held::release);
    }

    /// Waits until there is something to do, but no longer than `at_most`, and does it. Returns whether
    /// the run goes on. Its end is timed by the step that notices it.
    ///
    /// # Errors
    /// If the command could not be executed, or [poll(2)](https://man7.org/linux/man-pages/man2/poll.2.html) fails.
    pub fn step(
        &mut self,
        at_most: Option<Duration>,
        observer: &mut dyn Observer,
    ) -> Result<bool, Error> {
        if self.is_over {
            return Ok(false);
        }
        let [cancelled, exited, ordered, _, cpus_changed] = self.sleep(at_most)?;
        if cpus_changed && self.cpu_changes.as_ref().is_some_and(CpuChanges::has_news) {
            self.counters.follow_cpus();
        }
        if cancelled || self.cancel.is_some_and(Cancel::has_backlog) {
            self.take_interrupts();
        }
        if cancelled || exited || self.child_exit.is_none() {
            self.reap()?;
        }
        if ordered {
            self.obey(observer);
        }
        if self.exit.is_none() {
            self.keep_deadlines(observer);
        }
        Ok(!self.is_over)
    }

    /// What has been counted since the start, or since the last interval if there are intervals.
    pub fn peek(&mut self) -> &Readings {
        self.counters.peek()
    }

    /// Runs to the end.
    ///
    /// # Errors
    /// As [`step`](Self::step).
    pub fn finish(mut self, observer: &mut dyn Observer) -> Result<Outcome<'r>, Error> {
        while self.step(None, observer)? {}
        let is_counted = self.exit.is_some()
            && self.counters.target().command().is_some()
            && self.counters.counts_children();
        if is_counted && self.kill_at.is_none() && !self.wait_for_orphans()? {
            *self.had_survivors = true;
        }
        self.counters.finish_run();
        if self.kill_at.is_some() {
            send(&self.adopt_orphans(), libc::SIGTERM);
        }
        match self.intervals_left > 0 {
            true => self.report_interval(observer),
            // A read after the last interval would add the moment since then to the totals.
            false if self.timing.interval.is_some() && self.exit.is_none() => {}
            false => drop(self.counters.read()),
        }
        let Self { counters, exit, interrupted, failure, .. } = self;
        Ok(Outcome {
            is_complete: counters.is_complete(),
            readings: counters.totals(),
            exit,
            interrupted,
            failure,
        })
    }

    /// Waits for the children that have exited. The run is over if the command is one of them.
    fn reap(&mut self) -> Result<(), Error> {
        let Some(child) = &mut self.child else { return Ok(()) };
        // A thread's own times can be seen only until then.
        if self.counters.needs_sampling() {
            self.counters.sample_times();
        }
        self.exit = child.try_wait()?;
        if let Some(exit) = self.exit {
            self.counters.reaped(child.id(), exit.usage);
            self.is_over = true;
        }
        self.reap_orphans();
        Ok(())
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
    fn wait_for_orphans(&mut self) -> Result<bool, Error> {
        let Some(cancel) = self.cancel.filter(|_| !self.remaining_orphans().is_empty()) else {
            return Ok(true);
        };
        let patience = if *self.had_survivors { Duration::ZERO } else { ORPHAN_PATIENCE };
        let (checkpoint, deadline) = (self.counters.checkpoint(), Instant::now() + patience);

        let mut is_patient = true;
        while is_patient && let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let timeout = Timespec::try_from(left).ok();
            let mut waits = [PollFd::from_borrowed_fd(cancel.as_fd(), PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waits, timeout.as_ref()))
                .map_err(Error::during("wait"))?;
            is_patient = !self.take_interrupts();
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

    /// Waits for the next deadline or event, and says which have come: a request to cancel, the exit of
    /// the command, orders, the exit of a target, and changes of CPUs.
    fn sleep(&self, at_most: Option<Duration>) -> Result<[bool; 5], Error> {
        let must_look = self.counters.needs_sampling()
            || self.child.is_some() && self.child_exit.is_none()
            || self.watch.as_ref().is_some_and(|watch| watch.fd().is_none());
        let deadlines = [self.enable_at, self.tick_at, self.timeout_at, self.kill_at];
        let left =
            deadlines.into_iter().flatten().map(|at| at.saturating_duration_since(Instant::now()));
        let backlog = self.cancel.is_some_and(Cancel::has_backlog).then_some(Duration::ZERO);
        let timeout =
            left.chain(at_most).chain(backlog).chain(must_look.then_some(LOOK_EVERY)).min();
        let sources = [
            self.cancel.map(AsFd::as_fd),
            self.child_exit.as_ref().map(AsFd::as_fd),
            self.control.as_ref().map(Control::fd),
            self.watch.as_ref().and_then(Watch::fd),
            self.cpu_changes.as_ref().map(AsFd::as_fd),
        ];
        let mut waits: Vec<_> =
            sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        match poll(&mut waits, timeout.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {
                let mut ready = waits.iter().map(|wait| !wait.revents().is_empty());
                Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
            }
            Err(errno) => Err(Error::during("wait")(errno)),
        }
    }

    fn keep_deadlines(&mut self, observer: &mut dyn Observer) {
        if self.counters.needs_sampling() {
            self.counters.sample_times();
        }
        let now = Instant::now();
        if is_due(&mut self.enable_at, now) {
            self.counters.enable();
            self.start_clock();
            observer.announce("Events enabled");
        }
        if let Some(interval) = self.timing.interval.filter(|_| is_due(&mut self.tick_at, now)) {
            self.report_interval(observer);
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
        self.is_over |=
            self.watch.as_mut().is_some_and(|watch| watch.all_gone(self.counters.machine()));
    }

    fn report_interval(&mut self, observer: &mut dyn Observer) {
        let time = self.origin.elapsed();
        self.intervals_left -= 1;
        if let Err(failure) = observer.interval(time, self.counters.read()) {
            self.failure = Some(failure);
            self.intervals_left = 0;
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

    /// Acts on the requests to cancel, and says whether there were any.
    fn take_interrupts(&mut self) -> bool {
        let mut had_any = false;
        while let Some(Interrupt { signal, from_terminal }) = self.cancel.and_then(Cancel::take) {
            had_any = true;
            self.interrupted = Some(signal);
            if !from_terminal || self.child.is_none() {
                // What this process was started ignoring, the command ignores too.
                self.end_command(if is_ignored(signal) { libc::SIGTERM } else { signal });
            }
        }
        had_any
    }

    fn obey(&mut self, observer: &mut dyn Observer) {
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
                    observer.announce(&message);
                }
                Order::Switch(true, None) => self.counters.enable(),
                Order::Switch(false, None) => self.counters.disable(),
                Order::ListEvents => {
                    self.counters.names().iter().for_each(|name| observer.announce(name))
                }
                Order::Nothing => {}
            }
            self.control.iter_mut().for_each(|control| control.acknowledge(self.cancel));
            if let Order::Switch(on, None) = order {
                observer.announce(if on { "Events enabled" } else { "Events disabled" });
                if self.intervals_left > 0 {
                    self.report_interval(observer);
                }
            }
        }
    }
}
