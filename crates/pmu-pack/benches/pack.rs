//! Packing random metrics on a PMU with eight counters, four of them open to every event.
#![allow(missing_docs)]

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_pack::{Capacity, Counter, Demand, live_shares, pack};

fn benches(c: &mut Criterion) {
    let capacity = Capacity { general: 8, fixed: 0 };
    for (events, sets) in [(60, 30), (300, 400), (3000, 4000)] {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut demand = || Demand::from(Counter::General(if rng.bool() { 0x0f } else { 0xff }));
        let demands: Vec<_> = (0..events).map(|_| demand()).collect();
        let mut set = || (0..rng.usize(1..6)).map(|_| rng.usize(..events)).collect();
        let together: Vec<Vec<_>> = (0..sets).map(|_| set()).collect();
        c.bench_function(&format!("pack {events} events, {sets} sets"), |b| {
            b.iter(|| pack(capacity, &demands, &together));
        });
        let groups = pack(capacity, &demands, &together).groups;
        c.bench_function(&format!("live shares of {events} events"), |b| {
            b.iter(|| live_shares(capacity, &demands, &groups));
        });
    }
}

criterion_group!(group, benches);
criterion_main!(group);
