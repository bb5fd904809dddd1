//! Signals as a descriptor, and the signal state that commands must get back.
//!
//! Contract: every `sigset_t` and `sigaction` is initialised before it is read, and no handler is
//! ever installed.

use std::collections::VecDeque;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ, c_int, sigset_t};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;

use super::checked;
use crate::{Cancel, Error, Interrupt};

/// For how long a reader may keep this process waiting once it has been asked to stop.
const PATIENCE: Duration = Duration::from_secs(1);

/// The mask that this process started with, and whether it ignored `SIGCHLD`.
static ORIGINAL: OnceLock<(sigset_t, bool)> = OnceLock::new();

/// Holds back `SIGINT`, `SIGTERM` and `SIGHUP`, so that a measurement can end in good order.
///
/// Create it on the main thread before starting others. The signals are let through again
/// when it is dropped. Commands start with the original mask and dispositions.
#[derive(Debug)]
pub struct Signals {
    fd: OwnedFd,
    adopts_orphans: bool,
    state: Mutex<State>,
    /// The mask from before, and whether `SIGCHLD` was ignored.
    before: (Mask, bool),
}

struct Mask(sigset_t);

impl std::fmt::Debug for Mask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Mask")
    }
}

#[derive(Debug, Default)]
struct State {
    /// Signals that came during a write, and have not been taken yet.
    backlog: VecDeque<Interrupt>,
    /// The first that a program sent to stop this one, and when.
    stop: Option<(c_int, Instant)>,
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: all zeroes is a valid `sigset_t`, and the calls only write to it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&raw mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

fn disposition(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action.sa_sigaction
    }
}

pub(crate) fn is_ignored(signal: c_int) -> bool {
    disposition(signal) == libc::SIG_IGN
}

fn set_ignored(signal: c_int, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Returns the mask that there was before.
fn change_mask(how: c_int, mask: &sigset_t) -> sigset_t {
    let mut before = set_of([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(how, mask, &raw mut before) };
    before
}

/// The signals that a program can handle. The C library keeps those in between for itself.
fn all_signals() -> impl Iterator<Item = c_int> {
    (1..=libc::SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// Calls `work` with the thread's usual mask, while no signal can arrive.
pub(crate) fn with_all_blocked<T>(work: impl FnOnce(sigset_t) -> T) -> T {
    let usual = change_mask(libc::SIG_BLOCK, &set_of(all_signals()));
    let result = work(usual);
    change_mask(libc::SIG_SETMASK, &usual);
    result
}

/// For a new child: does now what `exec` would do to the handlers that it inherited.
pub(super) fn forget_handlers(default_sigpipe: bool) {
    for signal in all_signals() {
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&disposition(signal))
            || default_sigpipe && signal == SIGPIPE
        {
            set_ignored(signal, false);
        }
    }
}

/// For a new child: the state from before [`Signals::catch`], or else the mask `usual`.
pub(super) fn restore(usual: &sigset_t) {
    if ORIGINAL.get().is_some_and(|&(_, ignored_children)| ignored_children) {
        set_ignored(SIGCHLD, true);
    }
    change_mask(libc::SIG_SETMASK, ORIGINAL.get().map_or(usual, |(mask, _)| mask));
}

impl Signals {
    /// Starts holding the signals back. A write to a closed pipe or past a size limit then fails
    /// instead of ending the process.
    ///
    /// # Errors
    /// If [signalfd(2)](https://man7.org/linux/man-pages/man2/signalfd.2.html) fails.
    pub fn catch() -> Result<Self, Error> {
        Self::catch_with(&[])
    }

    /// The same, and holds `others` back too, for a program that [takes](Cancel::take) them itself.
    ///
    /// # Errors
    /// As [`catch`](Self::catch).
    pub fn catch_with(others: &[i32]) -> Result<Self, Error> {
        // Under `nohup` a hang-up is meant to change nothing.
        let awaited = [SIGINT, SIGTERM, SIGCHLD]
            .into_iter()
            .chain((!is_ignored(SIGHUP)).then_some(SIGHUP))
            .chain(others.iter().copied());
        let (blocked, awaited) =
            (set_of(awaited.clone().chain([SIGPIPE, SIGXFSZ])), set_of(awaited));
        // With `SIGCHLD` ignored, the kernel would throw the command's status away.
        let ignored_children = is_ignored(SIGCHLD);
        if ignored_children {
            set_ignored(SIGCHLD, false);
        }
        let before = change_mask(libc::SIG_BLOCK, &blocked);
        // SAFETY: the set is initialised, and `signalfd` returns a new descriptor.
        let fd = unsafe {
            let fd = libc::signalfd(-1, &raw const awaited, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            checked(fd).map(|fd| OwnedFd::from_raw_fd(fd))
        };
        ORIGINAL.get_or_init(|| (before, ignored_children));
        let fd = fd.map_err(Error::during::<io::Error>("catch signals"))?;
        Ok(Self {
            fd,
            adopts_orphans: false,
            state: Mutex::default(),
            before: (Mask(before), ignored_children),
        })
    }

    /// Makes this process the parent of its commands' orphans, so that they are counted to their end,
    /// and ended with the command. A run then waits for every child of this process that exits, so
    /// the program must not wait for any of its own. See
    /// [PR_SET_CHILD_SUBREAPER](https://man7.org/linux/man-pages/man2/PR_SET_CHILD_SUBREAPER.2const.html).
    #[must_use]
    pub fn adopt_orphans(mut self) -> Self {
        self.adopts_orphans =
            rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok();
        self
    }

    /// Writes all of `bytes`. It fails if a signal has asked this process to stop and the reader of a
    /// pipe, socket or terminal takes nothing for a second, where a plain write would wait for ever.
    pub fn write_all(&self, to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
        let to = to.as_fd();
        let can_stall = match FileType::from_raw_mode(rustix::fs::fstat(to)?.st_mode) {
            FileType::CharacterDevice => io::IsTerminal::is_terminal(&to),
            kind => kind != FileType::RegularFile,
        };
        while !bytes.is_empty() {
            if can_stall {
                self.wait_until_writable(to)?;
            }
            // A writable pipe has room for this much.
            let size = if can_stall { bytes.len().min(libc::PIPE_BUF) } else { bytes.len() };
            match rustix::io::write(to, &bytes[..size]) {
                Ok(written) => bytes = &bytes[written..],
                Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// The signal by which another program has asked this one to stop, if one has been noticed.
    pub fn stop_request(&self) -> Option<i32> {
        self.state().stop.map(|(number, _)| number)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn receive(&self) -> Option<Interrupt> {
        const CODE_OFFSET: usize = std::mem::offset_of!(libc::signalfd_siginfo, ssi_code);
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.fd, &mut info).ok().filter(|&size| size == info.len())?;
        let field = |offset: usize| {
            info[offset..].first_chunk().map_or(0, |&bytes| c_int::from_ne_bytes(bytes))
        };
        let number = field(0);
        let from_terminal = number == SIGINT && field(CODE_OFFSET) == libc::SI_KERNEL;
        if number != SIGCHLD && !from_terminal {
            self.state().stop.get_or_insert((number, Instant::now()));
        }
        Some(Interrupt { signal: number, from_terminal })
    }
}

impl Cancel for Signals {
    fn take(&self) -> Option<Interrupt> {
        let next = || {
            let waiting = self.state().backlog.pop_front();
            waiting.or_else(|| self.receive())
        };
        std::iter::from_fn(next).find(|interrupt| interrupt.signal != SIGCHLD)
    }

    fn has_backlog(&self) -> bool {
        !self.state().backlog.is_empty()
    }

    fn adopts_orphans(&self) -> bool {
        self.adopts_orphans
    }

    fn wait_until_writable(&self, to: BorrowedFd<'_>) -> io::Result<()> {
        let began = Instant::now();
        loop {
            let left = self
                .state()
                .stop
                .map(|(_, since)| PATIENCE.saturating_sub(since.max(began).elapsed()));
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            let mut waits =
                [PollFd::new(&to, PollFlags::OUT), PollFd::new(&self.fd, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut waits, timeout.as_ref()))? == 0 {
                return Err(io::ErrorKind::TimedOut.into());
            }
            if !waits[0].revents().is_empty() {
                return Ok(());
            }
            let signal = self.receive();
            self.state().backlog.extend(signal);
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if self.adopts_orphans {
            let _ = rustix::process::set_child_subreaper(None);
        }
        // These were for the work that is over, or have been reported as failed writes.
        let stale = set_of([SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ]);
        // SAFETY: all zeroes is a valid `timespec`, and the set is initialised.
        while unsafe { libc::sigtimedwait(&raw const stale, std::ptr::null_mut(), &zeroed()) } > 0 {
        }
        if self.before.1 {
            set_ignored(SIGCHLD, true);
        }
        change_mask(libc::SIG_SETMASK, &self.before.0.0);
    }
}

impl AsFd for Signals {
    /// A descriptor that is readable while a signal is pending, or after a child has exited.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
