//! The samples of a comparison, which are also what a baseline stores.
//!
//! It holds every run's values and no summary, so that a later release can judge an old baseline by its
//! own statistics.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pmu_sysfs::Machine;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::definition::Definition;
use crate::error::MOST_BYTES;
use crate::totals::OfTotals;

const FORMAT: &str = "pmu-cli compare";
const VERSION: u64 = 1;
/// Far above any count, and low enough for its fourth power to be finite.
const LARGEST_VALUE: f64 = 1e60;

/// Which way a measure should go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    /// It is a cost.
    Lower,
    /// It is a yield, such as instructions per cycle.
    Higher,
}

/// The samples of one time, event or metric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Series {
    /// The name, with `:u` if only user mode could be counted.
    pub name: String,
    /// The name as it was asked for, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked_as: Option<String>,
    /// The unit, or nothing for a plain count.
    pub unit: String,
    /// Which way it should go, if that is known.
    pub better: Option<Better>,
    /// One value for each run that had one.
    pub values: Vec<f64>,
    /// Why some runs had none. Such a series is neither summarised nor compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// If it ever had to share a counter: the least part of a run that it was counted for, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) least_running: Option<f64>,
    /// Other names under which metrics asked for the same event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) aliases: Vec<String>,
    #[serde(default, skip_serializing_if = "Definition::is_unknown")]
    pub(crate) definition: Definition,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) of_totals: Option<OfTotals>,
}

impl Series {
    /// Samples of a cost, from anywhere.
    pub fn new(name: &str, unit: &str, values: Vec<f64>) -> Self {
        let (name, unit) = (name.to_owned(), unit.to_owned());
        Self { name, unit, better: Some(Better::Lower), values, ..Self::default() }
    }
}

/// All that was measured of one command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The command line.
    pub command: String,
    /// How many samples were taken.
    pub runs: usize,
    /// In how many of them the command failed.
    pub(crate) failures: usize,
    /// The times, the peak memory, the events and the metrics.
    pub series: Vec<Series>,
}

impl Samples {
    /// Samples from anywhere, of runs that all succeeded.
    pub fn new(command: &str, series: Vec<Series>) -> Self {
        let runs = series.iter().map(|series| series.values.len()).max().unwrap_or(0);
        Self { command: command.to_owned(), runs, failures: 0, series }
    }

    pub(crate) fn has_definitions(&self) -> bool {
        self.series.iter().any(|series| !series.definition.is_unknown())
    }

    /// How many samples come before a change in how the command was started, if there was one.
    ///
    /// The release that stored no definitions changed to a cheaper start after 30 samples of a
    /// command that took under 10 ms. That start takes a few percent off its CPU time.
    pub(crate) fn runs_started_alike(&self) -> Option<usize> {
        let times = self.series.iter().find(|series| series.name == "duration_time")?;
        let first = times.values.get(..30).filter(|first| first.len() < times.values.len())?;
        let is_short = first.iter().sum::<f64>() < 10e6 * first.len() as f64;
        (is_short && !self.has_definitions()).then_some(first.len())
    }
}

/// The kind of machine that samples were taken on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// The id of the CPU model, such as `GenuineIntel-6-8F-8`.
    pub cpuid: String,
    /// The CPU, the number of CPUs and the kernel, for people.
    pub description: String,
}

impl From<&Machine> for Host {
    fn from(machine: &Machine) -> Self {
        let cpuid = machine.cpuid().unwrap_or(std::env::consts::ARCH).to_owned();
        Self { cpuid, description: machine.identity().to_string() }
    }
}

/// The samples of some commands on one machine. As JSON, it is a baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: String,
    version: u64,
    /// Where the samples were taken.
    pub machine: Host,
    /// The commands, in the order in which they were given.
    pub commands: Vec<Samples>,
}

impl Record {
    /// A record in the current format.
    pub fn new(machine: Host, commands: Vec<Samples>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, machine, commands }
    }

    /// Reads a baseline of this or any earlier release.
    ///
    /// # Errors
    /// If the file cannot be read, or as [`from_json`](Self::from_json).
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let mut text = String::new();
            File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_string(&mut text)?;
            Ok(Self::from_json(&text)?)
        };
        read().map_err(|cause| Error::Unreadable { path: path.to_owned(), cause })
    }

    /// Parses a baseline of this or any earlier release.
    ///
    /// # Errors
    /// If it is no baseline, too large, or from a later release.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        if text.len() > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error: serde_json::Error| Error::NotABaseline(error.to_string());
        let refuse = |why: &str| Err(Error::NotABaseline(why.to_owned()));
        let record: Self = match serde_json::from_str(text).map_err(malformed)? {
            Head { format, .. } if format != FORMAT => return refuse("it names another format"),
            Head { version, .. } if version > VERSION => return Err(Error::NewerBaseline(version)),
            _ => serde_json::from_str(text).map_err(malformed)?,
        };
        let series = record.commands.iter().flat_map(|samples| &samples.series);
        let mut numbers = series.flat_map(|series| {
            let totals = series.of_totals.iter().flat_map(|of| [of.value, of.standard_error]);
            series.values.iter().copied().chain(totals)
        });
        if numbers.any(|value| value.abs() > LARGEST_VALUE) {
            return refuse("a value is too large to be a measurement");
        }
        if record.commands.is_empty() { refuse("it has no commands") } else { Ok(record) }
    }

    /// The baseline, unless it would be too large to be read again.
    pub fn to_json(&self) -> Result<String, Error> {
        let text = json_line(self);
        if text.len() > MOST_BYTES { Err(Error::TooLarge) } else { Ok(text) }
    }

    /// Refuses this baseline if `current` is from another CPU model, whose counts mean other things.
    pub fn check_cpu(&self, current: &Self) -> Result<(), Error> {
        let (stored, here) = (&self.machine.cpuid, &current.machine.cpuid);
        match stored.eq_ignore_ascii_case(here) {
            true => Ok(()),
            false => Err(Error::OtherCpu { stored: stored.clone(), here: here.clone() }),
        }
    }
}

pub(crate) fn json_line(value: &impl Serialize) -> String {
    pmu_report::format::printable_json(serde_json::to_string(value).expect("every key is a string"))
        + "\n"
}
