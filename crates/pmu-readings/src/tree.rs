//! The top-down tree of some readings, and what it says limits the program.
//!
//! A node passes if its value is above its limit and its parent passes. The bottleneck is where the
//! path of largest passing children ends. A value that cannot be true, or rests on too little time,
//! never passes.

use std::collections::BTreeMap;
use std::sync::Arc;

use pmu_plan::{Metric, MetricId, Node, Placement, RowId};

use crate::{Count, Missing, Place, Readings, metric_value};

/// The share of useful work. It has no limit, and passes only for the sake of a child that does.
const USEFUL: &str = "retiring";
/// The only child of that which can.
const HEAVY: &str = "heavy_operations";
/// Counters are not read at one instant, so a share may be this many points outside 0 to 100.
const ROUNDING: f64 = 0.5;
/// A multiplexed event with less time than this has had a turn or two, which says little.
const LEAST_RUNNING_NANOSECONDS: u64 = 3_000_000;

/// Why a value is not to be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Doubt {
    #[error("counted too briefly")]
    Brief,
    #[error("below 0")]
    Negative,
    #[error("above 100%")]
    AboveWhole,
    #[error("above its parent")]
    AboveParent,
}

/// One node with its value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// The node.
    pub node: Arc<Node>,
    /// Its percentage.
    pub value: Result<f64, Missing>,
    /// The least part of the time for which one of its inputs was counted, in percent.
    pub percent_running: f64,
    /// Why the value is not to be trusted.
    pub doubt: Option<Doubt>,
    /// Whether it and all nodes above it pass their limits.
    pub over_threshold: bool,
}

/// A cache, TLB or branch metric that goes with a tree.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// The bundle column's name.
    pub name: String,
    /// Its value.
    pub value: Result<f64, Missing>,
    /// Its unit.
    pub unit: String,
}

/// What a tree says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion<'a> {
    /// This node limits the program.
    Bottleneck(&'a Share),
    /// No category passes its limit.
    Healthy,
    /// None passes, but some of level 1 have no value that can be trusted.
    Unclear,
    /// No node has a value, for this cause.
    Uncounted(Missing),
    /// This CPU cannot count slots, so there are only figures.
    NoSlots,
}

/// The nodes of one type of core at one place, in one cgroup.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tree {
    /// The core PMU's name, on a CPU with several.
    pub core_type: Option<String>,
    /// The cgroup.
    pub cgroup: Option<Arc<str>>,
    /// The place.
    pub place: Place,
    /// The nodes, each followed by those below it.
    pub shares: Vec<Share>,
    /// The figures, if any were counted.
    pub figures: Vec<Figure>,
}

impl Share {
    fn trusted(&self) -> Option<f64> {
        self.value.ok().filter(|_| self.doubt.is_none())
    }
}

impl Tree {
    /// A tree for each place, cgroup and type of core.
    pub fn by_place(readings: &Readings) -> Vec<Self> {
        let values = readings
            .metrics()
            .iter()
            .map(|value| (value.metric, readings.counts()[value.count].place, value.value));
        let count_of = |row, place| readings.count_at(row, place).copied();
        Self::gather(readings, values, count_of, |place| readings.places()[place].clone())
    }

    /// A tree for each cgroup and type of core, from the sums over all places.
    pub fn overall(readings: &Readings) -> Vec<Self> {
        let plan = readings.plan();
        let counted = plan
            .metrics()
            .iter()
            .enumerate()
            .filter(|(_, metric)| !readings.positions(metric.row).is_empty());
        let values = counted.map(|(id, metric)| {
            (MetricId(id), 0, metric_value(plan, metric, |row| readings.overall(row)))
        });
        Self::gather(readings, values, |row, _| readings.overall(row), |_| Place::Everywhere)
    }

    fn gather(
        readings: &Readings,
        values: impl Iterator<Item = (MetricId, usize, Result<f64, Missing>)>,
        count_of: impl Fn(RowId, usize) -> Option<Count>,
        place_at: impl Fn(usize) -> Place,
    ) -> Vec<Self> {
        let plan = readings.plan();
        let is_part =
            |metric: &Metric| metric.node.is_some() || metric.placement == Placement::InTree;
        let mut values: Vec<_> = values.filter(|&(id, ..)| is_part(&plan[id])).collect();
        values.sort_by_key(|&(id, ..)| id);
        let mut trees = BTreeMap::new();
        for (id, place, value) in values {
            let (metric, cgroup) = (&plan[id], &plan.first_event(plan[id].row).cgroup);
            let key = (place, cgroup, metric.core_type.as_ref().map(|core| core.type_id));
            let tree = trees.entry(key).or_insert_with(|| Self {
                core_type: metric.core_type.as_ref().map(|core| core.name.clone()),
                cgroup: cgroup.clone(),
                place: place_at(place),
                shares: Vec::new(),
                figures: Vec::new(),
            });
            let Some(node) = metric.node.clone() else {
                tree.figures.push(Figure {
                    name: metric.name.clone(),
                    value,
                    unit: metric.explicit_unit(),
                });
                continue;
            };
            let inputs =
                metric.formula.inputs.iter().flatten().filter_map(|&row| count_of(row, place));
            let is_brief =
                |count: Count| count.running < count.enabled.min(LEAST_RUNNING_NANOSECONDS);
            let doubt = (value.is_ok() && inputs.clone().any(is_brief)).then_some(Doubt::Brief);
            let percent_running = inputs.map(|count| count.percent_running()).fold(100.0, f64::min);
            tree.shares.push(Share { node, value, percent_running, doubt, over_threshold: false });
        }
        let mut trees: Vec<_> = trees.into_values().collect();
        trees.iter_mut().for_each(Self::judge);
        trees
    }

    /// Adds the nodes and figures of a later measurement to the trees of the same owners.
    pub fn graft(trees: &mut Vec<Self>, later: Vec<Self>) {
        for more in later {
            let is_same = |tree: &&mut Self| {
                (&tree.core_type, &tree.cgroup, &tree.place)
                    == (&more.core_type, &more.cgroup, &more.place)
            };
            match trees.iter_mut().find(is_same) {
                Some(tree) => {
                    tree.shares.extend(more.shares);
                    tree.figures.extend(more.figures);
                    tree.judge();
                }
                None if more.shares.first().is_none_or(|share| share.node.level == 1) => {
                    trees.push(more)
                }
                // Without its upper levels, there is no telling what passes.
                None => {}
            }
        }
    }

    /// Puts the nodes in order, and works out which are in doubt and which pass.
    fn judge(&mut self) {
        let mut unplaced = std::mem::take(&mut self.shares);
        let is_top = |share: &Share, all: &[Share]| {
            all.iter().all(|other| Some(&other.node.name) != share.node.parent.as_ref())
        };
        while let Some(next) = unplaced.iter().position(|share| is_top(share, &unplaced)) {
            let top = unplaced.remove(next);
            self.place_branch(top, None, &mut unplaced);
        }
        let is_heavy =
            self.shares.iter().any(|share| share.node.name == HEAVY && share.over_threshold);
        self.shares
            .iter_mut()
            .filter(|share| share.node.name == USEFUL)
            .for_each(|share| share.over_threshold = is_heavy);
    }

    fn place_branch(
        &mut self,
        mut share: Share,
        parent: Option<&Share>,
        unplaced: &mut Vec<Share>,
    ) {
        unplaced.retain(|other| other.node.name != share.node.name);
        share.doubt = match (share.value, parent.and_then(Share::trusted)) {
            _ if share.doubt == Some(Doubt::Brief) => share.doubt,
            (Ok(value), _) if value < -ROUNDING => Some(Doubt::Negative),
            (Ok(value), _) if value > 100.0 + ROUNDING => Some(Doubt::AboveWhole),
            // Deeper levels count cycles where the upper ones count slots, so some excess is usual.
            (Ok(value), Some(whole)) if value > 1.25 * whole + 10.0 => Some(Doubt::AboveParent),
            _ => None,
        };
        let is_reached = match parent {
            Some(parent) if parent.node.name == USEFUL => {
                share.node.name == HEAVY && parent.trusted().is_some()
            }
            Some(parent) => parent.over_threshold,
            None => share.node.parent.is_none(),
        };
        share.over_threshold = is_reached
            && share.trusted().zip(share.node.limit).is_some_and(|(value, limit)| value > limit);
        self.shares.push(share.clone());
        while let Some(next) =
            unplaced.iter().position(|other| other.node.parent.as_ref() == Some(&share.node.name))
        {
            let child = unplaced.remove(next);
            self.place_branch(child, Some(&share), unplaced);
        }
    }

    /// The nodes directly below the one called `parent`, or with `None` those of level 1.
    pub fn children<'a>(
        &'a self,
        parent: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Share> + Clone {
        self.shares.iter().filter(move |share| share.node.parent.as_deref() == parent)
    }

    /// The path of largest passing children, from level 1 to the bottleneck.
    pub fn path(&self) -> Vec<&Share> {
        let size = |share: &Share| {
            let lost = self
                .shares
                .iter()
                .find(|other| share.node.name == USEFUL && other.node.name == HEAVY);
            lost.unwrap_or(share).value.unwrap_or_default()
        };
        let largest = |parent| {
            self.children(parent)
                .filter(|share| share.over_threshold)
                .max_by(|a, b| size(a).total_cmp(&size(b)))
        };
        std::iter::successors(largest(None), |above| largest(Some(&above.node.name))).collect()
    }

    /// What the tree says.
    pub fn conclusion(&self) -> Conclusion<'_> {
        let mut top = self.children(None);
        match (self.path().pop(), self.shares.first()) {
            (Some(last), _) => Conclusion::Bottleneck(last),
            (_, None) => Conclusion::NoSlots,
            (_, Some(&Share { value: Err(why), .. }))
                if self.shares.iter().all(|share| share.value.is_err()) =>
            {
                Conclusion::Uncounted(why)
            }
            _ if top.clone().next().is_some() && top.all(|share| share.trusted().is_some()) => {
                Conclusion::Healthy
            }
            _ => Conclusion::Unclear,
        }
    }

    /// The nodes of `level` whose children could pass, and so are worth counting next.
    pub fn worth_opening(&self, level: u8) -> impl Iterator<Item = &str> {
        let could_pass = |share: &Share| {
            share.over_threshold
                || share.node.name == USEFUL && share.trusted().is_some_and(|value| value > 10.0)
        };
        let open = self.shares.iter().filter(move |share| {
            share.node.level == level && share.node.has_children && could_pass(share)
        });
        open.map(|share| share.node.name.as_str())
    }

    /// The figures that explain the bottleneck, or all of them if there are no nodes.
    pub fn relevant_figures(&self) -> Vec<&Figure> {
        let path = self.path();
        let kinds: &[&str] = match path.first().map(|top| top.node.name.as_str()) {
            _ if self.shares.is_empty() => &[""],
            Some("backend_bound") => &["l1d", "l2", "llc", "dtlb"],
            Some("frontend_bound") => &["l1i", "itlb", "branch"],
            Some("bad_speculation") => &["branch"],
            _ => &[],
        };
        self.figures
            .iter()
            .filter(|figure| kinds.iter().any(|kind| figure.name.starts_with(kind)))
            .collect()
    }
}
