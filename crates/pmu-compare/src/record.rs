//! The samples of a comparison, which are also what a baseline stores.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pmu_sysfs::Machine;
use serde::{Deserialize, Serialize};

use crate::Error;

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
    pub asked_as: Option<String>,
    /// The unit, or nothing for a plain count.
    pub unit: String,
    /// Which way it should go, if that is known.
    pub better: Option<Better>,
    /// One value for each run that had one.
    pub values: Vec<f64>,
    /// Why some runs had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// If it ever had to share a counter: the least part of a run that it was counted for, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_running: Option<f64>,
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
    pub failures: usize,
    /// The times, the peak memory, the events and the metrics.
    pub series: Vec<Series>,
}

impl Samples {
    /// Samples from anywhere, of runs that all succeeded.
    pub fn new(command: &str, series: Vec<Series>) -> Self {
        let runs = series.iter().map(|series| series.values.len()).max().unwrap_or(0);
        Self { command: command.to_owned(), runs, failures: 0, series }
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
    /// The size of the largest baseline.
    pub const MOST_BYTES: usize = 64 << 20;

    /// A record in the current format.
    pub fn new(machine: Host, commands: Vec<Samples>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, machine, commands }
    }

    /// Reads a baseline of this or any earlier release.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let mut text = String::new();
            File::open(path)?.take(Self::MOST_BYTES as u64 + 1).read_to_string(&mut text)?;
            Ok(Self::from_json(&text)?)
        };
        read().map_err(|cause| Error::Unreadable { path: path.to_owned(), cause })
    }

    /// Parses a baseline of this or any earlier release.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        if text.len() > Self::MOST_BYTES {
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
        if series.flat_map(|series| &series.values).any(|value| value.abs() > LARGEST_VALUE) {
            return refuse("a value is too large to be a measurement");
        }
        if record.commands.is_empty() { refuse("it has no commands") } else { Ok(record) }
    }

    /// The baseline, unless it would be too large to be read again.
    pub fn to_json(&self) -> Result<String, Error> {
        let text = crate::view::json_line(self);
        if text.len() > Self::MOST_BYTES { Err(Error::TooLarge) } else { Ok(text) }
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
