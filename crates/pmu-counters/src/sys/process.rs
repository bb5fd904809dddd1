//! A child that waits before `exec`, so that counters can be attached to it first.
//!
//! Contract: between `fork` and `exec` the child makes only system calls, on memory prepared before
//! the `fork`. It allocates nothing and never returns.

use std::ffi::CString;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{checked, limits, signals};
use crate::Usage;

/// What the child tells its parent: once just before `exec`, and again if that fails.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Message {
    pub(crate) errno: i64,
    user_micros: u64,
    system_micros: u64,
    switches: u64,
}

impl Message {
    /// What the child used before the command existed.
    pub(crate) fn usage(self) -> Usage {
        let (user, system) =
            (Duration::from_micros(self.user_micros), Duration::from_micros(self.system_micros));
        Usage { user, system, context_switches: self.switches, peak_memory: 0 }
    }
}

pub(super) fn usage_of(raw: &libc::rusage) -> Usage {
    let time = |time: libc::timeval| {
        Duration::from_micros((time.tv_sec * 1_000_000 + time.tv_usec) as u64)
    };
    Usage {
        user: time(raw.ru_utime),
        system: time(raw.ru_stime),
        context_switches: (raw.ru_nvcsw + raw.ru_nivcsw) as u64,
        peak_memory: raw.ru_maxrss as u64 * 1024,
    }
}

/// How the child differs from this process.
pub(crate) struct Preparation<'a> {
    pub(crate) default_sigpipe: bool,
    /// Replacements for its standard input, output and error.
    pub(crate) standard: [Option<BorrowedFd<'a>>; 3],
}

/// Forks a child that runs `arguments` when a byte arrives on the returned socket, and exits if the
/// socket closes first. There must be at least one argument.
pub(crate) fn fork_held(
    arguments: &[CString],
    preparation: &Preparation<'_>,
) -> io::Result<(u32, UnixStream)> {
    let pointers: Vec<_> =
        arguments.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the child keeps the module's contract.
    let pid = checked(unsafe { libc::fork() })?;
    if pid != 0 {
        return Ok((pid.cast_unsigned(), ours));
    }
    drop(ours);
    limits::restore();
    if preparation.default_sigpipe {
        signals::set_ignored(libc::SIGPIPE, false);
    }
    // SAFETY: `pointers` ends in null, and the others point into `arguments`. All zeroes is a valid
    // `rusage`. Descriptors 0 to 2 belong to no Rust value.
    unsafe {
        for (source, target) in preparation.standard.iter().zip(0..) {
            source.map(|source| libc::dup2(source.as_raw_fd(), target));
        }
        if rustix::io::retry_on_intr(|| rustix::io::read(&theirs, &mut [0])) == Ok(1) {
            signals::restore();
            let mut raw = zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &raw mut raw);
            let Usage { user, system, context_switches: switches, .. } = usage_of(&raw);
            let (user_micros, system_micros) = (user.as_micros() as u64, system.as_micros() as u64);
            let _ = rustix::io::write(
                &theirs,
                Message { errno: 0, user_micros, system_micros, switches }.as_bytes(),
            );
            libc::execvp(pointers[0], pointers.as_ptr());
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC).into();
            let _ = rustix::io::write(&theirs, Message { errno, ..Message::default() }.as_bytes());
        }
        libc::_exit(127)
    }
}

/// Reaps the child `pid`. Without `block`, gives `None` if it is still running.
pub(crate) fn reap(pid: u32, block: bool) -> io::Result<Option<(ExitStatus, Usage)>> {
    loop {
        // SAFETY: all zeroes is a valid `rusage`, and the call only writes to its two outputs.
        let (reaped, status, raw) = unsafe {
            let (mut status, mut raw) = (0, zeroed());
            let flags = if block { 0 } else { libc::WNOHANG };
            (
                checked(libc::wait4(pid.cast_signed(), &raw mut status, flags, &raw mut raw)),
                status,
                raw,
            )
        };
        match reaped {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            reaped => {
                return Ok((reaped? != 0).then(|| (ExitStatus::from_raw(status), usage_of(&raw))));
            }
        }
    }
}
