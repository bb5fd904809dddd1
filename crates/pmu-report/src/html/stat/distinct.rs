//! Which rows and metrics of a plan repeat an earlier one.
//!
//! An event is planned once for `-e` and again for each group of metrics that reads it, and a usual
//! ratio may also be in a bundle. A page shows each once.

use pmu_plan::{Attr, MetricId, RowId, Source};
use pmu_readings::Readings;
use rustc_hash::{FxHashMap, FxHashSet};

use super::series::{Kind, Series};

/// Everything that decides what a row counts, as a key.
fn identity(readings: &Readings, row: RowId) -> String {
    let plan = readings.plan();
    let events = plan[row].events.iter().map(|&id| &plan[id]).map(|event| {
        // Only its name tells one constant or unavailable event from another.
        let is_nameless = matches!(event.source, Source::Kernel(_) | Source::Tool(_));
        let name = if is_nameless { "" } else { &plan[row].name };
        (name, &event.pmu.name, event.source, &event.filter, &event.cgroup, &event.cpus)
    });
    format!("{:?}", events.collect::<Vec<_>>())
}

/// What a metric reads. Either clock will do as the CPU time.
fn inputs(readings: &Readings, metric: MetricId) -> Vec<String> {
    let plan = readings.plan();
    let rows = plan[metric].formula.inputs.iter().flatten();
    let counted = rows.filter(|&&row| !plan.first_event(row).attr().is_some_and(Attr::is_clock));
    counted.map(|&row| identity(readings, row)).collect()
}

/// Drops each series that repeats an earlier one, and tells apart those that only share a name.
pub(super) fn keep_distinct(readings: &Readings, all: &mut Vec<Series>) {
    let plan = readings.plan();
    let read_by_metrics: FxHashSet<_> =
        plan.metrics().iter().flat_map(|metric| metric.formula.inputs.iter().flatten()).collect();
    let (mut named, mut counted) = (FxHashSet::default(), FxHashSet::default());
    all.retain(|series| match series.kind {
        Kind::Metric(id) => named.insert((series.label(), inputs(readings, id))),
        Kind::Count | Kind::Level => {
            let identity = identity(readings, series.row);
            // A second name that the user typed keeps its row. One that a formula uses does not.
            let is_new = counted.insert(identity.clone()) || !read_by_metrics.contains(&series.row);
            is_new && named.insert((series.label(), vec![identity]))
        }
    });

    let mut uses = FxHashMap::<_, usize>::default();
    all.iter().for_each(|series| *uses.entry(series.label()).or_default() += 1);
    for series in all.iter_mut().filter(|series| uses[&series.label()] > 1) {
        if let Kind::Metric(_) = series.kind {
            series.detail = format!(" from {}", readings.name(series.row));
        }
        let filter = plan.first_event(series.row).filter.iter();
        series.detail.extend(filter.map(|filter| format!(" ({filter})")));
    }
}
