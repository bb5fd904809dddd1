//! Which lines there are, in which order, and their labels. All three layouts print these.
//!
//! It is worked out for the first readings, and used again for as long as their shape stays the same.

use std::ops::Range;

use pmu_plan::{Metric, Placement, Plan, Quantity, RowId, Visibility};
use pmu_readings::{Aggregation, Count, MetricValue, Missing, Place, Readings, Sum};
use rustc_hash::FxHashMap;

use super::{Layout, Sheet, Style, Subject};
use crate::format::escape;
use crate::format::number::decimals_to_show;

/// Whether a count gets a line of its own.
pub(crate) fn is_shown(plan: &Plan, count: &Count) -> bool {
    match plan[count.row].visibility {
        Visibility::Always => true,
        Visibility::IfSupported => !is_beyond_the_hardware(count.value),
        Visibility::Hidden => false,
    }
}

fn is_task(subject: &Subject) -> bool {
    matches!(subject, Subject::Command(_) | Subject::Processes(_) | Subject::Threads(_))
}

/// As in perf, the tasks of a whole machine have lines only for what they counted.
pub(super) fn hides_zero(readings: &Readings, style: &Style, subject: &Subject) -> bool {
    style.hide_zero || readings.aggregation().is_by_task() && !is_task(subject)
}

fn is_beyond_the_hardware(value: Result<f64, Missing>) -> bool {
    matches!(value, Err(Missing::NoPmu { .. } | Missing::UnknownToPmu | Missing::Rejected))
}

/// A row's text, escaped for the layout.
#[derive(Debug)]
pub(super) struct RowLabels {
    pub(super) name: String,
    pub(super) unit: String,
    pub(super) cgroup: String,
    /// The decimals of its counts.
    pub(super) decimals: usize,
}

/// One line of output.
#[derive(Clone, Copy)]
pub(super) enum Line<'a> {
    /// A count, with the first of its metrics.
    Count(&'a Count, Option<&'a MetricValue>),
    /// A further metric of that count, or one under a heading.
    Metric(&'a Count, &'a MetricValue),
    /// The heading of the metrics that follow.
    Heading(&'a Count, &'a str),
    /// The sum of a task's counts on all core types. Only the text layout has it.
    Total(&'a Count, &'a str, Result<f64, Missing>),
    /// A column of a bundle, ahead of the counts. Only the text layout has it.
    Column(&'a Count, &'a MetricValue),
    /// All counts of a core type on which the task never ran. Only the text layout has it.
    Unused(&'a Count),
}

/// The lines of one place or of all, as positions in the readings' counts and metrics.
#[derive(Debug, Default)]
struct Section {
    counts: Vec<usize>,
    headed: Vec<usize>,
    leading: Vec<usize>,
}

/// One line of the metric-only view: a position in the counts that has its place, and its metrics by column.
#[derive(Debug)]
pub(super) struct MetricLine {
    pub(super) count: usize,
    pub(super) values: Vec<Option<usize>>,
}

#[derive(Debug)]
pub(super) struct Table {
    sections: Vec<Section>,
    /// By count, its metrics.
    beside: Vec<Range<usize>>,
    /// By the last of the rows that one event has on a hybrid CPU: its label, and all of them.
    totals: FxHashMap<RowId, (String, Vec<RowId>)>,
    hide_zero: bool,
    folds_unused_cores: bool,
    /// By metric: its unit and its name, if it is printed ahead of the counts.
    pub(super) leading: Vec<Option<(String, String)>>,
    pub(super) rows: Vec<RowLabels>,
    pub(super) places: Vec<String>,
    /// By metric: its unit and name, and its heading.
    pub(super) metrics: Vec<(String, String)>,
    pub(super) has_cgroups: bool,
    /// The labels of the metric-only view's columns.
    pub(super) columns: Vec<String>,
    pub(super) metric_lines: Vec<MetricLine>,
}

fn label(metric: &Metric) -> String {
    if metric.scale.is_some() {
        format!("{}  {}", metric.unit, metric.name)
    } else {
        metric.name.clone()
    }
}

impl Table {
    pub(super) fn new(readings: &Readings, style: &Style, subject: &Subject) -> Self {
        let plan = readings.plan();
        let escaped = |text: &str| match &style.layout {
            Layout::Text => escape::printable(text),
            Layout::Csv(separator) => escape::csv(text, separator),
            Layout::Json => escape::json(text),
        };
        let row_labels = |row: RowId| {
            let event = plan.first_event(row);
            RowLabels {
                name: escaped(readings.name(row)),
                unit: escaped(&event.unit),
                cgroup: escaped(event.cgroup.as_deref().unwrap_or_default()),
                decimals: if event.scale as u64 as f64 == event.scale { 0 } else { 2 },
            }
        };
        let place_label = |place: &Place| match (place, &style.layout) {
            (Place::Cpu(cpu), Layout::Json) => escaped(&cpu.to_string()),

            _ => escaped(&place.to_string()),
        };
        let heading = |metric: &Metric| match (&metric.placement, &metric.core_type) {
            (Placement::Under(heading), Some(core)) => {
                escaped(&format!("{heading} ({})", core.name))
            }
            (Placement::Under(heading), None) => escaped(heading),
            _ => String::new(),
        };
        let is_text = style.layout == Layout::Text;
        let lead = |metric: &Metric| {
            let is_column = is_text
                && style.lead_with_bundles
                && metric.bundle.is_some()
                && metric.placement == Placement::Beside;
            let core = metric
                .core_type
                .as_ref()
                .map(|core| format!(" on {}", core.name))
                .unwrap_or_default();
            is_column.then(|| (escaped(&metric.unit), escaped(&format!("{}{core}", metric.name))))
        };
        let leading: Vec<_> = plan.metrics().iter().map(lead).collect();
        let mut table = Self {
            sections: sections(readings, &leading),
            leading,
            folds_unused_cores: is_text && readings.aggregation() == Aggregation::Global,
            beside: vec![0..0; readings.counts().len()],
            totals: if is_task(subject) && style.layout == Layout::Text {
                totals(readings)
            } else {
                FxHashMap::default()
            },
            hide_zero: hides_zero(readings, style, subject),
            rows: (0..plan.rows().len()).map(RowId).map(row_labels).collect(),
            places: readings.places().iter().map(place_label).collect(),
            metrics: plan
                .metrics()
                .iter()
                .map(|metric| (escaped(&label(metric)), heading(metric)))
                .collect(),
            has_cgroups: plan.events().iter().any(|event| event.cgroup.is_some()),
            columns: Vec::new(),
            metric_lines: Vec::new(),
        };
        for (position, value) in readings.metrics().iter().enumerate() {
            let range = &mut table.beside[value.count];
            *range = if range.start == range.end { position } else { range.start }..position + 1;
        }
        if style.metric_only {
            table.add_columns(readings, style, escaped);
        }
        table
    }

    /// A metric has one column, however many cgroups it is computed for.
    fn add_columns(
        &mut self,
        readings: &Readings,
        style: &Style,
        escaped: impl Fn(&str) -> String,
    ) {
        let (plan, counts) = (readings.plan(), readings.counts());
        let (mut columns, mut lines, mut cgroups) =
            (FxHashMap::default(), std::collections::BTreeMap::new(), FxHashMap::default());
        let mut labels = FxHashMap::<String, usize>::default();
        let mut values: Vec<_> = readings.metrics().iter().enumerate().collect();
        values.sort_by_key(|(_, value)| value.metric);
        for (position, value) in values {
            let (metric, event) = (&plan[value.metric], plan.first_event(plan[value.metric].row));
            if metric.placement == Placement::InTree
                || metric.placement != Placement::Beside && is_beyond_the_hardware(value.value)
            {
                continue;
            }
            let column = *columns.entry((&metric.name, &event.pmu.name)).or_insert_with(|| {
                let repeats =
                    labels.entry(label(metric)).and_modify(|seen| *seen += 1).or_default();
                // In JSON a repeated key would hide the value before it.
                let is_key_taken = *repeats > 0 && style.layout == Layout::Json;
                self.columns.push(escaped(&if is_key_taken {
                    format!("{} ({})", label(metric), event.pmu.name)
                } else {
                    label(metric)
                }));
                self.columns.len() - 1
            });
            let known = cgroups.len();
            let key = (counts[value.count].place, *cgroups.entry(&event.cgroup).or_insert(known));
            let line = lines
                .entry(key)
                .or_insert_with(|| MetricLine { count: value.count, values: Vec::new() });
            line.values.resize(line.values.len().max(column + 1), None);
            line.values[column] = Some(position);
        }
        self.metric_lines = lines.into_values().collect();
        self.metric_lines.iter_mut().for_each(|line| line.values.resize(self.columns.len(), None));
    }
}

/// Functions, and places that hold several CPUs, are printed one after the other. Otherwise each event is.
fn sections(readings: &Readings, leading: &[Option<(String, String)>]) -> Vec<Section> {
    let by_place =
        readings.aggregation().is_topological() || readings.aggregation() == Aggregation::Function;
    let mut sections: Vec<_> = (0..if by_place { readings.places().len() } else { 1 })
        .map(|_| Section::default())
        .collect();
    let (plan, counts, metrics) = (readings.plan(), readings.counts(), readings.metrics());
    let section_of = |count: usize| if by_place { counts[count].place } else { 0 };
    (0..counts.len()).for_each(|count| sections[section_of(count)].counts.push(count));
    let mut columns: Vec<_> = (0..metrics.len())
        .filter(|&position| leading[metrics[position].metric.0].is_some())
        .collect();
    columns.sort_by_key(|&position| metrics[position].metric);
    columns
        .into_iter()
        .for_each(|position| sections[section_of(metrics[position].count)].leading.push(position));
    let heading_of = |position: usize| match &plan[metrics[position].metric] {
        Metric { placement: Placement::Under(heading), core_type, row, .. } => Some((
            plan.first_event(*row).cgroup.as_ref(),
            core_type.as_ref().map(|core| core.type_id),
            heading,
        )),
        _ => None,
    };
    let mut headed: Vec<_> =
        (0..metrics.len()).filter(|&position| heading_of(position).is_some()).collect();
    headed.sort_by_key(|&position| {
        (counts[metrics[position].count].place, heading_of(position), metrics[position].metric)
    });
    headed
        .into_iter()
        .for_each(|position| sections[section_of(metrics[position].count)].headed.push(position));
    sections
}

fn totals(readings: &Readings) -> FxHashMap<RowId, (String, Vec<RowId>)> {
    let plan = readings.plan();
    let (mut sets, mut seen) =
        (FxHashMap::<_, Vec<RowId>>::default(), FxHashMap::<_, usize>::default());
    for (row, planned) in plan.rows().iter().enumerate().map(|(index, row)| (RowId(index), row)) {
        let pmu = &plan.first_event(row).pmu;
        if planned.visibility != Visibility::Hidden
            && planned.events.len() == 1
            && plan.core_types().contains(pmu)
        {
            let occurrence =
                seen.entry((&planned.spec, &pmu.name)).and_modify(|count| *count += 1).or_default();
            sets.entry((&planned.spec, *occurrence)).or_default().push(row);
        }
    }
    let whole = sets.into_iter().filter(|(_, rows)| rows.len() > 1);
    whole
        .map(|((spec, _), rows)| {
            (rows[rows.len() - 1], (format!("{} (total)", escape::printable(spec)), rows))
        })
        .collect()
}

impl Sheet<'_> {
    /// Calls `each` for every line, in order.
    pub(super) fn for_each_line<'s>(&'s self, mut each: impl FnMut(Line<'s>)) {
        let (plan, counts, metrics) =
            (self.readings.plan(), self.readings.counts(), self.readings.metrics());
        let is_beside = |value: &&MetricValue| match plan[value.metric].placement {
            Placement::Beside => self.table.leading[value.metric.0].is_none(),
            Placement::IfCounted => value.value.is_ok(),
            _ => false,
        };
        let is_folded = |value: Result<f64, Missing>| {
            self.table.folds_unused_cores && value == Err(Missing::OtherCoreType)
        };
        for section in &self.table.sections {
            let columns = section.leading.iter().map(|&position| &metrics[position]);
            columns
                .filter(|value| !is_folded(value.value))
                .for_each(|value| each(Line::Column(&counts[value.count], value)));
            for &position in &section.counts {
                let count = &counts[position];
                let is_zero = matches!(count.value, Ok(0.0) | Err(Missing::Idle));
                if is_shown(plan, count)
                    && !is_folded(count.value)
                    && !(self.table.hide_zero && is_zero)
                {
                    let mut beside =
                        metrics[self.table.beside[position].clone()].iter().filter(is_beside);
                    each(Line::Count(count, beside.next()));
                    beside.for_each(|value| each(Line::Metric(count, value)));
                    let has_parts = |(_, rows): &&(String, Vec<RowId>)| {
                        let parts =
                            rows.iter().flat_map(|&row| &counts[self.readings.positions(row)]);
                        parts.filter(|part| !is_folded(part.value)).count() > 1
                    };
                    if let Some((label, rows)) = self.table.totals.get(&count.row).filter(has_parts)
                    {
                        each(Line::Total(count, label, self.total(rows, count.place)));
                    }
                }
            }
            for core in plan.core_types() {
                let is_unused = |count: &&Count| {
                    is_folded(count.value)
                        && is_shown(plan, count)
                        && plan.first_event(count.row).pmu == *core
                };
                section
                    .counts
                    .iter()
                    .map(|&position| &counts[position])
                    .find(is_unused)
                    .into_iter()
                    .for_each(|count| each(Line::Unused(count)));
            }
            let mut current = None;
            for value in section.headed.iter().map(|&position| &metrics[position]).filter(|value| {
                !value.value.is_err_and(Missing::is_unsupported) && !is_folded(value.value)
            }) {
                let (count, heading) =
                    (&counts[value.count], &self.table.metrics[value.metric.0].1);
                let key = Some((count.place, &self.table.rows[count.row.0].cgroup, heading));
                if std::mem::replace(&mut current, key) != key {
                    each(Line::Heading(count, heading));
                }
                each(Line::Metric(count, value));
            }
        }
    }

    fn total(&self, rows: &[RowId], place: usize) -> Result<f64, Missing> {
        let counts =
            rows.iter().flat_map(|&row| &self.readings.counts()[self.readings.positions(row)]);
        let mut counts = counts.filter(|count| count.place == place);
        let mut sum = Sum::of(counts.next().ok_or(Missing::InputElsewhere)?, Quantity::Count);
        counts.for_each(|count| sum.add(count));
        // One type of core says nothing of the rate on another, so no part may be estimated.
        self.readings.in_units(&sum.without_estimates())
    }

    /// The decimals of a metric's value in text and CSV.
    pub(super) fn decimals(&self, metric: &MetricValue) -> usize {
        let usual = if self.readings.plan()[metric.metric].scale.is_some() { 1 } else { 2 };
        decimals_to_show(metric.value.unwrap_or_default(), usual)
    }

    pub(super) fn place(&self, count: &Count) -> &Place {
        &self.readings.places()[count.place]
    }

    /// Whether lines say how many counters were summed.
    pub(super) fn shows_counters(&self) -> bool {
        self.readings.aggregation().is_topological()
    }
}
