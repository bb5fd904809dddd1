#![doc = include_str!("../README.md")]

mod comparison;
mod contest;
mod definition;
mod error;
mod extension;
mod limit;
mod measures;
mod ranks;
mod record;
#[cfg(test)]
mod simulations;
mod statistics;
mod totals;
mod view;

pub use comparison::Comparison;
pub use contest::{Contest, Length, Rules};
pub use error::Error;
pub use extension::Extension;
pub use limit::Limit;
pub use record::{Better, Host, Record, Samples, Series};
