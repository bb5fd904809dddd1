//! Printing one interval of 200 rows in each layout.
#![allow(missing_docs)]

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_counters::Meter;
use pmu_report::{Layout, Printer, Style, Subject};

fn benches(c: &mut Criterion) {
    let mut meter = Meter::events(&["task-clock,page-faults"; 100].join(",")).unwrap();
    let readings = meter.measure(|| vec![1u8; 1 << 20]).unwrap().1.readings();
    for (name, layout) in
        [("text", Layout::Text), ("CSV", Layout::Csv(",".into())), ("JSON", Layout::Json)]
    {
        let mut printer = Printer::new(Style::new(layout), Subject::Machine);
        c.bench_function(name, |b| {
            b.iter(|| printer.interval(Duration::from_secs(1), &readings).len())
        });
    }
}

criterion_group!(group, benches);
criterion_main!(group);
