//! What reading a folder and reading an archive have in common.
//!
//! Both keep the same files, count them against the same limits and report their progress in the
//! same way.

use crate::limits::{FILE_BYTES, TREE_BYTES};
use crate::{Error, Limit};

pub(crate) const MAPFILE: &str = "mapfile.csv";

/// How far the work has come. It is reported often, so a callback should be quick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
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

/// Whether a file of this name is part of a tree. Editors and macOS leave hidden files beside them.
pub(crate) fn is_table_file(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".json") || name == MAPFILE)
}

/// The bytes taken into a tree so far.
#[derive(Default)]
pub(crate) struct ByteBudget(pub(crate) u64);

impl ByteBudget {
    pub(crate) fn add(&mut self, path: &str, bytes: u64) -> Result<(), Error> {
        if bytes > FILE_BYTES {
            return Err(Error::too_large(path, Limit::FileBytes));
        }
        self.0 += bytes + path.len() as u64;
        if self.0 > TREE_BYTES {
            return Err(Error::too_large(path, Limit::TreeBytes));
        }
        Ok(())
    }
}
