#![doc = include_str!("../README.md")]

mod archive;
mod bundle;
mod compile;
mod entry;
mod error;
mod event;
mod fields;
mod folder;
pub mod limits;
mod mapfile;
mod metric;
mod pattern;
mod source;
mod tree;

pub use compile::{Compiled, Mode, compile};
pub use error::{Error, Problem};
pub use folder::find_kernel_source;
pub use limits::Limit;
pub use pmu_file::write_atomically;
pub use source::Progress;
pub use tree::Tree;
