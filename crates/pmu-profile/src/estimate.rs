//! From the samples of rows to their counts and metrics, and to how far those can be trusted.
//!
//! A row's count is the sum of its samples' periods, scaled for multiplexing. Each row is a place in a
//! frame, so metrics are computed as they are everywhere else. A metric's standard error comes from
//! moving each of its inputs by that input's own.

use std::sync::Arc;
use std::time::Duration;

use pmu_counters::SampledEvent;
use pmu_plan::{
    EventId, Metric, MetricId, Placement, Plan, RowId, Source, Tool, Visibility, with_modifiers,
};
use pmu_readings::{
    Aggregation, Frame, Layout, Missing, Place, Readings, Sample, Site, Topology, Verdict,
    metric_value,
};

use crate::Location;
use crate::rows::Sums;
use crate::sampling::Weight;

/// A row with fewer samples has no metrics, unless its counts are exact.
const FEWEST_SAMPLES: u64 = 10;
/// A count is rough if its standard error is a larger part of it than this, as with under ten samples.
const ROUGH_COUNT: f64 = 1.0 / 3.1;
/// A metric is known if its standard error is within this part of it, or half that part of the whole run's.
const KNOWN_METRIC: f64 = 0.2;
/// So is a percentage whose standard error is within this many points.
const KNOWN_PERCENTAGE: f64 = 3.0;

/// A value that rests on samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The value, in its column's unit.
    pub value: f64,
    /// Its standard error. It is 0 if every occurrence was sampled.
    pub error: f64,
    /// A metric's threshold says that it deserves attention.
    pub is_bad: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Share,
    Count(RowId),
    Metric(MetricId),
}

/// One column of a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name. A metric that has values on several types of core is `TYPE/NAME/`.
    pub name: String,
    /// Its unit.
    pub unit: String,
    /// It was asked for, and is not only the input of a metric.
    pub is_asked: bool,
    pub(crate) content: Content,
}

/// No event or metric has the name to sort by.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{name}' is not sampled; there are: {}", known.join(", "))]
pub struct UnknownColumn {
    name: String,
    known: Vec<String>,
}

impl Column {
    /// Whether it is an event, whose rows add up.
    pub fn is_count(&self) -> bool {
        matches!(self.content, Content::Count(_))
    }

    /// Whether it is a metric. One that rests on too few samples is missing.
    pub fn is_metric(&self) -> bool {
        matches!(self.content, Content::Metric(_))
    }

    /// Whether its `estimate` rests on too few samples to be taken at its word.
    pub fn is_rough(&self, estimate: &Estimate) -> bool {
        !self.is_metric() && estimate.error > ROUGH_COUNT * estimate.value
    }

    pub(crate) fn is_called(&self, plan: &Plan, name: &str) -> bool {
        let is_it = |own: &str| own.eq_ignore_ascii_case(name.trim());
        is_it(&self.name)
            || match self.content {
                Content::Share => false,
                Content::Count(row) => {
                    is_it(&plan[row].spec) || plan.first_event(row).is_called(name.trim())
                }
                Content::Metric(id) => is_it(&plan[id].name),
            }
    }
}

fn is_time(plan: &Plan, row: RowId) -> bool {
    match plan.first_event(row).source {
        Source::Kernel(attr) => attr.is_clock(),
        source => source == Source::Tool(Tool::Duration),
    }
}

/// Every column that `plan` could have. Its first `typed` rows were asked for.
pub(crate) fn columns(plan: &Plan, typed: usize) -> Vec<Column> {
    let mut all = vec![Column {
        name: "time".to_owned(),
        unit: "%".to_owned(),
        is_asked: true,
        content: Content::Share,
    }];
    for (row, planned) in plan.rows().iter().enumerate().map(|(index, row)| (RowId(index), row)) {
        let event = plan.first_event(row);
        let is_sampled =
            !matches!(event.source, Source::Constant(_) | Source::Tool(Tool::Duration));
        if is_sampled
            && planned.visibility != Visibility::Hidden
            && all.iter().all(|known| known.name != planned.name)
        {
            all.push(Column {
                name: planned.name.clone(),
                unit: event.unit.clone(),
                is_asked: row.0 < typed,
                content: Content::Count(row),
            });
        }
    }
    for (id, metric) in plan.metrics().iter().enumerate() {
        // A rate that nobody asked for would only repeat a count.
        let is_rate = metric.formula.inputs.iter().flatten().any(|&row| is_time(plan, row));
        let is_named =
            |other: &Metric| other.placement == Placement::Beside && other.name == metric.name;
        if metric.placement == Placement::Beside || !is_rate && !plan.metrics().iter().any(is_named)
        {
            all.push(Column {
                name: metric.name.clone(),
                unit: metric.explicit_unit(),
                is_asked: true,
                content: Content::Metric(MetricId(id)),
            });
        }
    }
    all
}

pub(crate) fn check_name(plan: &Plan, columns: &[Column], name: &str) -> Result<(), UnknownColumn> {
    let mut known: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    known.dedup();
    let is_known = columns.iter().any(|column| column.is_called(plan, name));
    is_known.then_some(()).ok_or_else(|| UnknownColumn { name: name.to_owned(), known })
}

/// How the samples of one event become counts.
#[derive(Clone, Copy)]
struct Scaling {
    sampled: SampledEvent,
    /// What periods are multiplied by, so that together they do not exceed what was counted.
    fit: f64,
    /// The variance of a row without samples, which might have had one.
    least_variance: f64,
    /// The channel of the time on its type of core.
    core_type: Option<usize>,
}

pub(crate) struct Estimator {
    plan: Arc<Plan>,
    clock: RowId,
    elapsed: Duration,
    /// By event.
    scalings: Vec<Result<Scaling, Missing>>,
    /// What the counters counted, and the part of that for which there is no sample.
    pub(crate) total: Sums,
    pub(crate) unsampled: Sums,
}

impl Estimator {
    pub(crate) fn new(
        plan: Arc<Plan>,
        clock: RowId,
        events: &[Result<SampledEvent, Missing>],
        rows: &[Sums],
        elapsed: Duration,
    ) -> Self {
        let channels = plan.events().len() + plan.core_types().len();
        let mut total = Sums::new(Location::other("total"), channels);
        let mut unsampled = Sums::new(Location::other("[unsampled]"), channels);
        for row in rows {
            total.weights.iter_mut().zip(&row.weights).for_each(|(sum, own)| sum.add(*own));
        }
        let sums = total.weights.clone();
        let scaling = |(event, sampled): (&pmu_plan::Event, &Result<SampledEvent, Missing>)| {
            let mut sampled = (*sampled)?;
            let (channel, all) = (sampled.reported_as.0, sums[sampled.reported_as.0]);
            if event.pmu.is_software() {
                sampled.total.enabled = sampled.total.running;
            }
            // A clock counts in every mode, but is sampled only in those that were asked for.
            let counted =
                if event.cpu_time().is_some() { all.sum } else { sampled.total.value as f64 };
            let fit = if all.sum > counted { counted / all.sum } else { 1.0 };
            total.weights[channel] = Weight { sum: counted / fit, variance: 0.0, ..all };
            unsampled.weights[channel].sum = (counted - all.sum).max(0.0);
            let period = if all.samples > 0 { all.variance / all.sum.max(1.0) } else { counted };
            let core_type = plan.core_types().iter().position(|core| *core == event.pmu);
            Ok(Scaling {
                sampled,
                fit,
                least_variance: period * period,
                core_type: core_type.map(|position| events.len() + position),
            })
        };
        let scalings = plan.events().iter().zip(events).map(scaling).collect();
        Self { plan, clock, elapsed, scalings, total, unsampled }
    }

    /// The name of a row, with `:u` if only user mode could be sampled.
    pub(crate) fn name(&self, row: RowId) -> String {
        let is_user_only =
            self.scalings[self.plan[row].events[0].0].is_ok_and(|own| own.sampled.is_user_only);
        let name = &self.plan[row].name;
        if is_user_only && !is_time(&self.plan, row) {
            with_modifiers(name, "u")
        } else {
            name.clone()
        }
    }

    /// The channels of a row's samples.
    pub(crate) fn channels(&self, row: RowId) -> Vec<usize> {
        self.plan[row]
            .events
            .iter()
            .filter_map(|id| Some(self.scalings[id.0].ok()?.sampled.reported_as.0))
            .collect()
    }

    /// Readings with a place for each of `rows`.
    pub(crate) fn readings(&self, rows: &[&Sums]) -> Option<Readings> {
        let (mut frame, mut topology) = (Frame::new(self.elapsed), Topology::default());
        for (row, place) in rows.iter().zip(0..) {
            topology.add_tasks(Place::Function(String::new()), [place]);
            let time: f64 =
                row.weights[self.scalings.len()..].iter().map(|weight| weight.sum).sum();
            for (id, (event, scaling)) in self.plan.events().iter().zip(&self.scalings).enumerate()
            {
                if matches!(event.source, Source::Constant(_) | Source::Tool(Tool::Duration)) {
                    continue;
                }
                let sample = scaling.map(|Scaling { sampled, fit, .. }| Sample {
                    value: (row.weights[sampled.reported_as.0].sum * fit).round() as u64,
                    ..sampled.total
                });
                let own_time = scaling
                    .ok()
                    .and_then(|own| own.core_type)
                    .map_or(0.0, |channel| row.weights[channel].sum);
                let elsewhere = if own_time > 0.0 { time / own_time - 1.0 } else { 0.0 };
                frame.push(EventId(id), Site::task(place), sample).elsewhere =
                    (sample.unwrap_or_default().enabled as f64 * elsewhere) as u64;
            }
        }
        let mut layout = Layout::new(
            self.plan.clone(),
            Aggregation::Function,
            &topology,
            &frame.sites(&self.plan),
        )
        .ok()?;
        (0..self.plan.rows().len()).map(RowId).for_each(|row| layout.rename(row, self.name(row)));
        Some(Readings::of(layout.into(), &frame))
    }

    /// The standard error of a count, before it is put in its unit.
    fn count_error(&self, sums: &Sums, row: RowId) -> f64 {
        let is_counted = matches!(sums.location.other, Some("total" | "[unsampled]"));
        let variance = |Scaling { sampled, least_variance, .. }: Scaling| {
            let (weight, Sample { enabled, running, .. }) =
                (sums.weights[sampled.reported_as.0], sampled.total);
            let scale = (enabled as f64 / running.max(1) as f64).max(1.0);
            scale
                * scale
                * if weight.samples > 0 || is_counted { weight.variance } else { least_variance }
        };
        self.plan[row]
            .events
            .iter()
            .filter_map(|id| self.scalings[id.0].ok())
            .map(variance)
            .sum::<f64>()
            .sqrt()
    }

    pub(crate) fn samples(&self, sums: &Sums) -> u64 {
        sums.weights[..self.scalings.len()].iter().map(|weight| weight.samples).sum()
    }

    fn metric(
        &self,
        readings: &Readings,
        place: usize,
        sums: &Sums,
        id: MetricId,
        whole: f64,
    ) -> Result<Estimate, Missing> {
        let (plan, metric) = (&*self.plan, &self.plan[id]);
        let found = readings.metric_at(id, place).ok_or(Missing::InputElsewhere)?;
        let inputs =
            metric.formula.inputs.iter().flatten().map(|&row| (row, self.count_error(sums, row)));
        let uncertain: Vec<_> = inputs.filter(|&(_, error)| error > 0.0).collect();
        let is_exact = uncertain.is_empty() && sums.location.other != Some("[unsampled]");
        let value = match found.value {
            Err(Missing::Undefined) if !is_exact => Err(Missing::TooFewSamples),
            Ok(_) if !is_exact && self.samples(sums) < FEWEST_SAMPLES => {
                Err(Missing::TooFewSamples)
            }
            value => value,
        }?;
        let mut variance = 0.0;
        for (moved, error) in uncertain {
            let change = |step: f64| {
                let count_of = |row: RowId| {
                    let mut count = *readings.count_at(row, place).or(readings.count_at(row, 0))?;
                    count.value = count
                        .value
                        .map(|value| if row == moved { (value + step).max(0.0) } else { value });
                    Some(count)
                };
                metric_value(plan, metric, count_of)
                    .map_or(f64::INFINITY, |changed| (changed - value).abs())
            };
            variance += change(error).max(change(-error)).powi(2);
        }
        let points = if metric.unit.starts_with('%') { KNOWN_PERCENTAGE } else { 0.0 };
        let tolerance = (KNOWN_METRIC * value.abs().max(whole.abs() / 2.0)).max(points);
        let estimate =
            Estimate { value, error: variance.sqrt(), is_bad: found.verdict == Some(Verdict::Bad) };
        Some(estimate).filter(|estimate| estimate.error <= tolerance).ok_or(Missing::TooFewSamples)
    }

    /// By row and then by column, the values of `rows`.
    pub(crate) fn values(
        &self,
        rows: &[&Sums],
        columns: &[Column],
    ) -> Vec<Vec<Result<Estimate, Missing>>> {
        let Some(readings) = self.readings(&[rows, &[&self.total]].concat()) else {
            return Vec::new();
        };
        let count = |row: RowId, place: usize| {
            readings.count_at(row, place).ok_or(Missing::InputElsewhere)?.value
        };
        let value = |place: usize, column: &Column| {
            let scaled = |row: RowId, scale: f64| {
                Ok(Estimate {
                    value: count(row, place)? * scale,
                    error: self.count_error(rows[place], row) * scale,
                    is_bad: false,
                })
            };
            match column.content {
                Content::Share => {
                    scaled(self.clock, 100.0 / count(self.clock, rows.len())?.max(1.0))
                }
                Content::Count(row) => scaled(row, self.plan.first_event(row).scale),
                Content::Metric(id) => {
                    let whole =
                        readings.metric_at(id, rows.len()).and_then(|metric| metric.value.ok());
                    self.metric(&readings, place, rows[place], id, whole.unwrap_or(0.0))
                }
            }
        };
        (0..rows.len())
            .map(|place| columns.iter().map(|column| value(place, column)).collect())
            .collect()
    }
}
