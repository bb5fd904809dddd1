//! Scanning a server with 184 PMUs from nothing.

use criterion::Criterion;
use pmu_sysfs::{Machine, Pmu, Snapshot};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = tempfile::tempdir()?;
    let snapshot: Snapshot = include_str!("../tests/machines/sapphirerapids.machine").parse()?;
    snapshot.expand(root.path())?;
    let machine = || Machine::at(root.path());
    // What encoding an event reads of each PMU that has it.
    let read = |pmu: &Pmu| pmu.type_id().and(pmu.cpus()).and(pmu.format_names()).map(drop);
    let all = || machine().pmus()?.iter().try_for_each(read);
    Criterion::default()
        .configure_from_args()
        .bench_function("scan/core", |b| b.iter(|| machine().core_pmus().map(Iterator::count)))
        .bench_function("scan/all", |b| b.iter(all))
        .final_summary();
    Ok(())
}
