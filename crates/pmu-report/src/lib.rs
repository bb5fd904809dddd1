#![doc = include_str!("../README.md")]

mod escape;
mod list;
mod notes;
mod number;
mod plan;
mod stat;

pub use list::{Descriptions, ListView, MetricLayout};
pub use notes::Notes;
pub use number::Numerals;
pub use plan::{EncodedEvent, PlanView};
pub use stat::{Layout, Printer, Style, Subject};
