//! The command that is measured: held before `exec`, then running, then gone.
//!
//! Counters can be attached only to a process that exists, and must not count this program's own work.
//! So the process is started first, and waits until it is released.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_sysfs::Machine;
use rustix::process::{Pid, Signal, kill_process};
use zerocopy::IntoBytes;

use crate::sys::process::{Launch, Message, Preparation, reap, start_held};
use crate::{Error, SetupError, Usage};

/// How long a command has to exit after it was asked to, before it is killed.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

/// A program and its arguments. It gets this process's environment, descriptors, limits and signal state.
#[derive(Clone, Debug)]
pub struct Command {
    arguments: Arc<[CString]>,
    default_sigpipe: bool,
    standard: [Option<Arc<File>>; 3],
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// Its status.
    pub status: ExitStatus,
    /// What it used.
    pub usage: Usage,
}

impl Exit {
    /// The status as a shell reports it: 128 + n after signal n.
    pub fn code(&self) -> u8 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    }
}

impl Command {
    /// The program, which is looked up on `PATH`, and then its arguments.
    ///
    /// # Errors
    /// If there are no words, or one has a NUL byte.
    pub fn new(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self, Error> {
        let arguments = words.into_iter().map(|word| CString::new(word.as_ref().as_bytes()));
        match arguments.collect::<Result<Arc<[_]>, _>>() {
            Ok(arguments) if !arguments.is_empty() => {
                Ok(Self { arguments, default_sigpipe: true, standard: Default::default() })
            }
            _ => Err(SetupError::BadCommand.into()),
        }
    }

    /// Passes on this process's disposition of `SIGPIPE`. By default that is reset, because Rust's
    /// runtime sets it to be ignored before `main`.
    #[must_use]
    pub fn inherit_sigpipe(self) -> Self {
        Self { default_sigpipe: false, ..self }
    }

    /// Replaces the command's standard input, output and error with those that are given.
    #[must_use]
    pub fn redirect(self, standard: [Option<Arc<File>>; 3]) -> Self {
        Self { standard, ..self }
    }

    pub(crate) fn inherits_input(&self) -> bool {
        self.standard[0].is_none()
    }

    /// The name that the kernel will give the command.
    pub(crate) fn task_name(&self) -> String {
        let file =
            self.arguments[0].as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        String::from_utf8_lossy(&file[..file.len().min(15)]).into_owned()
    }

    /// Starts a process that waits, just before it becomes the command.
    ///
    /// # Errors
    /// If [clone(2)](https://man7.org/linux/man-pages/man2/clone.2.html) fails. A program that cannot
    /// be executed is reported when it is waited for.
    pub fn hold(&self) -> Result<Held, Error> {
        self.hold_sharing(false)
    }

    /// With `share_memory`, the caller must go to sleep when it has released the process.
    pub(crate) fn hold_sharing(&self, share_memory: bool) -> Result<Held, Error> {
        let standard = self.standard.each_ref().map(|file| file.as_ref().map(|file| file.as_fd()));
        let preparation =
            Preparation { default_sigpipe: self.default_sigpipe, share_memory, standard };
        let (pid, socket, launch) =
            start_held(&self.arguments, &preparation).map_err(Error::during("start a process"))?;
        let program = self.arguments[0].to_string_lossy().into_owned();
        Ok(Held(Child {
            pid,
            socket,
            program,
            is_reaped: false,
            exit: None,
            family: Vec::new(),
            _launch: launch,
        }))
    }
}

/// A process that has not become its command yet. If this is dropped, it never does.
#[derive(Debug)]
pub struct Held(Child);

impl Held {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.0.pid
    }

    /// Lets the command start.
    pub fn release(self) -> Child {
        // If the process has been killed meanwhile, waiting for it will say so.
        let _ = (&self.0.socket).write(&[1]);
        self.0
    }
}

/// A running command. If this is dropped, the command is ended.
#[derive(Debug)]
pub struct Child {
    pid: u32,
    socket: UnixStream,
    program: String,
    is_reaped: bool,
    exit: Option<Exit>,
    /// Its descendants when it was asked to stop.
    family: Vec<u32>,
    _launch: Launch,
}

impl Child {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Waits for the command to exit.
    ///
    /// # Errors
    /// If the program could not be executed, or [wait4(2)](https://man7.org/linux/man-pages/man2/wait4.2.html) fails.
    pub fn wait(mut self) -> Result<Exit, Error> {
        self.reap(true)?.ok_or_else(no_child)
    }

    /// How the command ended, if it has.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn try_wait(&mut self) -> Result<Option<Exit>, Error> {
        self.reap(false)
    }

    fn reap(&mut self, block: bool) -> Result<Option<Exit>, Error> {
        // Its id may belong to another process by now.
        if self.is_reaped {
            return self.exit.map(Some).ok_or_else(no_child);
        }
        let reaped = reap(self.pid, block).inspect_err(|_| self.is_reaped = true);
        let Some((status, total)) = reaped.map_err(Error::during("wait for the command"))? else {
            return Ok(None);
        };
        self.is_reaped = true;
        // Reading only now spares a wake-up while the command starts. A process that was killed
        // while it was held has sent nothing, and both messages stay zero.
        let mut messages = [Message::default(); 2];
        let _ = rustix::io::read(&self.socket, messages.as_mut_bytes());
        if messages[1].errno != 0 {
            let cause = io::Error::from_raw_os_error(messages[1].errno as i32);
            return Err(Error::Exec { program: self.program.clone(), cause });
        }
        let ours = messages[0].usage();
        let usage = Usage {
            user: total.user.saturating_sub(ours.user),
            system: total.system.saturating_sub(ours.system),
            context_switches: total.context_switches.saturating_sub(ours.context_switches),
            peak_memory: total.peak_memory,
            inherited_memory: ours.peak_memory,
        };
        self.exit = Some(Exit { status, usage });
        Ok(self.exit)
    }

    /// Sends a signal to the command and to all that it has started, as a terminal would.
    pub fn signal(&mut self, number: i32) {
        self.find_family(&[]);
        send(&self.family, number);
    }

    /// Takes `orphans` and their descendants as the command's, and returns all that are new.
    pub(crate) fn find_family(&mut self, orphans: &[u32]) -> Vec<u32> {
        let known = std::mem::take(&mut self.family);
        let roots =
            known.iter().chain(orphans).copied().chain((!self.is_reaped).then_some(self.pid));
        self.family = Machine::host().descendants(roots);
        self.family.iter().copied().filter(|pid| !known.contains(pid)).collect()
    }
}

fn no_child() -> Error {
    Error::during("wait for the command")(rustix::io::Errno::CHILD)
}

pub(crate) fn send(pids: &[u32], number: i32) {
    let signal = Signal::from_named_raw(number).unwrap_or(Signal::TERM);
    for pid in pids.iter().filter_map(|&pid| Pid::from_raw(pid.cast_signed())) {
        // One that has just exited needs no signal.
        let _ = kill_process(pid, signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            // A process that is still held exits when it sees the end of the stream.
            let _ = self.socket.shutdown(std::net::Shutdown::Write);
            self.signal(libc::SIGTERM);
        }
        let (machine, deadline) = (Machine::host(), Instant::now() + GRACE);
        loop {
            self.family.retain(|&pid| machine.is_alive(pid));
            match self.family.is_empty() {
                true => break,
                false if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
                false => break self.signal(libc::SIGKILL),
            }
        }
        if !self.is_reaped {
            let _ = reap(self.pid, true);
        }
    }
}
