//! The limit on descriptors, which this process may raise but commands must get unchanged.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();

pub(crate) fn descriptors() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit to the hard one, and says whether that changed anything.
pub(crate) fn raise_descriptors() -> bool {
    let limit = getrlimit(Resource::Nofile);
    ORIGINAL.get_or_init(|| limit);
    limit.current != limit.maximum
        && setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).is_ok()
}

/// Safe to call between `fork` and `exec`.
pub(super) fn restore() {
    if let Some(&limit) = ORIGINAL.get() {
        // Lowering a soft limit cannot fail.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
