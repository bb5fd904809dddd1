#![doc = include_str!("../README.md")]

mod affinity;
mod checkup;
mod command;
mod counters;
mod diagnose;
mod error;
mod kernel;
mod layout;
mod meter;
mod missing;
mod negotiate;
mod place;
mod probe;
mod readings;
mod repeats;
mod running;
mod session;
mod setup;
mod smi;
mod sys;

pub use checkup::{BundleTrial, Checkup, MatchedTable, UserReads};
pub use command::{Child, Command, Exit, Held, Usage};
pub use counters::{Counters, CpuChanges};
pub use error::Error;
pub use meter::{
    Counts, Entry, EntryKind, Meter, MeterBuilder, MeterError, NoValue, Region, Regions, Report,
    Started, Threads,
};
pub use missing::{Caveat, Missing, Shortfall, Starvation};
pub use place::{Aggregation, Place};
pub use pmu_plan::Request;
pub use probe::Trial;
pub use readings::{Count, MetricValue, Readings, Verdict};
pub use repeats::{Likeness, Repeats, Spread};
pub use session::{Control, Delay, Observer, Outcome, Session, Timing};
pub use setup::{Setup, Target};
pub use smi::FreezeOnSmi;
pub use sys::{Signals, duplicate_inherited, raise_descriptor_limit};
