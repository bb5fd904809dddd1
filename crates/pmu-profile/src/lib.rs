#![doc = include_str!("../README.md")]

mod estimate;
#[cfg(fuzzing)]
mod fuzz;
mod location;
mod options;
mod parallel;
mod probes;
mod profile;
mod profiler;
mod range_map;
mod rows;
mod sampling;
mod symbols;
mod view;

pub use estimate::{Column, Estimate, UnknownColumn};
#[cfg(fuzzing)]
pub use fuzz::fuzz_binary;
pub use location::{Location, SourceLine};
pub use options::{By, Options};
pub use probes::{ProbeError, Symbols};
pub use profile::{Profile, Row};
pub use profiler::{Error, Profiler};
pub use view::TextStyle;
