//! Every row of every mapfile selects its table in the built-in catalog.

use std::fs;
use std::path::Path;

use pmu_events::{Catalog, cpuid_matches};
use proptest::strategy::{Strategy, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::TestRunner;

/// CPU ids that `pattern` describes.
fn samples(arch: &str, pattern: &str, runner: &mut TestRunner) -> Vec<String> {
    let ids = match arch {
        "arm64" => format!("{}[0-3]{}[0-9a-f]", &pattern[..12], &pattern[13..17]),
        "x86" if pattern.matches('-').count() != 3 => format!("{pattern}-[0-9A-F]"),
        // The dots of s390's patterns stand for commas.
        _ => pattern.trim_matches(['^', '$']).replace('.', ",").replace("\\,", "\\."),
    };
    let ids = string_regex(&ids).unwrap();
    (0..20).map(|_| ids.new_tree(runner).unwrap().current()).collect()
}

#[test]
fn every_row_selects_its_table_unless_an_earlier_row_wins() {
    let mut runner = TestRunner::deterministic();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("pmu-events-json");
    for arch in ["arm64", "nds32", "powerpc", "riscv", "s390", "x86"] {
        let text = fs::read_to_string(root.join(arch).join("mapfile.csv")).unwrap();
        let rows: Vec<Vec<_>> = text.lines().skip(1).map(|row| row.split(',').collect()).collect();
        assert!(!rows.is_empty());
        for row in &rows {
            let mut selected = false;
            for id in samples(arch, row[0], &mut runner) {
                // For patterns this is a second regular expression engine.
                let first = rows.iter().find(|row| cpuid_matches(row[0], &id)).expect(&id);
                let model = Catalog::builtin().model_for(&id).unwrap().expect(&id);
                assert_eq!((model.arch(), model.name()), (arch, first[2]), "{id}");
                selected |= first == row;
            }
            assert!(selected, "{row:?} never wins");
        }
    }
}
