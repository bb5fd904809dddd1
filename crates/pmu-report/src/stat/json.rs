//! The layout of `-j`, with perf's keys, order, spacing and value types.

use pmu_readings::{Count, MetricValue, Missing, Place, Verdict};

use super::table::Line;
use super::{Sheet, Stamp};
use crate::format::number::{push_fixed, push_integer};

/// An object that is being written. Every value is followed by a comma, which `close` takes back.
struct Object<'a>(&'a mut String);

impl<'a> Object<'a> {
    fn open(out: &'a mut String, sheet: &Sheet<'_>, count: &Count) -> Self {
        out.push('{');
        let mut object = Self(out);
        if let Stamp::Time(_) = sheet.stamp {
            object.raw("interval", sheet.time);
        }
        if *sheet.place(count) != Place::Everywhere {
            object
                .raw(sheet.readings.kind_of(sheet.place(count)), &sheet.table.places[count.place]);
        }
        if sheet.shows_counters() {
            object.member("counters", |out| push_integer(out, count.counters.into()));
        }
        object
    }

    fn member(&mut self, key: &str, write: impl FnOnce(&mut String)) {
        self.0.extend(["\"", key, "\" : "]);
        write(self.0);
        self.0.push_str(", ");
    }

    fn raw(&mut self, key: &str, json: &str) {
        self.member(key, |out| out.push_str(json));
    }

    fn cgroup(&mut self, sheet: &Sheet<'_>, count: &Count) {
        if sheet.table.has_cgroups {
            self.raw("cgroup", &sheet.table.rows[count.row.0].cgroup);
        }
    }

    fn times(&mut self, count: &Count) {
        self.member("event-runtime", |out| push_integer(out, count.running));
        self.member("pcnt-running", |out| push_fixed(out, count.percent_running(), 2));
    }

    fn metric(&mut self, sheet: &Sheet<'_>, metric: &MetricValue) {
        let decimals = crate::format::number::decimals_to_show(metric.value.unwrap_or_default(), 6);
        self.member("metric-value", |out| push_quoted(out, metric.value, decimals));
        self.raw("metric-unit", &sheet.table.metrics[metric.metric.0].0);
        if let Some(verdict) = metric.verdict {
            self.raw(
                "metric-threshold",
                if verdict == Verdict::Bad { "\"bad\"" } else { "\"good\"" },
            );
        }
    }

    fn close(self) {
        self.0.truncate(self.0.trim_end_matches(", ").len());
        self.0.push_str("}\n");
    }
}

fn push_quoted(out: &mut String, value: Result<f64, Missing>, decimals: usize) {
    out.push('"');
    match value {
        Ok(value) => push_fixed(out, value, decimals),
        Err(why) => out.push_str(why.marker()),
    }
    out.push('"');
}

pub(super) fn write(out: &mut String, sheet: &Sheet<'_>) {
    if sheet.style.metric_only {
        return metrics_only(out, sheet);
    }
    sheet.for_each_line(|line| match line {
        Line::Count(count, metric) => {
            let (mut object, labels) =
                (Object::open(out, sheet, count), &sheet.table.rows[count.row.0]);
            object
                .member("counter-value", |out| push_quoted(out, sheet.readings.in_units(count), 6));
            object.raw("unit", &labels.unit);
            object.raw("event", &labels.name);
            object.cgroup(sheet, count);
            count
                .noise
                .inspect(|&noise| object.member("variance", |out| push_fixed(out, noise, 2)));
            object.times(count);
            metric.inspect(|metric| object.metric(sheet, metric));
            object.close();
        }
        Line::Metric(count, metric) => {
            let mut object = Object::open(out, sheet, count);
            object.cgroup(sheet, count);
            object.metric(sheet, metric);
            object.close();
        }
        Line::Heading(count, heading) => {
            let mut object = Object::open(out, sheet, count);
            object.cgroup(sheet, count);
            object.times(count);
            object.raw("metricgroup", heading);
            object.close();
        }
        Line::Total(..) | Line::Column(..) | Line::Unused(_) => {}
    });
}

fn metrics_only(out: &mut String, sheet: &Sheet<'_>) {
    for line in &sheet.table.metric_lines {
        let count = &sheet.readings.counts()[line.count];
        let mut object = Object::open(out, sheet, count);
        object.cgroup(sheet, count);
        for (label, position) in sheet.table.columns.iter().zip(&line.values) {
            if let Some(metric) = position.map(|position| &sheet.readings.metrics()[position]) {
                object.member(&label[1..label.len() - 1], |out| {
                    push_quoted(out, metric.value, sheet.decimals(metric))
                });
            }
        }
        object.close();
    }
}
