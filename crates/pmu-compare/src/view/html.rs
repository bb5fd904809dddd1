//! The results as a page, with each interval and each distribution drawn.

use pmu_report::html::{Card, Cell, Page, Scale, Svg};

use pmu_report::format::trim_zeros;

use super::{HEADINGS, percent, quantity};
use crate::{Comparison, Entry, Row};

const PLOT: f64 = 290.0;
const BINS: usize = 64;
const LANE: f64 = 40.0;
/// Samples this many interquartile ranges out would squeeze the rest into one bin.
const FAR: f64 = 4.0;
const MOST_CARDS: usize = 200;

fn color(entry: usize) -> &'static str {
    Svg::COLORS[entry % Svg::COLORS.len()]
}

fn tone(row: &Row<'_>) -> &'static str {
    match (row.is_worse(), row.verdict()) {
        (Some(true), _) => "bad",
        (Some(false), _) => "good",
        (None, "higher" | "lower") => "c0",
        (None, _) => "soft c5",
    }
}

/// Where a change goes. The scale is linear near zero and logarithmic beyond, so that a sure 1%
/// and a noisy 100% can both be seen.
fn position(percent: f64) -> f64 {
    let bend = |percent: f64| (percent / 0.7).asinh();
    Scale::new([bend(-300.0), bend(300.0)], [5.0, PLOT - 5.0]).at(bend(percent))
}

fn interval_axis() -> Svg {
    let mut svg = Svg::new(PLOT, 16.0, "the scale of the changes");
    for tick in [-100.0, -10.0, 0.0, 10.0, 100.0] {
        svg.text("middle", [position(tick), 8.0], &trim_zeros(&percent(tick)));
    }
    svg
}

fn interval(row: &Row<'_>) -> Svg {
    let mut svg = Svg::new(PLOT, 30.0, &format!("change of {}", row.series.name));
    let upright = |percent| [[position(percent), 0.0], [position(percent), 30.0]];
    svg.path("grid", [-100.0, -10.0, -1.0, 1.0, 10.0, 100.0].map(upright));
    svg.path("zero", [upright(0.0)]);
    let (point, tone) = (|percent| [position(percent), 15.0], tone(row));
    if let Some(change) = row.change {
        svg.path(&format!("line thick {tone}"), change.interval.map(|ends| ends.map(point)));
        svg.path(&format!("line dot {tone}"), change.percent.map(|percent| [point(percent); 2]));
    }
    svg
}

fn table(page: &mut Page, entry: &Entry<'_>) {
    let line = |texts: [String; 9], plot: Svg, tone| {
        let cell = |(column, text): (usize, &String)| match column {
            0 => Cell::code(text),
            2..6 => Cell::number(text).class("soft"),
            6 => Cell::number(text).class(tone),
            8 => Cell::text(text).class(tone),
            _ => Cell::number(text),
        };
        let mut cells: Vec<_> = texts.iter().enumerate().take(entry.columns()).map(cell).collect();
        if entry.reference.is_some() {
            // The distributions show the extremes, and the interval needs their room.
            cells.insert(7, Cell::plot(plot));
            cells.drain(3..5);
        }
        cells
    };
    let rows = entry.rows.iter().map(|row| line(row.cells(), interval(row), tone(row)));
    page.table(&line(HEADINGS.map(str::to_owned), interval_axis(), ""), rows);
}

impl Comparison<'_> {
    /// One self-contained page, with the tables, the intervals and each command's distributions.
    pub fn to_html(&self) -> String {
        let commands: Vec<_> =
            self.record.commands.iter().map(|samples| &*samples.command).collect();
        let mut page = Page::new("compare", &commands.join("  vs  "));
        let confidence = "95%, for all intervals together".to_owned();
        page.facts(&[
            ("Machine", self.record.machine.description.clone()),
            ("Confidence", confidence),
        ]);
        if !self.checks.is_empty() {
            page.section("Limits", "");
            page.list(self.checks.iter().map(|check| match (check.exceeded, check.cleared) {
                (true, _) => ("bad", format!("Failed: {}", self.check_line(check))),
                (false, false) => ("warn", format!("Unclear: {}", self.check_line(check))),
                (false, true) => ("", format!("Passed: {}", self.check_line(check))),
            }));
        }
        // The changes are the answer, so the references come last.
        let mut entries: Vec<_> = self.entries.iter().enumerate().collect();
        entries.sort_by_key(|(_, entry)| entry.reference.is_none());
        for (index, entry) in entries {
            let heading = format!("{}: {}", self.title(index), entry.samples.command);
            page.section(&heading, &self.subtitle(entry));
            table(&mut page, entry);
        }
        page.list(self.remarks().into_iter().map(|remark| ("soft", remark)));

        let rows = self.entries.last().map_or(&[][..], |entry| &entry.rows);
        let more = if rows.len() > MOST_CARDS { " Only the first rows are drawn." } else { "" };
        page.section(
            "Distributions",
            &format!("How many runs gave each value. The upright line is the mean.{more}"),
        );
        page.legend(self.entries.iter().enumerate().map(|(index, entry)| {
            (color(index), format!("{}: {}", self.title(index), entry.samples.command))
        }));
        page.cards(rows.iter().take(MOST_CARDS).filter_map(|row| self.distributions(row)));
        page.finish()
    }

    /// One histogram for each command that has the series of `model`, on one axis.
    fn distributions(&self, model: &Row<'_>) -> Option<Card> {
        let (name, unit) = (&model.series.name, &model.series.unit);
        let is_same = |row: &&Row<'_>| row.series.name == *name;
        let lanes = self.entries.iter().enumerate().filter_map(|(index, entry)| {
            let is_comparable = !entry.is_stored || model.mismatch.is_none();
            let row = entry.rows.iter().find(is_same).filter(|_| is_comparable)?;
            Some((index, &row.series.values, row.summary?))
        });
        let lanes: Vec<_> = lanes.collect();
        let ranges = lanes.iter().map(|(.., summary)| match summary.fences(FAR) {
            [low, high] if low == high => [summary.min, summary.max],
            [low, high] => {
                [low.max(summary.min).min(summary.mean), high.min(summary.max).max(summary.mean)]
            }
        });
        let [low, high] = ranges.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        let (slack, across) = ((high - low) / 20.0, [30.0, Card::NARROW - 30.0]);
        let shown = [low - slack, high + slack];
        let (x, bin) = (Scale::new(shown, across), Scale::new(shown, [0.0, BINS as f64 - 1e-9]));
        let bottom = LANE * lanes.len() as f64;
        let mut svg = Svg::new(Card::NARROW, bottom + 22.0, &format!("distribution of {name}"));
        // Sizes are round in binary units.
        let step =
            if unit == "bytes" { 1024f64.powf(high.max(1.0).log(1024.0).floor()) } else { 1.0 };
        let ticks = Scale::new(shown.map(|end| end / step), across).ticks(7).into_iter();
        let tick = |steps: f64| (x.at(steps * step), trim_zeros(&quantity(steps * step, unit)));
        let mut ticks: Vec<_> = ticks.map(tick).collect();
        ticks.dedup_by(|a, b| a.1 == b.1);
        svg.x_axis(&ticks, [0.0, bottom]);
        let (edge, mut beyond) = (Scale::new([0.0, BINS as f64], across), 0);
        for (lane, (index, values, summary)) in lanes.iter().enumerate() {
            let (mut counts, floor) = ([0.0f64; BINS], LANE * (lane + 1) as f64);
            for &value in *values {
                match (shown[0]..=shown[1]).contains(&value) {
                    true => counts[bin.at(value) as usize] += 1.0,
                    false => beyond += 1,
                }
            }
            let tallest = counts.iter().copied().fold(1.0, f64::max);
            let bars =
                counts.iter().zip(0..).filter(|(count, _)| **count > 0.0).map(|(count, at)| {
                    let sides = [edge.at(f64::from(at)) + 0.5, edge.at(f64::from(at + 1)) - 0.5];
                    (sides, [floor - (count / tallest * (LANE - 10.0)).max(1.5), floor])
                });
            svg.path("grid", [across.map(|x| [x, floor])]);
            svg.boxes(&format!("area {}", color(*index)), bars);
            svg.path("mean", [[floor - LANE + 5.0, floor].map(|y| [x.at(summary.mean), y])]);
        }
        let detail = match beyond {
            0 => String::new(),
            1 => "1 far outlier is off the axis".to_owned(),
            _ => format!("{beyond} far outliers are off the axis"),
        };
        Some(Card { title: model.label(), detail, svg })
    }
}
