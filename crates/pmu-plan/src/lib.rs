#![doc = include_str!("../README.md")]

mod error;
mod event;
mod inventory;
mod metrics;
mod plan;
mod planner;
mod request;
mod resolve;
mod schedule;

pub use error::{Error, EventError, EventErrorKind, UnknownModel};
pub use event::{Attr, Event, Exclude, PmuInfo, Quantity, Source, Tool, Unavailable};
pub use inventory::{
    Category, EventClass, Inventory, Listing, OfferedBundle, OfferedEvent, OfferedMetric, Query,
    RawSyntax,
};
pub use metrics::UserBundles;
pub use plan::{
    Cohesion, EventId, Formula, Group, Metric, MetricId, Node, Placement, Plan, Row, RowId,
    Visibility,
};
pub use planner::Planner;
pub use request::{EventList, Latency, Levels, Merge, MetricOptions, Request, Scope, TreeRequest};
pub use resolve::{Probe, with_modifiers};
pub use schedule::FreeCounters;
