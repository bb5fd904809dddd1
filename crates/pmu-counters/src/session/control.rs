//! perf's `--control` protocol: commands on one descriptor, acknowledgements on another.
//!
//! A program uses it to count only a part of its own run. It waits for each acknowledgement, so that
//! none of its work falls on the wrong side.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

use crate::cancel::{Cancel, is_writable};

/// perf writes the terminator too, and its clients wait for all five bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";
const LONGEST_COMMAND: usize = 4096;

/// A channel on which another program switches counting on and off.
#[derive(Debug)]
pub struct Control {
    commands: File,
    acknowledgements: Option<File>,
    unfinished: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// On or off, for one event or for all.
    Switch(bool, Option<String>),
    ListEvents,
    Nothing,
}

impl Order {
    fn parse(command: &[u8]) -> Option<Self> {
        let command = String::from_utf8_lossy(command);
        let (word, rest) = command.trim().split_once(' ').unwrap_or((command.trim(), ""));
        let event = Some(rest.trim()).filter(|event| !event.is_empty()).map(str::to_owned);
        match word {
            "enable" | "disable" => Some(Self::Switch(word == "enable", event)),
            "evlist" => Some(Self::ListEvents),
            "ping" | "stop" => Some(Self::Nothing),
            _ => None,
        }
    }
}

impl Control {
    /// A channel on open descriptors.
    pub fn new(commands: OwnedFd, acknowledgements: Option<OwnedFd>) -> Self {
        Self {
            commands: commands.into(),
            acknowledgements: acknowledgements.map(File::from),
            unfinished: Vec::new(),
        }
    }

    /// Opens an existing FIFO for [`Control::new`], in such a way that its other end may come and go.
    ///
    /// # Errors
    /// If it cannot be opened, or is not a [fifo(7)](https://man7.org/linux/man-pages/man7/fifo.7.html).
    pub fn open_fifo(path: &Path) -> io::Result<OwnedFd> {
        let fifo = rustix::fs::open(
            path,
            OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        match FileType::from_raw_mode(rustix::fs::fstat(&fifo)?.st_mode) {
            FileType::Fifo => Ok(fifo),
            _ => Err(io::Error::other("not a FIFO")),
        }
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }

    /// The orders that have arrived, or `None` if the other end has closed the channel.
    pub(super) fn receive(&mut self) -> Option<Vec<Order>> {
        let mut bytes = [0; LONGEST_COMMAND];
        match self.commands.read(&mut bytes) {
            Ok(size @ 1..) => self.unfinished.extend(&bytes[..size]),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            _ => return None,
        }
        let commands = self.unfinished.split(|byte| b"\n\0".contains(byte));
        let orders = commands.clone().filter_map(Order::parse).collect();
        // Some clients send no terminator, so only what is not yet a command waits for more.
        let rest = commands
            .into_iter()
            .next_back()
            .filter(|rest| rest.len() < LONGEST_COMMAND && Order::parse(rest).is_none());
        self.unfinished = rest.unwrap_or_default().to_vec();
        Some(orders)
    }

    pub(super) fn acknowledge(&mut self, cancel: Option<&dyn Cancel>) {
        let Some(file) = &mut self.acknowledgements else { return };
        let room = cancel.map_or_else(
            || is_writable(file.as_fd()),
            |cancel| cancel.wait_until_writable(file.as_fd()),
        );
        // A client that no longer listens must not end the measurement.
        let _ = room.and_then(|()| file.write_all(ACKNOWLEDGEMENT));
    }
}
