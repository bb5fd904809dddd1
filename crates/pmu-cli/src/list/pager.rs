//! Showing long text on a terminal.

use std::env;
use std::io;
use std::process::{ChildStdin, Command, Stdio};

use anyhow::Result;
use pmu_counters::{Environment, Signals};

use crate::subcommand::{CANNOT_RUN, NOT_FOUND};

/// The width of standard output, if that is a terminal.
pub(super) fn columns() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// Shows what `write` writes in `$PERF_PAGER`, `$PAGER` or `less`, and says whether there was one to do that.
pub(super) fn show(write: impl FnOnce(ChildStdin) -> io::Result<()>) -> Result<bool> {
    let mut command = match env::var_os("PERF_PAGER").or_else(|| env::var_os("PAGER")) {
        _ if Environment::is_privileged() => return Ok(false),
        Some(script) if script.is_empty() => return Ok(false),
        Some(script) => {
            let mut shell = Command::new("/bin/sh");
            shell.arg("-c").arg(script);
            shell
        }
        None => Command::new("less"),
    };
    // Keep the colours, and do not wait if the text fits on the screen.
    command.env("LESS", env::var_os("LESS").unwrap_or("FRX".into()));
    let Ok(mut pager) = command.stdin(Stdio::piped()).spawn() else { return Ok(false) };
    // Ctrl-C is the pager's to handle, and quitting it early is no failure.
    let _held_back = Signals::catch()?;
    let _ = pager.stdin.take().map(write);
    let status = pager.wait()?.code();
    Ok(status.is_none_or(|code| ![CANNOT_RUN, NOT_FOUND].map(i32::from).contains(&code)))
}
