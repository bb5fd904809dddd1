//! The whole run: the totals, and each place's values.

use pmu_plan::{Metric, Placement};
use pmu_readings::{Readings, Verdict};

use super::left_out;
use super::series::{Kind, Point, Series};
use crate::format::{Numerals, compact};
use crate::html::{Cell, Page};

const MOST_ROWS: usize = 2000;
const MOST_COLUMNS: usize = 32;
const MOST_PLACES: usize = 512;

fn value_cell(point: &Point, spell: impl Fn(f64) -> String) -> Cell {
    match point.value {
        Err(why) => Cell::number(why.marker()).class("soft"),
        Ok(value) => {
            let mark = if point.running < 100.0 { "≈" } else { "" };
            let cell = Cell::number(&format!("{mark}{}", spell(value)));
            if point.verdict == Some(Verdict::Bad) { cell.class("bad") } else { cell }
        }
    }
}

/// How the values of several places became one.
fn pooling(series: &[&Series]) -> String {
    match series.iter().find(|series| series.places.len() > 1).map(|series| series.kind) {
        Some(Kind::Metric(_)) => "Each is computed from the counts of all its places together.",
        Some(_) => "Each count is the sum over its places.",
        None => "",
    }
    .to_owned()
}

fn remark(point: &Point) -> Cell {
    let mut words = Vec::from_iter(point.noise.map(|noise| format!("± {noise:.2}%")));
    words.extend((point.verdict == Some(Verdict::Bad)).then(|| "past its threshold".to_owned()));
    let class = match point.value {
        Ok(_) if point.running < 100.0 => {
            let part = (point.running * 10.0).floor() / 10.0;
            words.push(format!("multiplexed, counted for {part}%"));
            "warn"
        }
        value => {
            words.extend(value.err().map(|why| why.to_string()));
            "soft"
        }
    };
    Cell::text(&words.join("; ")).class(class).class("rest")
}

/// Every digit of a count.
fn in_full(value: f64) -> String {
    let mut text = String::new();
    let numerals = Numerals { thousands: ",".to_owned(), ..Numerals::default() };
    let decimals =
        if value.fract() == 0.0 { 0 } else { crate::format::number::decimals_to_show(value, 2) };
    numerals.push(&mut text, value, decimals);
    text
}

pub(super) fn totals(page: &mut Page, readings: &Readings, all: &[Series]) {
    let is_drawn = |metric: &Metric| metric.node.is_some() || metric.placement == Placement::InTree;
    let listed = all.iter().filter(
        |series| !matches!(series.kind, Kind::Metric(id) if is_drawn(&readings.plan()[id])),
    );
    let (metrics, events): (Vec<_>, Vec<_>) =
        listed.partition(|series| matches!(series.kind, Kind::Metric(_)));
    let spellings: [fn(f64) -> String; 2] = [compact, in_full];
    for ((heading, series), spell) in
        [("Metrics", metrics), ("Counts", events)].into_iter().zip(spellings)
    {
        if series.is_empty() {
            continue;
        }
        page.section(heading, &(pooling(&series) + &left_out(MOST_ROWS, series.len(), "rows")));
        let row = |series: &&Series| {
            let (point, unit) = (series.overall(readings), Cell::text(&series.unit).class("soft"));
            vec![Cell::code(&series.label()), value_cell(&point, spell), unit, remark(&point)]
        };
        let headings =
            [Cell::text("name"), Cell::number("value"), Cell::text("unit"), Cell::text("")];
        page.table(&headings, series.iter().take(MOST_ROWS).map(row));
    }
}

/// A row for each place and a column for each series, shaded by its size within the column.
pub(super) fn by_place(page: &mut Page, readings: &Readings, all: &[Series]) {
    let placed: Vec<_> = all.iter().filter(|series| series.places.len() > 1).collect();
    if placed.is_empty() {
        return;
    }
    let places = readings.places();
    let mut headings = vec![Cell::text("")];
    let mut rows: Vec<_> =
        places.iter().take(MOST_PLACES).map(|place| vec![Cell::code(&place.to_string())]).collect();
    for series in placed.iter().take(MOST_COLUMNS) {
        headings.push(Cell::number(&series.label()));
        rows.iter_mut().for_each(|row| row.push(Cell::default()));
        let values = series.points(readings).filter_map(|point| point.value.ok());
        let largest = values.map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
        for point in series.points(readings).filter(|point| point.place < MOST_PLACES) {
            let part = point.value.unwrap_or_default().abs() / largest;
            rows[point.place][headings.len() - 1] = value_cell(&point, compact).shaded(part);
        }
    }
    let guide = [
        "The stronger the colour, the larger the value within its column. ≈ marks an estimate from multiplexing.",
        &left_out(MOST_COLUMNS, placed.len(), "columns"),
        &left_out(MOST_PLACES, places.len(), "places"),
    ];
    page.section("By place", &guide.concat());
    page.table(&headings, rows);
}
