//! Flags that several subcommands share.

mod events;
mod places;

pub(crate) use events::EventFlags;
pub(crate) use places::PlaceFlags;
