//! From a JSON entry to a metric.
//!
//! The formula is parsed here so that a bad one is reported with its file and line. It is stored as
//! text, because what it compiles to depends on the machine.

use pmu_events::{Aggregation, Constraint};

use crate::entry::Cause;
use crate::fields::{Fields, scale_unit};
use crate::write::MetricSpec;

const CONSTRAINTS: [(&str, Constraint); 5] = [
    ("NO_GROUP_EVENTS", Constraint::NoGroup),
    ("NO_GROUP_EVENTS_NMI", Constraint::NoGroupWithNmi),
    ("NO_NMI_WATCHDOG", Constraint::NoGroupWithNmi),
    ("NO_GROUP_EVENTS_SMT", Constraint::NoGroupWithSmt),
    ("NO_THRESHOLD_AND_NMI", Constraint::NoGroupWithThresholdAndNmi),
];

const AGGREGATIONS: [(&str, Aggregation); 2] =
    [("PerChip", Aggregation::PerChip), ("PerCore", Aggregation::PerCore)];

pub(crate) fn compile(fields: Fields<'_>) -> Result<MetricSpec<'_>, Cause> {
    let (scale, unit) = scale_unit(fields.text("ScaleUnit"))?;
    let (brief, long) = fields.descriptions();
    Ok(MetricSpec {
        name: fields.get("MetricName").ok_or("no MetricName")?,
        pmu: fields.pmu(),
        expr: formula("MetricExpr", fields.get("MetricExpr").ok_or("no MetricExpr")?)?,
        threshold: threshold(fields.text("MetricThreshold"))?,
        groups: fields.text("MetricGroup").into(),
        no_group_in: fields.text("MetricgroupNoGroup"),
        default_group: fields.text("DefaultMetricgroupName"),
        compat: fields.compat()?,
        scale,
        unit,
        constraint: keyword(fields, "MetricConstraint", &CONSTRAINTS)?.unwrap_or_default(),
        aggregation: keyword(fields, "AggregationMode", &AGGREGATIONS)?,
        default_show_events: fields.flag("DefaultShowEvents")?,
        brief,
        long,
    })
}

/// `text`, which is the value of `key`, if it parses.
pub(crate) fn formula<'a>(key: &str, text: &'a str) -> Result<&'a str, Cause> {
    pmu_expr::parse(text).map(|_| text).map_err(|error| format!("{key}: {error}"))
}

pub(crate) fn threshold(text: &str) -> Result<&str, Cause> {
    if text.is_empty() { Ok(text) } else { formula("MetricThreshold", text) }
}

fn keyword<T: Copy>(
    fields: Fields<'_>,
    key: &str,
    words: &[(&str, T)],
) -> Result<Option<T>, Cause> {
    let Some(text) = fields.get(key) else { return Ok(None) };
    match words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
        Some(&(_, value)) => Ok(Some(value)),
        None => Err(format!("{key} {text:?} is unknown")),
    }
}
