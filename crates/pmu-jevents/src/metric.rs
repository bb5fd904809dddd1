//! From a JSON entry to a metric.
//!
//! The formula is parsed here so that a bad one is reported with its file and line. It is stored as
//! text, because what it compiles to depends on the machine.

use pmu_events::write::MetricSpec;
use pmu_events::{Aggregation, Constraint};

use crate::entry::Cause;
use crate::fields::Fields;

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
    let (scale, unit) = fields.scale_unit()?;
    let (brief, long) = fields.descriptions();
    Ok(MetricSpec {
        name: fields.get("MetricName").ok_or("no MetricName")?,
        pmu: fields.pmu(),
        expr: formula(fields, "MetricExpr")?.ok_or("no MetricExpr")?,
        threshold: formula(fields, "MetricThreshold")?.unwrap_or_default(),
        groups: fields.text("MetricGroup"),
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

fn formula<'a>(fields: Fields<'a>, key: &str) -> Result<Option<&'a str>, Cause> {
    let Some(text) = fields.get(key) else { return Ok(None) };
    pmu_expr::parse(text).map_err(|error| format!("{key}: {error}"))?;
    Ok(Some(text))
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
