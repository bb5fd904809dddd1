//! The files that a process sees, which in a container are not this one's.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn only_path(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Opens a file for reading. A device or a FIFO is not opened, since that might hang or have an effect.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let place = only_path(path)?;
    match place.metadata()?.is_file() {
        true => File::open(by_descriptor(&place)),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Another process's root folder and its mount namespace, which keeps the mounts below that, or else this one's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Root(Option<Arc<[File; 2]>>);

impl Root {
    /// What tells the root of a process, such as `self`, from others.
    pub(crate) fn identity(process: &str) -> Option<[u64; 3]> {
        let [folder, namespace] = ["root", "ns/mnt"]
            .map(|name| std::fs::metadata(format!("/proc/{process}/{name}")).ok());
        folder
            .zip(namespace)
            .map(|(folder, namespace)| [folder.dev(), folder.ino(), namespace.ino()])
    }

    pub(crate) fn of(pid: u32) -> Option<Self> {
        let folder = only_path(format!("/proc/{pid}/root").as_ref()).ok()?;
        Some(Self(Some(Arc::new([folder, File::open(format!("/proc/{pid}/ns/mnt")).ok()?]))))
    }

    pub(crate) fn open(&self, path: &Path) -> io::Result<File> {
        match &self.0 {
            Some(own) => {
                open_regular(&by_descriptor(&own[0]).join(path.strip_prefix("/").unwrap_or(path)))
            }
            None => open_regular(path),
        }
    }

    /// This, and then this process's own if that is another.
    pub(crate) fn and_own(&self) -> impl Iterator<Item = Self> + Clone + use<> {
        [self.clone()].into_iter().chain(self.0.as_ref().map(|_| Self::default()))
    }
}
