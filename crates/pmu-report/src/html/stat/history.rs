//! The intervals of a run, kept in bounded memory for the charts.
//!
//! A run may last for days, so only the first series get tracks, and intervals merge as the tracks
//! fill.

use std::time::Duration;

use pmu_plan::{Plan, Source, Tool};
use pmu_readings::Readings;

use super::series::{Kind, Point, Series};
use super::timeline::{self, Bucket, Merge, Timeline};
use super::totals::Totals;

// Together these keep a page to a few MB, however long the run and large the machine.
const MOST_LINES: usize = 96;
const LINE_BUCKETS: usize = 512;
const MOST_HEAT_ROWS: usize = 1536;
const HEAT_BUCKETS: usize = 128;

/// The intervals so far.
#[derive(Debug)]
pub(super) struct History {
    plan: Plan,
    pub(super) series: Vec<Series>,
    /// The label of each place, unless it is to be left out.
    pub(super) places: Vec<Option<String>>,
    /// A track for each of the first series.
    pub(super) lines: Timeline,
    /// For each of those that is a metric, the counts that it reads, in the same buckets.
    inputs: Timeline<Totals>,
    /// The series that have a heat map, each with its places.
    pub(super) mapped: Vec<(usize, Vec<usize>)>,
    /// A track for each of those places.
    pub(super) heat: Timeline,
    last_time: Duration,
}

impl History {
    pub(super) fn new(readings: &Readings) -> Self {
        let mut series = Series::all(readings);
        let source = |series: &Series| readings.plan().first_event(series.row).source;
        series.retain(|series| {
            series.kind != Kind::Level || source(series) != Source::Tool(Tool::Duration)
        });
        let (mut mapped, mut rows) = (Vec::new(), 0);
        for (index, series) in series.iter().enumerate().take(MOST_LINES) {
            if series.places.len() > 1 && rows + series.places.len() <= MOST_HEAT_ROWS {
                mapped.push((index, series.points(readings).map(|point| point.place).collect()));
                rows += series.places.len();
            }
        }
        Self {
            lines: Timeline::new(series.len().min(MOST_LINES), LINE_BUCKETS),
            plan: readings.plan().clone(),
            inputs: Timeline::new(series.len().min(MOST_LINES), LINE_BUCKETS),
            heat: Timeline::new(rows, HEAT_BUCKETS),
            places: readings.places().iter().map(|place| Some(place.to_string())).collect(),
            series,
            mapped,
            last_time: Duration::ZERO,
        }
    }

    pub(super) fn add(&mut self, time: Duration, readings: &Readings) {
        // Cgroups that appear later have no lines, and none of those that have may go.
        if readings.plan().rows().len() < self.plan.rows().len() {
            return;
        }
        // With repeats the clock starts again, and the runs are drawn one after the other.
        let last_time = std::mem::replace(&mut self.last_time, time);
        let length = time.checked_sub(last_time).unwrap_or(time).as_secs_f64();
        let (end, counted) = (self.lines.end() + length, readings.elapsed().as_secs_f64());
        let bucket = |series: &Series, point: Point| {
            let per = if series.kind == Kind::Count { counted } else { 1.0 };
            Bucket::of(point.value.ok().map(|value| value / per), counted, point.running < 100.0)
        };
        let overall = self.series.iter().map(|series| bucket(series, series.overall(readings)));
        self.lines.push(end, overall);
        let inputs = self.series.iter().map(|series| match series.kind {
            Kind::Metric(id) => Totals::of(readings, &readings.plan()[id]),
            Kind::Count | Kind::Level => Totals::default(),
        });
        self.inputs.push(end, inputs);
        let mapped = self.mapped.iter().map(|(index, _)| &self.series[*index]);
        let by_place =
            mapped.flat_map(|series| series.points(readings).map(|point| bucket(series, point)));
        self.heat.push(end, by_place);
    }

    pub(super) fn restart_clock(&mut self) {
        self.last_time = Duration::ZERO;
    }

    /// The line of the series at `index`. Where intervals have merged, a metric is that of their counts.
    pub(super) fn track(&self, index: usize) -> Vec<Bucket> {
        let buckets = self.lines.tracks[index].iter().zip(&self.inputs.tracks[index]);
        let step = |(bucket, totals): (&Bucket, &Totals)| {
            let merged = self.metric(index, totals).filter(|_| self.lines.intervals_per_bucket > 1);
            merged.map_or(*bucket, |value| bucket.with_mean(value))
        };
        buckets.map(step).collect()
    }

    /// The average of the series at `index`. It is taken from `whole` where it can be, which is what
    /// the tables show.
    pub(super) fn average(&self, index: usize, whole: Option<&Readings>) -> Option<f64> {
        let series = &self.series[index];
        let of_whole = whole.and_then(|whole| {
            // Its tasks are at other places than those of the intervals.
            let total = whole.aggregation().is_by_task().then(|| whole.total());
            let series = total
                .as_ref()
                .map_or(series.clone(), |_| Series { places: vec![0], ..series.clone() });
            let whole = total.as_ref().unwrap_or(whole);
            let per = if series.kind == Kind::Count { whole.elapsed().as_secs_f64() } else { 1.0 };
            Some(series.overall(whole).value.ok()? / per).filter(|value| value.is_finite())
        });
        let of_intervals = || {
            let mut totals = Totals::default();
            self.inputs.tracks[index].iter().for_each(|later| totals.absorb(later));
            let all = timeline::whole(&self.lines.tracks[index]);
            self.metric(index, &totals).or(all.mean())
        };
        of_whole.filter(|_| series.kind != Kind::Level).or_else(of_intervals)
    }

    fn metric(&self, index: usize, totals: &Totals) -> Option<f64> {
        let Kind::Metric(id) = self.series[index].kind else { return None };
        totals.value(&self.plan, &self.plan[id])
    }
}
