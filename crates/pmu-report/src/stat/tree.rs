//! The top-down tree, with bars and its bottleneck.

use pmu_plan::Metric;
use pmu_readings::{Aggregation, MetricValue, Readings};

use super::Style;
use super::text::metric_value;
use crate::format::escape;

/// The share of useful work. It is never the bottleneck, however large.
const USEFUL: &str = "retiring";
const BAR: usize = 30;

struct Tree<'a> {
    nodes: Vec<(&'a Metric, &'a MetricValue)>,
    style: &'a Style,
}

pub(super) fn draw(out: &mut String, readings: &Readings, style: &Style) {
    let plan = readings.plan();
    let mut values: Vec<_> =
        readings.metrics().iter().filter(|value| plan[value.metric].in_tree).collect();
    values.sort_by_key(|value| value.metric);
    let owner = |value: &MetricValue| {
        (&plan[value.metric].core_type, &plan.first_event(plan[value.metric].row).cgroup)
    };
    let is_drawn = |values: &&[&MetricValue]| {
        readings.aggregation() == Aggregation::Global
            && values.iter().any(|value| value.value.is_ok())
    };
    for values in values.chunk_by(|a, b| owner(a) == owner(b)).filter(is_drawn) {
        let (core_type, cgroup) = owner(values[0]);
        out.push_str("\n Where the pipeline's slots went");
        out.extend(core_type.iter().flat_map(|core| [" on ", &core.name]));
        out.extend(cgroup.iter().map(|name| format!(" in {}", escape::printable(name))));
        out.push_str(":\n\n");
        Tree { nodes: values.iter().map(|&value| (&plan[value.metric], value)).collect(), style }
            .level(out, None, 0, true);
    }
}

impl Tree<'_> {
    /// Draws the children of `parent`. With none, that is every node whose parent is not here.
    fn level(&self, out: &mut String, parent: Option<&str>, depth: usize, holds_bottleneck: bool) {
        let is_here = |name: &&str| self.nodes.iter().any(|(metric, _)| metric.name == *name);
        let nodes = self
            .nodes
            .iter()
            .filter(|(metric, _)| metric.parent.as_deref().filter(is_here) == parent);
        let losses = nodes.clone().filter(|(metric, _)| {
            metric.name != USEFUL && metric.parent.as_deref() != Some(USEFUL)
        });
        let worst = losses
            .filter_map(|(metric, value)| Some((value.value.ok()?, &metric.name)))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        for (metric, value) in nodes {
            let is_bottleneck = holds_bottleneck
                && worst.is_some_and(|(share, name)| share > 0.0 && *name == metric.name);
            out.push_str(&format!(
                "   {:<26}",
                format!("{}{}", "  ".repeat(depth), escape::printable(&metric.name))
            ));
            metric_value(out, self.style, value, 1, 6);
            let filled = (value.value.unwrap_or_default().clamp(0.0, 100.0) * BAR as f64 / 100.0)
                .round() as usize;
            out.extend([
                " % ",
                &"█".repeat(filled),
                &"·".repeat(BAR - filled),
                if is_bottleneck { " <- bottleneck\n" } else { "\n" },
            ]);
            self.level(out, Some(&metric.name), depth + 1, is_bottleneck);
        }
    }
}
