//! Each event and metric as one series, with a value at each of its places.
//!
//! Readings are laid out by count, as perf prints them. Charts and tables need them by name, so they
//! are regrouped here.

use pmu_plan::{Metric, MetricId, Placement, Quantity, RowId, Source, Tool};
use pmu_readings::{Missing, Readings, Verdict, metric_value};

use super::distinct::keep_distinct;
use crate::stat::is_shown;

/// The first level of top-down, in the order in which it is stacked, with its colours.
pub(super) const LEVEL_ONE: [(&str, &str); 5] = [
    ("retiring", "c3"),
    ("bad_speculation", "c4"),
    ("frontend_bound", "c2"),
    ("backend_bound", "c1"),
    ("smt_contention", "c5"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It adds up over time and over places.
    Count,
    /// An event that does not, such as a temperature or the elapsed time.
    Level,
    Metric(MetricId),
}

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub(super) kind: Kind,
    /// An event's row, or the row that a metric is printed beside.
    pub(super) row: RowId,
    pub(super) name: String,
    /// The type of core and the cgroup, as words to follow the name.
    pub(super) owner: String,
    /// What tells it from another series of the same name and owner.
    pub(super) detail: String,
    pub(super) unit: String,
    /// Positions in the readings' places.
    pub(super) places: Vec<usize>,
}

/// One series at one place, or at all of them.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) place: usize,
    pub(super) value: Result<f64, Missing>,
    pub(super) running: f64,
    pub(super) noise: Option<f64>,
    pub(super) verdict: Option<Verdict>,
}

/// A count, drawn as 0 if there was nothing to count.
fn or_zero(value: Result<f64, Missing>) -> Result<f64, Missing> {
    value.or_else(|why| if why.is_quiet() && why != Missing::Disabled { Ok(0.0) } else { Err(why) })
}

fn owner(readings: &Readings, row: RowId, metric: Option<&Metric>) -> String {
    let core = metric.and_then(|metric| metric.core_type.as_ref());
    let cgroup = readings.plan().first_event(row).cgroup.iter().map(|name| format!(" in {name}"));
    core.iter().map(|core| format!(" on {}", core.name)).chain(cgroup).collect()
}

impl Series {
    /// What the text layout shows, each once: the metrics, top-down first, and then the events.
    pub(super) fn all(readings: &Readings) -> Vec<Self> {
        let plan = readings.plan();
        let mut places = vec![Vec::new(); plan.metrics().len()];
        for value in readings.metrics() {
            let is_asked = plan[value.metric].placement == Placement::Beside;
            if is_asked || !value.value.is_err_and(Missing::is_unsupported) {
                places[value.metric.0].push(readings.counts()[value.count].place);
            }
        }
        let metrics =
            plan.metrics().iter().zip(places).enumerate().map(|(id, (metric, places))| Self {
                kind: Kind::Metric(MetricId(id)),
                name: metric.name.clone(),
                owner: owner(readings, metric.row, Some(metric)),
                row: metric.row,
                detail: String::new(),
                unit: metric.explicit_unit(),
                places,
            });
        let events = (0..plan.rows().len()).map(RowId).map(|row| {
            let (event, counts) =
                (plan.first_event(row), &readings.counts()[readings.positions(row)]);
            let is_level =
                event.quantity() != Quantity::Count || event.source == Source::Tool(Tool::Duration);
            Self {
                kind: if is_level { Kind::Level } else { Kind::Count },
                name: readings.name(row).to_owned(),
                owner: owner(readings, row, None),
                row,
                detail: String::new(),
                unit: event.unit.clone(),
                places: counts
                    .iter()
                    .filter(|count| is_shown(plan, count))
                    .map(|count| count.place)
                    .collect(),
            }
        });
        let mut all: Vec<_> =
            metrics.chain(events).filter(|series| !series.places.is_empty()).collect();
        keep_distinct(readings, &mut all);
        all.sort_by_key(|series| series.level_one().is_none());
        all
    }

    pub(super) fn label(&self) -> String {
        [&*self.name, &self.owner, &self.detail].concat()
    }

    /// Its position in [`LEVEL_ONE`], under a bundle's name or a vendor's.
    pub(super) fn level_one(&self) -> Option<usize> {
        let is_share = matches!(self.kind, Kind::Metric(_)) && self.unit.starts_with('%');
        let name = self.name.trim_start_matches("tma_");
        LEVEL_ONE.iter().position(|(known, _)| is_share && name == *known)
    }

    pub(super) fn points<'a>(&'a self, readings: &'a Readings) -> impl Iterator<Item = Point> + 'a {
        self.places.iter().map(move |&place| {
            let absent = Point {
                place,
                value: Err(Missing::InputElsewhere),
                running: 100.0,
                noise: None,
                verdict: None,
            };
            if let Kind::Metric(id) = self.kind {
                return readings.metric_at(id, place).map_or(absent, |metric| Point {
                    value: metric.value,
                    running: readings.metric_percent_running(metric),
                    verdict: metric.verdict,
                    ..absent
                });
            }
            readings.count_at(self.row, place).map_or(absent, |count| Point {
                value: or_zero(readings.in_units(count)),
                running: if count.value.is_ok() { count.percent_running() } else { 100.0 },
                noise: count.noise,
                ..absent
            })
        })
    }

    /// Over all its places: the sum of a count, a metric of such sums, or the mean of a level.
    pub(super) fn overall(&self, readings: &Readings) -> Point {
        let start = Point { place: 0, value: Ok(0.0), running: 100.0, noise: None, verdict: None };
        let (mut sum, mut found, mut whole) = (0.0, 0, start);
        for point in self.points(readings) {
            match point.value {
                _ if self.places.len() == 1 => return point,
                Ok(value) => {
                    sum += value;
                    found += 1;
                    whole.running = whole.running.min(point.running);
                }
                missing => whole.value = missing,
            }
        }
        let value = match self.kind {
            Kind::Count => {
                let overall = readings.overall(self.row).ok_or(Missing::InputElsewhere);
                overall.and_then(|count| or_zero(readings.in_units(&count)))
            }
            Kind::Metric(id) if found > 0 => {
                metric_value(readings.plan(), &readings.plan()[id], |row| readings.overall(row))
            }
            _ if found > 0 => Ok(sum / f64::from(found)),
            _ => whole.value,
        };
        Point { value, ..whole }
    }

    /// How [`overall`](Self::overall) came about, if there are several places.
    pub(super) fn pooling(&self) -> Option<String> {
        let how = match self.kind {
            Kind::Count => "sum",
            Kind::Level => "mean",
            Kind::Metric(_) => "from the sums",
        };
        (self.places.len() > 1).then(|| format!("{how} of {} places", self.places.len()))
    }

    /// The unit of its values over time, where counts are rates.
    pub(super) fn rate_unit(&self) -> String {
        match (self.kind, &*self.unit) {
            (Kind::Count, "") => "per elapsed second".to_owned(),
            (Kind::Count, unit) => format!("{unit} per elapsed second"),
            (_, unit) => unit.to_owned(),
        }
    }
}
