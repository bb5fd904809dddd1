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

#[test]
fn a_source_without_a_usable_row_leaves_the_old_catalog() {
    for spoil in [
        "printf 'Heading\\nGenuineIntel-77-1;v1;future;core\\n' > arch/x86/mapfile.csv",
        ": > arch/x86/mapfile.csv",
        "echo 'GenuineIntel-77-1,v1,gone,core' > arch/x86/mapfile.csv",
        r#"echo '[{"EventName": "BAD", "EventCode": "0xZZ"}]' > arch/x86/future/cache.json"#,
    ] {
        check(
            &format!(
                "pmu-cli catalog import arch; {spoil}
                 pmu-cli catalog import arch; echo status $?; pmu-cli catalog info"
            ),
            0,
            &["status 125", "x86/future, with 1 events"],
            "no mapfile row leads to a usable event",
        );
    }
}

#[test]
fn a_source_that_loses_this_cpu_to_a_bad_row_leaves_the_old_catalog() {
    check(
        r"pmu-cli catalog import arch
          printf 'GenuineIntel-77-2,v1,future,core\nGenuineIntel-77-(1,v1,future,core' > arch/x86/mapfile.csv
          pmu-cli catalog import arch; echo status $?; pmu-cli catalog info",
        0,
        &["status 125", "x86/future, with 1 events"],
        "no table for this CPU (x86/mapfile.csv:2",
    );
}

#[test]
fn an_older_source_replaces_a_newer_catalog_only_after_its_removal() {
    let newer = "cp -r arch newer; sed -i s/v1/v2/ newer/x86/mapfile.csv
        pmu-cli catalog import newer > /dev/null";
    let import = "pmu-cli catalog import arch; echo status $?; pmu-cli catalog info";
    check(&format!("{newer}; {import}"), 0, &["status 125", "Source:   newer"], "are older than");
    let replaced = ["status 0", "Source:   arch"];
    check(&format!("{newer}; pmu-cli catalog remove; {import}"), 0, &replaced, "");
}

#[test]
fn one_architectures_folder_imports_under_any_name() {
    for import in [
        "pmu-cli catalog import perf",
        "tar c perf | pmu-cli catalog import -",
        "tar c -C perf . | pmu-cli catalog import -",
    ] {
        let script = format!("mv arch/x86 perf; {import} && pmu-cli catalog info");
        check(&script, 0, &["This CPU: x86/future, with 1 events"], "");
    }
}

#[test]
fn a_sources_names_put_no_escapes_on_the_terminal() {
    let ran = with_tree(
        r#"name=$'a\e[2J'; mv arch/x86/future "arch/x86/$name"
        echo "GenuineIntel-77-1,v1,$name,core" > arch/x86/mapfile.csv
        twice='{"EventName": "X\u001b", "Unit": "u\u001b"}'
        echo "[$twice, $twice]" > "arch/x86/$name/more.json"
        pmu-cli catalog import arch; pmu-cli catalog info; pmu-cli list --cpu zzzzzzzz
        ln -s gone "arch/x86/$name/link.json"; pmu-cli catalog import arch"#,
    );
    let said = ran.stdout + &ran.stderr;
    assert!(said.contains("link.json") && said.contains("(1 skipped)"), "{said}");
    assert!(!said.contains('\x1b'), "{said:?}");
}

/// Runs `script` on the snapshot `machine`, after importing `entries` as the table of `row`. The
/// shell function `before` runs pmu-cli without the import.
#[track_caller]
fn after_import(machine: &str, row: &str, entries: &str, script: &str) -> String {
    let path =
        format!("{}/../pmu-sysfs/tests/machines/{machine}.machine", env!("CARGO_MANIFEST_DIR"));
    let snapshot: pmu_sysfs::Snapshot = std::fs::read_to_string(path).unwrap().parse().unwrap();
    let root = tempfile::tempdir().unwrap();
    snapshot.expand(root.path()).unwrap();
    let (sysfs, cpuid) = (root.path().display(), snapshot.cpuid());
    let folder = row.split(',').nth(2).unwrap();
    let ran = shell(&format!(
        r#"set -e; export SYSFS_PATH={sysfs} PERF_CPUID={cpuid} XDG_DATA_HOME=$PWD/data
        before() {{ XDG_DATA_HOME=/nonexistent pmu-cli "$@"; }}
        same() {{ before "$@" > before; pmu-cli "$@" > after; diff before after >&2; }}
        mkdir -p x86/{folder}; echo '{row}' > x86/mapfile.csv
        echo '[{entries}]' > x86/{folder}/table.json
        pmu-cli catalog import x86
        {script}"#
    ));
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "{}", ran.stdout);
    ran.stdout
}

#[test]
fn zen_4_does_not_get_zen_3s_table() {
    let said = after_import(
        "zen4",
        "AuthenticAMD-25-[[:xdigit:]]+,v1,amdzen3,core",
        r#"{"EventName": "fp_ret_sse_avx_ops.all", "EventCode": "3", "UMask": "0xff"},
           {"MetricName": "of_zen3", "MetricExpr": "1"}"#,
        "same stat --dry-run --bundle flops; same list --raw-dump pmu metric
         pmu-cli encode fp_ret_sse_avx_ops.all",
    );
    assert!(said.contains("config=0x1f03") && said.contains("x86/amdzen3 is for other"), "{said}");
}

/// Sapphire Rapids' events with other codes and PMUs, and metrics of its own.
const OTHER_TABLE: &str = r#"
    {"EventName": "BR_MISP_RETIRED.ALL_BRANCHES", "EventCode": "0x77", "BriefDescription": "Missed"},
    {"EventName": "UNC_M_CAS_COUNT.RD", "EventCode": "0x78", "Unit": "CHA"},
    {"EventName": "mem-stores", "EventCode": "0x79"},
    {"EventName": "ONLY.HERE", "EventCode": "0x7a"},
    {"MetricName": "GFLOPs", "MetricExpr": "ONLY.HERE"},
    {"MetricName": "own", "MetricGroup": "Default;TopdownL1;TopdownL3",
     "MetricExpr": "BR_MISP_RETIRED.ALL_BRANCHES / ONLY.HERE"}"#;

#[test]
fn an_older_table_only_adds() {
    let said = after_import(
        "sapphirerapids",
        "GenuineIntel-6-8F,v1.06,sapphirerapids,core",
        OTHER_TABLE,
        "same encode br_misp_retired.all_branches unc_m_cas_count.rd mem-stores
         same stat --dry-run; same stat --dry-run --topdown; same stat --dry-run -M TopdownL1
         same stat --dry-run -M gflops; pmu-cli stat --dry-run -M TopdownL3
         pmu-cli list br_misp_retired.all_branches; pmu-cli list --cpu sapphirerapids Missed",
    );
    assert!(said.contains("older than the built-in table"), "{said}");
    assert!(said.contains("config=0xc5") && said.contains("config=0x7a"), "{said}");
    assert_eq!(said.matches("[Missed").count(), 2, "{said}");
}

#[test]
fn a_newer_table_corrects() {
    let said = after_import(
        "sapphirerapids",
        "GenuineIntel-6-8F,v99.1,sapphirerapids,core",
        OTHER_TABLE,
        "pmu-cli stat --dry-run -M TopdownL1",
    );
    assert!(said.contains("config=0x77") && !said.contains("older"), "{said}");
}
