//! Reading small files below a folder that is held open.
//!
//! A server has thousands of one-line files in sysfs, and the time goes to system calls. So paths
//! are resolved from a descriptor with
//! [openat(2)](https://man7.org/linux/man-pages/man2/openat.2.html), a value takes one read, and
//! folders are listed with [getdents(2)](https://man7.org/linux/man-pages/man2/getdents.2.html).

use std::ffi::OsStr;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, RawDir};
use rustix::io::Errno;

use crate::error::{Error, ErrorKind, Result};

/// Far above any file that is read here; the largest is /proc/cpuinfo.
const MAX_FILE_BYTES: usize = 64 << 20;
const PAGE: usize = 4096;

#[derive(Debug)]
pub(crate) struct Dir {
    fd: OwnedFd,
    path: PathBuf,
}

impl Dir {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        match fs::open(&path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(fd) => Ok(Self { fd, path }),
            Err(errno) => Err(Error::new(path, ErrorKind::Os(errno.raw_os_error()))),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn failed(&self, name: impl AsRef<Path>, errno: Errno) -> Error {
        Error::new(self.path.join(name), ErrorKind::Os(errno.raw_os_error()))
    }

    pub(crate) fn malformed(&self, name: &str, why: impl Display) -> Error {
        Error::new(self.path.join(name), ErrorKind::Malformed(why.to_string().into()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        fs::accessat(&self.fd, name, Access::EXISTS, AtFlags::empty()).is_ok()
    }

    /// Opens a file or folder for reading, or gives `None` if there is none.
    pub(crate) fn open_at(&self, name: impl AsRef<Path>, flags: OFlags) -> Result<Option<OwnedFd>> {
        let name = name.as_ref();
        // NONBLOCK keeps a FIFO in a made-up tree from hanging the caller.
        let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        match fs::openat(&self.fd, name, flags, Mode::empty()) {
            Ok(fd) => Ok(Some(fd)),
            Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
            Err(errno) => Err(self.failed(name, errno)),
        }
    }

    pub(crate) fn inode(&self, name: impl AsRef<Path>) -> Option<u64> {
        fs::statat(&self.fd, name.as_ref(), fs::AtFlags::empty()).ok().map(|status| status.st_ino)
    }

    /// Parses a one-value attribute, which the kernel hands over in a single read.
    pub(crate) fn parse_with<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(file) = self.open_at(name, OFlags::empty())? else { return Ok(None) };
        let mut page = [MaybeUninit::uninit(); PAGE];
        let (bytes, room) = rustix::io::read(&file, &mut page).map_err(|e| self.failed(name, e))?;
        let text = match room.is_empty() {
            true => self.read_on(name, file.as_fd(), bytes.to_vec())?.into(),
            false => String::from_utf8_lossy(bytes),
        };
        // The driver of Intel's hybrid CPUs pads its event files with NUL bytes.
        let text = text.split('\0').next().unwrap_or_default();
        parse(text.trim()).map(Some).map_err(|why| self.malformed(name, why))
    }

    pub(crate) fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.parse_with(name, str::parse)
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| self.failed(name, Errno::NOENT))
    }

    /// A file of many lines, which /proc hands over in pieces.
    pub(crate) fn text(&self, name: &str) -> Result<String> {
        let file = self.open_at(name, OFlags::empty())?;
        self.read_on(name, file.ok_or_else(|| self.failed(name, Errno::NOENT))?.as_fd(), Vec::new())
    }

    fn read_on(&self, name: &str, file: BorrowedFd<'_>, mut bytes: Vec<u8>) -> Result<String> {
        while bytes.len() <= MAX_FILE_BYTES {
            bytes.reserve(PAGE);
            let room = rustix::buffer::spare_capacity(&mut bytes);
            if rustix::io::read(file, room).map_err(|errno| self.failed(name, errno))? == 0 {
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        Err(self.malformed(name, "the file is larger than 64 MiB"))
    }

    /// Calls `each` with the entries of a folder, in the folder's order. A missing folder is empty.
    pub(crate) fn visit(&self, name: &Path, each: &mut dyn FnMut(&OsStr, FileType)) -> Result<()> {
        let Some(folder) = self.open_at(name, OFlags::DIRECTORY)? else { return Ok(()) };
        let mut buffer = [MaybeUninit::uninit(); 4 * PAGE];
        let mut entries = RawDir::new(folder, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|errno| self.failed(name, errno))?;
            match entry.file_name().to_bytes() {
                b"." | b".." => {}
                entry_name => each(OsStr::from_bytes(entry_name), entry.file_type()),
            }
            // The kernel marks the last entry with the largest offset. Stopping here saves the
            // getdents call that would return nothing.
            if entry.next_entry_cookie() == i64::MAX as u64 {
                break;
            }
        }
        Ok(())
    }

    /// The entries whose type `keep` accepts, of a folder whose names the kernel chooses, and so are text.
    pub(crate) fn names_of(&self, name: &str, keep: fn(FileType) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.visit(name.as_ref(), &mut |entry, kind| {
            names.extend(entry.to_str().filter(|_| keep(kind)).map(str::to_owned));
        })?;
        Ok(names)
    }

    pub(crate) fn names(&self, name: &str) -> Result<Vec<String>> {
        self.names_of(name, |_| true)
    }
}
