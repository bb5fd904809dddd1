//! Failures to read the machine.
//!
//! Every error names its file. It keeps the `errno` in place of an `io::Error`, so that it can be
//! cloned and compared. Errors are never cached, because their cause may pass.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

/// A file that could not be read or understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {kind}", path.display())]
pub struct Error {
    path: Arc<Path>,
    kind: ErrorKind,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A system call failed with this `errno`.
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    Os(i32),
    /// The content is not what the kernel writes there.
    #[error("{0}")]
    Malformed(Arc<str>),
    /// No tracefs is mounted.
    #[error("tracefs is not mounted")]
    NoTracefs,
    /// No cgroup hierarchy that perf events can follow is mounted.
    #[error("cgroup2 is not mounted")]
    NoCgroups,
}

impl Error {
    pub(crate) fn new(path: PathBuf, kind: ErrorKind) -> Self {
        Self { path: path.into(), kind }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What went wrong with it.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// Whether the file does not exist.
    pub(crate) fn is_missing(&self) -> bool {
        self.is_errno(Errno::NOENT) || self.is_errno(Errno::NOTDIR)
    }

    /// Whether this user may not read the file.
    pub fn is_denied(&self) -> bool {
        self.is_errno(Errno::ACCESS) || self.is_errno(Errno::PERM)
    }

    /// Whether this process has run out of descriptors.
    pub fn is_out_of_descriptors(&self) -> bool {
        self.is_errno(Errno::MFILE) || self.is_errno(Errno::NFILE)
    }

    pub(crate) fn is_errno(&self, errno: Errno) -> bool {
        self.kind == ErrorKind::Os(errno.raw_os_error())
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Reads `cell`, filling it on first use. A failure may pass, so it is not remembered.
pub(crate) fn cached<T>(
    cell: &std::sync::OnceLock<T>,
    read: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}
