//! The series of one set of counters: their labels, and their values so far.

use std::collections::{HashMap, HashSet};

use pmu_counters::{Aggregation, Count, Place, Readings};
use pmu_plan::{Event, Plan, RowId, Source, Visibility};
use pmu_sysfs::PmuKind;

use crate::Error;
use crate::tally::Tally;
use crate::unit::Unit;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// One series, with the position of its value in the readings.
#[derive(Clone, Debug)]
pub(crate) struct Series<T> {
    position: usize,
    pub(crate) labels: Labels,
    pub(crate) unit: Unit,
    /// What a value of the readings is multiplied by to be in `unit`.
    pub(crate) factor: f64,
    pub(crate) state: T,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    /// Events that take a counter, and so have enabled and running times.
    pub(crate) counters: Vec<Series<Tally>>,
    /// `duration_time`, `user_time` and `system_time`.
    pub(crate) times: Vec<Series<Tally>>,
    /// Events whose value is a state, such as a temperature, and constants.
    pub(crate) levels: Vec<Series<Option<f64>>>,
    pub(crate) metrics: Vec<Series<Option<f64>>>,
}

fn place_labels(readings: &Readings, place: &Place) -> Labels {
    let ids: &[(&'static str, u32)] = match *place {
        Place::Everywhere => &[],
        Place::Cpu(cpu) => &[("cpu", cpu)],
        Place::Thread { tid, .. } => &[("tid", tid)],
        Place::Core { socket, die, core } => &[("socket", socket), ("die", die), ("core", core)],
        Place::Cluster { socket, die, cluster } => {
            &[("socket", socket), ("die", die), ("cluster", cluster)]
        }
        Place::Cache { socket, die, level, id } => {
            &[("socket", socket), ("die", die), ("cache_level", level.into()), ("cache", id)]
        }
        Place::Die { socket, die } => &[("socket", socket), ("die", die)],
        Place::Socket(socket) => &[("socket", socket)],
        Place::Node(node) => &[("numa_node", node)],
        _ => return vec![(readings.kind_of(place), place.to_string())],
    };
    ids.iter().map(|&(name, id)| (name, id.to_string())).collect()
}

impl<T: Default> Series<T> {
    /// `own` labels without a value are left out. Those of the place and the cgroup are added.
    fn new(
        readings: &Readings,
        (position, count): (usize, &Count),
        own: &[(&'static str, Option<&str>)],
        (scale, spelled): (f64, &str),
    ) -> Self {
        let (unit, factor) = Unit::base_of(spelled);
        let shared = [
            ("unit", (unit == Unit::None).then_some(spelled.trim())),
            ("cgroup", readings.plan().first_event(count.row).cgroup.as_deref()),
        ];
        let given = own.iter().chain(&shared).filter_map(|&(name, value)| Some((name, value?)));
        let given = given
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name, value.to_owned()));
        let labels = given.chain(place_labels(readings, &readings.places()[count.place])).collect();
        Self { position, labels, unit, factor: scale * factor, state: T::default() }
    }
}

fn event_series<T: Default>(readings: &Readings, position: usize) -> Series<T> {
    let count = &readings.counts()[position];
    let event = readings.plan().first_event(count.row);
    let unit = match event.source {
        Source::Tool(_) => (1.0, "ns"),
        _ => (event.scale, event.unit.as_str()),
    };
    let own = [("event", Some(readings.name(count.row))), ("filter", event.filter.as_deref())];
    Series::new(readings, (position, count), &own, unit)
}

/// The rows to export. One that repeats an earlier row is left out, since sums would count it twice.
pub(crate) fn distinct_rows(plan: &Plan) -> Result<Vec<RowId>, Error> {
    let events = |row: RowId| plan[row].events.iter().map(|&id| &plan[id]);
    let identity = |event: &Event| (event.source, event.cpus.clone());
    let (mut first_called, mut rows) = (HashMap::new(), Vec::new());
    for row in
        (0..plan.rows().len()).map(RowId).filter(|&row| plan[row].visibility != Visibility::Hidden)
    {
        let event = plan.first_event(row);
        let first =
            *first_called.entry((&plan[row].name, &event.filter, &event.cgroup)).or_insert(row);
        if first == row {
            rows.push(row);
        } else if !events(first).map(identity).eq(events(row).map(identity)) {
            return Err(Error::SameName(plan[row].name.clone()));
        }
    }
    Ok(rows)
}

impl Table {
    pub(crate) fn new(readings: &Readings) -> Result<Self, Error> {
        let (plan, mut table) = (readings.plan(), Self::default());
        for row in distinct_rows(plan)? {
            let (event, positions) = (plan.first_event(row), readings.positions(row));
            match event.source {
                Source::Tool(_) => {
                    table.times.extend(positions.map(|at| event_series(readings, at)))
                }
                Source::Kernel(_) if !event.snapshot => {
                    table.counters.extend(positions.map(|at| event_series(readings, at)));
                }
                _ => table.levels.extend(positions.map(|at| event_series(readings, at))),
            }
        }
        let mut seen = HashSet::new();
        for (position, value) in readings.metrics().iter().enumerate() {
            let (metric, count) = (&plan[value.metric], &readings.counts()[value.count]);
            // When nothing is merged, each instance of an uncore PMU has a metric of the same name.
            let instance = Some(&plan.first_event(metric.row).pmu).filter(|pmu| {
                pmu.kind == PmuKind::Uncore && readings.aggregation() == Aggregation::Cpu
            });
            let pmu = metric.core_type.as_ref().or(instance).map(|pmu| pmu.name.as_str());
            let own = [("metric", Some(metric.name.as_str())), ("pmu", pmu)];
            let series =
                Series::new(readings, (position, count), &own, (1.0, &metric.explicit_unit()));
            if seen.insert(series.labels.clone()) {
                table.metrics.push(series);
            }
        }
        Ok(table)
    }

    /// Carries on from the series of `earlier` tables that have the same labels.
    pub(crate) fn inherit<'t>(&mut self, earlier: impl Iterator<Item = &'t Self> + Clone) {
        fn carry<'t, T: Clone + 't>(
            own: &mut [Series<T>],
            earlier: impl Iterator<Item = &'t Series<T>>,
        ) {
            let states: HashMap<_, _> =
                earlier.map(|series| (&series.labels, &series.state)).collect();
            for series in own {
                series.state = states.get(&series.labels).copied().unwrap_or(&series.state).clone();
            }
        }
        carry(&mut self.counters, earlier.clone().flat_map(|table| &table.counters));
        carry(&mut self.times, earlier.clone().flat_map(|table| &table.times));
        carry(&mut self.metrics, earlier.flat_map(|table| &table.metrics));
    }

    /// Takes in the current window as far as it has come.
    pub(crate) fn observe(&mut self, readings: &Readings) {
        for series in self.counters.iter_mut().chain(&mut self.times) {
            series.state.observe(&readings.counts()[series.position]);
        }
        for series in &mut self.levels {
            series.state = readings.counts()[series.position].value.ok();
        }
    }

    pub(crate) fn end_window(&mut self, readings: &Readings) {
        for series in self.counters.iter_mut().chain(&mut self.times) {
            series.state.end_window(&readings.counts()[series.position]);
        }
        for series in &mut self.metrics {
            series.state = readings.metrics()[series.position].value.ok();
        }
    }

    pub(crate) fn forget_metrics(&mut self) {
        self.metrics.iter_mut().for_each(|series| series.state = None);
    }
}
