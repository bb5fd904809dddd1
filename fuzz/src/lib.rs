//! What several fuzz targets share.

use std::hint::black_box;
use std::io::Write;
use std::path::Path;

use pmu_events::{Catalog, CatalogError, Catalogs, Model, PmuTable};
use pmu_plan::{Planner, Request};
use pmu_sysfs::{Machine, Snapshot};

thread_local! {
    /// A server with uncore PMUs and a hybrid CPU. Their files stay in `target/`, because a fuzzer
    /// runs no destructor.
    pub static MACHINES: [Machine; 2] = ["sapphirerapids", "alderlake"].map(expand);
    /// The server, under the CPU id that the sample catalog has tables for.
    pub static ACME: Machine = expand("sapphirerapids").with_cpuid("Acme-1-7-0");
}

fn expand(name: &str) -> Machine {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let snapshot = here.join(format!("../crates/pmu-sysfs/tests/machines/{name}.machine"));
    let snapshot: Snapshot = std::fs::read_to_string(snapshot).unwrap().parse().unwrap();
    snapshot.expand(&tempfile::tempdir_in(here.join("target")).unwrap().keep()).unwrap()
}

/// Plans a request, and spells the error if there is one.
pub fn plan(planner: &Planner<'_>, request: &Request) {
    black_box(planner.plan(request).map_err(|error| error.to_string())).ok();
}

/// Opens `bytes` as a catalog file.
pub fn open(bytes: &[u8]) -> Result<Catalogs, CatalogError> {
    let mut file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    file.write_all(bytes).unwrap();
    Catalogs::with_file(file.path())
}

/// Reads and looks up all that a catalog holds, and returns the errors.
pub fn read_all(catalog: Catalog<'_>) -> Vec<CatalogError> {
    let mut results = vec![catalog.info().map(drop), catalog.verify()];
    for id in ["Acme-1-7-0", "GenuineIntel-6-8F-8", "0x00000000412fd000", "0x004e0100", ""] {
        results.push(catalog.model_for(id).map(drop));
    }
    results.push(catalog.model_named("acme").map(drop));
    results.push(catalog.group_description("flops").map(drop));
    results.extend(catalog.models().chain(catalog.common().transpose()).map(|m| read_model(m?)));
    results.extend(catalog.sys_tables().map(|table| read_table(table?)));
    for bundle in catalog.bundles() {
        results.push(bundle.and_then(|bundle| {
            bundle.metrics().try_for_each(|metric| metric.map(|metric| _ = metric.applies_to(None)))
        }));
    }
    results.into_iter().filter_map(Result::err).collect()
}

fn read_model(model: Model<'_>) -> Result<(), CatalogError> {
    model.table("default_core")?;
    model.tables().try_for_each(|table| read_table(table?))
}

fn read_table(table: PmuTable<'_>) -> Result<(), CatalogError> {
    for event in table.events() {
        let event = event?;
        black_box((event.encoding().to_string(), event.terms().count(), event.counters()));
        black_box((event.retire_latency(), event.brief()?, event.long()?));
        black_box((table.event(event.name())?, table.general_counters()));
    }
    for metric in table.metrics().chain(table.metrics_called("Flops")?.into_iter().map(Ok)) {
        let metric = metric?;
        black_box((metric.constraint(), metric.aggregation(), metric.brief()?, metric.long()?));
        black_box(table.metric(metric.name())?);
    }
    Ok(())
}
