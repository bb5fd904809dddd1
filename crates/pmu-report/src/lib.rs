#![doc = include_str!("../README.md")]

mod escape;
mod notes;
mod number;
mod plan;
mod stat;

pub use notes::Notes;
pub use number::Numerals;
pub use plan::{EncodedEvent, PlanView};
pub use stat::{Layout, Printer, Style, Subject};
