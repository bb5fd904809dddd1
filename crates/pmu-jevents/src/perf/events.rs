//! The vendor's events in perf's listing.
//!
//! The listing lacks counter constraints and retire latencies. So an event that the built-in table
//! has is copied from there, and takes only its descriptions from perf.

use std::collections::BTreeSet;

use pmu_events::{Catalog, DEFAULT_CORE, Event, Model, PmuTable};

use super::listing::Listed;
use crate::entry::Cause;
use crate::event::parse_terms;
use crate::fields::scale_unit;
use crate::write::EventSpec;

/// An event that came from perf's tables, and not from a driver.
pub(super) struct VendorEvent<'a> {
    pub(super) name: String,
    /// The PMU, as a table names it.
    pub(super) pmu: &'a str,
    listed: &'a Listed,
    /// The same event in the built-in table, and its encoding.
    builtin: Option<(Event<'static>, String)>,
}

pub(super) fn tables_of(model: Option<Model<'static>>) -> Vec<PmuTable<'static>> {
    model.into_iter().flat_map(Model::tables).flatten().collect()
}

fn is_core(pmu: &str) -> bool {
    pmu == DEFAULT_CORE || pmu.starts_with("cpu_")
}

fn find(table: PmuTable<'static>, name: &str) -> Option<Event<'static>> {
    table.event(name).ok().flatten()
}

pub(super) fn read<'a>(
    listing: &'a [Listed],
    model: Option<Model<'static>>,
) -> Vec<VendorEvent<'a>> {
    let tables = tables_of(model);
    let devices: Vec<_> = Catalog::builtin().sys_tables().flatten().collect();
    let read_one = |listed: &'a Listed| {
        let topic = listed.text("Topic");
        let pmu = match listed.text("Unit") {
            _ if topic.is_empty() || topic.starts_with("legacy") => return None,
            "" | "software" | "tool" | "tracepoint" => return None,
            unit if unit == "cpu" || unit.starts_with("armv") => DEFAULT_CORE,
            unit => unit,
        };
        // Some names are listed as `pmu/name/`.
        let name = listed.text("EventName");
        let name = name.split('/').nth(1).unwrap_or(name).to_ascii_lowercase();
        // A table may name a device's PMU by a prefix, or without its instance.
        let exact = tables.iter().filter(|table| table.pmu() == pmu);
        let similar = tables.iter().filter(|table| !is_core(pmu) && !is_core(table.pmu()));
        let shared = tables.iter().filter(|table| table.pmu() == DEFAULT_CORE);
        let mut candidates = exact.chain(similar).chain(shared);
        match candidates.find_map(|&table| Some((table.pmu(), find(table, &name)?))) {
            Some((pmu, event)) => {
                let builtin = Some((event, event.encoding().to_string()));
                Some(VendorEvent { name, pmu, listed, builtin })
            }
            None if name.is_empty() => None,
            None if !is_core(pmu) && devices.iter().any(|&t| find(t, &name).is_some()) => None,
            None => Some(VendorEvent { name, pmu, listed, builtin: None }),
        }
    };
    listing.iter().filter_map(read_one).collect()
}

/// The built-in model that `events` belong to, if that is plainly not `own`. An old perf may give a
/// CPU the table of its predecessor.
pub(super) fn other_model(events: &[VendorEvent<'_>], own: Model<'static>) -> Option<&'static str> {
    let on_cores = events.iter().filter(|event| is_core(event.pmu));
    let names: BTreeSet<_> = on_cores.map(|event| event.name.as_str()).collect();
    let percent_known = |model| {
        let tables = tables_of(Some(model));
        let known = names.iter().filter(|name| tables.iter().any(|&t| find(t, name).is_some()));
        (100 * known.count()).checked_div(names.len()).unwrap_or(100)
    };
    if percent_known(own) >= 80 {
        return None;
    }
    let mut others = Catalog::builtin().models().flatten();
    others.find(|&model| model.arch() == own.arch() && percent_known(model) >= 95).map(Model::name)
}

impl VendorEvent<'_> {
    pub(super) fn spec(&self) -> Result<EventSpec<'_>, Cause> {
        let (brief, long) = self.listed.descriptions();
        let described =
            EventSpec { brief: brief.into(), long: long.into(), ..EventSpec::default() };
        if let Some((event, encoding)) = &self.builtin {
            return Ok(EventSpec {
                terms: parse_terms(encoding)?,
                scale: Some(event.scale()),
                unit: event.unit(),
                topic: event.topic(),
                compat: event.compat().unwrap_or_default(),
                per_pkg: event.per_pkg(),
                deprecated: event.deprecated(),
                counters: event.counters(),
                retire_latency: event.retire_latency(),
                ..described
            });
        }
        let terms = self.listed.text("Encoding").split('/').nth(1).ok_or("no Encoding")?;
        let (scale, unit) = scale_unit(self.listed.text("ScaleUnit"))?;
        Ok(EventSpec {
            terms: parse_terms(terms)?,
            scale,
            unit,
            topic: self.listed.text("Topic"),
            // Intel's and AMD's tables say so of every such event.
            per_pkg: self.pmu.starts_with("uncore_") || self.pmu.starts_with("amd_"),
            ..described
        })
    }
}
