//! Flags that several subcommands share.

mod events;
pub(crate) mod ids;
mod places;
mod target;

pub(crate) use events::{EventFlags, ModeFlags};
pub(crate) use places::PlaceFlags;
pub(crate) use target::{Aim, CommandLine, Job, OrderFlags, TargetFlags};
