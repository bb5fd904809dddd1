//! The steps from a CPU id to an event's terms.
#![expect(missing_docs, reason = "criterion's macros")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_events::{Catalog, DEFAULT_CORE};

fn lookup(c: &mut Criterion) {
    let catalog = Catalog::builtin();
    for cpuid in ["GenuineIntel-6-8F-8", "AuthenticAMD-26-50-1", "0x00000000410fd490"] {
        c.bench_function(&format!("model_for/{cpuid}"), |b| {
            b.iter(|| catalog.model_for(black_box(cpuid)).unwrap().unwrap())
        });
    }
    let model = catalog.model_named("sapphirerapids").unwrap().unwrap();
    let core = model.table(DEFAULT_CORE).unwrap().unwrap();
    let names: Vec<_> = core.events().map(|event| event.unwrap().name().to_uppercase()).collect();
    let mut names = names.iter().cycle();
    c.bench_function("event_and_terms", |b| {
        b.iter(|| {
            let event = core.event(names.next().unwrap()).unwrap().unwrap();
            event.terms().map(|(name, value)| name.len() as u64 ^ value).max()
        })
    });
    c.bench_function("all_events_of_a_model", |b| {
        b.iter(|| model.tables().flat_map(|table| table.unwrap().events()).map(black_box).count())
    });
}

criterion_group!(benches, lookup);
criterion_main!(benches);
