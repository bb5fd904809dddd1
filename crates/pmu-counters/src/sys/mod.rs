//! The system calls that no safe crate wraps. All of this crate's `unsafe` is below here.
#![expect(unsafe_code)]

pub(crate) mod exec_watch;
pub(crate) mod limits;
pub(crate) mod mapped;
pub(crate) mod perf;
pub(crate) mod process;
mod signals;
pub(crate) mod this;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

pub use limits::raise_descriptor_limit;
pub use signals::Signals;
pub(crate) use signals::{Signal, is_ignored};

/// The result of a libc call that returns -1 and sets `errno` when it fails.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A private copy of a descriptor that this process inherited, such as the N of `--log-fd N`.
///
/// Call it before opening anything, or a number that was not inherited may name one of this
/// process's own files.
pub fn duplicate_inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call does not change `fd`, and fails if it is not open. Its result is a new
    // descriptor that nothing else owns.
    unsafe {
        checked(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3)).map(|copy| OwnedFd::from_raw_fd(copy))
    }
}
