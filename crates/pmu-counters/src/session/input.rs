//! Giving each run of a command the same standard input.
//!
//! A file is rewound. What a command has read from a pipe is gone, so a later run would do other work.

use std::io::stdin;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::PollFlags;
use rustix::fs::{FileType, SeekFrom, fstat, inotify, seek};
use rustix::io::ioctl_fionread;

use crate::{Error, SetupError};

#[derive(Debug)]
pub(super) enum Input {
    /// There is one run, or nothing to keep.
    Unchanged,
    File {
        start: u64,
    },
    Pipe {
        /// How many bytes it held before the first run.
        waiting: u64,
        /// Reports reads, which a writer that refills the pipe would otherwise hide.
        watch: Option<(OwnedFd, i32)>,
        /// Each run must get the very same bytes, rather than just some.
        is_strict: bool,
    },
}

/// Whether the pipe has no writer left.
fn is_closed() -> bool {
    crate::cancel::is_ready(stdin(), PollFlags::RDHUP)
}

fn watch_reads() -> rustix::io::Result<(OwnedFd, i32)> {
    let watcher = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    let watch = inotify::add_watch(&watcher, "/proc/self/fd/0", inotify::WatchFlags::ACCESS)?;
    Ok((watcher, watch))
}

impl Input {
    /// With `is_strict`, the runs' counts will be put together as if they were of one.
    pub(super) fn new(is_repeated: bool, is_strict: bool) -> Self {
        let kind = is_repeated.then(|| fstat(stdin()).ok()).flatten();
        match kind.map(|status| FileType::from_raw_mode(status.st_mode)) {
            Some(FileType::RegularFile | FileType::BlockDevice) => {
                seek(stdin(), SeekFrom::Current(0))
                    .map_or(Self::Unchanged, |start| Self::File { start })
            }
            Some(FileType::Fifo | FileType::Socket) => Self::Pipe {
                watch: (!is_closed()).then(|| watch_reads().ok()).flatten(),
                waiting: ioctl_fionread(stdin()).unwrap_or(0),
                is_strict,
            },
            _ => Self::Unchanged,
        }
    }

    /// To be called before each run but the first.
    pub(super) fn rewind(&mut self) -> Result<(), Error> {
        match self {
            Self::Unchanged => {}
            Self::File { start } => {
                _ = seek(stdin(), SeekFrom::Start(*start))
                    .map_err(Error::during("rewind the input"))?
            }
            Self::Pipe { waiting, watch, is_strict } => {
                let left = ioctl_fionread(stdin()).unwrap_or(0);
                let mut was_read = left < *waiting;
                if let Some((watcher, watch)) = watch {
                    let mut events = [MaybeUninit::uninit(); 256];
                    let mut reader = inotify::Reader::new(&*watcher, &mut events);
                    was_read |= reader
                        .next()
                        .is_ok_and(|event| event.events().contains(inotify::ReadFlags::ACCESS));
                    // The first run tells enough, and closing a watcher that still has a watch is slow.
                    let _ = inotify::remove_watch(&*watcher, *watch);
                }
                *waiting = left;
                if was_read && (*is_strict || left == 0 && is_closed()) {
                    return Err(SetupError::InputConsumed.into());
                }
            }
        }
        Ok(())
    }
}
