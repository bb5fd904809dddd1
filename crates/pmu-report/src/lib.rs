#![doc = include_str!("../README.md")]

mod checkup;
mod escape;
pub mod html;
mod list;
mod notes;
mod number;
mod plan;
mod readable;
mod stat;

pub use checkup::CheckupView;
pub use escape::printable_lines;
pub use list::{Descriptions, ListView, MetricLayout};
pub use notes::Notes;
pub use number::Numerals;
pub use plan::{EncodedEvent, PlanView};
pub use readable::{compact, four_digits, printable, trim_zeros};
pub use stat::{Layout, Printer, Style, Subject};
