#![doc = include_str!("../README.md")]

mod destination;
mod replace;
mod target;

use std::fs::File;
use std::io;
use std::path::Path;

pub use destination::Destination;

use crate::target::Target;

/// Opens `path` for output that is written as it comes.
///
/// A regular file is created, or emptied unless `append` is set. What [`Destination`] treats as a
/// stream, such as `/dev/stdout`, is never emptied. Opening a FIFO waits for its reader.
///
/// # Errors
///
/// If `path` is a folder, is in a missing folder, or may not be written.
pub fn open_stream(path: &Path, append: bool) -> io::Result<File> {
    match Target::of(path)? {
        Target::Descriptor(file) => Ok(file),
        Target::Special(path) => target::open_special(&path),
        Target::Regular(path) => {
            File::options().create(true).write(true).append(append).truncate(!append).open(path)
        }
    }
}

/// Replaces the file at `path` with `contents`, as [`Destination`] does.
///
/// Readers see the old file or the new one, never a part, and those that have the old one mapped keep it.
///
/// # Errors
///
/// As for [`Destination::new`] and [`Destination::write`].
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    Destination::new(path)?.write(contents)
}
