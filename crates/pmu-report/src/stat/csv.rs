//! The layout of `-x`.
//!
//! Scripts take perf's fields by position, so every line of a run has the same columns, even where they
//! are empty.

use pmu_readings::{Count, MetricValue, Missing, Place};

use super::table::Line;
use super::{Sheet, Stamp};
use crate::format::number::{push_fixed, push_integer};

struct Fields<'a> {
    out: &'a mut String,
    separator: &'a str,
}

impl Fields<'_> {
    fn text(&mut self, escaped: &str) {
        self.out.push_str(escaped);
        self.out.push_str(self.separator);
    }

    /// A field that this crate spells, which needs quotes only with an odd separator.
    fn own(&mut self, write: impl FnOnce(&mut String)) {
        let start = self.out.len();
        write(self.out);
        if !matches!(self.separator, "," | ";" | "\t" | "")
            && self.out[start..].contains(self.separator)
        {
            self.out.insert(start, '"');
            self.out.push('"');
        }
        self.out.push_str(self.separator);
    }

    fn value(&mut self, value: Result<f64, Missing>, decimals: usize) {
        self.own(|out| match value {
            Ok(value) => push_fixed(out, value, decimals),
            Err(why) => out.push_str(why.marker()),
        });
    }

    fn prefix(&mut self, sheet: &Sheet<'_>, count: &Count) {
        match sheet.stamp {
            Stamp::Time(_) => self.own(|out| out.push_str(sheet.time)),
            _ if sheet.style.mark_summary && !sheet.style.metric_only => self.text("summary"),
            _ => {}
        }
        if *sheet.place(count) != Place::Everywhere {
            self.text(&sheet.table.places[count.place]);
        }
        if sheet.shows_counters() {
            self.own(|out| push_integer(out, count.counters.into()));
        }
    }

    fn count(&mut self, sheet: &Sheet<'_>, count: &Count) {
        let labels = &sheet.table.rows[count.row.0];
        self.value(sheet.readings.in_units(count), labels.decimals);
        self.text(&labels.unit);
        self.text(&labels.name);
        if sheet.table.has_cgroups {
            self.text(&labels.cgroup);
        }
        if let Some(noise) = count.noise {
            self.own(|out| {
                push_fixed(out, noise, 2);
                out.push('%');
            });
        }
        self.own(|out| push_integer(out, count.running));
        self.value(Ok(count.percent_running()), 2);
    }

    /// The columns of a count, empty but for the cgroup.
    fn no_count(&mut self, sheet: &Sheet<'_>, count: &Count) {
        (0..3).for_each(|_| self.text(""));
        if sheet.table.has_cgroups {
            self.text(&sheet.table.rows[count.row.0].cgroup);
        }
        (0..2 + usize::from(count.noise.is_some())).for_each(|_| self.text(""));
    }

    /// The last two columns.
    fn end(&mut self, sheet: &Sheet<'_>, metric: Option<&MetricValue>, label: &str) {
        match metric {
            Some(metric) => self.value(metric.value, sheet.decimals(metric)),
            None => self.text(""),
        }
        self.out.push_str(metric.map_or(label, |metric| &sheet.table.metrics[metric.metric.0].0));
        self.out.push('\n');
    }
}

pub(super) fn write(out: &mut String, sheet: &Sheet<'_>, separator: &str) {
    let mut fields = Fields { out, separator };
    if sheet.style.metric_only {
        return metrics_only(&mut fields, sheet);
    }
    sheet.for_each_line(|line| {
        let (count, metric, heading) = match line {
            Line::Count(count, metric) => (count, metric, ""),
            Line::Metric(count, metric) => (count, Some(metric), ""),
            Line::Heading(count, heading) => (count, None, heading),
            _ => return,
        };
        fields.prefix(sheet, count);
        if matches!(line, Line::Count(..)) {
            fields.count(sheet, count)
        } else {
            fields.no_count(sheet, count)
        }
        fields.end(sheet, metric, heading);
    });
}

fn metrics_only(fields: &mut Fields<'_>, sheet: &Sheet<'_>) {
    let (table, readings) = (sheet.table, sheet.readings);
    if sheet.headings {
        let place = readings.kind_of(&readings.places()[0]);
        let columns = [
            (sheet.stamp != Stamp::None, "time"),
            (!place.is_empty(), place),
            (sheet.shows_counters(), "ctrs"),
            (table.has_cgroups, "cgroup"),
        ];
        columns.iter().filter(|(is_there, _)| *is_there).for_each(|(_, name)| fields.text(name));
        table.columns.iter().for_each(|label| fields.text(label));
        fields.out.push('\n');
    }
    for line in &table.metric_lines {
        let count = &readings.counts()[line.count];
        fields.prefix(sheet, count);
        if table.has_cgroups {
            fields.text(&table.rows[count.row.0].cgroup);
        }
        for value in &line.values {
            match value.map(|position| &readings.metrics()[position]) {
                Some(metric) => fields.value(metric.value, sheet.decimals(metric)),
                None => fields.text(""),
            }
        }
        fields.out.push('\n');
    }
}
