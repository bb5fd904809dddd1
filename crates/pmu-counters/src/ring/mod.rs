//! Reading the kernel's ring buffers: their records, in the order of time, without losing any.
//!
//! `record` parses, `feeds` merges the rings, and `pump` empties them while the caller does other things.

pub(crate) mod feeds;
pub(crate) mod pump;
pub(crate) mod record;
