//! Drawing: scales, ticks and a few shapes. Colours come from classes, so they follow the theme.

use crate::format::escape::html as escape;

/// Maps values to positions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    values: [f64; 2],
    positions: [f64; 2],
}

impl Scale {
    /// A linear scale. If the two values are equal, they go in the middle.
    pub(crate) fn new([low, high]: [f64; 2], positions: [f64; 2]) -> Self {
        let slack = if low < high {
            0.0
        } else if low == 0.0 {
            1.0
        } else {
            low.abs() / 20.0
        };
        Self { values: [low - slack, high + slack], positions }
    }

    /// The position of `value`, or of the nearer end if it is outside.
    pub(crate) fn at(&self, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.values, self.positions);
        start + ((value - low) / (high - low)).clamp(0.0, 1.0) * (end - start)
    }

    /// Round values on the scale, at most one more than `steps`.
    pub(crate) fn ticks(&self, steps: u32) -> Vec<f64> {
        let least = (self.values[1] - self.values[0]) / f64::from(steps);
        let power = 10f64.powf(least.log10().floor());
        let round = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter();
        let step = round.filter(|&step| step >= least).fold(10.0 * power, f64::min);
        let first = (self.values[0] / step).ceil();
        let ticks = (0..=steps).map(|index| (first + f64::from(index)) * step);
        ticks.filter(|&tick| tick <= self.values[1] + step * 1e-9).collect()
    }
}

/// A drawing in pixels, with the origin at the top left.
///
/// A shape's classes are a style (`line`, `thick`, `dot`, `grid`, `zero`, `mean`, `solid`, `area`,
/// `band`) and a colour (one of `COLORS`, `good`, `bad`, `warn`).
#[derive(Debug)]
pub(crate) struct Svg {
    width: f64,
    out: String,
}

impl Svg {
    /// The classes of the colours for series.
    pub(crate) const COLORS: [&str; 6] = ["c0", "c1", "c2", "c3", "c4", "c5"];

    /// An empty drawing. `label` is what a screen reader says for it.
    pub(crate) fn new(width: f64, height: f64, label: &str) -> Self {
        let out = format!(
            "<svg role=\"img\" aria-label=\"{}\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">",
            escape(label)
        );
        Self { width, out }
    }

    pub(super) fn width(&self) -> f64 {
        self.width
    }

    /// Lines through each list of points, which a style with a fill closes.
    pub(crate) fn path<P: IntoIterator<Item = [f64; 2]>>(
        &mut self,
        classes: &str,
        parts: impl IntoIterator<Item = P>,
    ) {
        let mut data = String::new();
        for points in parts {
            for (index, [x, y]) in points.into_iter().enumerate() {
                let [x, y] = [x, y].map(|position| (position * 10.0).round() / 10.0);
                data += &format!("{}{x} {y}", if index == 0 { 'M' } else { ' ' });
            }
        }
        if !data.is_empty() {
            self.out += &format!("<path class=\"{}\" d=\"{data}\"/>", escape(classes));
        }
    }

    /// Rectangles, each as its left and right and its top and bottom.
    pub(crate) fn boxes(
        &mut self,
        classes: &str,
        boxes: impl IntoIterator<Item = ([f64; 2], [f64; 2])>,
    ) {
        let corners = |([left, right], [top, bottom]): ([f64; 2], [f64; 2])| {
            [[left, top], [right, top], [right, bottom], [left, bottom]]
        };
        self.path(classes, boxes.into_iter().map(corners));
    }

    /// Text, centred vertically. Its class is empty, `middle` or `end`.
    pub(crate) fn text(&mut self, class: &'static str, [x, y]: [f64; 2], text: &str) {
        self.out +=
            &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>", escape(text));
    }

    /// Upright grid lines from `top` to `bottom`, each with its label below.
    pub(crate) fn x_axis(&mut self, ticks: &[(f64, String)], [top, bottom]: [f64; 2]) {
        self.path("grid", ticks.iter().map(|&(x, _)| [[x, top], [x, bottom]]));
        ticks.iter().for_each(|(x, label)| self.text("middle", [*x, bottom + 12.0], label));
    }

    /// Stretches of equally high rows, each as its row, left end and length. `top` is the middle of row 0.
    pub(super) fn cells(
        &mut self,
        classes: &str,
        opacity: f64,
        [top, height]: [f64; 2],
        runs: &[[usize; 3]],
    ) {
        if runs.is_empty() {
            return;
        }
        self.out += &format!(
            "<path class=\"{classes}\" opacity=\"{opacity:.2}\" transform=\"matrix(1 0 0 {height} 0 {top})\" d=\""
        );
        self.out
            .extend(runs.iter().map(|[row, column, length]| format!("M{column} {row}h{length}")));
        self.out += "\"/>";
    }

    pub(super) fn finish(self) -> String {
        self.out + "</svg>"
    }
}

#[test]
fn ticks_are_round() {
    let ticks = |values| Scale::new(values, [0.0, 1.0]).ticks(4);
    assert_eq!(ticks([0.0, 100.0]), [0.0, 50.0, 100.0]);
    assert_eq!(ticks([-3.0, 4.9]), [-2.0, 0.0, 2.0, 4.0]);
    assert_eq!(ticks([200.0, 200.0]), [190.0, 195.0, 200.0, 205.0, 210.0]);
}
