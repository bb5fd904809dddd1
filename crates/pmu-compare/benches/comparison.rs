//! The statistics, the page and the baseline of two commands with 12 rows of 1,000 samples.
#![expect(missing_docs, reason = "criterion's macro makes a public function")]

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_compare::{Comparison, Host, Record, Samples, Series};

fn comparison(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut samples = |command| {
        let series = (0..12).map(|row| {
            Series::new(&format!("row{row}"), "", (0..1000).map(|_| 100.0 + random.f64()).collect())
        });
        Samples::new(command, series.collect())
    };
    let record = Record::new(Host::default(), vec![samples("a"), samples("b")]);
    let (results, json) = (Comparison::new(&record, None).unwrap(), record.to_json().unwrap());
    criterion.bench_function("compare", |b| b.iter(|| Comparison::new(&record, None)));
    criterion.bench_function("page", |b| b.iter(|| results.to_html()));
    criterion.bench_function("read baseline", |b| b.iter(|| Record::from_json(&json)));
}

criterion_group!(benches, comparison);
criterion_main!(benches);
