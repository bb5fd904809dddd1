//! Ending a run from outside.
//!
//! A run sleeps on descriptors and touches no signal, so it can live on any thread of any program.
//! What may end it early is the caller's choice: a [`Canceller`] for another thread, or
//! [`Signals`](crate::Signals) for a program that exists only to measure.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use crate::Error;

/// A request to end a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// The signal that the command is to get.
    pub signal: i32,
    /// The terminal has already sent it to the command, which may take its time or carry on.
    pub from_terminal: bool,
}

/// Something that can end a run. Its descriptor is readable when it may have a request.
pub trait Cancel: AsFd {
    /// The next request, if one has come. It must not wait.
    fn take(&self) -> Option<Interrupt>;

    /// Whether a request has come that the descriptor no longer shows.
    fn has_backlog(&self) -> bool {
        false
    }

    /// Whether orphans of a command become children of this process, and may all be waited for. The
    /// descriptor must then also be readable when a child has exited.
    fn adopts_orphans(&self) -> bool {
        false
    }

    /// Waits until `to` is writable.
    ///
    /// # Errors
    /// If it gives up.
    fn wait_until_writable(&self, to: BorrowedFd<'_>) -> io::Result<()> {
        is_writable(to)
    }
}

/// Whether `fd` has one of the `events`, or has failed. It does not wait.
pub(crate) fn is_ready(fd: impl AsFd, events: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, events)], Some(&Timespec::default())) == Ok(1)
}

/// Fails unless `fd` can be written at once.
pub(crate) fn is_writable(fd: BorrowedFd<'_>) -> io::Result<()> {
    if is_ready(fd, PollFlags::OUT) { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
}

/// Lets any thread end a run. Clones are the same canceller.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<OwnedFd>);

impl Canceller {
    /// One that has no request yet.
    ///
    /// # Errors
    /// If [eventfd(2)](https://man7.org/linux/man-pages/man2/eventfd.2.html) fails.
    pub fn new() -> Result<Self, Error> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self(Arc::new(fd.map_err(Error::during("make an eventfd"))?)))
    }

    /// Ends the current run, or else the next. A command gets `SIGTERM`.
    pub fn cancel(&self) {
        // This fails only if so many requests are waiting that the count would overflow.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsFd for Canceller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Cancel for Canceller {
    fn take(&self) -> Option<Interrupt> {
        rustix::io::read(&self.0, &mut [0; 8]).ok()?;
        Some(Interrupt { signal: libc::SIGTERM, from_terminal: false })
    }
}
