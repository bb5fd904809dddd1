#![doc = include_str!("../README.md")]

mod comparison;
mod contest;
mod error;
mod limit;
mod measures;
mod record;
mod statistics;
mod view;

pub use comparison::{Comparison, Entry, Row};
pub use contest::{Contest, Length, Rules};
pub use error::Error;
pub use limit::{Check, Limit};
pub use record::{Better, Host, Record, Samples, Series};
pub use statistics::{Change, Summary, Verdict};
