//! The entry point that the C runtime calls, in the place of Rust's own.
#![expect(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags};

#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `argc` strings that live as long as the process.
    let word = |index| unsafe { CStr::from_ptr(*argv.add(index)) };
    let arguments =
        (0..argc as usize).map(|index| OsStr::from_bytes(word(index).to_bytes()).to_owned());
    fill_standard_descriptors();
    crate::cli::run(arguments.collect()).into()
}

/// Keeps files from taking the numbers of closed standard descriptors. The command finds them closed still.
fn fill_standard_descriptors() {
    let mut standard = [0, 1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the call writes only to the three entries.
    unsafe { libc::poll(standard.as_mut_ptr(), 3, 0) };
    for _ in standard.iter().filter(|entry| entry.revents & libc::POLLNVAL != 0) {
        let null = rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
        null.ok().filter(|null| null.as_raw_fd() <= 2).map(IntoRawFd::into_raw_fd);
    }
}
