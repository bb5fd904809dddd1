#![doc = include_str!("../README.md")]

mod estimate;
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
pub use probes::{ProbeError, Symbols};
pub use profile::{By, Location, Options, Profile, Row, SourceLine};
pub use profiler::{Error, Profiler};
#[cfg(fuzzing)]
pub use symbols::fuzz_binary;
pub use view::TextStyle;
