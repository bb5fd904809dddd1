//! The three grammars, on small and large input.

use std::hint::black_box;

use criterion::Criterion;
use pmu_format::{Format, parse_selectors, parse_terms};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let long = (0..10_000).map(|n| format!("cpu/event={n:#x},inv/u")).collect::<Vec<_>>().join(",");
    criterion
        .bench_function("format", |b| b.iter(|| Format::parse(black_box("config:0-7,32-35"))))
        .bench_function("terms", |b| {
            b.iter(|| parse_terms(black_box("event=0xcd,umask=1,ldlat=3")))
        })
        .bench_function("selector/name", |b| b.iter(|| parse_selectors(black_box("cycles:u"))))
        .bench_function("selector/10000", |b| b.iter(|| parse_selectors(black_box(&long))))
        .final_summary();
}
