//! The limit on descriptors, which a program may raise but its commands must get unchanged.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();

pub(crate) fn descriptors() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises this process's soft limit on descriptors to the hard one. A [`Command`](crate::Command)
/// still gets the old limit.
///
/// Each event takes a descriptor for each CPU or thread, so call this before counting many of them.
/// Nothing in this crate calls it, because `select` cannot wait for descriptors above 1,023. See
/// [getrlimit(2)](https://man7.org/linux/man-pages/man2/getrlimit.2.html).
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    ORIGINAL.get_or_init(|| limit);
    // If this fails, the counters that do not fit say so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Safe to call between `fork` and `exec`.
pub(super) fn restore() {
    if let Some(&limit) = ORIGINAL.get() {
        // Lowering a soft limit cannot fail.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
