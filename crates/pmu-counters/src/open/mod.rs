//! Getting counters from the kernel: where each event is opened, what to try when it is refused,
//! and how to explain a refusal that stands.

pub(crate) mod affinity;
pub(crate) mod anchors;
pub(crate) mod diagnose;
pub(crate) mod dynamic;
pub(crate) mod function;
pub(crate) mod negotiate;
pub(crate) mod probe;
pub(crate) mod selection;
pub(crate) mod setup;
pub(crate) mod sites;
pub(crate) mod topology;
