//! Which readings become series, and what each is called.
//!
//! The choice is made once, from the first run, so that every sample of every command has the same
//! rows.

use std::collections::{HashMap, HashSet};

use pmu_counters::{Count, Missing, Readings, Usage};
use pmu_plan::{Metric, Placement, Source, Visibility};

use crate::definition::Definition;
use crate::totals::Totals;
use crate::{Better, Series};

/// Parts of the names of metrics that are yields, and of those that are costs.
const YIELDS: &[&str] = &["insn_per_cycle", "ipc", "retiring", "gflops", "flops"];
const COSTS: &[&str] = &[
    "miss",
    "misses",
    "mpki",
    "bound",
    "bad",
    "mispredicts",
    "clears",
    "stalled",
    "idle",
    "latency",
    "cpi",
    "energy",
];

/// What a process may still touch, in bytes, between looking at its own size and the end of its `exec`.
const EXEC_MEMORY: u64 = 512 << 10;

#[derive(Clone, Copy, Debug)]
enum Origin {
    Elapsed,
    User,
    System,
    PeakMemory,
    /// A position in the readings' counts.
    Count(usize),
    /// A position in the readings' metrics.
    Metric(usize),
}

/// Where each series gets its values.
#[derive(Debug)]
pub(crate) struct Measures(Vec<Origin>);

/// Which way a metric should go. A name that does not tell is not guessed at.
fn direction(name: &str) -> Option<Better> {
    let padded = format!("_{}_", name.to_lowercase());
    let has = |parts: &[&str]| parts.iter().any(|part| padded.contains(&format!("_{part}_")));
    // In a name such as `instructions_per_miss`, the cost is what is divided by.
    let is_quotient = padded.contains("_per_") && !has(&["per_cycle", "per_instruction"]);
    match (has(YIELDS), has(COSTS)) {
        _ if is_quotient || has(&["info"]) && !has(&["ipc"]) => None,
        (true, false) => Some(Better::Higher),
        (false, true) => Some(Better::Lower),
        _ => None,
    }
}

fn metric_series(readings: &Readings, metric: &Metric) -> Series {
    let own = metric.core_type.as_ref().map(|core| format!("{} ({})", metric.name, core.name));
    Series {
        asked_as: own.is_some().then(|| metric.name.clone()),
        name: own.unwrap_or_else(|| metric.name.clone()),
        unit: metric.explicit_unit(),
        definition: Definition::of_metric(readings, metric),
        better: direction(&metric.name),
        ..Series::default()
    }
}

impl Measures {
    /// Chooses by the first readings. With `only_supported`, nobody asked for the events by name.
    pub(crate) fn new(readings: &Readings, only_supported: bool) -> (Self, Vec<Series>) {
        let cost = |name, unit| Series {
            definition: Definition::of_tool(name),
            ..Series::new(name, unit, Vec::new())
        };
        let mut all = vec![
            (Origin::Elapsed, cost("duration_time", "ns")),
            (Origin::User, cost("user_time", "ns")),
            (Origin::System, cost("system_time", "ns")),
            (Origin::PeakMemory, cost("peak_memory", "bytes")),
        ];
        let plan = readings.plan();
        if plan.calls().is_some() {
            all.clear();
        }
        let inputs: HashSet<_> =
            plan.metrics().iter().flat_map(|metric| metric.formula.inputs.concat()).collect();
        for (position, count) in readings.counts().iter().enumerate() {
            let (row, event) = (&plan[count.row], plan.first_event(count.row));
            let is_optional = only_supported || row.visibility == Visibility::IfSupported;
            let is_left_out = row.visibility == Visibility::Hidden
                || matches!(event.source, Source::Constant(_))
                || is_optional && count.value.is_err_and(Missing::is_unsupported);
            if is_left_out {
                continue;
            }
            let (name, definition) =
                (readings.name(count.row), Definition::of_event(readings, count.row));
            let asked_as = (*name != *row.spec).then(|| row.spec.to_string());
            // A metric may ask under another name for an event that already has a row.
            let twin = all.iter_mut().find(|(_, known)| known.definition == definition);
            match twin.filter(|_| inputs.contains(&count.row)) {
                Some((_, twin)) => {
                    let names = asked_as.into_iter().chain([name.to_owned()]);
                    twin.aliases.extend(names.filter(|alias| *alias != twin.name));
                }
                None => {
                    let series = Series { asked_as, definition, ..cost(name, &event.unit) };
                    all.push((Origin::Count(position), series));
                }
            }
        }
        for (position, value) in readings.metrics().iter().enumerate() {
            let metric = &plan[value.metric];
            let series = metric_series(readings, metric);
            // Rates that nobody asked for would only repeat the counts, and widen every interval.
            if metric.placement == Placement::Beside
                || series.better.is_some() && !value.value.is_err_and(Missing::is_unsupported)
            {
                all.push((Origin::Metric(position), series));
            }
        }
        let mut seen = HashSet::new();
        all.retain(|(_, series)| seen.insert((series.name.clone(), series.definition.clone())));
        tell_apart(all.iter_mut().map(|(_, series)| series));
        let (origins, series) = all.into_iter().unzip();
        (Self(origins), series)
    }

    /// Adds one sample to each series.
    pub(crate) fn take(
        &self,
        readings: &Readings,
        usage: Usage,
        totals: &Totals,
        all: &mut [Series],
    ) {
        for (origin, series) in self.0.iter().zip(all) {
            let (value, running) = match *origin {
                Origin::Elapsed => (Ok(readings.elapsed().as_nanos() as f64), 100.0),
                Origin::User => (Ok(usage.user.as_nanos() as f64), 100.0),
                Origin::System => (Ok(usage.system.as_nanos() as f64), 100.0),
                Origin::PeakMemory if usage.peak_memory <= usage.inherited_memory + EXEC_MEMORY => {
                    series.missing.get_or_insert_with(|| format!(
        "it is under {} MiB, too little to tell from what a process has before its exec",
        (usage.inherited_memory + EXEC_MEMORY).div_ceil(1 << 20)));
                    continue;
                }
                Origin::PeakMemory => (Ok(usage.peak_memory as f64), 100.0),
                Origin::Count(position) => count(readings, &readings.counts()[position]),
                Origin::Metric(position) => {
                    let metric = &readings.metrics()[position];
                    series.of_totals = totals.metric(position);
                    (metric.value, readings.metric_percent_running(metric))
                }
            };
            match value {
                Ok(value) if running < 100.0 => {
                    series.values.push(value);
                    series.least_running = Some(series.least_running.unwrap_or(100.0).min(running));
                }
                Ok(value) => series.values.push(value),
                Err(why) => drop(series.missing.get_or_insert_with(|| why.to_string())),
            }
        }
    }
}

/// Renames each series that has the name of an earlier one. A limit on that name covers them all.
fn tell_apart<'a>(all: impl Iterator<Item = &'a mut Series>) {
    let mut uses = HashMap::new();
    for series in all {
        let number = uses.entry(series.name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *number > 1 {
            let filter = series.definition.filter().map(|filter| format!(" ({filter})"));
            let name = format!("{} #{number}{}", series.name, filter.unwrap_or_default());
            series.aliases.push(std::mem::replace(&mut series.name, name));
        }
    }
}

fn count(readings: &Readings, count: &Count) -> (Result<f64, Missing>, f64) {
    match readings.in_units(count) {
        // Nothing happened on that type of core in this run, which the mean must know.
        Err(Missing::OtherCoreType) => (Ok(0.0), 100.0),
        value => (value, count.percent_running()),
    }
}

#[test]
fn only_names_that_tell_have_a_direction() {
    let names = ["insn_per_cycle", "tma_info_thread_ipc", "l1d_mpki", "tma_backend_bound"];
    let (higher, lower) = (Some(Better::Higher), Some(Better::Lower));
    assert_eq!(names.map(direction), [higher, higher, lower, lower]);
    let unclear = ["CPUs_utilized", "instructions_per_miss", "tma_info_bad_spec_ipmispredict"];
    assert_eq!(unclear.map(direction), [None; 3]);
}
