//! A scrape of 200 events on every CPU, beside the bare read that it is built on.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_counters::{Aggregation, Counters, Setup, Target};
use pmu_export::Exporter;
use pmu_plan::{Planner, Request};

fn scrape(criterion: &mut Criterion) {
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let events: Vec<_> = (0..200).map(|number| format!("faults/name=e{number}/")).collect();
    let mut request = Request::events(&events.join(","));
    request.batch_software = true;
    let plan = Planner::new(&machine, &catalogs).plan_events(&request).unwrap();
    let mut setup = Setup::new(Target::Cpus(None));
    setup.aggregation = Aggregation::Cpu;

    let mut exporter = Exporter::new(&machine, plan.clone(), setup.clone()).unwrap();
    if exporter.counts_nothing() {
        return eprintln!("skipped: this user may not count whole CPUs");
    }
    criterion.bench_function("scrape", |bencher| bencher.iter(|| exporter.scrape().len()));
    criterion.bench_function("end_window", |bencher| bencher.iter(|| exporter.end_window()));
    drop(exporter);

    let mut counters = Counters::open(&machine, Arc::new(plan), setup).unwrap();
    counters.enable();
    criterion.bench_function("read", |bencher| bencher.iter(|| counters.read().elapsed()));
}

criterion_group!(benches, scrape);
criterion_main!(benches);
