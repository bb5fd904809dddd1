//! The contents of a catalog as plain data. The reader's accessors explain each field, and an
//! absent string is empty.
#![expect(missing_docs, reason = "the fields mirror the reader's accessors")]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Aggregation, Constraint, CounterCount, Counters, IdRule, RetireLatency};

/// A whole [`Catalog`](crate::Catalog).
#[derive(Debug, Default)]
pub struct CatalogSpec<'a> {
    pub source: &'a str,
    pub rows: Vec<RowSpec>,
    pub models: Vec<ModelSpec<'a>>,
    pub common: Option<ModelSpec<'a>>,
    pub sys_tables: Vec<TableSpec<'a>>,
    /// Descriptions by the lower-cased name of the metric group.
    pub groups: BTreeMap<String, String>,
    pub bundles: Vec<BundleSpec<'a>>,
}

/// A row of a mapfile.
#[derive(Debug)]
pub struct RowSpec {
    pub rule: IdRule,
    /// The MIDR, under [`IdRule::Midr`].
    pub midr: u64,
    /// Under the other rules, the pattern as a deterministic automaton that starts in state 0.
    pub states: Vec<StateSpec>,
    /// A position in [`CatalogSpec::models`].
    pub model: Option<usize>,
}

/// A state of an automaton.
#[derive(Debug, Default)]
pub struct StateSpec {
    pub accepts: bool,
    /// Ranges of bytes, and the position of the state that each leads to.
    pub edges: Vec<(RangeInclusive<u8>, usize)>,
}

/// A [`Model`](crate::Model).
#[derive(Debug, Default)]
pub struct ModelSpec<'a> {
    pub arch: &'a str,
    pub name: &'a str,
    /// The numbers of the mapfile's version: `v1.39` is `[1, 39, 0]`. All are 0 if it is unknown.
    pub version: [u16; 3],
    pub tables: Vec<TableSpec<'a>>,
}

/// A [`PmuTable`](crate::PmuTable).
#[derive(Debug, Default)]
pub struct TableSpec<'a> {
    pub pmu: String,
    pub counters: Option<CounterCount>,
    /// By lower-cased name.
    pub events: BTreeMap<String, EventSpec<'a>>,
    /// By name.
    pub metrics: BTreeMap<String, MetricSpec<'a>>,
}

/// An [`Event`](crate::Event), less its name.
#[derive(Debug, Default)]
pub struct EventSpec<'a> {
    pub terms: Vec<TermSpec<'a>>,
    pub scale: Option<f64>,
    pub unit: &'a str,
    pub topic: &'a str,
    pub compat: &'a str,
    pub per_pkg: bool,
    pub deprecated: bool,
    pub counters: Option<Counters>,
    pub retire_latency: Option<RetireLatency>,
    pub brief: Cow<'a, str>,
    pub long: Cow<'a, str>,
}

/// A term of an event's encoding.
#[derive(Clone, Debug)]
pub struct TermSpec<'a> {
    pub name: Cow<'a, str>,
    pub value: u64,
    /// The least number of hexadecimal digits to print, or 0 for decimal.
    pub hex_digits: u8,
    pub upper_case: bool,
}

/// A [`Metric`](crate::Metric). Lists are joined by `;`.
#[derive(Debug, Default)]
pub struct MetricSpec<'a> {
    pub name: &'a str,
    pub pmu: Cow<'a, str>,
    pub expr: &'a str,
    pub threshold: &'a str,
    pub groups: &'a str,
    pub no_group_in: &'a str,
    pub default_group: &'a str,
    pub compat: &'a str,
    pub scale: Option<f64>,
    pub unit: &'a str,
    pub constraint: Constraint,
    pub aggregation: Option<Aggregation>,
    pub default_show_events: bool,
    pub brief: Cow<'a, str>,
    pub long: Cow<'a, str>,
}

/// A [`Bundle`](crate::Bundle).
#[derive(Debug, Default)]
pub struct BundleSpec<'a> {
    pub name: &'a str,
    pub description: String,
    pub metrics: Vec<BundleMetricSpec<'a>>,
}

/// A [`BundleMetric`](crate::BundleMetric).
#[derive(Debug, Default)]
pub struct BundleMetricSpec<'a> {
    pub metric: MetricSpec<'a>,
    pub parent: &'a str,
    pub models: Vec<String>,
}
