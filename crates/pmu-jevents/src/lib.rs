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
mod tree;

pub use compile::{Compiled, Mode, compile};
pub use error::{Error, Problem};
pub use folder::find_kernel_source;
pub use pmu_file::write_atomically;
pub use tree::Tree;

/// How far the work has come. It is reported often, so a callback should be quick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Progress {
    /// The source is being read.
    Reading {
        /// The bytes read so far, before decompression.
        bytes: u64,
        /// The size of the source, if it is known.
        total: Option<u64>,
    },
    /// The JSON is being compiled.
    Compiling {
        /// The files done so far.
        files: usize,
        /// The number of files.
        total: usize,
    },
}
