//! The drawings of a comparison: a change with its interval, and samples side by side.

use super::{Card, Cell, Page, Scale, Svg};
use crate::format::trim_zeros;

const PLOT: f64 = 290.0;
const BINS: usize = 64;
const LANE: f64 = 40.0;

fn color(series: usize) -> &'static str {
    Svg::COLORS[series % Svg::COLORS.len()]
}

/// Where a change goes. The scale is linear near zero and logarithmic beyond, so that a sure 1%
/// and a noisy 100% can both be seen.
fn position(percent: f64) -> f64 {
    let bend = |percent: f64| (percent / 0.7).asinh();
    Scale::new([bend(-300.0), bend(300.0)], [5.0, PLOT - 5.0]).at(bend(percent))
}

impl Cell {
    /// The heading of a column of [`change`](Self::change)s. `spell` labels a percentage.
    pub fn change_scale(spell: impl Fn(f64) -> String) -> Self {
        let mut svg = Svg::new(PLOT, 16.0, "the scale of the changes");
        for tick in [-100.0, -10.0, 0.0, 10.0, 100.0] {
            svg.text("middle", [position(tick), 8.0], &trim_zeros(&spell(tick)));
        }
        Self::plot(svg)
    }

    /// The change of `name` and its interval, in percent. `tone` is as for [`class`](Self::class).
    pub fn change(
        name: &str,
        percent: Option<f64>,
        interval: Option<[f64; 2]>,
        tone: &str,
    ) -> Self {
        let mut svg = Svg::new(PLOT, 30.0, &format!("change of {name}"));
        let upright = |percent| [[position(percent), 0.0], [position(percent), 30.0]];
        svg.path("grid", [-100.0, -10.0, -1.0, 1.0, 10.0, 100.0].map(upright));
        svg.path("zero", [upright(0.0)]);
        let point = |percent| [position(percent), 15.0];
        svg.path(&format!("line thick {tone}"), interval.map(|ends| ends.map(point)));
        svg.path(&format!("line dot {tone}"), percent.map(|percent| [point(percent); 2]));
        Self::plot(svg)
    }
}

impl Page {
    /// The names of the series in [`Card::histograms`], each with its colour.
    pub fn series_legend(&mut self, names: impl Iterator<Item = String>) {
        self.legend(names.enumerate().map(|(series, name)| (color(series), name)));
    }
}

impl Card {
    /// Histograms of `name` on one axis from `low` to `high`. Each lane is the number of a series,
    /// its values and their mean. Ticks are round multiples of `step`, labelled by `spell`.
    pub fn histograms(
        title: String,
        name: &str,
        lanes: &[(usize, &[f64], f64)],
        [low, high]: [f64; 2],
        step: f64,
        spell: impl Fn(f64) -> String,
    ) -> Self {
        let (slack, across) = ((high - low) / 20.0, [30.0, Card::NARROW - 30.0]);
        let shown = [low - slack, high + slack];
        let (x, bin) = (Scale::new(shown, across), Scale::new(shown, [0.0, BINS as f64 - 1e-9]));
        let bottom = LANE * lanes.len() as f64;
        let mut svg = Svg::new(Card::NARROW, bottom + 22.0, &format!("distribution of {name}"));

        let ticks = Scale::new(shown.map(|end| end / step), across).ticks(7).into_iter();
        let tick = |steps: f64| (x.at(steps * step), trim_zeros(&spell(steps * step)));
        let mut ticks: Vec<_> = ticks.map(tick).collect();
        ticks.dedup_by(|a, b| a.1 == b.1);
        svg.x_axis(&ticks, [0.0, bottom]);
        let (edge, mut beyond) = (Scale::new([0.0, BINS as f64], across), 0);
        for (lane, (index, values, mean)) in lanes.iter().enumerate() {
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
            svg.path("mean", [[floor - LANE + 5.0, floor].map(|y| [x.at(*mean), y])]);
        }
        let detail = match beyond {
            0 => String::new(),
            1 => "1 far outlier is off the axis".to_owned(),
            _ => format!("{beyond} far outliers are off the axis"),
        };
        Self { title, detail, svg }
    }
}
