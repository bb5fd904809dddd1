//! One PMU, which is a folder of /sys/bus/event_source/devices.
//!
//! A server has hundreds, and a command needs a few files of a few of them. So each file is read
//! when it is first used, and a bad file fails only the calls that need it.
//! [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html) describes the
//! files.

use std::cmp::Ordering;

use std::sync::{Arc, OnceLock};

use pmu_format::{Format, parse_terms};

use crate::CpuSet;
use crate::dir::Dir;
use crate::error::{Error, Result, cached};

/// What a PMU is attached to, which decides where its events can be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum PmuKind {
    /// The counters of one type of CPU core.
    Core,
    /// Counters that several CPUs share. They count the machine, never a task.
    Uncore,
    /// Anything else: `software`, `tracepoint`, `msr` and so on.
    Other,
}

/// An event that the kernel's driver names.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SysfsEvent {
    /// The name, as the driver spells it.
    pub name: String,
    /// The encoding, such as `event=0x3c,umask=0x1`. [`parse_terms`] accepts it.
    pub encoding: String,
    /// What a count is multiplied by to be in `unit`.
    pub scale: f64,
    /// The unit, or nothing for a plain count.
    pub unit: String,
    /// Whether every CPU of a package reads the same counter.
    pub per_pkg: bool,
    /// Whether the value is a level, such as a temperature, rather than a count.
    pub snapshot: bool,
}

/// The files of a folder, sorted by name, each read when first used.
type Files<T> = Vec<(String, OnceLock<T>)>;

#[derive(Debug)]
struct Events {
    files: Files<Box<SysfsEvent>>,
    side_files: Vec<String>,
}

/// A performance monitoring unit.
#[derive(Debug)]
pub struct Pmu {
    devices: Arc<Dir>,
    name: String,
    cache: Cached,
}

/// The files of a PMU that have been read so far.
#[derive(Debug, Default)]
struct Cached {
    type_id: OnceLock<u32>,
    scope: OnceLock<(PmuKind, Option<CpuSet>)>,
    alias: OnceLock<Option<String>>,
    identifier: OnceLock<Option<String>>,
    formats: OnceLock<Files<Format>>,
    events: OnceLock<Events>,
}

impl Pmu {
    pub(crate) fn new(devices: Arc<Dir>, name: String) -> Self {
        Self { devices, name, cache: Cached::default() }
    }

    fn path(&self, file: &str) -> String {
        [&self.name, "/", file].concat()
    }

    /// The folder's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value for `perf_event_attr.type`.
    /// See [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html).
    ///
    /// # Errors
    ///
    /// If the `type` file cannot be read or is malformed.
    pub fn type_id(&self) -> Result<u32> {
        let read = || self.devices.required(&self.path("type"));
        cached(&self.cache.type_id, read).copied()
    }

    /// Whether the kind is [`PmuKind::Core`], found without opening a file.
    pub(crate) fn is_core(&self) -> bool {
        matches!(self.name.as_str(), "cpu" | "cpum_cf")
            || !self.name.starts_with("uncore_") && self.devices.has(&self.path("cpus"))
    }

    fn scope(&self) -> Result<&(PmuKind, Option<CpuSet>)> {
        cached(&self.cache.scope, || {
            let cpumask = self.devices.optional(&self.path("cpumask"))?;
            Ok(match (self.is_core(), cpumask) {
                (true, None) => (PmuKind::Core, self.devices.optional(&self.path("cpus"))?),
                (true, cpumask) => (PmuKind::Core, cpumask),
                // Its cpumask lists the CPUs that it can profile, not one reader for many.
                (false, cpumask) if self.name.starts_with("arm_spe") => (PmuKind::Other, cpumask),
                (false, None) => (PmuKind::Other, None),
                (false, cpumask) => (PmuKind::Uncore, cpumask),
            })
        })
    }

    /// Core, uncore or neither.
    ///
    /// # Errors
    ///
    /// If the `cpumask` or `cpus` file cannot be read or is malformed.
    pub fn kind(&self) -> Result<PmuKind> {
        Ok(self.scope()?.0)
    }

    /// The CPUs of a core PMU, or the one CPU that reads each counter of an uncore PMU.
    /// `None` means every CPU.
    ///
    /// # Errors
    ///
    /// If the `cpumask` or `cpus` file cannot be read or is malformed.
    pub fn cpus(&self) -> Result<Option<&CpuSet>> {
        Ok(self.scope()?.1.as_ref())
    }

    /// A second name for the PMU.
    ///
    /// # Errors
    ///
    /// If the file exists but cannot be read.
    pub fn alias(&self) -> Result<Option<&str>> {
        Ok(cached(&self.cache.alias, || self.devices.optional(&self.path("alias")))?.as_deref())
    }

    /// The hardware's id, which selects event tables for system PMUs.
    ///
    /// # Errors
    ///
    /// If the file exists but cannot be read.
    pub fn identifier(&self) -> Result<Option<&str>> {
        let read = || self.devices.optional(&self.path("identifier"));
        Ok(cached(&self.cache.identifier, read)?.as_deref())
    }

    fn formats(&self) -> Result<&Files<Format>> {
        cached(&self.cache.formats, || {
            let mut names = self.devices.names(&self.path("format"))?;
            names.sort_unstable();
            Ok(names.into_iter().map(|name| (name, OnceLock::new())).collect())
        })
    }

    /// The names of the PMU's terms, sorted.
    ///
    /// # Errors
    ///
    /// If their folder exists but cannot be listed.
    pub fn format_names(&self) -> Result<impl ExactSizeIterator<Item = &str>> {
        Ok(self.formats()?.iter().map(|(name, _)| name.as_str()))
    }

    /// Where the term `name` goes, if the PMU has one.
    ///
    /// # Errors
    ///
    /// If the `format` folder or the term's file cannot be read or is malformed.
    pub fn format(&self, name: &str) -> Result<Option<Format>> {
        let Some((_, cell)) = self.formats()?.iter().find(|file| file.0 == name) else {
            return Ok(None);
        };
        let read = || {
            let path = self.path(&["format/", name].concat());
            let format = self.devices.parse_with(&path, Format::parse)?;
            format.ok_or_else(|| self.devices.malformed(&path, "the file has gone"))
        };
        cached(cell, read).copied().map(Some)
    }

    fn events(&self) -> Result<&Events> {
        cached(&self.cache.events, || {
            let is_side_file = |name: &String| {
                [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end))
            };
            let names = self.devices.names(&self.path("events"))?;
            let (mut side_files, mut events): (Vec<_>, _) =
                names.into_iter().partition(is_side_file);
            side_files.sort_unstable();
            events.sort_unstable_by(|a, b| compare_ignoring_case(a, b));
            let files = events.into_iter().map(|name| (name, OnceLock::new())).collect();
            Ok(Events { files, side_files })
        })
    }

    /// The names of the driver's events, sorted without regard to case.
    ///
    /// # Errors
    ///
    /// If their folder exists but cannot be listed.
    pub fn event_names(&self) -> Result<impl ExactSizeIterator<Item = &str>> {
        Ok(self.events()?.files.iter().map(|(name, _)| name.as_str()))
    }

    /// The driver's event of that name, in any case.
    ///
    /// # Errors
    ///
    /// If the `events` folder or one of the event's files cannot be read or is malformed.
    pub fn event(&self, name: &str) -> Result<Option<&SysfsEvent>> {
        let events = self.events()?;
        let found = events.files.binary_search_by(|file| compare_ignoring_case(&file.0, name));
        let Some((name, cell)) = found.ok().map(|index| &events.files[index]) else {
            return Ok(None);
        };
        Ok(Some(cached(cell, || self.read_event(name, &events.side_files).map(Box::new))?))
    }

    fn read_event(&self, name: &str, side_files: &[String]) -> Result<SysfsEvent> {
        let path = |suffix: &str| self.path(&["events/", name, suffix].concat());
        let has = |suffix: &str| side_files.binary_search(&[name, suffix].concat()).is_ok();
        let encoding: String = self.devices.required(&path(""))?;
        parse_terms(&encoding).map_err(|error| self.devices.malformed(&path(""), error))?;
        let scale: f64 = if has(".scale") { self.devices.required(&path(".scale"))? } else { 1.0 };
        if !scale.is_finite() {
            return Err(self.devices.malformed(&path(".scale"), "the scale is not a number"));
        }
        Ok(SysfsEvent {
            name: name.to_owned(),
            encoding,
            scale: if scale == 0.0 { 1.0 } else { scale },
            unit: if has(".unit") { self.devices.required(&path(".unit"))? } else { String::new() },
            per_pkg: has(".per-pkg"),
            snapshot: has(".snapshot"),
        })
    }

    /// The names of the PMU's capabilities, sorted.
    ///
    /// # Errors
    ///
    /// If their folder exists but cannot be listed.
    pub fn cap_names(&self) -> Result<Vec<String>> {
        let mut names = self.devices.names(&self.path("caps"))?;
        names.sort_unstable();
        Ok(names)
    }

    /// A capability's value, such as `3` for `max_precise`.
    ///
    /// # Errors
    ///
    /// If the file exists but cannot be read.
    pub fn cap(&self, name: &str) -> Result<Option<String>> {
        self.devices.optional(&self.path(&["caps/", name].concat()))
    }

    /// Reads every file now, and returns what is wrong with them.
    pub fn validate(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        errors.extend(self.type_id().err());
        errors.extend(self.scope().err());
        errors.extend(self.alias().err());
        errors.extend(self.identifier().err());
        errors.extend(self.cap_names().err());
        match self.format_names() {
            Ok(names) => errors.extend(names.filter_map(|name| self.format(name).err())),
            Err(error) => errors.push(error),
        }
        match self.event_names() {
            Ok(names) => errors.extend(names.filter_map(|name| self.event(name).err())),
            Err(error) => errors.push(error),
        }
        errors
    }
}

fn compare_ignoring_case(a: &str, b: &str) -> Ordering {
    let lower = |byte: u8| byte.to_ascii_lowercase();
    a.bytes().map(lower).cmp(b.bytes().map(lower))
}
