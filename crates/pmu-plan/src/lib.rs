#![doc = include_str!("../README.md")]

mod bundle_file;
mod encode;
mod error;
mod event;
mod event_list;
mod generic;
mod hardware;
mod inventory;
mod literals;
mod metrics;
mod passes;
mod plan;
mod planner;
mod portable;
mod probe;
mod request;
mod resolve;
mod series;
mod sources;
mod suggest;
mod unit;

pub use bundle_file::UserBundles;
pub use error::{Error, EventError, EventErrorKind};
pub use event::{Attr, Event, Exclude, PmuInfo, Quantity, Source, Tool, Unavailable};
pub use inventory::{
    Category, EventClass, Inventory, Listing, OfferedBundle, OfferedEvent, OfferedMetric, Query,
    RawSyntax, UnknownModel,
};
pub use plan::{
    Binding, Cohesion, EventId, Formula, Group, Metric, MetricId, Placement, Plan, Row, RowId,
    Visibility,
};
pub use planner::Planner;
pub use probe::{FreeCounters, Probe};
pub use request::{EventList, Latency, Levels, Merge, MetricOptions, Request, Scope};
pub use series::with_modifiers;
