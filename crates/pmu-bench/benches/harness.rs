//! The harness's own work, measured by criterion in instructions, or in CPU time without a PMU.
#![allow(missing_docs)]

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_bench::{Event, Format, Options, Suite};

fn benches(c: &mut Criterion<Event>) {
    let mut options = Options::default();
    options.time = Duration::ZERO;
    let mut suite = Suite::new();
    for index in 0..20 {
        suite.add(format!("nothing/{index}"), 1, || ());
    }
    c.bench_function("run 20 functions", |b| b.iter(|| suite.run(&options).unwrap()));
    let table = suite.run(&options).unwrap();
    c.bench_function("render 20 rows", |b| b.iter(|| table.render(Format::Text)));
}

fn counting() -> Criterion<Event> {
    let event = Event::new("instructions:u").or_else(|_| Event::new("task-clock")).unwrap();
    Criterion::default().with_measurement(event)
}

criterion_group!(name = group; config = counting(); targets = benches);
criterion_main!(group);
