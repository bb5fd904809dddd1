//! `pmu-cli catalog`.

mod common;

use common::{Ran, shell};

/// Runs `script` beside `arch`, the tables of a CPU that no release knows, and as that CPU.
fn with_tree(script: &str) -> Ran {
    shell(&format!(
        r#"mkdir -p arch/x86/future
        echo 'GenuineIntel-77-1,v1,future,core' > arch/x86/mapfile.csv
        echo '[{{"EventName": "NEW.EVENT", "EventCode": "0x12", "BriefDescription": "Novel"}}]' > arch/x86/future/cache.json
        export XDG_DATA_HOME=$PWD/data PERF_CPUID=GenuineIntel-77-1-0
        {script}"#
    ))
}

#[track_caller]
fn check(script: &str, status: i32, stdout: &[&str], stderr: &str) {
    let ran = with_tree(script);
    assert_eq!(ran.status, status, "{}{}", ran.stdout, ran.stderr);
    stdout.iter().for_each(|part| assert!(ran.stdout.contains(part), "{part}: {}", ran.stdout));
    assert!(
        ran.stderr.contains(stderr) && ran.stderr.is_empty() == stderr.is_empty(),
        "{}",
        ran.stderr
    );
}

#[test]
fn an_import_is_used_until_it_is_removed() {
    let imported = [
        "Imported 1 events",
        "data/pmu-cli/catalog (0 skipped)",
        "This CPU: x86/future, with 1 events",
        "[Novel. Unit: cpu]",
    ];
    check(
        "pmu-cli catalog import arch && pmu-cli catalog info && pmu-cli list --cpu future",
        0,
        &imported,
        "",
    );
    let removed = [
        "Removed",
        "There is no catalog",
        "Imported catalog: none",
        "no table matches GenuineIntel-77-1-0",
    ];
    check(
        "pmu-cli catalog import arch && pmu-cli catalog remove && pmu-cli catalog remove && pmu-cli catalog info",
        0,
        &removed,
        "",
    );
}

#[test]
fn an_archive_on_stdin_goes_to_the_named_file() {
    check(
        "tar cz arch | pmu-cli catalog import - --output own && test ! -e data && PMU_CATALOG=own pmu-cli catalog info",
        0,
        &["set PMU_CATALOG", "Imported catalog: own", "Source:   standard input"],
        "",
    );
}

#[test]
fn what_is_not_understood_is_reported() {
    let import = |entry: &str| {
        format!("echo '[{entry}]' > arch/x86/future/more.json; pmu-cli catalog import arch")
    };
    let bad = import(r#"{"EventName": "BAD", "EventCode": "0xZZ"}"#);
    check(&bad, 0, &["(1 skipped)"], "skipped x86/future/more.json:1: BAD");
    let novel = import(r#"{"EventName": "ODD", "EventCode": "1", "Flavour": "3"}"#);
    check(&novel, 0, &["(0 skipped)"], "unknown key \"Flavour\"");
}

#[test]
fn a_broken_source_leaves_the_old_catalog() {
    check(
        "pmu-cli catalog import arch; echo '[{' > arch/x86/future/cache.json
         pmu-cli catalog import arch; echo status $?; pmu-cli catalog info",
        0,
        &["status 125", "x86/future, with 1 events"],
        "x86/future/cache.json",
    );
}

#[test]
fn a_damaged_catalog_is_named_and_can_be_replaced_or_removed() {
    let damage = "pmu-cli catalog import arch; truncate -s -9 data/pmu-cli/catalog";
    check(
        &format!("{damage}; pmu-cli catalog info"),
        125,
        &[],
        "pmu-cli/catalog: the catalog is damaged",
    );
    check(
        &format!("{damage}; pmu-cli catalog import arch && pmu-cli catalog info"),
        0,
        &["x86/future"],
        "",
    );
    check(&format!("{damage}; pmu-cli catalog remove"), 0, &["Removed"], "");
}

#[test]
fn other_files_are_not_lost() {
    check(
        "echo thesis > mine; PMU_CATALOG=mine pmu-cli catalog remove; cat mine",
        0,
        &["thesis"],
        "not removed",
    );
    check(
        "tar cf a.tar arch; pmu-cli catalog import a.tar -o ./a.tar; tar tf a.tar",
        0,
        &["mapfile.csv"],
        "its own source",
    );
}
