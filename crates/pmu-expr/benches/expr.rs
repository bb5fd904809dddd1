//! Parsing, compiling a table, and evaluating.
#![allow(missing_docs)]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_expr::{Compiler, Literal, Scratch, StaticEnvironment, parse};

/// A tree of metrics in which each refers to its parent, as in a topdown table.
fn table(size: usize) -> StaticEnvironment {
    let mut table = StaticEnvironment::default();
    table.literals.insert(Literal::SmtOn, 1.0);
    table.metrics.insert("m0".into(), "CLOCKS.ANY / 2 if #smt_on else CLOCKS.THREAD".into());
    for n in 1..size {
        let parent = n / 4;
        let formula = format!(r"max(0, (EVENT.N{n} - 3 * cpu@EVENT.N{n}\,cmask\=1@) / m{parent})");
        table.metrics.insert(format!("m{n}"), formula);
    }
    table
}

fn benches(c: &mut Criterion) {
    for size in [400, 4000] {
        let mut table = table(size);
        let names: Vec<_> = (0..size).map(|n| format!("m{n}")).collect();
        c.bench_function(&format!("compile {size} metrics"), |b| {
            b.iter(|| {
                let mut compiler = Compiler::new();
                for name in &names {
                    black_box(compiler.compile(&mut table, name, 0).unwrap());
                }
            });
        });
    }
    let mut table = table(400);
    c.bench_function("parse", |b| b.iter(|| parse(black_box(&table.metrics["m399"]))));
    let program = Compiler::new().compile(&mut table, "m399", 0).unwrap();
    let (inputs, mut scratch) = (vec![7.0; program.inputs().len()], Scratch::new());
    c.bench_function("evaluate", |b| b.iter(|| program.evaluate(black_box(&inputs), &mut scratch)));
}

criterion_group!(group, benches);
criterion_main!(group);
