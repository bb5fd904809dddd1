//! The columns of the text layout.

use anstyle::AnsiColor;
use pmu_readings::{Count, MetricValue, Missing, Place, Verdict};

use super::table::Line;
use super::{Sheet, Stamp, Style};
use crate::format::columns::{left, right, spaces};
use crate::format::number::push_integer;

const TIME: usize = 16;
const COUNT: usize = 18;
const UNIT: usize = 4;
const NAME: usize = 32;
const CGROUP: usize = 16;
const METRIC_VALUE: usize = 8;
const METRIC: usize = 38;
const METRIC_COLUMN: usize = 20;

fn value(out: &mut String, style: &Style, value: Result<f64, Missing>, decimals: usize) {
    match value {
        Ok(value) => style.numerals.push(out, value, decimals),
        Err(why) => out.push_str(why.marker()),
    }
}

pub(super) fn color_of(verdict: Verdict) -> anstyle::Style {
    if verdict == Verdict::Bad { AnsiColor::Red } else { AnsiColor::Green }.on_default()
}

/// A metric's value, right-aligned and in the colour of its verdict. Returns the width that it took.
fn metric_value(
    out: &mut String,
    style: &Style,
    metric: &MetricValue,
    decimals: usize,
    width: usize,
) -> usize {
    use std::fmt::Write;
    let color = metric.verdict.filter(|_| style.color).map(color_of).unwrap_or_default();
    // Writing to a string cannot fail.
    let _ = write!(out, "{color}");
    let taken = right(out, width, |out| value(out, style, metric.value, decimals));
    let _ = write!(out, "{color:#}");
    taken
}

fn place_width(place: &Place) -> usize {
    match place {
        Place::Everywhere => 0,
        Place::Cpu(_) | Place::Socket(_) | Place::Node(_) => 6,
        Place::Die { .. } => 12,
        Place::Core { .. } => 18,
        Place::Cluster { .. } => 20,
        Place::Cache { .. } => 22,
        _ => 24,
    }
}

fn prefix(out: &mut String, sheet: &Sheet<'_>, count: &Count) {
    if let Stamp::Time(_) = sheet.stamp {
        right(out, TIME + 1, |out| out.extend([sheet.time, " "]));
    }
    if *sheet.place(count) != Place::Everywhere {
        left(out, &sheet.table.places[count.place], place_width(sheet.place(count)));
        out.push(' ');
    }
    if sheet.shows_counters() {
        right(out, 4, |out| push_integer(out, count.counters.into()));
        out.push(' ');
    }
}

/// What stands above [`prefix`]. Only intervals have words there.
fn prefix_heading(out: &mut String, sheet: &Sheet<'_>) {
    let (place, is_interval) = (&sheet.readings.places()[0], sheet.stamp != Stamp::None);
    let word = |word| if is_interval { word } else { "" };
    out.push_str(word("#           time "));
    if *place != Place::Everywhere {
        left(out, word(place.kind()), place_width(place) + 1);
    }
    if sheet.shows_counters() {
        left(out, word("ctrs"), 5);
    }
}

pub(super) fn write(out: &mut String, sheet: &Sheet<'_>) {
    if sheet.style.metric_only {
        return metrics_only(out, sheet);
    }
    let (table, style) = (sheet.table, sheet.style);
    let unit_width = table.rows.iter().map(|row| row.unit.len()).fold(UNIT, usize::max);
    if sheet.headings && sheet.stamp != Stamp::None {
        prefix_heading(out, sheet);
        right(out, COUNT, |out| out.push_str("counts"));
        right(out, unit_width + 1, |out| out.push_str("unit"));
        out.push_str(" events\n");
    }
    let (mut heading, mut follows_columns) = ("", false);
    let column_unit_width =
        table.leading.iter().flatten().map(|(unit, _)| unit.len()).fold(unit_width, usize::max);
    sheet.for_each_line(|line| {
        let is_column = matches!(line, Line::Column(..));
        if std::mem::replace(&mut follows_columns, is_column)
            && !is_column
            && sheet.stamp == Stamp::None
        {
            out.push('\n');
        }
        let (count, amount, name, metric) = match line {
            Line::Count(count, metric) => (
                count,
                Some(sheet.readings.in_units(count)),
                table.rows[count.row.0].name.as_str(),
                metric,
            ),
            Line::Total(count, label, sum) => (count, Some(sum), label, None),
            Line::Metric(count, metric) => {
                (count, None, std::mem::take(&mut heading), Some(metric))
            }
            Line::Heading(_, text) => return heading = text,
            Line::Column(count, metric) => {
                return column(out, sheet, count, metric, column_unit_width);
            }
            Line::Unused(count) => {
                prefix(out, sheet, count);
                right(out, COUNT + 1, |out| out.extend([Missing::OtherCoreType.marker(), " "]));
                spaces(out, unit_width + 1);
                let core = &sheet.readings.plan().first_event(count.row).pmu.name;
                return out.extend([core, ": the task never ran on this type of core\n"]);
            }
        };
        let labels = &table.rows[count.row.0];
        prefix(out, sheet, count);
        right(out, COUNT, |out| {
            amount.into_iter().for_each(|amount| value(out, style, amount, labels.decimals))
        });
        out.push(' ');
        left(out, amount.map_or("", |_| &labels.unit), unit_width + 1);
        left(out, name, NAME);
        if table.has_cgroups {
            out.push(' ');
            left(out, &labels.cgroup, CGROUP);
        }
        match metric {
            Some(metric) => {
                out.push_str(" # ");
                let taken = metric_value(out, style, metric, sheet.decimals(metric), METRIC_VALUE);
                out.push(' ');
                left(out, &table.metrics[metric.metric.0].0, METRIC.saturating_sub(taken + 4));
            }
            None => spaces(out, METRIC),
        }
        let has_own_line =
            sheet.readings.plan()[count.row].visibility != pmu_plan::Visibility::Hidden;
        match line {
            Line::Count(..) => remarks(
                out,
                style,
                count.noise,
                (count.running < count.enabled).then(|| count.percent_running()),
            ),
            Line::Metric(_, metric) if !has_own_line => {
                remarks(
                    out,
                    style,
                    None,
                    Some(sheet.readings.metric_percent_running(metric))
                        .filter(|&percent| percent < 100.0),
                );
            }
            _ => {}
        }
        out.push('\n');
    });
}

/// A bundle's column, laid out like a count.
fn column(
    out: &mut String,
    sheet: &Sheet<'_>,
    count: &Count,
    metric: &MetricValue,
    unit_width: usize,
) {
    let Some((unit, name)) = &sheet.table.leading[metric.metric.0] else { return };
    prefix(out, sheet, count);
    metric_value(out, sheet.style, metric, sheet.decimals(metric), COUNT);
    out.push(' ');
    left(out, unit, unit_width + 1);
    left(out, name, NAME);
    if sheet.table.has_cgroups {
        out.extend([" ", &sheet.table.rows[count.row.0].cgroup]);
    }
    let running = sheet.readings.metric_percent_running(metric);
    remarks(out, sheet.style, None, (metric.value.is_ok() && running < 100.0).then_some(running));
    out.push('\n');
}

/// The noise and the running percentage, where they say something.
fn remarks(out: &mut String, style: &Style, noise: Option<f64>, percent_running: Option<f64>) {
    noise
        .filter(|&noise| noise > 0.0)
        .inspect(|&noise| super::heading::noise(out, &style.numerals, noise));
    if let Some(percent) = percent_running {
        out.push_str("  (");
        style.numerals.push(out, percent, 2);
        out.push_str("%)");
    }
}

fn metrics_only(out: &mut String, sheet: &Sheet<'_>) {
    let (table, readings) = (sheet.table, sheet.readings);
    let cgroup =
        |out: &mut String, name: &str| table.has_cgroups.then(|| left(out, name, CGROUP + 1));
    if sheet.headings {
        prefix_heading(out, sheet);
        cgroup(out, "cgroup");
        for label in &table.columns {
            right(out, METRIC_COLUMN + 1, |out| out.extend([" ", label, " "]));
        }
        out.push('\n');
    }
    for line in &table.metric_lines {
        let count = &readings.counts()[line.count];
        prefix(out, sheet, count);
        cgroup(out, &table.rows[count.row.0].cgroup);
        for (label, position) in table.columns.iter().zip(&line.values) {
            let width = METRIC_COLUMN.max(label.chars().count() + 1);
            match position.map(|position| &readings.metrics()[position]) {
                Some(metric) => {
                    _ = metric_value(out, sheet.style, metric, sheet.decimals(metric), width)
                }
                None => spaces(out, width),
            }
            out.push(' ');
        }
        out.push('\n');
    }
}
