//! An output that is checked before the work starts, and written when the work is done.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD};

use crate::replace::{Purpose, replace, temporary_beside};
use crate::target::{Target, is_same_file, open_special};

/// A path that has been found fit to write to. The [crate's page](crate) says how each kind of path
/// is written.
#[derive(Debug)]
pub struct Destination(Target);

impl Destination {
    /// Checks `path`, and changes nothing there.
    ///
    /// # Errors
    ///
    /// If `path` is a folder or is in a missing one, if it or its folder may not be written, or if
    /// it names a descriptor that was not inherited open for writing.
    pub fn new(path: &Path) -> io::Result<Self> {
        let target = Target::of(path)?;
        let check = |path| rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS);
        match &target {
            Target::Descriptor(_) => {}
            Target::Special(path) => check(path)?,
            Target::Regular(path) => {
                if path.exists() {
                    check(path)?;
                }
                temporary_beside(path, 0o600)?;
            }
        }
        Ok(Self(target))
    }

    /// Whether `path` leads to the same existing file, by any name or link.
    pub fn is(&self, path: &Path) -> bool {
        let own = match &self.0 {
            Target::Descriptor(file) => file.metadata(),
            Target::Special(path) | Target::Regular(path) => fs::metadata(path),
        };
        own.is_ok_and(|own| fs::metadata(path).is_ok_and(|other| is_same_file(&own, &other)))
    }

    /// Whether it is a descriptor, a FIFO or a device. Writing to one may block, or raise `SIGPIPE`.
    pub fn is_stream(&self) -> bool {
        !matches!(self.0, Target::Regular(_))
    }

    /// Writes `contents`. A regular file gets all of it, or stays as it was.
    ///
    /// # Errors
    ///
    /// If the system refuses, as when the disk is full.
    pub fn write(&self, contents: impl AsRef<[u8]>) -> io::Result<()> {
        self.write_for(Purpose::Save, contents.as_ref())
    }

    /// Like [`write`](Self::write), for a status that is rewritten often and read by other users. A
    /// new file has mode 0644 whatever the umask, and the disk is not waited for.
    ///
    /// # Errors
    ///
    /// As for `write`.
    pub fn publish(&self, contents: impl AsRef<[u8]>) -> io::Result<()> {
        self.write_for(Purpose::Publish, contents.as_ref())
    }

    fn write_for(&self, purpose: Purpose, contents: &[u8]) -> io::Result<()> {
        match &self.0 {
            Target::Descriptor(file) => (&*file).write_all(contents),
            Target::Special(path) => open_special(path)?.write_all(contents),
            Target::Regular(path) => replace(path, contents, purpose),
        }
    }
}
