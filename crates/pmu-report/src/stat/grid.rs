//! Readings as a grid: a line for each place, and a column for each event and metric.
//!
//! perf's layout takes a line for each count, which is too long to read for hundreds of tasks. `stat`
//! prints this grid for them, and a live view draws it.

use pmu_plan::{Metric, MetricId, Placement, RowId, Source, Tool};
use pmu_readings::{Missing, Readings, Verdict};

use super::{Style, is_shown};
use crate::format::number::decimals_to_show;
use crate::format::{Numerals, printable};

/// What a column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Count(RowId),
    Metric(MetricId),
}

/// One event or metric. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name, by which a [`Ranking`](pmu_readings::Ranking) finds it.
    pub name: String,
    /// Its unit, and its type of core on a CPU with several.
    pub unit: String,
    content: Content,
}

/// Whether a ratio that nobody asked for only repeats a count, as a rate.
fn is_rate(readings: &Readings, metric: &Metric) -> bool {
    let is_time = |&row: &RowId| match readings.plan().first_event(row).source {
        Source::Kernel(attr) => attr.is_clock(),
        source => source == Source::Tool(Tool::Duration),
    };
    let mut inputs = metric.formula.inputs.iter().flatten();
    inputs.clone().any(is_time) && !inputs.all(is_time)
}

impl Column {
    /// The columns that `style` shows of `readings`.
    pub fn all(readings: &Readings, style: &Style) -> Vec<Self> {
        let plan = readings.plan();
        let has_count = |&row: &RowId| {
            !style.metric_only
                && readings.counts()[readings.positions(row)]
                    .iter()
                    .any(|count| is_shown(plan, count))
        };
        let counts = (0..plan.rows().len()).map(RowId).filter(has_count).map(|row| Self {
            name: printable(readings.name(row)),
            unit: printable(&plan.first_event(row).unit),
            content: Content::Count(row),
        });
        let mut is_possible = vec![false; plan.metrics().len()];
        for value in readings.metrics() {
            is_possible[value.metric.0] |= !value.value.is_err_and(Missing::is_unsupported);
        }
        let has_metric = |&id: &MetricId| match plan[id].placement {
            Placement::Beside => true,
            Placement::IfCounted => {
                is_possible[id.0] && (style.metric_only || !is_rate(readings, &plan[id]))
            }
            Placement::Under(_) => is_possible[id.0],
            _ => false,
        };
        let metrics = (0..plan.metrics().len()).map(MetricId).filter(has_metric).map(|id| {
            let core = plan[id].core_type.iter().map(|core| format!(" {}", core.name));
            let unit: String = [plan[id].explicit_unit()].into_iter().chain(core).collect();
            Self {
                name: printable(&plan[id].name),
                unit: printable(unit.trim()),
                content: Content::Metric(id),
            }
        });
        if style.lead_with_bundles {
            metrics.chain(counts).collect()
        } else {
            counts.chain(metrics).collect()
        }
    }

    /// Its value in its unit at the place at this position, unless it is not counted there.
    pub fn value(&self, readings: &Readings, place: usize) -> Option<Result<f64, Missing>> {
        match self.content {
            Content::Count(row) => {
                readings.count_at(row, place).map(|count| readings.in_units(count))
            }
            Content::Metric(id) => readings.metric_at(id, place).map(|metric| metric.value),
        }
    }

    /// What a metric's threshold says there.
    pub fn verdict(&self, readings: &Readings, place: usize) -> Option<Verdict> {
        let Content::Metric(id) = self.content else { return None };
        readings.metric_at(id, place)?.verdict
    }

    /// The value as text, with `~` before an estimate, and `-` where there was nothing to count or to divide by.
    pub fn text(&self, readings: &Readings, place: usize, numerals: &Numerals) -> String {
        let value = match self.value(readings, place) {
            None | Some(Err(Missing::InputElsewhere)) => return String::new(),
            Some(Err(why)) if why.is_quiet() || why == Missing::Undefined => return "-".to_owned(),
            Some(Err(why)) => return why.marker().to_owned(),
            Some(Ok(value)) => value,
        };
        let (percent_running, decimals, noise) = match self.content {
            Content::Count(row) => {
                let (count, scale) =
                    (readings.count_at(row, place), readings.plan().first_event(row).scale);
                let decimals = if scale.fract() == 0.0 { 0 } else { 2 };
                (
                    count.map(|count| count.percent_running()),
                    decimals,
                    count.and_then(|count| count.noise),
                )
            }
            Content::Metric(id) => {
                let running = readings
                    .metric_at(id, place)
                    .map(|metric| readings.metric_percent_running(metric));
                let usual = if self.unit.starts_with('%') || value.abs() >= 100.0 { 1 } else { 2 };
                (running, decimals_to_show(value, usual), None)
            }
        };
        let mut text = String::from(if percent_running < Some(100.0) { "~" } else { "" });
        numerals.push(&mut text, value, decimals);
        if let Some(noise) = noise.filter(|&noise| noise > 0.0) {
            text.push_str(" +-");
            numerals.push(&mut text, noise, 1);
            text.push('%');
        }
        text
    }
}
