//! What only the C library knows: inherited descriptors, the locale and the local time.
#![expect(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use pmu_report::format::Numerals;

/// A private copy of a descriptor that this process inherited, such as the N of `--log-fd N`.
///
/// Everything that this program opens is closed on `exec`, and nothing that it inherited can be. So
/// a number that names one of its own files is refused, like one that is not open.
pub(crate) fn duplicate_inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call changes nothing, and fails if `fd` is not open.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
    if flags == -1 || flags & libc::FD_CLOEXEC != 0 {
        return Err(rustix::io::Errno::BADF.into());
    }
    // SAFETY: it is open, and stays so because nothing in this process owns it.
    unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()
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
