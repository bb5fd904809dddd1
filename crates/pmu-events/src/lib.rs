#![doc = include_str!("../README.md")]

mod age;
mod bundle;
mod catalog;
mod cpuid;
mod error;
mod event;
mod file;
mod layers;
#[doc(hidden)]
pub mod layout;
mod location;
mod metric;
mod reader;
mod table;

use error::Result;

pub use bundle::{Bundle, BundleMetric};
pub use catalog::{Catalog, CatalogInfo};
pub use cpuid::{compat_matches, cpuid_matches};
pub use error::{CatalogError, ErrorKind};
pub use event::{Counters, Event, RetireLatency};
pub use layers::Catalogs;

pub use location::Location;
pub use metric::{Aggregation, Constraint, Metric};
pub use table::{DEFAULT_CORE, Model, PmuTable};
