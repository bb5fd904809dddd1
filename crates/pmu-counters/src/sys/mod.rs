//! The system calls that no safe crate wraps. All of this crate's `unsafe` is below here.
#![expect(unsafe_code)]

pub(crate) mod empty;
pub(crate) mod exec_watch;
pub(crate) mod kernel;
pub(crate) mod limits;
pub(crate) mod mapped;
pub(crate) mod page;
pub(crate) mod perf;
pub(crate) mod process;
pub(crate) mod ring;
mod signals;
pub(crate) mod this;

use std::io;

pub use limits::raise_descriptor_limit;
pub use signals::Signals;
pub(crate) use signals::{is_ignored, with_all_blocked};

/// The result of a libc call that returns -1 and sets `errno` when it fails.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
