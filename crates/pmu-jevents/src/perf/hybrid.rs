//! Restoring the top-down tree of a hybrid CPU's smaller cores.
//!
//! perf lists a name once in each group, whatever its PMU. Where both core types have a node, the
//! smaller one loses the groups that they share, and vanishes if it has no other. Lost nodes are
//! rebuilt from the built-in bundle or from their children, and levels are counted from the parents.

use std::collections::BTreeSet;

use pmu_events::{BundleMetric, Catalog, Model};

use super::metrics::{ListedMetric, Metrics};

/// Deeper than any vendor's tree, and so the end of a loop of parents.
const MOST_LEVELS: usize = 16;

/// The one lost node that the bundle lacks, in the bundle's terms. Its only child is defined by it,
/// and so cannot stand for it.
const CORE_BOUND: &str = "TOPDOWN_BE_BOUND.ALLOC_RESTRICTIONS / all_slots";

pub(super) fn restore(metrics: &mut Metrics<'_>, model: Option<Model<'static>>) {
    let with_tree = metrics.iter().filter(|(_, metric)| parent(metric).is_some());
    let cores: BTreeSet<_> = with_tree.map(|(&(pmu, _), _)| pmu).collect();
    for pmu in cores.into_iter().filter(|pmu| pmu.starts_with("cpu_") && *pmu != "cpu_core") {
        restore_nodes(metrics, pmu, &bundle_entries(pmu, model));
        restore_levels(metrics, pmu);
    }
}

/// The node above a metric, which a group such as `tma_backend_bound_group` names.
fn parent<'m>(metric: &'m ListedMetric<'_>) -> Option<&'m str> {
    let mut names = metric.groups.iter().filter_map(|group| group.strip_suffix("_group"));
    names.find(|name| name.starts_with("tma_") && !name.starts_with("tma_L"))
}

fn bundle_entries(pmu: &str, model: Option<Model<'static>>) -> Vec<BundleMetric<'static>> {
    let bundles = Catalog::builtin().bundles().flatten();
    let topdown = bundles.filter(|bundle| bundle.name() == "topdown");
    let entries = topdown.flat_map(|bundle| bundle.metrics()).flatten();
    entries.filter(|entry| entry.pmu() == pmu && entry.applies_to(model)).collect()
}

fn restore_nodes<'a>(metrics: &mut Metrics<'a>, pmu: &'a str, bundle: &[BundleMetric<'_>]) {
    let children = |node: &str| -> Vec<_> {
        let own =
            metrics.iter().filter(|(key, metric)| key.0 == pmu && parent(metric) == Some(node));
        own.map(|(key, metric)| (key.1, metric)).collect()
    };
    let mut restored = Vec::new();
    for (&(_, name), twin) in metrics.iter().filter(|(key, _)| key.0 == "cpu_core") {
        let Some(short) = name.strip_prefix("tma_") else { continue };
        if metrics.contains_key(&(pmu, name)) {
            continue;
        }
        let below = children(name);
        // Where a parent's children are listed, the vendor divides it otherwise than the bundle.
        let fills_a_gap = parent(twin).is_none_or(|parent| children(parent).is_empty());
        let entry = bundle.iter().find(|entry| entry.name() == short);
        let formula = match entry {
            Some(entry) if fills_a_gap || !below.is_empty() => translate(entry.expr(), bundle, 0),
            None if below.is_empty() => continue,
            None if name == "tma_core_bound" && bundle.iter().any(|e| e.name() == "all_slots") => {
                translate(CORE_BOUND, bundle, 0)
            }
            None if below.iter().all(|(_, child)| !child.formula.contains(name)) => {
                below.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" + ")
            }
            _ => continue,
        };
        let threshold = (below.iter().find_map(|(_, child)| inherited(&child.threshold, name)))
            .or_else(|| Some(translate(entry?.threshold()?, bundle, 0)))
            .unwrap_or_default();
        let mut groups = twin.groups.clone();
        groups.retain(|group| group == "Default" || group.ends_with("_group"));
        groups.extend(twin.groups.iter().filter(|group| group.starts_with("Topdown")).cloned());
        // The long description names events of the larger core.
        restored
            .push((name, ListedMetric { formula, threshold, groups, long: "", ..twin.clone() }));
    }
    metrics.extend(restored.into_iter().map(|(name, metric)| ((pmu, name), metric)));
}

/// The threshold of `node`, with which that of its child ends: `child > 0.1 & (node > 0.2 & ...)`.
fn inherited(of_child: &str, node: &str) -> Option<String> {
    let rest = of_child.split_once(" & ")?.1;
    let rest = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(rest);
    (rest.starts_with(&format!("{node} >")) && pmu_expr::parse(rest).is_ok()).then(|| rest.into())
}

/// A formula of the bundle, with the vendor's names for its nodes and with its helpers written out.
fn translate(formula: &str, bundle: &[BundleMetric<'_>], depth: usize) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c);
    let mut translated = String::new();
    for piece in formula.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        translated += &match bundle.iter().find(|entry| entry.name() == word) {
            Some(entry) if entry.groups().next().is_some() => format!("tma_{word}"),
            Some(helper) if depth < MOST_LEVELS => {
                format!("({})", translate(helper.expr(), bundle, depth + 1))
            }
            _ => word.to_owned(),
        };
        translated += &piece[word.len()..];
    }
    translated
}

fn restore_levels<'a>(metrics: &mut Metrics<'a>, pmu: &'a str) {
    let mut levels = Vec::new();
    for (&key, metric) in metrics.iter().filter(|(key, _)| key.0 == pmu) {
        let ancestors = std::iter::successors(parent(metric), |name| {
            let mut all = metrics.iter();
            parent(all.find(|(key, _)| key.0 == pmu && key.1 == *name)?.1)
        });
        levels.push((key, 1 + ancestors.take(MOST_LEVELS).count()));
    }
    for (key, level) in levels.into_iter().filter(|&(_, level)| level > 1) {
        if let Some(metric) = metrics.get_mut(&key) {
            metric.groups.extend([format!("TopdownL{level}"), format!("tma_L{level}_group")]);
        }
    }
}
