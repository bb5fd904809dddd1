//! The intervals: time lines, top-down as a stacked area, and heat maps.

use pmu_readings::Readings;

use super::series::{LEVEL_ONE, Series};
use super::timeline::{Bucket, Merge, Timeline, whole};
use super::{History, left_out};
use crate::format::{compact, trim_zeros};
use crate::html::{Card, Page, Scale, Svg};

const RIGHT: f64 = 18.0;
const TOP: f64 = 8.0;
/// The room below a plot, for the mark of multiplexing and the times.
const BELOW: f64 = 28.0;
const SHADES: usize = 16;
const MOST_PLACE_LABEL: usize = 20;

/// A chart with time from left to right.
struct Chart<'a> {
    svg: Svg,
    timeline: &'a Timeline,
    x: Scale,
    across: [f64; 2],
    bottom: f64,
}

impl<'a> Chart<'a> {
    fn new(timeline: &'a Timeline, label: &str, [left, width]: [f64; 2], height: f64) -> Self {
        let (across, bottom) = ([left, width - RIGHT], TOP + height);
        let (factor, unit) = match timeline.end() {
            7200.0.. => (3600.0, "h"),
            300.0.. => (60.0, "min"),
            _ => (1.0, "s"),
        };
        let axis = Scale::new([0.0, timeline.end() / factor], across);
        let tick = |time: f64| (axis.at(time), format!("{} {unit}", short(time)));
        let ticks: Vec<_> = axis.ticks((width / 70.0) as u32).into_iter().map(tick).collect();
        let mut svg = Svg::new(width, bottom + BELOW, label);
        svg.x_axis(&ticks, [bottom, bottom + 6.0]);
        Self { svg, timeline, x: Scale::new([0.0, timeline.end()], across), across, bottom }
    }

    fn y_axis(&mut self, values: [f64; 2], unit: &str) -> Scale {
        let (y, [left, right]) = (Scale::new(values, [self.bottom, TOP]), self.across);
        for tick in y.ticks(5) {
            self.svg.path("grid", [[[left, y.at(tick)], [right, y.at(tick)]]]);
            self.svg.text("end", [left - 6.0, y.at(tick)], &(short(tick) + unit));
        }
        y
    }

    /// Each bucket of a track, with its left and right.
    fn placed(&self, track: &[Bucket]) -> Vec<([f64; 2], Bucket)> {
        let spans = self.timeline.spans().map(|span| span.map(|time| self.x.at(time)));
        spans.zip(track.iter().copied()).collect()
    }

    /// Greys out where values are missing, and underlines where they are estimates.
    fn mark(&mut self, track: &[Bucket]) {
        let placed = self.placed(track);
        let stretches = |test: fn(&Bucket) -> bool| {
            let runs = placed.chunk_by(move |a, b| test(&a.1) == test(&b.1));
            runs.filter(move |run| test(&run[0].1))
                .map(|run| [run[0].0[0], run[run.len() - 1].0[1]])
        };
        let bottom = self.bottom;
        self.svg.boxes("gap", stretches(|bucket| bucket.has_gap).map(|span| (span, [TOP, bottom])));
        let estimates = stretches(|bucket| bucket.is_estimate);
        self.svg.boxes("solid warn", estimates.map(|span| (span, [bottom + 3.0, bottom + 6.0])));
    }
}

fn short(value: f64) -> String {
    trim_zeros(&compact(value))
}

/// The keys of the marks that these buckets need.
fn marks(all: Bucket) -> impl Iterator<Item = (&'static str, String)> {
    let keys =
        [(all.is_estimate, "warn", "multiplexed, so estimated"), (all.has_gap, "gap", "no value")];
    keys.into_iter()
        .filter(|(is_used, ..)| *is_used)
        .map(|(_, class, text)| (class, text.to_owned()))
}

/// The top of a run of buckets, as steps.
fn steps<'a, B>(
    run: &'a [([f64; 2], B)],
    y: impl Fn(&B) -> f64 + 'a,
) -> impl DoubleEndedIterator<Item = [f64; 2]> + 'a {
    run.iter().flat_map(move |(span, bucket)| span.map(|x| [x, y(bucket)]))
}

pub(super) fn lines(page: &mut Page, history: &History, run: Option<&Readings>) {
    let timeline = &history.lines;
    let card = |index| {
        line(timeline, &history.series[index], &history.track(index), history.average(index, run)?)
    };
    let cards: Vec<_> = (0..timeline.tracks.len()).filter_map(card).collect();
    if cards.is_empty() {
        return;
    }
    let guide = match timeline.intervals_per_bucket {
        1 => "Each step is one interval.".to_owned(),
        many => format!(
            "Each step is {many} intervals taken together, and the band runs from their lowest to their highest."
        ),
    };
    page.section(
        "Over time",
        &(guide + &left_out(timeline.tracks.len(), history.series.len(), "series")),
    );
    let drawn = timeline.tracks.iter().filter(|track| whole(*track).mean().is_some());
    page.legend(marks(whole(drawn.flatten())));
    page.cards(cards);
}

fn line(timeline: &Timeline, series: &Series, track: &[Bucket], overall: f64) -> Option<Card> {
    let (all, title) = (whole(track), series.label());
    all.mean()?;
    let figures = format!("overall {}, peak {}", compact(overall), compact(all.max));
    let mut chart =
        Chart::new(timeline, &format!("{title} over time"), [52.0, Card::NARROW], 104.0);
    let top = if all.min == 0.0 && all.max == 0.0 { 1.0 } else { all.max.max(0.0) * 1.05 };
    let y = chart.y_axis([all.min.min(0.0), top], "");
    chart.mark(track);
    let placed = chart.placed(track);
    let has_value = |(_, bucket): &(_, Bucket)| bucket.mean().is_some();
    let runs =
        placed.chunk_by(|a, b| has_value(a) == has_value(b)).filter(|run| has_value(&run[0]));
    let mean = |bucket: &Bucket| y.at(bucket.mean().unwrap_or_default());
    if timeline.intervals_per_bucket > 1 {
        let outline = |run| {
            steps(run, |bucket: &Bucket| y.at(bucket.max))
                .chain(steps(run, |bucket| y.at(bucket.min)).rev())
        };
        chart.svg.path("band", runs.clone().map(outline));
    }
    chart.svg.path("line", runs.map(|run| steps(run, mean)));
    let words = [Some(series.rate_unit()), series.pooling(), Some(figures)];
    let words: Vec<_> = words.into_iter().flatten().filter(|word| !word.is_empty()).collect();
    Some(Card { title, detail: words.join(" · "), svg: chart.svg })
}

pub(super) fn stacks(page: &mut Page, history: &History) {
    let tracks: Vec<_> =
        (0..history.lines.tracks.len()).map(|index| history.track(index)).collect();
    let tracks = history.series.iter().zip(&tracks);
    let mut layers: Vec<_> = tracks
        .filter_map(|(series, track)| Some((series, series.level_one()?, &track[..])))
        .collect();
    layers.retain(|(.., track)| whole(*track).mean().is_some());
    layers.sort_by_key(|&(series, index, _)| (&series.owner, index));
    // A bundle and a vendor's metrics may both give the same share.
    layers.dedup_by_key(|&mut (series, index, _)| (&series.owner, index));
    for layers in layers.chunk_by(|a, b| a.0.owner == b.0.owner) {
        let first = layers[0].0;
        let flags: Vec<_> = (0..layers[0].2.len())
            .map(|at| whole(layers.iter().map(|layer| &layer.2[at])))
            .collect();
        let share = |track: &[Bucket], at: usize| match layers
            .iter()
            .any(|layer| layer.2[at].mean().is_none())
        {
            true => 0.0,
            false => track[at].mean().unwrap_or_default().max(0.0),
        };
        let totals = (0..flags.len()).map(|at| layers.iter().map(|layer| share(layer.2, at)).sum());
        let mut chart = Chart::new(&history.lines, "top-down over time", [52.0, Card::WIDE], 170.0);
        let y = chart.y_axis([0.0, totals.fold(100.0, f64::max)], "%");
        chart.mark(&flags);
        let mut bounds: Vec<_> =
            chart.placed(&flags).into_iter().map(|(span, _)| (span, [0.0; 2])).collect();
        for &(_, index, track) in layers {
            for (at, (_, ends)) in bounds.iter_mut().enumerate() {
                *ends = [ends[1], ends[1] + share(track, at)];
            }
            let edge = |side: usize| steps(&bounds, move |ends: &[f64; 2]| y.at(ends[side]));
            chart.svg.path(&format!("area {}", LEVEL_ONE[index].1), [edge(1).chain(edge(0).rev())]);
        }
        page.section(&format!("Top-down over time{}", first.owner), "");
        let keys =
            layers.iter().map(|&(series, index, _)| (LEVEL_ONE[index].1, series.name.clone()));
        page.legend(keys.chain(marks(whole(&flags))));
        let detail = first.pooling().unwrap_or_default();
        page.cards([Card { title: "share of slots".to_owned(), detail, svg: chart.svg }]);
    }
}

pub(super) fn heat_maps(page: &mut Page, history: &History) {
    let placed = history.series.iter().filter(|series| series.places.len() > 1).count();
    if placed == 0 {
        return;
    }
    let guide = match history.heat.intervals_per_bucket {
        1 => "Each cell is one interval at one place.".to_owned(),
        many => format!("Each cell is the highest of {many} intervals at one place."),
    };
    page.section(
        "By place over time",
        &(guide + &left_out(history.mapped.len(), placed, "series")),
    );
    let (mut tracks, mut cards, mut all) = (&history.heat.tracks[..], Vec::new(), Bucket::EMPTY);
    for (index, places) in &history.mapped {
        let own;
        (own, tracks) = tracks.split_at(places.len());
        let labelled = |(&place, track): (&usize, &'_ Vec<Bucket>)| {
            Some((history.places[place].clone()?, track.clone()))
        };
        let (labels, own): (Vec<_>, Vec<_>) = places.iter().zip(own).filter_map(labelled).unzip();
        let range = whole(own.iter().flatten());
        if range.mean().is_some() {
            cards.push(heat_map(history, &history.series[*index], &labels, &own, range));
            all = all.merge(range);
        }
    }
    page.legend(marks(all));
    page.cards(cards);
}

fn heat_map(
    history: &History,
    series: &Series,
    places: &[String],
    tracks: &[Vec<Bucket>],
    range: Bucket,
) -> Card {
    let (timeline, title) = (&history.heat, series.label());
    let names: Vec<String> =
        places.iter().map(|place| place.chars().take(MOST_PLACE_LABEL).collect()).collect();
    let left = 12.0 + 7.0 * names.iter().map(|name| name.chars().count()).max().unwrap_or(0) as f64;
    let row = (256.0 / places.len() as f64).floor().clamp(1.0, 20.0);
    let mut chart = Chart::new(
        timeline,
        &format!("{title} by place"),
        [left, Card::NARROW],
        row * places.len() as f64,
    );
    for (index, name) in names.iter().enumerate().step_by((13.0 / row).ceil() as usize) {
        chart.svg.text("end", [left - 6.0, TOP + (index as f64 + 0.5) * row], name);
    }
    // Cells are in whole pixels of time, so that a short last interval is drawn short.
    let columns: Vec<_> =
        timeline.spans().map(|span| span.map(|time| chart.x.at(time).round() as usize)).collect();
    let strength = Scale::new(
        [range.min.min(0.0), range.max.max(f64::MIN_POSITIVE)],
        [0.0, SHADES as f64 - 1.0],
    );
    let mut shades = vec![Vec::<[usize; 3]>::new(); SHADES + 1];
    for (index, track) in tracks.iter().enumerate() {
        for (bucket, &[start, end]) in track.iter().zip(&columns) {
            let shade = bucket.mean().map_or(SHADES, |_| strength.at(bucket.max).round() as usize);
            match shades[shade].last_mut() {
                Some([row, first, length]) if *row == index && *first + *length == start => {
                    *length = end - *first
                }
                _ => shades[shade].push([index, start, (end - start).max(1)]),
            }
        }
    }
    let grid = [TOP + row / 2.0, row];
    for (shade, runs) in shades.iter().enumerate() {
        let (classes, opacity) = match shade {
            SHADES => ("heat gap", 1.0),
            _ => ("heat", 0.05 + 0.95 * shade as f64 / (SHADES - 1) as f64),
        };
        chart.svg.cells(classes, opacity, grid, runs);
    }
    let at_any_place =
        |at: usize| Bucket::of(Some(0.0), 0.0, tracks.iter().any(|track| track[at].is_estimate));
    chart.mark(&(0..columns.len()).map(at_any_place).collect::<Vec<_>>());
    let detail = format!(
        "faintest {}, strongest {} {}",
        compact(range.min.min(0.0)),
        compact(range.max.max(0.0)),
        series.rate_unit()
    );
    Card { title, detail, svg: chart.svg }
}
