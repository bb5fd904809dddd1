#![doc = include_str!("../README.md")]

mod count;
mod findings;
mod frame;
mod layout;
mod metrics;
mod missing;
mod place;
mod ranking;
mod readings;
mod regroup;
mod repeats;
mod sum;
mod table;
mod topology;
mod tree;

pub use count::Count;
pub use findings::{BundleTrial, Findings, MatchedTable, UserReads};
pub use frame::{Frame, Observation, Sample, Site, Usage};
pub use layout::Layout;
pub use metrics::{MetricValue, Verdict, metric_value};
pub use missing::{Caveat, Missing, Shortfall, Starvation};
pub use place::{Aggregation, Place, Remainder};
pub use ranking::{Ranking, UnknownColumn};
pub use readings::Readings;
pub use repeats::{Repeats, Spread};
pub use sum::Sum;
pub use table::CountTable;
pub use topology::{Topology, UnknownPlace};
pub use tree::{Conclusion, Doubt, Figure, Share, Tree};
