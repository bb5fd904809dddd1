//! What a row counts, written down so that it can be checked against a baseline.
//!
//! A name does not say enough: filters, `name=` terms and formulas can all change under it. A
//! definition leaves out what changes between boots, such as the ids of tracepoints and PMUs. It is
//! stored in baselines, so its spelling must stay the same in later releases.

use std::collections::{BTreeMap, BTreeSet};

use pmu_counters::Readings;
use pmu_expr::{InputKind, Scratch};
use pmu_plan::{Attr, Event, Metric, RowId, Source, Tool};
use pmu_sysfs::family;
use serde::{Deserialize, Serialize};

/// On how many sets of made-up counts a formula is evaluated for its fingerprint.
const PROBES: u64 = 1024;

/// The parts that define a row, by name. It is empty if they are not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Definition(BTreeMap<String, String>);

impl Definition {
    fn new<const N: usize>(parts: [(&str, String); N]) -> Self {
        let given = parts.into_iter().filter(|(_, text)| !text.is_empty());
        Self(given.map(|(part, text)| (part.to_owned(), text)).collect())
    }

    pub(crate) fn of_event(readings: &Readings, row: RowId) -> Self {
        let plan = readings.plan();
        let (first, name) = (plan.first_event(row), &plan[row].name);
        let encodings: BTreeSet<_> =
            plan[row].events.iter().map(|&id| encoding(&plan[id], name)).collect();
        let added_letters = readings.name(row).strip_prefix(name.as_str()).unwrap_or_default();
        let modifiers = first.attr().map(|attr| modifiers(attr, added_letters.contains('u')));
        Self::new([
            ("encoding", Vec::from_iter(encodings).join(" + ")),
            ("modifiers", modifiers.unwrap_or_default()),
            ("filter", first.filter.as_deref().unwrap_or_default().trim().to_owned()),
            ("cgroup", first.cgroup.as_deref().unwrap_or_default().to_owned()),
            (
                "function",
                if plan.calls().is_some() {
                    readings.places()[0].to_string()
                } else {
                    String::new()
                },
            ),
            ("cpus", first.cpus.as_ref().map(ToString::to_string).unwrap_or_default()),
        ])
    }

    pub(crate) fn of_metric(readings: &Readings, metric: &Metric) -> Self {
        let kinds = metric.formula.program.inputs().iter().map(|input| match input.kind {
            InputKind::Count => "count",
            InputKind::SourceCount => "source_count",
            InputKind::AggrNr => "aggr_nr",
        });
        let input = |(kind, rows): (&str, &Vec<RowId>)| {
            let parts = rows.iter().flat_map(|&row| Self::of_event(readings, row).0.into_values());
            format!("{kind}({})", Vec::from_iter(parts).join(" "))
        };
        let mut inputs: Vec<_> = kinds.zip(&metric.formula.inputs).map(input).collect();
        let formula = fingerprint(metric, &inputs);
        inputs.sort_unstable();
        Self::new([("formula", formula), ("inputs", inputs.join(", "))])
    }

    /// For what `compare` measures without a counter.
    pub(crate) fn of_tool(name: &str) -> Self {
        Self::new([("encoding", name.to_owned())])
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn filter(&self) -> Option<&str> {
        self.0.get("filter").map(String::as_str)
    }

    /// Whether it has a filter or a formula, which a row's name never shows.
    pub(crate) fn has_more_than_its_name(&self) -> bool {
        self.filter().is_some() || self.0.contains_key("formula")
    }

    /// How this differs from `stored`, if both are known and they do.
    pub(crate) fn difference(&self, stored: &Self) -> Option<String> {
        if self.is_unknown() || stored.is_unknown() {
            return None;
        }
        // Other inputs also give another fingerprint, so they come before the formula.
        let mut parts: Vec<_> = self.0.keys().chain(stored.0.keys()).collect();
        parts.sort_by_key(|part| *part == "formula");
        let part = parts.into_iter().find(|&part| self.0.get(part) != stored.0.get(part))?;
        let [now, then] = [self, stored]
            .map(|side| side.0.get(part).map_or("none".to_owned(), |text| format!("'{text}'")));
        Some(match part.as_str() {
            "formula" => "the baseline has another formula".to_owned(),
            _ => format!("the baseline has {part} {then}, and this run has {now}"),
        })
    }
}

fn encoding(event: &Event, name: &str) -> String {
    let attr = match (&event.tracepoint, event.source) {
        (Some(tracepoint), _) => return tracepoint.clone(),
        (_, Source::Kernel(attr)) => attr,
        (_, Source::Tool(Tool::Duration)) => return "duration_time".to_owned(),
        (_, Source::Tool(Tool::UserTime)) => return "user_time".to_owned(),
        (_, Source::Tool(Tool::SystemTime)) => return "system_time".to_owned(),
        _ => return name.to_owned(),
    };
    let mut words = attr.config.words();
    let mut terms = Vec::new();
    if attr.is_generic() {
        // On a hybrid CPU the upper half is the PMU's id.
        words[0] &= u64::from(u32::MAX);
        terms.push(if attr.kind == Attr::CACHE { "cache" } else { "hardware" }.to_owned());
    }
    terms.push(format!("config={:#x}", words[0]));
    let others = words.iter().enumerate().skip(1).filter(|(_, word)| **word != 0);
    terms.extend(others.map(|(index, word)| format!("config{index}={word:#x}")));
    let access = [(attr.access.read, "r"), (attr.access.write, "w"), (attr.access.execute, "x")];
    terms.extend(access.iter().filter(|(is_set, _)| *is_set).map(|(_, term)| (*term).to_owned()));
    format!("{}/{}/", family(&event.pmu.name), terms.join(","))
}

/// What is left out of the count. `is_user_only` says that the kernel refused its own mode.
fn modifiers(attr: &Attr, is_user_only: bool) -> String {
    if attr.is_clock() {
        return String::new();
    }
    let mut attr = *attr;
    attr.exclude.kernel |= is_user_only;
    attr.exclude.hv |= is_user_only;
    Vec::from_iter(attr.flags().filter(|flag| flag.starts_with("exclude_"))).join(",")
}

/// A hash of the formula's results on made-up counts. Unlike its text, this follows the metrics that
/// it refers to, and does not depend on how it is spelled.
fn fingerprint(metric: &Metric, inputs: &[String]) -> String {
    let seeds: Vec<_> = inputs.iter().map(|input| fnv(FNV_START, input.as_bytes())).collect();
    let (mut hash, mut scratch) = (FNV_START, Scratch::new());
    for probe in 0..PROBES {
        let counts: Vec<_> = seeds.iter().map(|&seed| made_up_count(seed, probe)).collect();
        let result = metric.formula.program.evaluate(&counts, &mut scratch);
        let value = result.map_or(f64::NAN, |result| result * metric.scale.unwrap_or(1.0));
        hash = fnv(hash, format!("{:.6e}", value + 0.0).as_bytes());
    }
    format!("{hash:016x}")
}

/// From 0 to 2^40, with every order of magnitude equally likely, to reach each branch of a formula.
fn made_up_count(seed: u64, probe: u64) -> f64 {
    let bits = fnv(seed, &probe.to_le_bytes());
    ((bits >> 24) >> (bits % 41)) as f64
}

const FNV_START: u64 = 0xcbf2_9ce4_8422_2325;

/// FNV-1a. The standard library's hash may change between releases.
fn fnv(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
