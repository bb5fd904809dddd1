#![doc = include_str!("../README.md")]

mod cancel;
mod command;
mod doctor;
mod environment;
mod error;
mod meter;
mod open;
mod own_tasks;
mod ring;
mod sampling;
mod session;
mod source;
mod sys;

pub use cancel::{Cancel, Canceller, Interrupt};
pub use command::{Child, Command, Exit, Held};
pub use doctor::Checkup;
pub use environment::Environment;
pub use error::{Error, SetupError};
pub use meter::{
    Counts, Entry, EntryKind, Meter, MeterBuilder, MeterError, NoValue, Region, Regions, Report,
    Started, Threads,
};
pub use open::function::{Function, FunctionBody};
pub use open::probe::Trial;
pub use open::selection::Selection;
pub use open::setup::{Setup, Target};
pub use own_tasks::OwnTasks;
pub use pmu_plan::Request;
pub use pmu_readings::{
    Aggregation, Caveat, Count, MetricValue, Missing, Place, Ranking, Readings, Remainder, Repeats,
    Shortfall, Spread, Starvation, Usage, Verdict,
};
pub use sampling::{Activity, Mode, Sampled, SampledEvent, Sampler, Sink, Task};
pub use session::{
    Control, Delay, FreezeOnSmi, Hooks, Observer, Outcome, Progress, Run, Session, Timing,
};
#[cfg(any(test, fuzzing))]
pub use source::attribution::replay::fuzz_rings;
pub use source::{Counters, CpuChanges};
pub use sys::{Signals, raise_descriptor_limit};
