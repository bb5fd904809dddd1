//! The metrics in perf's listing.
//!
//! A metric is listed once for each of its groups, so its entries are merged. How the first two
//! top-down levels are grouped and headed is not listed, and is filled in as Linux's tables have it.

use std::collections::{BTreeMap, BTreeSet};

use pmu_events::DEFAULT_CORE;

use super::listing::Listed;
use crate::entry::Cause;
use crate::fields::scale_unit;
use crate::metric::{formula, threshold};
use crate::write::MetricSpec;

/// Metrics by PMU and name.
pub(super) type Metrics<'a> = BTreeMap<(&'a str, &'a str), ListedMetric<'a>>;

#[derive(Clone, Default)]
pub(super) struct ListedMetric<'a> {
    pub(super) formula: String,
    pub(super) threshold: String,
    pub(super) groups: BTreeSet<String>,
    pub(super) scale_unit: &'a str,
    pub(super) brief: &'a str,
    pub(super) long: &'a str,
}

pub(super) fn read(listing: &[Listed]) -> Metrics<'_> {
    let mut metrics = Metrics::new();
    for listed in listing {
        let name = listed.text("MetricName");
        if name.is_empty() {
            continue;
        }
        let pmu = match listed.text("Unit") {
            "" | "cpu" => DEFAULT_CORE,
            unit => unit,
        };
        let (brief, long) = listed.descriptions();
        let metric = metrics.entry((pmu, name)).or_insert_with(|| ListedMetric {
            formula: listed.text("MetricExpr").to_owned(),
            threshold: listed.text("MetricThreshold").to_owned(),
            groups: BTreeSet::new(),
            scale_unit: listed.text("ScaleUnit"),
            brief,
            long,
        });
        // A metric without a group is listed under its own name, or under `No_group`.
        let groups = listed.text("MetricGroup").split(';');
        let groups = groups.filter(|group| !["", "No_group", name].contains(group));
        metric.groups.extend(groups.map(str::to_owned));
    }
    metrics
}

/// Whether there is more than what perf lists on any CPU.
pub(super) fn has_vendors(metrics: &Metrics<'_>) -> bool {
    metrics.values().any(|metric| !metric.is_common())
}

impl ListedMetric<'_> {
    /// Whether it is one of the metrics that Linux defines for every CPU.
    pub(super) fn is_common(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(|group| group.starts_with("Default"))
    }

    pub(super) fn spec<'s>(&'s self, pmu: &'s str, name: &'s str) -> Result<MetricSpec<'s>, Cause> {
        let expr = formula("MetricExpr", &self.formula)?;
        let threshold = threshold(&self.threshold)?;
        let (scale, unit) = scale_unit(self.scale_unit)?;
        let is_default = self.groups.contains("Default");
        let levels = [("TopdownL1", "TopdownL1;Default"), ("TopdownL2", "TopdownL2;Default")];
        let is_node = !name.starts_with("tma_info_");
        let level = levels.into_iter().find(|(level, _)| is_node && self.groups.contains(*level));
        let (level, with_default) = level.unwrap_or_default();
        Ok(MetricSpec {
            name,
            pmu: pmu.into(),
            expr,
            threshold,
            groups: Vec::from_iter(self.groups.iter().cloned()).join(";").into(),
            no_group_in: match (name.starts_with("tma_"), is_default) {
                (true, true) => with_default,
                (true, false) => level,
                (false, _) => "",
            },
            default_group: if is_default { level } else { "" },
            scale,
            unit,
            default_show_events: self.is_common(),
            brief: self.brief.into(),
            long: self.long.into(),
            ..MetricSpec::default()
        })
    }
}
