#![doc = include_str!("../README.md")]

mod bundle;
mod error;
#[cfg(feature = "criterion")]
mod event;
mod options;
mod suite;
mod table;

pub use error::Error;
#[cfg(feature = "criterion")]
pub use event::Event;
pub use options::{Format, Options};
pub use suite::Suite;
pub use table::{Row, Table};
