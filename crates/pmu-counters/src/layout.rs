//! The shape of a table of readings: which row has a count at which place, and which counts each
//! metric reads. It is worked out once, so that reading allocates nothing.

use std::ops::Range;
use std::sync::Arc;

use pmu_plan::{Formula, MetricId, Plan, RowId, Source, Tool};
use pmu_sysfs::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::Site;
use crate::setup::Sites;
use crate::{Aggregation, Caveat, Error, Place};

/// One row at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) row: RowId,
    pub(crate) place: usize,
    pub(crate) counters: u32,
    /// Counters of uncore units that the PMU lists, but that some package lacks.
    pub(crate) absent: u32,
}

/// One metric at one place. Each input is a range of [`Layout::operands`].
#[derive(Clone, Debug)]
pub(crate) struct MetricCell {
    pub(crate) metric: MetricId,
    pub(crate) cell: usize,
    pub(crate) inputs: Vec<Range<usize>>,
    pub(crate) threshold_inputs: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) plan: Arc<Plan>,
    pub(crate) aggregation: Aggregation,
    /// By row, with any modifiers that the kernel made necessary.
    pub(crate) names: Vec<String>,
    /// By metric. Only a meter needs them.
    pub(crate) explicit_units: std::sync::OnceLock<Vec<String>>,
    pub(crate) caveats: Vec<(Caveat, Option<RowId>)>,
    /// Sorted.
    pub(crate) places: Vec<Place>,
    /// By row, and then by place.
    pub(crate) cells: Vec<Cell>,
    /// By row, its cells.
    pub(crate) rows: Vec<Range<usize>>,
    /// By event, its row.
    pub(crate) row_of: Vec<RowId>,
    /// Sorted by cell.
    pub(crate) metrics: Vec<MetricCell>,
    pub(crate) operands: Vec<usize>,
    /// Cells that repeat another: (from, to).
    pub(crate) copies: Vec<(usize, usize)>,
    /// The place of each CPU or thread, for plain events and for those summed by core.
    place_of: FxHashMap<(u32, bool), usize>,
}

impl Layout {
    /// `sites` holds, by event, where it is measured.
    pub(crate) fn new(
        machine: &Machine,
        plan: Arc<Plan>,
        aggregation: Aggregation,
        target: &Sites<'_>,
        sites: &[Vec<Site>],
    ) -> Result<Self, Error> {
        let row_of = plan.rows_by_event();
        let names = plan.rows().iter().map(|row| row.name.clone()).collect();
        let (caveats, places, cells, rows, metrics, operands, copies, place_of) =
            Default::default();
        let mut layout = Self {
            plan,
            aggregation,
            names,
            explicit_units: Default::default(),
            caveats,
            places,
            cells,
            rows,
            row_of,
            metrics,
            operands,
            copies,
            place_of,
        };
        layout.find_places(machine, target, sites)?;
        layout.add_cells(target, sites);
        layout.add_metrics();
        Ok(layout)
    }

    /// One count for each row, for readings that no counter stands behind.
    pub(crate) fn unopened(machine: &Machine, plan: Arc<Plan>) -> Result<Self, Error> {
        let target = Sites::new(machine, &crate::Setup::new(crate::Target::Threads(Vec::new())))?;
        let sites = vec![Vec::new(); plan.events().len()];
        Self::new(machine, plan, Aggregation::Global, &target, &sites)
    }

    fn is_by_core(&self, row: RowId) -> bool {
        matches!(self.aggregation, Aggregation::Cpu | Aggregation::CpuShowingCore)
            && self.plan.first_event(row).percore
    }

    fn find_places(
        &mut self,
        machine: &Machine,
        target: &Sites<'_>,
        sites: &[Vec<Site>],
    ) -> Result<(), Error> {
        let mut found: Vec<((u32, bool), Place)> = Vec::new();
        if self.aggregation == Aggregation::Thread {
            let name = |tid| match &target.companion {
                // It has this program's name until it is released.
                Some(command) if command.first_id == tid => command.name.clone(),
                _ => machine.thread_name(tid).unwrap_or_else(|| "unknown".to_owned()),
            };
            found.extend(
                target
                    .tasks
                    .iter()
                    .map(|&tid| ((tid, false), Place::Thread { tid, name: name(tid) })),
            );
        } else if self.aggregation != Aggregation::Global {
            let nodes =
                if self.aggregation == Aggregation::Node { machine.nodes()? } else { Vec::new() };
            let chosen = target.cpus.iter().flat_map(|cpus| cpus.iter());
            let cpus: FxHashSet<u32> =
                sites.iter().flatten().filter_map(|site| site.cpu).chain(chosen).collect();
            let any_by_core = (0..self.plan.rows().len()).any(|row| self.is_by_core(RowId(row)));
            for cpu in cpus {
                found.push(((cpu, false), self.aggregation.place_of(machine, &nodes, cpu)?));
                if any_by_core {
                    found.push(((cpu, true), Aggregation::Core.place_of(machine, &nodes, cpu)?));
                }
            }
        }
        found.sort_unstable_by(|a, b| a.1.cmp(&b.1));
        for (key, place) in found {
            if self.places.last() != Some(&place) {
                self.places.push(place);
            }
            self.place_of.insert(key, self.places.len() - 1);
        }
        if self.places.is_empty() {
            self.places.push(Place::Everywhere);
        }
        Ok(())
    }

    /// What has no place of its own, such as a machine-wide count among threads, goes to the first.
    fn place(&self, site: Site, by_core: bool) -> usize {
        let key = if self.aggregation == Aggregation::Thread { site.task } else { site.cpu };
        key.and_then(|key| self.place_of.get(&(key, by_core))).copied().unwrap_or(0)
    }

    fn add_cells(&mut self, target: &Sites<'_>, sites: &[Vec<Site>]) {
        let plan = self.plan.clone();
        let sites_of = |row: &'_ pmu_plan::Row| {
            row.events.iter().flat_map(|event| &sites[event.0]).copied().collect::<Vec<_>>()
        };
        let placed_origins: FxHashSet<RowId> = plan
            .rows()
            .iter()
            .filter(|row| row.events.iter().any(|id| !sites[id.0].is_empty()))
            .map(|row| row.origin)
            .collect();
        let first_place = self.place(
            Site { cpu: target.cpus.as_ref().and_then(|cpus| cpus.first()), task: None },
            false,
        );
        for (row, planned) in plan.rows().iter().enumerate().map(|(index, row)| (RowId(index), row))
        {
            let (first, sites) = (self.cells.len(), sites_of(planned));
            let shows_core =
                self.is_by_core(row) && self.aggregation == Aggregation::CpuShowingCore;
            let mut places: Vec<_> = sites
                .iter()
                .map(|&site| self.place(site, self.is_by_core(row) && !shows_core))
                .collect();
            places.sort_unstable();
            self.cells.extend(places.chunk_by(PartialEq::eq).map(|same| Cell {
                row,
                place: same[0],
                counters: same.len() as u32,
                absent: 0,
            }));
            // A typed event keeps one row even if it is nowhere, but not one for each PMU that it skips.
            if places.is_empty() && !placed_origins.contains(&planned.origin) {
                self.cells.push(Cell { row, place: first_place, counters: 1, absent: 0 });
            }
            self.rows.push(first..self.cells.len());
            if shows_core {
                let mut first_of_core = FxHashMap::default();
                for site in sites {
                    let own = self.cell_at(row, self.place(site, false)).unwrap_or(first);
                    self.copies
                        .push((*first_of_core.entry(self.place(site, true)).or_insert(own), own));
                }
            }
        }
        self.copies.retain(|(from, to)| from != to);
        self.copies.sort_unstable_by_key(|&(_, to)| to);
    }

    pub(crate) fn cell_at(&self, row: RowId, place: usize) -> Option<usize> {
        let cells = self.rows[row.0].clone();
        self.cells[cells.clone()]
            .binary_search_by_key(&place, |cell| cell.place)
            .ok()
            .map(|index| cells.start + index)
    }

    /// The cell that a counter of `row` at `site` adds to.
    pub(crate) fn cell_of(&self, row: RowId, site: Site) -> usize {
        let by_core = self.is_by_core(row) && self.aggregation == Aggregation::Cpu;
        let own = self.cell_at(row, self.place(site, by_core)).unwrap_or(self.rows[row.0].start);
        self.copies
            .binary_search_by_key(&own, |&(_, to)| to)
            .map_or(own, |index| self.copies[index].0)
    }

    fn add_metrics(&mut self) {
        let plan = self.plan.clone();
        for (index, metric) in plan.metrics().iter().enumerate() {
            for cell in self.rows[metric.row.0].clone() {
                let place = self.cells[cell].place;
                let inputs = self.bind(&metric.formula, place);
                let threshold_inputs = metric
                    .threshold
                    .as_ref()
                    .map(|formula| self.bind(formula, place))
                    .unwrap_or_default();
                self.metrics.push(MetricCell {
                    metric: MetricId(index),
                    cell,
                    inputs,
                    threshold_inputs,
                });
            }
        }
        self.metrics.sort_by_key(|metric| metric.cell);
    }

    fn bind(&mut self, formula: &Formula, place: usize) -> Vec<Range<usize>> {
        let bind = |rows: &Vec<RowId>| {
            let first = self.operands.len();
            for &row in rows {
                let is_everywhere = matches!(
                    self.plan.first_event(row).source,
                    Source::Tool(Tool::Duration) | Source::Constant(_) | Source::Unavailable(_)
                );
                let cell = if is_everywhere {
                    self.rows[row.0].clone().next()
                } else {
                    self.cell_at(row, place)
                };
                self.operands.extend(cell);
            }
            first..self.operands.len()
        };
        formula.inputs.iter().map(bind).collect()
    }
}
