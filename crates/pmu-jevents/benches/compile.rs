//! Compiling made-up trees of two sizes.
#![expect(missing_docs, reason = "criterion's macros")]

use criterion::{Criterion, criterion_group, criterion_main};
use pmu_jevents::{Mode, Tree, compile};

fn tree(entries: usize) -> Tree {
    let entry = |n| {
        format!(
            r#"{{"EventName": "EVENT.N{n}", "EventCode": "{n:#x}", "UMask": "0x1", "Counter": "0,1",
                "BriefDescription": "Counts the things of kind {n}."}}"#
        )
    };
    let json = format!("[{}]", (0..entries).map(entry).collect::<Vec<_>>().join(","));
    let mapfile = "Acme-1-(2|3),v1,acme,core".to_owned();
    Tree::from_files("bench", [("x86/acme/other.json", json), ("x86/mapfile.csv", mapfile)])
}

fn compile_trees(c: &mut Criterion) {
    for entries in [1_000, 10_000] {
        let tree = tree(entries);
        c.bench_function(&format!("compile/{entries}"), |b| {
            b.iter(|| compile(&tree, Mode::Lenient, &mut |_| {}).unwrap())
        });
    }
}

criterion_group!(benches, compile_trees);
criterion_main!(benches);
