//! Why a catalog cannot be read.
//!
//! Nearly every lookup can meet damage, so the error is boxed to keep results small. It names the
//! file, which the user then has to import again or remove.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::layout::FORMAT_VERSION;

/// The result of reading a catalog.
pub(crate) type Result<T, E = CatalogError> = std::result::Result<T, E>;

/// A catalog that cannot be read. The message names the file.
#[derive(Debug)]
pub struct CatalogError(Box<(Option<PathBuf>, ErrorKind)>);

/// What is wrong with a catalog.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file cannot be opened or mapped.
    #[error("cannot read the catalog: {0}")]
    Io(io::Error),
    /// The file is of another kind.
    #[error("not an event catalog")]
    NotACatalog,
    /// A later release wrote the file, in this version of the format.
    #[error("the catalog has format version {0}, and this release reads version {FORMAT_VERSION}")]
    UnknownVersion(u32),
    /// The file was cut short or added to.
    #[error("the catalog is damaged: it has {actual} bytes instead of {expected}")]
    WrongLength {
        /// The length that the header calls for.
        expected: u64,
        /// The length of the file.
        actual: u64,
    },
    /// The block at this offset fails its checksum.
    #[error("the catalog is damaged: the block at byte {0} fails its checksum")]
    Checksum(usize),
    /// The data at this offset breaks the format.
    #[error("the catalog is damaged: invalid data at byte {0}")]
    Malformed(usize),
}

impl CatalogError {
    #[cold]
    pub(crate) fn new(path: Option<&Path>, kind: ErrorKind) -> Self {
        Self(Box::new((path.map(Path::to_owned), kind)))
    }

    /// What is wrong with it.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.1
    }

    /// Whether the file does not exist.
    pub fn is_not_found(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self.kind(), ErrorKind::Io(error) if matches!(error.kind(), NotFound | NotADirectory))
    }
}

impl fmt::Display for CatalogError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.0 {
            Some(path) => write!(f, "{}: {}", path.display(), self.kind()),
            None => write!(f, "built-in tables: {}", self.kind()),
        }
    }
}

impl std::error::Error for CatalogError {}
