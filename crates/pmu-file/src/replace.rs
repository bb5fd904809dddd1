//! Replaces a regular file atomically: a temporary file beside it is written, and then renamed.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A result to keep, which must survive a crash.
    Save,
    /// A status that other users read, and that will soon be written again.
    Publish,
}

/// A hidden file in the folder of `path`. The kernel applies the umask to `mode`.
pub(crate) fn temporary_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)
}

pub(crate) fn replace(path: &Path, contents: &[u8], purpose: Purpose) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old),
        Ok(_) => return Err(io::Error::other("it is no longer a regular file")),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // The old file may be private, so its successor starts out private.
    let temporary = temporary_beside(path, if old.is_some() { 0o600 } else { 0o666 })?;
    let mut file = temporary.as_file();
    file.write_all(contents)?;
    if let Some(old) = old {
        // Only root may give a file away, but any member of a group may keep the group.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
        file.set_permissions(old.permissions())?;
    } else if purpose == Purpose::Publish {
        file.set_permissions(Permissions::from_mode(0o644))?;
    }
    if purpose == Purpose::Save {
        file.sync_all()?;
    }
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}
