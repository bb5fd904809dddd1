//! Scanning a server with 184 PMUs from nothing.

use criterion::Criterion;
use pmu_sysfs::{Machine, Pmu, Snapshot};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = tempfile::tempdir()?;
    let snapshot: Snapshot = include_str!("../tests/machines/sapphirerapids.machine").parse()?;
    snapshot.expand(root.path())?;
    let machine = || Machine::at(root.path());
    let faults = |pmus: &[Pmu]| pmus.iter().flat_map(Pmu::validate).count();
    Criterion::default()
        .configure_from_args()
        .bench_function("scan/core", |b| b.iter(|| machine().core_pmus().map(Iterator::count)))
        .bench_function("scan/every file", |b| b.iter(|| machine().pmus().map(faults)))
        .final_summary();
    Ok(())
}
