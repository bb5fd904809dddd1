//! Storing a catalog.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::Error;

/// Replaces the file at `path` with `bytes`, creating its folder if need be. Readers see the old
/// file or the new one, never a part, and those that have the old one mapped keep it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace(path, bytes).map_err(Error::io(path))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming would replace a link or a device itself.
    let path = match fs::canonicalize(path) {
        Ok(target) if target.is_file() => target,
        Ok(_) => return Err(io::Error::other("not a regular file")),
        Err(_) => std::path::absolute(path)?,
    };
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(".catalog-")
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
