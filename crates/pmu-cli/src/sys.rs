//! The entry point, and what only the C library knows. All of this crate's `unsafe` is here.
#![expect(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;

use pmu_report::Numerals;
use rustix::fs::{Mode, OFlags};

#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `argc` strings that live as long as the process.
    let word = |index| unsafe { CStr::from_ptr(*argv.add(index)) };
    let arguments =
        (0..argc as usize).map(|index| OsStr::from_bytes(word(index).to_bytes()).to_owned());
    fill_standard_descriptors();
    crate::run(arguments.collect()).into()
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

/// Whether this process has privileges that its caller lacks, as from file capabilities.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// How the user's locale spells numbers.
pub(crate) fn numerals() -> Numerals {
    // SAFETY: the locale is used only while it exists, and its strings are copied before it is freed.
    unsafe {
        let locale = libc::newlocale(libc::LC_NUMERIC_MASK, c"".as_ptr(), std::ptr::null_mut());
        if locale.is_null() {
            return Numerals::default();
        }
        let item =
            |item| CStr::from_ptr(libc::nl_langinfo_l(item, locale)).to_string_lossy().into_owned();
        // This is glibc's `GROUPING`, which the libc crate has no name for.
        let grouping =
            CStr::from_ptr(libc::nl_langinfo_l(libc::THOUSEP + 1, locale)).to_bytes().to_vec();
        let numerals =
            Numerals { grouping, thousands: item(libc::THOUSEP), decimal: item(libc::RADIXCHAR) };
        libc::freelocale(locale);
        numerals
    }
}

/// The local date and time, as `ctime` spells it, with its newline.
pub(crate) fn now() -> String {
    let mut text = [0u8; 64];
    // SAFETY: `ctime_r` writes at most 26 bytes.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), text.as_mut_ptr().cast()) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}
