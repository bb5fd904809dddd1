//! The top-down tree of one type of core: the built-in nodes, and the vendor's below them.
//!
//! An import only adds depth. A built-in node keeps its name, formula, limit and children, and the
//! vendor's metrics hang from the built-in leaves, by their `*_group` groups.

use std::sync::Arc;

use pmu_events::{Metric, PmuTable};

use super::{BUNDLE, advice, level_of};
use crate::metrics::definition::{MetricDef, MetricSet, Role, SelectedMetric, builtin_bundle};
use crate::resolve::registry::{KnownPmu, Registry};
use crate::{Error, Node, TreeRequest};

/// Names that vendors have for one node, on different CPUs or in different releases.
const SYNONYMS: [&[&str]; 3] = [
    &["dram_bound", "l3_miss_bound"],
    &["fetch_latency", "ifetch_latency"],
    &["fetch_bandwidth", "ifetch_bandwidth"],
];

struct Entry<'a> {
    node: Node,
    def: MetricDef<'a>,
    is_built_in: bool,
}

pub(crate) struct Outline<'a> {
    /// Parents come before their children.
    entries: Vec<Entry<'a>>,
    /// The built-in bundle's formulas, with its helpers.
    built_in: Vec<MetricDef<'a>>,
    tables: Vec<PmuTable<'a>>,
}

fn bare(name: &str) -> &str {
    name.strip_prefix("tma_").unwrap_or(name)
}

fn is_same(a: &str, b: &str) -> bool {
    a == b || SYNONYMS.iter().any(|names| names.contains(&a) && names.contains(&b))
}

/// The percentage that a threshold compares the metric itself with. The rest of it repeats the parents'.
fn own_limit(metric: &Metric<'_>) -> Option<f64> {
    let mut clauses =
        metric.threshold()?.split(['&', '|', '(', ')']).filter_map(|clause| clause.split_once('>'));
    let (_, limit) = clauses.find(|(name, _)| name.trim() == metric.name())?;
    Some(limit.trim().parse::<f64>().ok()? * metric.scale().unwrap_or(1.0))
}

impl<'a> Outline<'a> {
    pub(crate) fn new(registry: &Registry<'a>, core: &KnownPmu<'a>) -> Result<Self, Error> {
        let tables = registry.tables(core)?.to_vec();
        let mut outline = Self { entries: Vec::new(), built_in: Vec::new(), tables };
        let mut vendors = Vec::new();
        for metric in outline.tables.iter().flat_map(|table| table.metrics()) {
            let metric = metric?;
            vendors
                .extend(metric.groups().any(|group| level_of(group).is_some()).then_some(metric));
        }
        if let Some(bundle) = builtin_bundle(BUNDLE)? {
            for entry in registry.entries_for(bundle, core)? {
                outline.built_in.push(MetricDef::from(&*entry));
                if entry.groups().next().is_some() {
                    let twin =
                        vendors.iter().find(|vendor| is_same(bare(vendor.name()), entry.name()));
                    outline.add(&entry, entry.parent(), twin, true)?;
                }
            }
        }
        // The list grows as it is walked, so that the vendor's nodes get their children too.
        let mut position = 0;
        while let Some(Entry { node, .. }) = outline.entries.get(position) {
            let (parent, is_leaf) = (node.name.clone(), !node.has_children);
            let is_child = |metric: &&Metric<'_>| {
                metric
                    .groups()
                    .filter_map(|group| group.strip_suffix("_group"))
                    .any(|group| is_same(bare(group), &parent))
            };
            for child in vendors.iter().filter(|_| is_leaf).filter(is_child) {
                let is_it = |known: &Entry<'_>| is_same(&known.node.name, bare(child.name()));
                if !outline.entries.iter().any(is_it) {
                    outline.add(child, Some(&parent), Some(child), false)?;
                }
            }
            position += 1;
        }
        Ok(outline)
    }

    /// `vendor` is the vendor's metric for the same node.
    fn add(
        &mut self,
        metric: &Metric<'a>,
        parent: Option<&str>,
        vendor: Option<&Metric<'a>>,
        is_built_in: bool,
    ) -> Result<(), Error> {
        let name = bare(metric.name());
        let mut above = Node::default();
        if let Some(entry) = self.entries.iter_mut().find(|entry| Some(&*entry.node.name) == parent)
        {
            entry.node.has_children = true;
            above = entry.node.clone();
        }
        let own = advice::of(name);
        let described = vendor.map(Metric::long).transpose()?.flatten().unwrap_or_default();
        let listed = described
            .split_once("Sample with: ")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        let mut sample_with: Vec<_> = listed
            .unwrap_or_default()
            .trim_end_matches('.')
            .split(';')
            .filter_map(|event| self.known(event))
            .collect();
        if sample_with.is_empty() {
            sample_with
                .extend(own.and_then(|own| own.events.iter().find_map(|event| self.known(event))));
        }

        let node = Node {
            name: name.to_owned(),
            level: above.level.saturating_add(1),
            parent: (above.level > 0).then_some(above.name),
            limit: own_limit(metric),
            has_children: false,
            meaning: own.map_or(metric.brief()?.unwrap_or_default(), |own| own.meaning).to_owned(),
            cures: own.map_or(above.cures, |own| own.cures),
            sample_with: if sample_with.is_empty() { above.sample_with } else { sample_with },
        };
        // The tree judges a node by its limit, so the events of thresholds are not needed.
        let def = MetricDef { name, threshold: None, ..MetricDef::from(metric) };
        self.entries.push(Entry { node, def, is_built_in });
        Ok(())
    }

    /// The name under which this core has `event`. Vendors still write `_PS` after precise events.
    fn known(&self, event: &str) -> Option<String> {
        let is_generic = crate::generic::Generic::named(event).is_some();
        let exists = |name: &&str| {
            is_generic || self.tables.iter().any(|table| matches!(table.event(name), Ok(Some(_))))
        };
        [event, event.trim_end_matches("_PS")].into_iter().find(exists).map(str::to_owned)
    }

    pub(crate) fn nodes(self) -> Vec<Arc<Node>> {
        self.entries.into_iter().map(|entry| Arc::new(entry.node)).collect()
    }

    /// The wanted nodes: a set of the built-in ones, and a set of the vendor's.
    pub(crate) fn select<'s>(
        self,
        core: &'s KnownPmu<'a>,
        wanted: &TreeRequest,
    ) -> [MetricSet<'s, 'a>; 2] {
        let set = || MetricSet { core: Some(core), ..MetricSet::default() };
        let mut sets =
            [MetricSet { own: self.built_in, ..set() }, MetricSet { tables: self.tables, ..set() }];
        for Entry { node, def, is_built_in } in self.entries {
            let is_under = |parents: &Vec<String>| {
                node.parent.as_ref().is_some_and(|parent| parents.contains(parent))
            };
            if wanted.levels.contains(&node.level) && wanted.under.as_ref().is_none_or(is_under) {
                let set = &mut sets[usize::from(!is_built_in)];
                set.selected.push(SelectedMetric {
                    def,
                    role: Role::Tree(None),
                    modifiers: wanted.modifiers,
                    grouped: true,
                });
                set.nodes.push(Arc::new(node));
            }
        }
        sets
    }
}
