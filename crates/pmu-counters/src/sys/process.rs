//! A child that waits before `exec`, so that counters can be attached to it first.
//!
//! Contract: between `clone` and `exec` the child makes only system calls, on memory that was
//! prepared before and that its [`Launch`] keeps. It allocates nothing, runs no signal handler and
//! never returns. If it shares its parent's memory it also shares the `errno` of the parent's thread.
//! It writes that only in `execvp`, when the parent has released it and goes straight to sleep.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{checked, limits, signals};
use crate::Usage;

/// Enough for `execvp`, apart from the copy of the arguments that it makes for a script.
const STACK_BYTES: usize = 32 << 10;

/// What the child tells its parent: once just before `exec`, and again if that fails.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Message {
    pub(crate) errno: i64,
    user_micros: u64,
    system_micros: u64,
    switches: u64,
    resident: u64,
}

impl Message {
    /// What the child used before the command existed.
    pub(crate) fn usage(self) -> Usage {
        let (user, system) =
            (Duration::from_micros(self.user_micros), Duration::from_micros(self.system_micros));
        Usage {
            user,
            system,
            context_switches: self.switches,
            peak_memory: self.resident,
            inherited_memory: 0,
        }
    }
}

pub(super) fn usage_of(raw: &libc::rusage) -> Usage {
    let time = |time: libc::timeval| {
        Duration::from_micros((time.tv_sec * 1_000_000 + time.tv_usec) as u64)
    };
    Usage {
        user: time(raw.ru_utime),
        system: time(raw.ru_stime),
        context_switches: (raw.ru_nvcsw + raw.ru_nivcsw) as u64,
        peak_memory: raw.ru_maxrss as u64 * 1024,
        inherited_memory: 0,
    }
}

/// How the child differs from this process.
pub(crate) struct Preparation<'a> {
    pub(crate) default_sigpipe: bool,
    /// It runs in this process's memory until `exec`, instead of in a copy.
    pub(crate) share_memory: bool,
    /// Replacements for its standard input, output and error.
    pub(crate) standard: [Option<BorrowedFd<'a>>; 3],
}

struct Orders {
    /// Into `_arguments`, and then null.
    pointers: Vec<*const c_char>,
    _arguments: Arc<[CString]>,
    default_sigpipe: bool,
    standard: [Option<RawFd>; 3],
    parents_socket: RawFd,
    socket: RawFd,
    mask: libc::sigset_t,
}

/// The memory that a held child runs on. It must be kept until the child has been reaped.
pub(crate) struct Launch {
    _orders: Arc<Orders>,
    _stack: Box<[MaybeUninit<u128>]>,
}

// SAFETY: the pointers lead into immutable memory that the same value owns.
unsafe impl Send for Orders {}
// SAFETY: as above.
unsafe impl Sync for Orders {}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Launch")
    }
}

/// Starts a child that runs `arguments` when a byte arrives on the returned socket, and exits if the
/// socket closes first. There must be at least one argument.
pub(crate) fn start_held(
    arguments: &Arc<[CString]>,
    preparation: &Preparation<'_>,
) -> io::Result<(u32, UnixStream, Launch)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut stack = Box::new_uninit_slice(STACK_BYTES / size_of::<u128>() + arguments.len());
    // Emulators allow shared memory only between threads: QEMU refuses it, and Valgrind gives up.
    let in_valgrind = || std::env::var("LD_PRELOAD").is_ok_and(|list| list.contains("vgpreload"));
    let sharing = if preparation.share_memory && !in_valgrind() { libc::CLONE_VM } else { 0 };
    signals::with_all_blocked(|mask| {
        let orders = Arc::new(Orders {
            pointers: arguments
                .iter()
                .map(|word| word.as_ptr())
                .chain([std::ptr::null()])
                .collect(),
            _arguments: arguments.clone(),
            default_sigpipe: preparation.default_sigpipe,
            standard: preparation.standard.map(|fd| fd.map(|fd| fd.as_raw_fd())),
            parents_socket: ours.as_raw_fd(),
            socket: theirs.as_raw_fd(),
            mask,
        });
        let (top, argument) =
            (stack.as_mut_ptr_range().end.cast(), Arc::as_ptr(&orders).cast_mut().cast());
        // SAFETY: the child keeps the module's contract, and has the stack to itself.
        let clone = |flags| checked(unsafe { libc::clone(become_command, top, flags, argument) });
        let pid = clone(libc::SIGCHLD | sharing).or_else(|_| clone(libc::SIGCHLD))?;
        Ok((pid.cast_unsigned(), ours, Launch { _orders: orders, _stack: stack }))
    })
}

extern "C" fn become_command(orders: *mut c_void) -> c_int {
    // SAFETY: the `Launch` keeps the orders, whose descriptors are open in this process's own table.
    // `pointers` ends in null. All zeroes is a valid `rusage`.
    unsafe {
        let orders = &*orders.cast::<Orders>();
        let socket = BorrowedFd::borrow_raw(orders.socket);
        rustix::io::close(orders.parents_socket);
        limits::restore();
        signals::forget_handlers(orders.default_sigpipe);
        for (source, target) in orders.standard.iter().zip(0..) {
            source.map(|source| libc::dup2(source, target));
        }
        if rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut [0])) == Ok(1) {
            signals::restore(&orders.mask);
            let (program, arguments) = (orders.pointers[0], orders.pointers.as_ptr());
            let mut raw: libc::rusage = zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &raw mut raw);
            // From here to `exec` only libc is called. Each other function would fault more of
            // this program in, which the kernel would add to the command's peak memory.
            let used = Message {
                errno: 0,
                user_micros: (raw.ru_utime.tv_sec * 1_000_000 + raw.ru_utime.tv_usec) as u64,
                system_micros: (raw.ru_stime.tv_sec * 1_000_000 + raw.ru_stime.tv_usec) as u64,
                switches: (raw.ru_nvcsw + raw.ru_nivcsw) as u64,
                resident: raw.ru_maxrss as u64 * 1024,
            };
            libc::write(
                orders.socket,
                &raw const used as *const c_void,
                const { size_of::<Message>() },
            );
            libc::execvp(program, arguments);
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC).into();
            let _ = rustix::io::write(socket, Message { errno, ..Message::default() }.as_bytes());
        }
        libc::_exit(127)
    }
}

/// Reaps the child `pid`. Without `block`, gives `None` if it is still running.
pub(crate) fn reap(pid: u32, block: bool) -> io::Result<Option<(ExitStatus, Usage)>> {
    loop {
        // SAFETY: all zeroes is a valid `rusage`, and the call only writes to its two outputs.
        let (reaped, status, raw) = unsafe {
            let (mut status, mut raw) = (0, zeroed());
            let flags = if block { 0 } else { libc::WNOHANG };
            (
                checked(libc::wait4(pid.cast_signed(), &raw mut status, flags, &raw mut raw)),
                status,
                raw,
            )
        };
        match reaped {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            reaped => {
                return Ok((reaped? != 0).then(|| (ExitStatus::from_raw(status), usage_of(&raw))));
            }
        }
    }
}

/// What this process's children are doing.
pub(crate) enum Children {
    None,
    AllRunning,
    /// This one has exited, and has not been reaped.
    Exited(u32),
}

pub(crate) fn children() -> Children {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills as for `SIGCHLD`.
    let pid = unsafe {
        let mut info: libc::siginfo_t = zeroed();
        checked(libc::waitid(libc::P_ALL, 0, &raw mut info, flags)).map(|_| info.si_pid())
    };
    match pid {
        Err(_) => Children::None,
        Ok(0) => Children::AllRunning,
        Ok(pid) => Children::Exited(pid.cast_unsigned()),
    }
}
