//! Where a measurement's results and notes go.
//!
//! Results go to stderr or a file, and notes to stderr. Notes are left out where a program would take
//! them for CSV or JSON.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use pmu_counters::Signals;
use pmu_report::format::printable_lines;

/// The file of `-o`, where `-` is stderr. Opening a FIFO waits, so signals must still work.
pub(crate) fn open(path: Option<&Path>, append: bool) -> Result<Option<File>> {
    let open = |path: &Path| {
        pmu_file::open_stream(path, append)
            .with_context(|| format!("cannot write {}", path.display()))
    };
    path.filter(|path| path.as_os_str() != "-").map(open).transpose()
}

pub(crate) struct Results<'s> {
    signals: &'s Signals,
    /// `None` is stderr.
    file: Option<File>,
    pub(crate) shows_notes: bool,
}

impl<'s> Results<'s> {
    pub(crate) fn new(file: Option<File>, is_text: bool, signals: &'s Signals) -> Self {
        let shows_notes = is_text
            || io::stderr().is_terminal()
            || file.as_ref().is_some_and(is_apart_from_stderr);
        Self { signals, file, shows_notes }
    }

    pub(crate) fn has_color(&self) -> bool {
        let of_stderr = || AutoStream::choice(&io::stderr());
        self.file.as_ref().map_or_else(of_stderr, AutoStream::choice) != ColorChoice::Never
    }

    pub(crate) fn print(&self, text: &str) -> io::Result<()> {
        let stderr = io::stderr();
        let to = self.file.as_ref().map_or(stderr.as_fd(), AsFd::as_fd);
        self.signals.write_all(to, text.as_bytes())
    }

    /// Prints lines on stderr. They are not worth ending a measurement for.
    pub(crate) fn announce(&self, message: &str) {
        let _ = self.signals.write_all(io::stderr(), (printable_lines(message) + "\n").as_bytes());
    }

    /// The same, unless that would spoil CSV or JSON, or there is nothing to say.
    pub(crate) fn note(&self, message: &str) {
        if self.shows_notes && !message.is_empty() {
            self.announce(message.trim_end());
        }
    }
}

/// Whether `file` is something other than what stderr is, as it is not after `--log-fd 1 2>&1`.
fn is_apart_from_stderr(file: &File) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    identity(file.as_fd()) != identity(io::stderr().as_fd())
}
