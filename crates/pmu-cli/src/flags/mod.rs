//! Flags that several subcommands share.

mod events;
mod function;
pub(crate) mod ids;
mod places;
mod target;

pub(crate) use events::{EventFlags, ModeFlags};
pub(crate) use function::{FunctionFlags, symbols_of};
pub(crate) use places::{PlaceFlags, cpu_list};
pub(crate) use target::{Aim, CommandLine, Job, OrderFlags, TargetFlags};
