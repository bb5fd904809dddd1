#![doc = include_str!("../README.md")]

mod archive;
mod bundle;
mod compile;
mod download;
mod entry;
mod error;
mod event;
mod fields;
mod folder;
pub mod limits;
mod local;
mod mapfile;
mod metric;
mod pattern;
mod perf;
mod program;
mod source;
mod tree;
mod write;
mod zstd;

pub use compile::{Compiled, Mode, compile};
pub use download::{Git, Repository};
pub use error::{Error, Problem};
pub use limits::Limit;
pub use local::{LocalSource, find_local_sources, has_local_candidates};
pub use perf::Perf;
pub use pmu_file::write_atomically;
pub use source::Progress;
pub use tree::Tree;
