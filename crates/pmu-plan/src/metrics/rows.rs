//! Packing the events of metrics into groups, and giving each metric the rows that it reads.
//!
//! Each PMU is packed on its own. An event may be counted in several groups, and then has a row for
//! each. A metric reads the copy in the group that holds its other inputs, or else the one that is
//! live longest.

use std::collections::BTreeSet;
use std::sync::Arc;

use pmu_expr::InputKind;
use pmu_pack::Demand;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bind::{BoundFormula, BoundMetric, SeriesId, SeriesPool};
use super::definition::Role;
use crate::error::check_size;
use crate::generic::Generic;
use crate::plan::Series;
use crate::resolve::Resolver;
use crate::schedule::grouping::{self, GroupRequest};
use crate::schedule::hardware::Topdown;
use crate::schedule::trial::Trial;
use crate::{Cohesion, Error, Formula, Metric, Placement, Plan, RowId, Tool, Visibility};

/// Turns the series of a pool into a plan's rows and groups.
pub(super) struct Scheduler<'s, 'a> {
    resolver: Resolver<'s, 'a>,
    pool: SeriesPool,
}

/// The rows that series have been given.
#[derive(Default)]
struct Rows {
    /// Of each series, the copy that is live longest, and for how long.
    best: FxHashMap<SeriesId, (RowId, f64)>,
    /// The copy in the group that holds all of a metric's events on one PMU.
    own_group: FxHashMap<(usize, SeriesId), RowId>,
}

impl<'s, 'a> Scheduler<'s, 'a> {
    pub(super) fn new(resolver: Resolver<'s, 'a>, pool: SeriesPool) -> Self {
        Self { resolver, pool }
    }

    /// Adds metrics that share their events.
    pub(super) fn add(
        &mut self,
        plan: &mut Plan,
        metrics: &[BoundMetric<'s>],
    ) -> Result<(), Error> {
        let mut rows = Rows::default();
        let mut users: FxHashMap<SeriesId, Vec<usize>> = FxHashMap::default();
        for (index, metric) in metrics.iter().enumerate() {
            metric.formula.series().for_each(|id| users.entry(id).or_default().push(index));
        }
        for rivals in self.rivals_by_pmu(metrics) {
            self.place(plan, metrics, &users, rivals, &mut rows);
            check_size(plan.events.len())?;
        }
        let mut readers: FxHashMap<RowId, usize> = FxHashMap::default();
        let bind = |index: usize, formula: &BoundFormula| {
            let row = |id: &SeriesId| {
                rows.own_group.get(&(index, *id)).or(rows.best.get(id).map(|best| &best.0)).copied()
            };
            let rows_of =
                |ids: &Vec<_>| ids.iter().map(row).collect::<Option<_>>().unwrap_or_default();
            let inputs = formula.inputs.iter().map(rows_of).collect();
            Formula { program: formula.program.clone(), inputs }
        };
        let formulas: Vec<_> =
            (0..metrics.len()).map(|at| bind(at, &metrics[at].formula)).collect();
        let printed = metrics
            .iter()
            .zip(&formulas)
            .filter(|(metric, _)| !matches!(metric.role, Role::Tree(_)));
        for &row in printed.flat_map(|(_, formula)| formula.inputs.iter().flatten()) {
            *readers.entry(row).or_default() += 1;
        }
        self.hide_rows_of_tree(plan, metrics, &rows);

        for (index, (metric, formula)) in metrics.iter().zip(formulas).enumerate() {
            let row = self.anchor(plan, metric, &formula, &readers);
            let (placement, visibility) = match metric.role {
                Role::Default(Some(heading)) => {
                    (Placement::Under(heading.to_owned()), plan[row].visibility)
                }
                Role::Default(None) if plan.first_event(row).generic == Some(Generic::CYCLES) => {
                    (Placement::IfCounted, Visibility::Always)
                }
                Role::Default(None) => (Placement::IfCounted, Visibility::IfSupported),
                Role::Tree(_) => (Placement::InTree, plan[row].visibility),
                _ => (Placement::Beside, Visibility::Always),
            };
            plan.rows[row.0].visibility = visibility;
            plan.metrics.push(Metric {
                name: metric.name.clone(),
                threshold: metric.threshold.as_ref().map(|threshold| bind(index, threshold)),
                core_type: metric.core_type.clone(),
                bundle: metric.role.bundle().map(str::to_owned),
                node: metric.node.clone(),
                ..metric.def.to_metric(formula, row, placement)
            });
        }
        Ok(())
    }

    /// Hides the rows that only the top-down tree reads.
    fn hide_rows_of_tree(&self, plan: &mut Plan, metrics: &[BoundMetric<'s>], rows: &Rows) {
        let (tree, printed): (Vec<_>, Vec<_>) =
            metrics.iter().partition(|metric| matches!(metric.role, Role::Tree(_)));
        if tree.is_empty() {
            return;
        }
        let opens_thresholds = self.resolver.request.metric_options.thresholds;
        let formulas = printed.iter().flat_map(|metric| {
            metric.threshold.iter().filter(|_| opens_thresholds).chain([&metric.formula])
        });
        let needed: FxHashSet<_> = formulas.flat_map(BoundFormula::series).collect();
        let copies = rows.own_group.iter().map(|(&(_, id), &row)| (id, row));
        for (id, row) in copies.chain(rows.best.iter().map(|(&id, &(row, _))| (id, row))) {
            if !needed.contains(&id) {
                plan.rows[row.0].visibility = Visibility::Hidden;
            }
        }
    }

    /// The row to print a metric beside: the input that the fewest metrics share or, in the default
    /// view, the first.
    fn anchor(
        &self,
        plan: &mut Plan,
        metric: &BoundMetric<'s>,
        formula: &Formula,
        readers: &FxHashMap<RowId, usize>,
    ) -> RowId {
        let inputs = formula.program.inputs().iter().zip(&formula.inputs);
        let counts = inputs
            .filter_map(|(input, rows)| Some((input.kind != InputKind::Count, *rows.first()?)));
        let best = counts.min_by_key(|&(is_indirect, row)| {
            let event = plan.first_event(row);
            let shared = match metric.role {
                Role::Default(_) | Role::Tree(_) => 0,
                _ => readers[&row],
            };
            let is_foreign = metric.core_type.as_ref().is_some_and(|core| *core != event.pmu);
            (event.attr().is_none(), is_foreign, is_indirect, shared)
        });
        let best = best.map(|(_, row)| row);
        best.unwrap_or_else(|| plan.push_row(self.resolver.duration(), Visibility::Always))
    }

    /// The series to count, divided by the PMUs whose counters they compete for.
    fn rivals_by_pmu(&self, metrics: &[BoundMetric<'s>]) -> Vec<Vec<SeriesId>> {
        let opens_thresholds = self.resolver.request.metric_options.thresholds;
        let thresholds = metrics
            .iter()
            .filter(|metric| opens_thresholds && !matches!(metric.role, Role::Default(_)));
        let for_thresholds =
            thresholds.flat_map(|metric| &metric.threshold).flat_map(BoundFormula::series);
        let countable = for_thresholds.filter(|&id| self.pool.series[id].unavailable().is_none());
        let mut by_pmu = Vec::<Vec<_>>::new();
        let mut positions = FxHashMap::default();
        let mut seen = FxHashSet::default();
        let inputs = metrics.iter().flat_map(|metric| metric.formula.series());
        for id in inputs.chain(countable).filter(|&id| seen.insert(id)) {
            let events = &self.pool.series[id].events;
            let pmus: Vec<_> = events.iter().map(|event| Arc::as_ptr(&event.pmu)).collect();
            let key = (pmus, &events[0].cpus, events[0].attr().is_some());
            let position = *positions.entry(key).or_insert(by_pmu.len());
            by_pmu.resize_with(by_pmu.len().max(position + 1), Vec::new);
            by_pmu[position].push(id);
        }
        // As in perf, times and constants follow the counters.
        by_pmu.sort_by_key(|rivals| self.pool.first_event(rivals[0]).attr().is_none());
        by_pmu
    }

    /// What each of `rivals` needs. The `slots` events that they lack are added to it.
    fn demands(&mut self, rivals: &mut Vec<SeriesId>) -> Vec<Demand> {
        let mut demands = Vec::new();
        while let Some(&id) = rivals.get(demands.len()) {
            let event = self.pool.first_event(id).clone();
            let mut leader = 0;
            if let Some(Topdown::Metric(_)) = self.resolver.topdown(&event) {
                let slots = self.pool.intern(self.resolver.slots_for(&event));
                leader = rivals.iter().position(|&member| member == slots).unwrap_or(rivals.len());
                rivals.extend((leader == rivals.len()).then_some(slots));
            }
            demands.push(self.resolver.demand(&event, leader));
        }
        demands
    }

    /// Packs `rivals` into groups, adds those to the plan, and notes their rows in `rows`.
    /// `users` has the positions of the metrics that read each series.
    fn place(
        &mut self,
        plan: &mut Plan,
        metrics: &[BoundMetric<'s>],
        users: &FxHashMap<SeriesId, Vec<usize>>,
        mut rivals: Vec<SeriesId>,
        rows: &mut Rows,
    ) {
        let mut demands = self.demands(&mut rivals);
        let events: Vec<_> = rivals.iter().map(|&id| self.pool.first_event(id)).collect();
        let positions: FxHashMap<SeriesId, usize> = rivals.iter().copied().zip(0..).collect();
        let request = self.resolver.request;
        let sorted = |series: &mut dyn Iterator<Item = SeriesId>| {
            let own = series.filter_map(|id| positions.get(&id).copied());
            Vec::from_iter(own.collect::<BTreeSet<_>>())
        };
        let request_of = |metric: &BoundMetric<'s>| {
            let threshold = metric.threshold.iter().filter(|_| request.metric_options.thresholds);
            GroupRequest {
                inputs: sorted(&mut metric.formula.series()),
                with_threshold: sorted(
                    &mut threshold.flat_map(BoundFormula::series).chain(metric.formula.series()),
                ),
                may_group: request.no_multiplex || metric.grouped && request.metric_options.group,
            }
        };
        let concerned: BTreeSet<usize> =
            rivals.iter().filter_map(|id| users.get(id)).flatten().copied().collect();
        let requests: Vec<_> = concerned.iter().map(|&index| request_of(&metrics[index])).collect();
        // Only a vendor's metric may be split to keep up with perf's time on the counters.
        let roles = concerned.iter().map(|&index| metrics[index].role);
        let is_strict = request.no_multiplex
            || !roles.clone().any(|role| role == Role::Named)
            || roles.clone().any(|role| !matches!(role, Role::Named | Role::Tree(_)));
        let pack =
            |capacity, demands: &[Demand]| grouping::pack(capacity, demands, &requests, is_strict);
        let trial = Trial::new(self.resolver, &events[0].pmu);
        let packed = events[0].attr().and_then(|_| trial.pack(&events, &mut demands, &pack));
        let Some((capacity, packing)) = packed else {
            for id in rivals {
                rows.best.insert(id, (self.add_group(plan, &[id])[0], 1.0));
            }
            return;
        };
        let shares = pmu_pack::live_shares(capacity, &demands, &packing.groups);
        let mut placed = Vec::new();
        for (group, share) in packing.groups.iter().zip(shares) {
            let mut members: Vec<_> = group.iter().map(|&position| rivals[position]).collect();
            members
                .sort_by_key(|&id| Topdown::rank(self.resolver.topdown(self.pool.first_event(id))));
            let copies: Vec<_> =
                members.iter().copied().zip(self.add_group(plan, &members)).collect();
            for &(id, row) in &copies {
                let best = rows.best.entry(id).or_insert((row, share));
                *best = if share > best.1 { (row, share) } else { *best };
            }
            placed.push(copies);
        }
        for (index, home) in concerned.into_iter().zip(&packing.home) {
            let copies = home.iter().flat_map(|&group| &placed[group]);
            rows.own_group.extend(copies.map(|&(id, row)| ((index, id), row)));
        }
    }

    /// Adds a row for each series, and a group of them on each instance of their PMU.
    fn add_group(&self, plan: &mut Plan, members: &[SeriesId]) -> Vec<RowId> {
        let is_default = self.resolver.request.is_default();
        let visibility = if is_default { Visibility::Hidden } else { Visibility::Always };
        let push = |&id: &SeriesId| plan.push_row(self.pool.series[id].clone(), visibility);
        let rows: Vec<_> = members.iter().map(push).collect();
        let is_topdown = |row: &&RowId| self.resolver.topdown(plan.first_event(**row)).is_some();
        let topdown = rows.iter().take_while(is_topdown).count();
        if plan.first_event(rows[0]).attr().is_some() {
            for instance in 0..plan[rows[0]].events.len() {
                let events = rows.iter().map(|&row| plan[row].events[instance]).collect();
                plan.push_group(events, topdown, Cohesion::Divisible);
            }
        }
        rows
    }
}

impl Resolver<'_, '_> {
    pub(super) fn duration(&self) -> Series {
        Series::single("duration_time", self.tool(Tool::Duration))
    }
}
