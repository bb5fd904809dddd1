//! Finds out what an output path leads to.
//!
//! `/dev/stdout` is a chain of symbolic links that ends at whatever the descriptor is open on, often
//! a log. Opening or replacing that file would lose the log, so the links are followed one at a time,
//! and a link in `/proc/self/fd` stands for the descriptor itself.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::{Errno, FdFlags};

/// The kernel's own limit for a chain of symbolic links.
const MOST_LINKS: usize = 40;

#[derive(Debug)]
pub(crate) enum Target {
    /// A duplicate of a descriptor that this process inherited. It shares the original's offset.
    Descriptor(File),
    /// A FIFO, a device, or a descriptor of another process.
    Special(PathBuf),
    /// A regular file, which may not exist yet. The path is absolute and has no symbolic links.
    Regular(PathBuf),
}

impl Target {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let bytes = path.as_os_str().as_encoded_bytes();
            let names_folder = bytes.ends_with(b"/") || bytes.ends_with(b"/.");
            let name = path.file_name().filter(|_| !names_folder).ok_or(Errno::ISDIR)?;
            let folder = folder_of(&path)?;
            let resolved = folder.join(name);
            if folder.starts_with("/proc") && folder.ends_with("fd") {
                if !fs::canonicalize("/proc/self").is_ok_and(|own| folder.starts_with(own)) {
                    return Ok(Self::Special(resolved));
                }
                let number = name.to_str().and_then(|name| name.parse().ok());
                let number = number.filter(|_| resolved.is_symlink()).ok_or(Errno::BADF)?;
                return inherited(number).map(Self::Descriptor);
            }
            match fs::symlink_metadata(&resolved) {
                Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&resolved)?),
                Ok(found) => return Self::existing(resolved, &found),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Ok(Self::Regular(resolved));
                }
                Err(error) => return Err(error),
            }
        }
        Err(Errno::LOOP.into())
    }

    fn existing(path: PathBuf, found: &Metadata) -> io::Result<Self> {
        if found.is_dir() {
            Err(Errno::ISDIR.into())
        } else if found.file_type().is_socket() {
            Err(io::Error::other("it is a socket"))
        } else if found.is_file() {
            Ok(standard_stream_on(found).map_or(Self::Regular(path), Self::Descriptor))
        } else {
            Ok(Self::Special(path))
        }
    }
}

pub(crate) fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Appends, because another process's descriptor may be open on a log.
pub(crate) fn open_special(path: &Path) -> io::Result<File> {
    File::options().append(true).open(path)
}

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    fs::canonicalize(folder.unwrap_or(Path::new("."))).map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::new(ErrorKind::NotFound, "its folder does not exist"),
        _ => error,
    })
}

/// Standard output or error, if it is open on this file.
fn standard_stream_on(file: &Metadata) -> Option<File> {
    let streams = [duplicate(io::stdout().as_fd()), duplicate(io::stderr().as_fd())];
    let is_on_file = |stream: &File| stream.metadata().is_ok_and(|own| is_same_file(&own, file));
    streams.into_iter().flatten().find(is_on_file)
}

#[expect(unsafe_code, reason = "a descriptor that is known by its number has no owner to ask")]
fn inherited(number: RawFd) -> io::Result<File> {
    // SAFETY: the caller has just seen it in `/proc/self/fd`, and it is only inspected and duplicated.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    // A descriptor that closes on exec was opened by this process, for some other purpose.
    if rustix::io::fcntl_getfd(fd)?.contains(FdFlags::CLOEXEC) {
        return Err(Errno::BADF.into());
    }
    duplicate(fd)
}

fn duplicate(fd: BorrowedFd<'_>) -> io::Result<File> {
    if !rustix::fs::fcntl_getfl(fd)?.intersects(OFlags::WRONLY | OFlags::RDWR) {
        return Err(io::Error::other("it is open for reading only"));
    }
    fd.try_clone_to_owned().map(File::from)
}
