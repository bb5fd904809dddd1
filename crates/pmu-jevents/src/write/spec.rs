//! The contents of a catalog as plain data. The reader's accessors explain each field, and an
//! absent string is empty.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pmu_events::{Aggregation, Constraint, Counters, RetireLatency};

use crate::pattern::Pattern;
use pmu_events::layout::IdRule;

/// A whole [`Catalog`](pmu_events::Catalog).
#[derive(Debug, Default)]
pub(crate) struct CatalogSpec<'a> {
    pub(crate) source: &'a str,
    pub(crate) rows: Vec<RowSpec>,
    pub(crate) models: Vec<ModelSpec<'a>>,
    pub(crate) common: Option<ModelSpec<'a>>,
    pub(crate) sys_tables: Vec<TableSpec<'a>>,
    /// Descriptions by the lower-cased name of the metric group.
    pub(crate) groups: BTreeMap<String, String>,
    pub(crate) bundles: Vec<BundleSpec<'a>>,
}

/// A row of a mapfile.
#[derive(Debug)]
pub(crate) struct RowSpec {
    pub(crate) rule: IdRule,
    /// The MIDR, under [`IdRule::Midr`].
    pub(crate) midr: u64,
    /// The pattern, under the other rules.
    pub(crate) pattern: Pattern,
    /// A position in [`CatalogSpec::models`].
    pub(crate) model: Option<usize>,
}

/// A [`Model`](pmu_events::Model).
#[derive(Debug, Default)]
pub(crate) struct ModelSpec<'a> {
    pub(crate) arch: &'a str,
    pub(crate) name: &'a str,
    /// The numbers of the mapfile's version: `v1.39` is `[1, 39, 0]`. All are 0 if it is unknown.
    pub(crate) version: [u16; 3],
    pub(crate) tables: Vec<TableSpec<'a>>,
}

/// A [`PmuTable`](pmu_events::PmuTable).
#[derive(Debug, Default)]
pub(crate) struct TableSpec<'a> {
    pub(crate) pmu: String,
    /// The numbers of general and of fixed counters.
    pub(crate) counters: Option<[u8; 2]>,
    /// By lower-cased name.
    pub(crate) events: BTreeMap<String, EventSpec<'a>>,
    /// By name.
    pub(crate) metrics: BTreeMap<String, MetricSpec<'a>>,
}

/// An [`Event`](pmu_events::Event), less its name.
#[derive(Debug, Default)]
pub(crate) struct EventSpec<'a> {
    pub(crate) terms: Vec<TermSpec<'a>>,
    pub(crate) scale: Option<f64>,
    pub(crate) unit: &'a str,
    pub(crate) topic: &'a str,
    pub(crate) compat: &'a str,
    pub(crate) per_pkg: bool,
    pub(crate) deprecated: bool,
    pub(crate) counters: Option<Counters>,
    pub(crate) retire_latency: Option<RetireLatency>,
    pub(crate) brief: Cow<'a, str>,
    pub(crate) long: Cow<'a, str>,
}

/// A term of an event's encoding.
#[derive(Clone, Debug)]
pub(crate) struct TermSpec<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) value: u64,
    /// The least number of hexadecimal digits to print, or 0 for decimal.
    pub(crate) hex_digits: u8,
    pub(crate) upper_case: bool,
}

/// A [`Metric`](pmu_events::Metric). Lists are joined by `;`.
#[derive(Debug, Default)]
pub(crate) struct MetricSpec<'a> {
    pub(crate) name: &'a str,
    pub(crate) pmu: Cow<'a, str>,
    pub(crate) expr: &'a str,
    pub(crate) threshold: &'a str,
    pub(crate) groups: Cow<'a, str>,
    pub(crate) no_group_in: &'a str,
    pub(crate) default_group: &'a str,
    pub(crate) compat: &'a str,
    pub(crate) scale: Option<f64>,
    pub(crate) unit: &'a str,
    pub(crate) constraint: Constraint,
    pub(crate) aggregation: Option<Aggregation>,
    pub(crate) default_show_events: bool,
    pub(crate) brief: Cow<'a, str>,
    pub(crate) long: Cow<'a, str>,
}

/// A [`Bundle`](pmu_events::Bundle).
#[derive(Debug, Default)]
pub(crate) struct BundleSpec<'a> {
    pub(crate) name: &'a str,
    pub(crate) description: String,
    pub(crate) metrics: Vec<BundleMetricSpec<'a>>,
}

/// A [`BundleMetric`](pmu_events::BundleMetric).
#[derive(Debug, Default)]
pub(crate) struct BundleMetricSpec<'a> {
    pub(crate) metric: MetricSpec<'a>,
    pub(crate) parent: &'a str,
    pub(crate) models: Vec<String>,
}

/// The tables of one model by PMU, while they are being filled.
#[derive(Default)]
pub(crate) struct Tables<'a>(pub(crate) BTreeMap<String, TableSpec<'a>>);

impl<'a> Tables<'a> {
    pub(crate) fn of(&mut self, pmu: impl Into<String>) -> &mut TableSpec<'a> {
        let new = |pmu: &String| TableSpec { pmu: pmu.clone(), ..TableSpec::default() };
        self.0.entry(pmu.into()).or_insert_with_key(new)
    }

    pub(crate) fn into_model(self, arch: &'a str, name: &'a str) -> ModelSpec<'a> {
        ModelSpec { arch, name, tables: self.0.into_values().collect(), version: [0; 3] }
    }
}
