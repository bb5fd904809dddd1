//! The shape of a table of readings: which row has a count at which place, and which counts each
//! metric reads. It is worked out once, so that reading allocates nothing.

use std::ops::Range;
use std::sync::Arc;

use pmu_plan::{EventId, Formula, MetricId, Plan, RowId, Source, Tool};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Aggregation, Caveat, Place, Remainder, Site, Topology, UnknownPlace};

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

/// Which row has a count at which place. Readings that share a layout can be compared cell by cell.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) plan: Arc<Plan>,
    pub(crate) aggregation: Aggregation,
    /// By row, with any modifiers that the kernel made necessary.
    pub(crate) names: Vec<String>,
    /// Whether multiplexed counts are scaled up to the whole time.
    pub(crate) scales: bool,
    /// The plan counts calls, so `duration_time` is the time in them, and differs from place to place.
    pub(crate) has_calls: bool,
    /// By metric, once they have been asked for.
    explicit_units: std::sync::OnceLock<Vec<String>>,
    pub(crate) caveats: Vec<(Caveat, Option<RowId>)>,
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
    /// `sites` holds, for each event of the plan, where it is measured.
    ///
    /// # Errors
    /// If the topology does not say where one of the CPUs belongs.
    pub fn new(
        plan: Arc<Plan>,
        aggregation: Aggregation,
        topology: &Topology,
        sites: &[Vec<Site>],
    ) -> Result<Self, UnknownPlace> {
        let names = plan.rows().iter().map(|row| row.name.clone()).collect();
        let mut layout = Self::without_places(plan, aggregation, names);
        match aggregation.follows_tasks() {
            true => layout.find_tasks(topology, sites),
            false => layout.find_cpus(topology, sites)?,
        }
        if layout.places.is_empty() {
            layout.places.push(if aggregation.follows_tasks() {
                Place::Other(Remainder::Rest)
            } else {
                Place::Everywhere
            });
        }
        layout.add_cells(sites, topology.first_cpu);
        layout.add_metrics();
        Ok(layout)
    }

    fn without_places(plan: Arc<Plan>, aggregation: Aggregation, names: Vec<String>) -> Self {
        Self {
            aggregation,
            names,
            row_of: plan.rows_by_event(),
            has_calls: plan.calls().is_some(),
            plan,
            scales: true,
            explicit_units: Default::default(),
            caveats: Vec::new(),
            places: Vec::new(),
            cells: Vec::new(),
            rows: Vec::new(),
            metrics: Vec::new(),
            operands: Vec::new(),
            copies: Vec::new(),
            place_of: FxHashMap::default(),
        }
    }

    /// The same rows at other places. `cells` must be sorted by row and then by place.
    pub(crate) fn with_cells(
        &self,
        aggregation: Aggregation,
        places: Vec<Place>,
        cells: Vec<Cell>,
    ) -> Self {
        let start_of = |row: usize| cells.partition_point(|cell| cell.row.0 < row);
        let mut layout = Self {
            scales: self.scales,
            caveats: self.caveats.clone(),
            places,
            rows: (0..self.rows.len()).map(|row| start_of(row)..start_of(row + 1)).collect(),
            cells,
            ..Self::without_places(self.plan.clone(), aggregation, self.names.clone())
        };
        layout.add_metrics();
        layout
    }

    /// Takes over what the kernel made of the rows of `opened`. This layout's plan must be the same,
    /// or that plan once for each cgroup.
    pub fn describe_like(&mut self, opened: &Self) {
        self.names
            .iter_mut()
            .zip(opened.names.iter().cycle())
            .for_each(|(own, name)| own.clone_from(name));
        self.scales = opened.scales;
        let exists = |row: &Option<RowId>| row.is_none_or(|row| row.0 < self.rows.len());
        self.caveats = opened.caveats.iter().filter(|(_, row)| exists(row)).copied().collect();
    }

    /// The plan that is counted.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Every place, in order.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// By row, its name with any modifiers that the kernel made necessary.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// By metric, its [`explicit_unit`](pmu_plan::Metric::explicit_unit).
    pub fn explicit_units(&self) -> &[String] {
        self.explicit_units.get_or_init(|| {
            self.plan.metrics().iter().map(|metric| metric.explicit_unit()).collect()
        })
    }

    /// What there is to know about the values, each with the row that it concerns, or none for all.
    pub fn caveats(&self) -> &[(Caveat, Option<RowId>)] {
        &self.caveats
    }

    /// The same, for a source to change.
    pub fn caveats_mut(&mut self) -> &mut Vec<(Caveat, Option<RowId>)> {
        &mut self.caveats
    }

    /// Gives a row the name of what is really counted, such as `cycles:u` for `cycles`.
    pub fn rename(&mut self, row: RowId, name: String) {
        self.names[row.0] = name;
    }

    /// With `false`, a multiplexed count is what its counters saw, as under `--no-scale`.
    pub fn set_scaling(&mut self, scales: bool) {
        self.scales = scales;
    }

    /// Says that only `present` of the uncore units in a cell exist.
    pub fn set_present_units(&mut self, cell: usize, present: u32) {
        let cell = &mut self.cells[cell];
        cell.absent = cell.counters.saturating_sub(present);
        cell.counters -= cell.absent;
    }

    /// The row of each cell, which is one row at one place, in the order of the counts.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = RowId> {
        self.cells.iter().map(|cell| cell.row)
    }

    /// The row that an event adds to.
    pub fn row_of(&self, event: EventId) -> RowId {
        self.row_of[event.0]
    }

    /// Gives the counts of a CPU that came online later to `place`, and says whether that has a row.
    pub fn add_cpu(&mut self, cpu: u32, place: &Place) -> bool {
        let position = self.places.iter().position(|known| known == place);
        position.map(|position| self.place_of.insert((cpu, false), position)).is_some()
    }

    /// Whether `event` has a count at the place of `cpu`.
    pub fn has_cell(&self, event: EventId, cpu: u32) -> bool {
        self.cell_at(self.row_of(event), self.place(Site::cpu(cpu), false)).is_some()
    }

    fn is_by_core(&self, row: RowId) -> bool {
        matches!(self.aggregation, Aggregation::Cpu | Aggregation::CpuShowingCore)
            && self.plan.first_event(row).percore
    }

    /// Whether a row's one value holds at every place, as the elapsed time does.
    pub(crate) fn is_everywhere(&self, row: RowId) -> bool {
        match self.plan.first_event(row).source {
            Source::Tool(Tool::Duration) => !self.has_calls,
            source => matches!(source, Source::Constant(_)),
        }
    }

    fn find_tasks(&mut self, topology: &Topology, sites: &[Vec<Site>]) {
        self.places.clone_from(&topology.task_places);
        self.place_of.extend(topology.tasks.iter().map(|(&task, &place)| ((task, false), place)));
        let mut has_machine = false;
        for site in sites.iter().flatten() {
            has_machine |= site.task.is_none() && site.cpu.is_some();
            if let Some(tid) = site.task {
                self.place_of.entry((tid, false)).or_insert_with(|| {
                    self.places.push(Place::Thread { tid, name: "unknown".to_owned() });
                    self.places.len() - 1
                });
            }
        }
        self.places.extend(has_machine.then_some(Place::Other(Remainder::Machine)));
    }

    fn find_cpus(&mut self, topology: &Topology, sites: &[Vec<Site>]) -> Result<(), UnknownPlace> {
        let mut found: Vec<((u32, bool), Place)> = Vec::new();
        if self.aggregation != Aggregation::Global {
            let counted = sites.iter().flatten().filter_map(|site| site.cpu);
            let cpus: FxHashSet<u32> = counted.chain(topology.cpus.keys().copied()).collect();
            let any_by_core = (0..self.plan.rows().len()).any(|row| self.is_by_core(RowId(row)));
            for cpu in cpus {
                found.push(((cpu, false), topology.place_of(cpu, self.aggregation)?));
                if any_by_core {
                    found.push(((cpu, true), topology.place_of(cpu, Aggregation::Core)?));
                }
            }
        }
        // As in perf, the cores of `percore` events stand in the order of their first CPUs.
        let mut first_cpus = FxHashMap::default();
        found.sort_unstable_by_key(|&(key, _)| key);
        for ((cpu, _), core) in found.iter().filter(|((_, by_core), _)| *by_core) {
            first_cpus.entry(core.clone()).or_insert(*cpu);
        }
        found
            .sort_unstable_by(|(_, a), (_, b)| (first_cpus.get(a), a).cmp(&(first_cpus.get(b), b)));
        for (key, place) in found {
            if self.places.last() != Some(&place) {
                self.places.push(place);
            }
            self.place_of.insert(key, self.places.len() - 1);
        }
        Ok(())
    }

    /// What has no place of its own, such as the elapsed time, goes to the first.
    fn place(&self, site: Site, by_core: bool) -> usize {
        let key = match site {
            _ if !self.aggregation.follows_tasks() => site.cpu,
            Site { task: None, cpu: Some(_) } => return self.places.len() - 1,
            _ => site.task,
        };
        key.and_then(|key| self.place_of.get(&(key, by_core))).copied().unwrap_or(0)
    }

    fn add_cells(&mut self, sites: &[Vec<Site>], first_cpu: Option<u32>) {
        let plan = self.plan.clone();
        let sites_of = |row: &'_ pmu_plan::Row| {
            row.events
                .iter()
                .filter_map(|event| sites.get(event.0))
                .flatten()
                .copied()
                .collect::<Vec<_>>()
        };
        let placed_origins: FxHashSet<RowId> = plan
            .rows()
            .iter()
            .filter(|row| {
                row.events.iter().any(|id| sites.get(id.0).is_some_and(|sites| !sites.is_empty()))
            })
            .map(|row| row.origin)
            .collect();
        let first_cpu = first_cpu.filter(|_| !self.aggregation.follows_tasks());
        let first_place = self.place(Site { cpu: first_cpu, task: None }, false);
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

    /// The position of the count that a counter of `event` at `site` adds to, if its row has any.
    #[inline]
    pub fn cell_of(&self, event: EventId, site: Site) -> Option<usize> {
        let row = *self.row_of.get(event.0)?;
        let mut cells = self.rows[row.0].clone();
        if self.places.len() == 1 {
            return cells.next();
        }
        let by_core = self.is_by_core(row) && self.aggregation == Aggregation::Cpu;
        let own = self.cell_at(row, self.place(site, by_core)).or(cells.next())?;
        let copy = self.copies.binary_search_by_key(&own, |&(_, to)| to);
        Some(copy.map_or(own, |index| self.copies[index].0))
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
                let is_everywhere = self.is_everywhere(row)
                    || matches!(self.plan.first_event(row).source, Source::Unavailable(_));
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
