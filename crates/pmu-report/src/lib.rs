#![doc = include_str!("../README.md")]

mod checkup;
pub mod format;
pub mod html;
mod list;
mod notes;
mod plan;
mod stat;
mod topdown;

pub use checkup::CheckupView;
pub use format::{compact, trim_zeros};
pub use list::{Descriptions, ListView, MetricLayout};
pub use notes::Notes;
pub use plan::{EncodedEvent, PlanView};
pub use stat::{Column, Layout, Printer, Style, Subject};
pub use topdown::TreeView;
