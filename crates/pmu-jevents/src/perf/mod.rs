//! An installed perf as a source.
//!
//! perf has a kernel's tables built in, and `perf list -j --details` prints those of the CPU that it
//! runs on. This module runs it. Its children read the listing and make a catalog of one model.

mod catalog;
mod events;
mod hybrid;
mod listing;
mod metrics;

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, fs, thread};

use self::listing::Listed;
use crate::limits::{PERF_SECONDS, TREE_BYTES};
use crate::program::is_program;
use crate::{Compiled, Error, Limit};

/// Linux's perf, as opposed to a stand-in for it. It displays as `perf version 7.3 (PATH)`, which a
/// catalog records as its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Perf {
    path: PathBuf,
    /// The major and minor number of its Linux release, or zeros if it does not say.
    pub(crate) release: (u32, u32),
}

impl Perf {
    /// Whether `path` is a program with perf's name, such as `perf` or `perf_6.12`.
    pub fn is_named_by(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_version = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || "._-".contains(c));
        name.strip_prefix("perf").is_some_and(is_version) && is_program(path)
    }

    /// Asks the program at `path` for its version.
    ///
    /// # Errors
    ///
    /// If it cannot be run, is not perf, or is pmu-cli standing in for perf.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(Error::io(path))?;
        let stand_in = || Error::program(path.display(), "this is pmu-cli, not Linux's perf");
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let file = path.canonicalize().map_err(Error::io(&path))?;
        if file.ends_with("pmu-cli") || identity(&file) == identity("/proc/self/exe".as_ref()) {
            return Err(stand_in());
        }
        // A copy, or a script that calls one, gives itself away here.
        let answer = output(&path, &["--version"])?;
        if answer.contains("pmu-cli") {
            return Err(stand_in());
        }
        let version = (answer.strip_prefix("perf version"))
            .ok_or_else(|| Error::program(path.display(), "this is not Linux's perf"))?;
        let mut numbers = version.trim().split(|c: char| !c.is_ascii_digit());
        let mut number = || numbers.next().and_then(|text| text.parse().ok()).unwrap_or(0);
        Ok(Self { release: (number(), number()), path })
    }

    /// Whether it lists a vendor's metrics for this machine's CPU. This runs it, and is quicker
    /// than [`compile`](Self::compile).
    pub fn has_metrics(&self) -> bool {
        self.list(&["metric"]).is_ok_and(|listing| metrics::has_vendors(&metrics::read(&listing)))
    }

    /// Compiles what it lists into a catalog for this machine's CPU, whose id is `cpuid`.
    ///
    /// Events that the built-in catalog has keep its encodings, and gain perf's descriptions.
    ///
    /// # Errors
    ///
    /// If perf fails, as it does before 6.2, or has no tables for this CPU, or if its listing is
    /// broken or over one of the [`limits`](crate::limits).
    pub fn compile(&self, cpuid: &str) -> Result<Compiled, Error> {
        catalog::compile(&self.list(&[])?, &self.to_string(), cpuid)
    }

    fn list(&self, filter: &[&str]) -> Result<Vec<Listed>, Error> {
        let text = output(&self.path, &[&["list", "-j", "--details"], filter].concat())?;
        listing::parse(&text, &self.to_string())
    }
}

impl fmt::Display for Perf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.release;
        write!(f, "perf version {major}.{minor} ({})", self.path.display())
    }
}

/// What a program prints, within the limits on size and time.
fn output(program: &Path, arguments: &[&str]) -> Result<String, Error> {
    let call = format!("{} {}", program.display(), arguments.join(" "));
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(Error::io(program))?;
    let stdout = child.stdout.take();
    let (sender, receiver) = mpsc::channel();
    let reader = thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let read = stdout.map_or(Ok(0), |out| out.take(TREE_BYTES + 1).read_to_end(&mut bytes));
        let _ = sender.send(read.map(|_| bytes));
    });
    let bytes = match reader.map(|_| receiver.recv_timeout(Duration::from_secs(PERF_SECONDS))) {
        Ok(Ok(Ok(bytes))) if bytes.len() as u64 <= TREE_BYTES => Ok(bytes),
        Ok(Ok(Ok(_))) => Err(Error::too_large(&call, Limit::TreeBytes)),
        Ok(Err(_)) => Err(Error::too_large(&call, Limit::PerfSeconds)),
        Ok(Ok(Err(cause))) | Err(cause) => Err(Error::io(program)(cause)),
    };
    if bytes.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(Error::io(program))?;
    let bytes = bytes?;
    match status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        // This is how perf refuses a flag.
        Some(129) => Err(Error::program(call, "this perf is too old to list as JSON")),
        _ => Err(Error::program(call, format_args!("it failed ({status})"))),
    }
}
