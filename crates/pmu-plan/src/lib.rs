#![doc = include_str!("../README.md")]

mod attr;
mod bundle_file;
mod error;
mod event;
mod generic;
mod inventory;
mod metrics;
mod pattern;
mod plan;
mod planner;
mod probes;
mod request;
mod resolve;
mod schedule;
mod topdown;

pub use attr::{Attr, Exclude};
pub use bundle_file::UserBundles;
pub use error::{Error, EventError, EventErrorKind};
pub use event::{Event, PmuInfo, Quantity, Source, Unavailable};
pub use generic::Tool;
pub use inventory::{
    Category, Inventory, Listing, OfferedBundle, OfferedEvent, OfferedMetric, Query, RawSyntax,
};

pub use plan::{
    Cohesion, EventId, Formula, Group, Metric, MetricId, Node, Placement, Plan, Row, RowId,
    Visibility,
};
pub use planner::Planner;
pub use probes::{ProbeKind, ProbeSet, ProbeSite, SymbolLookup};
pub use request::{
    Basis, EventList, Latency, Levels, Merge, MetricOptions, Request, Scope, TreeRequest,
};
pub use resolve::{Probe, with_modifiers};
pub use schedule::FreeCounters;
