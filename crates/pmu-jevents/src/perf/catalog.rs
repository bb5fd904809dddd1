//! From perf's listing to the bytes of a catalog.
//!
//! The catalog has one model, named as the built-in one of this CPU, and one row that matches this
//! CPU alone. It has no mapfile version, so its age is judged by perf's release.

use std::collections::BTreeSet;

use pmu_events::{Catalog, Model};

use super::listing::Listed;
use super::{events, hybrid, metrics};
use crate::entry::Cause;
use crate::fields::number;
use crate::pattern::{self, Pattern};
use crate::write::{CatalogSpec, RowSpec, Tables};
use crate::{Compiled, Error, Problem, mapfile};
use pmu_events::layout::IdRule;

pub(super) fn compile(listing: &[Listed], source: &str, cpuid: &str) -> Result<Compiled, Error> {
    let refusal = |cause: &str| Error::program(source, cause);
    let builtin = Catalog::builtin().model_for(cpuid).ok().flatten();
    let events = events::read(listing, builtin);
    let mut metrics = metrics::read(listing);
    if events.is_empty() && !metrics::has_vendors(&metrics) {
        return Err(refusal(&format!("it has no tables for this CPU, {cpuid}")));
    }
    if let Some(other) = builtin.and_then(|own| events::other_model(&events, own)) {
        return Err(refusal(&format!("it takes this CPU, {cpuid}, for {other}")));
    }
    let is_hybrid = events::tables_of(builtin).iter().any(|table| table.pmu() == "cpu_core");
    let unplaced =
        |&(pmu, name): &(&str, &str)| name.starts_with("tma_") && !pmu.starts_with("cpu_");
    if is_hybrid && metrics.keys().any(unplaced) {
        return Err(refusal("it does not say which core type each metric is for"));
    }
    hybrid::restore(&mut metrics, builtin);
    let mut skipped = Vec::new();
    let mut skip = |name: &str, cause| {
        let entry = Some(name.to_owned());
        skipped.push(Problem { file: "perf list".to_owned(), line: None, entry, cause });
    };
    let mut own = Tables::default();
    let mut common = Tables::default();
    for event in &events {
        match event.spec() {
            Ok(spec) => {
                own.of(event.pmu).events.entry(event.name.clone()).or_insert(spec);
            }
            Err(cause) => skip(&event.name, cause),
        }
    }
    for (&(pmu, name), metric) in &metrics {
        let tables = if metric.is_common() { &mut common } else { &mut own };
        match metric.spec(pmu, name) {
            Ok(spec) => drop(tables.of(pmu).metrics.insert(name.to_owned(), spec)),
            Err(cause) => skip(name, cause),
        }
    }
    if own.0.is_empty() {
        let first = skipped.first().map(|problem| format!("; {problem}")).unwrap_or_default();
        return Err(refusal(&format!("it lists no usable event or metric{first}")));
    }

    let guessed = || mapfile::architecture(&format!("{cpuid},v0,cpu,core"));
    let arch = builtin.map(Model::arch).or_else(guessed).unwrap_or("unknown");
    let catalog = CatalogSpec {
        source,
        rows: vec![row(arch, cpuid).map_err(|cause| refusal(&cause))?],
        models: vec![own.into_model(arch, builtin.map_or(cpuid, Model::name))],
        common: Some(common.into_model("common", "common")),
        ..CatalogSpec::default()
    };
    let bytes = catalog.to_bytes().map_err(|cause| Error::program(source, cause))?;
    Ok(Compiled { bytes, skipped, unknown_keys: BTreeSet::new() })
}

/// A row that leads from `cpuid` to the first model.
fn row(arch: &str, cpuid: &str) -> Result<RowSpec, Cause> {
    let model = Some(0);
    if arch == "arm64" {
        let midr = number("MIDR", cpuid)?;
        return Ok(RowSpec { rule: IdRule::Midr, midr, pattern: Pattern::default(), model });
    }
    let literal: String = cpuid.bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
    Ok(RowSpec { rule: IdRule::Whole, midr: 0, pattern: pattern::compile(&literal)?, model })
}
