//! Probes, made as dynamic events in tracefs and removed again. See
//! [uprobetracer](https://docs.kernel.org/trace/uprobetracer.html).
//!
//! The `uprobe` PMU would need no removing, but a command that inherits its events can no longer fork.
//! A dynamic event changes no code unless a counter is open on it. Those that a killed process has left
//! are removed by the next one that makes any.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pmu_plan::{Plan, ProbeSet, ProbeSite, Unavailable};
use pmu_sysfs::Machine;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::anchors;
use super::negotiate::ProbeIds;
use crate::{Error, Missing, Setup};

const GROUP_PREFIX: &str = "pmu_cli_";
const UPROBES: &str = "uprobe_events";
const KPROBES: &str = "kprobe_events";
/// The kernel may let go of a closed counter a moment after `close` has returned.
const REMOVAL_TRIES: usize = 100;

/// The events of one measurement. They are removed when this is dropped, so their counters must go first.
#[derive(Default)]
pub(crate) struct DynamicEvents {
    /// The file that defines each, and its `group/name`.
    made: Vec<(PathBuf, String)>,
    /// The probed files, and when they had last been changed when their symbols were read.
    files: FxHashMap<PathBuf, SystemTime>,
    /// A shared lock, which keeps others from taking events without a counter yet for leftovers.
    lock: Option<File>,
    /// By event of the plan.
    pub(crate) ids: ProbeIds,
    anchors: Vec<OwnedFd>,
}

fn command(list: &Path, line: &str) -> io::Result<()> {
    // Opening it without `append` would remove everybody's probes.
    File::options().append(true).open(list)?.write_all(line.as_bytes())
}

/// The kernel refuses to remove an event that has a counter, so only leftovers go.
fn remove_leftovers(tracefs: &Path) {
    for list in [UPROBES, KPROBES].map(|name| tracefs.join(name)) {
        let text = fs::read(&list).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let name = line.split([':', ' ']).nth(1).filter(|name| name.starts_with(GROUP_PREFIX));
            name.map(|name| command(&list, &format!("-:{name}\n")));
        }
    }
}

fn cause(error: &io::Error, list: &Path) -> Missing {
    match error.kind() {
        _ if !list.exists() => Missing::NoProbes,
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            Missing::ProbesDenied
        }
        _ => Missing::ProbeRefused(error.raw_os_error().unwrap_or(libc::EINVAL)),
    }
}

impl DynamicEvents {
    /// Makes the probes of every event of `plan` that has any.
    pub(crate) fn of_plan(machine: &Machine, plan: &Plan) -> Self {
        let mut events = Self::default();
        let mut known = FxHashMap::<&ProbeSet, _>::default();
        let mut id_of = |probes| {
            *known.entry(probes).or_insert_with(|| {
                let sites = probes.sites.iter().map(|site| (site, String::new()));
                events.add(machine, probes.on_return, sites)
            })
        };
        events.ids =
            plan.events().iter().map(|event| event.probes.as_deref().map(&mut id_of)).collect();
        events
    }

    /// Makes one event with a probe at each site, which records what the text beside it says. Returns
    /// the id of its tracepoint.
    pub(crate) fn add<'s>(
        &mut self,
        machine: &Machine,
        on_return: bool,
        sites: impl IntoIterator<Item = (&'s ProbeSite, String)>,
    ) -> Result<u64, Missing> {
        let tracefs = machine.tracefs().map_err(|error| match error.is_denied() {
            true => Missing::ProbesDenied,
            false => Missing::Unavailable(Unavailable::TracefsNotMounted),
        })?;
        let root = tracefs.mount_point();
        self.take_lock(root);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let group = format!("{GROUP_PREFIX}{}", crate::sys::this::thread_id());
        let name = format!("{group}/p{now:x}_{}", self.made.len());
        let kind = if on_return { 'r' } else { 'p' };
        for (site, fields) in sites {
            let is_kernel = matches!(site, ProbeSite::Kernel(_));
            let list = root.join(if is_kernel { KPROBES } else { UPROBES });
            let made = self.place(site).and_then(|(place, _file)| {
                command(&list, &format!("{kind}:{name} {place} {fields}\n"))
            });
            made.map_err(|error| cause(&error, &list))?;
            if self.made.last().is_none_or(|(_, last)| *last != name) {
                self.made.push((list, name.clone()));
            }
        }
        let id = tracefs.id(&name.replace('/', ":")).map_err(|_| Missing::ProbesDenied)?;
        id.ok_or(Missing::ProbeRefused(libc::ENOENT))
    }

    fn take_lock(&mut self, tracefs: &Path) {
        if self.lock.is_none() {
            self.lock = File::open(tracefs).ok();
            if self.lock.as_ref().is_some_and(|lock| lock.try_lock().is_ok()) {
                remove_leftovers(tracefs);
            }
            self.lock.as_ref().map(File::lock_shared);
        }
    }

    /// How tracefs names a site, and the file that must be open for that. A path is named by its
    /// descriptor, because the syntax has no way to quote one.
    fn place(&mut self, site: &ProbeSite) -> io::Result<(String, Option<File>)> {
        match site {
            ProbeSite::Kernel(name) if name.contains(char::is_whitespace) => {
                Err(Errno::INVAL.into())
            }
            ProbeSite::Kernel(name) => Ok((name.clone(), None)),
            ProbeSite::File { path, modified, offset, semaphore } => {
                let file = File::open(path)?;
                self.files.insert(path.clone(), *modified);
                let semaphore =
                    semaphore.map(|offset| format!("({offset:#x})")).unwrap_or_default();
                Ok((
                    format!("/proc/self/fd/{}:{offset:#x}{semaphore}", file.as_raw_fd()),
                    Some(file),
                ))
            }
        }
    }

    /// Says that the events have their counters.
    pub(crate) fn unlock(&mut self) {
        // A held command has a copy of the descriptor, so closing it would not be enough.
        self.lock.take().as_ref().map(File::unlock);
    }

    /// Gets ready for a run on the target of `setup`. It fails if a probed file is no longer the one whose
    /// symbols were read.
    pub(crate) fn prepare(
        &mut self,
        machine: &Machine,
        plan: &Plan,
        setup: &Setup,
    ) -> Result<(), Error> {
        let has_changed = |(path, then): &(&PathBuf, &SystemTime)| {
            fs::metadata(path).and_then(|file| file.modified()).is_ok_and(|now| now != **then)
        };
        if let Some((path, _)) = self.files.iter().find(has_changed) {
            return Err(Error::ProbedFileChanged(path.clone()));
        }
        self.anchors = anchors::open(machine, plan, setup, &self.ids);
        Ok(())
    }
}

impl Drop for DynamicEvents {
    fn drop(&mut self) {
        self.anchors.clear();
        let mut tries = REMOVAL_TRIES;
        for (list, name) in &self.made {
            let is_busy = |error: io::Error| error.kind() == io::ErrorKind::ResourceBusy;
            while command(list, &format!("-:{name}\n")).is_err_and(is_busy) && tries > 0 {
                tries -= 1;
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        self.unlock();
    }
}
