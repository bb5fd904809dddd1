//! `pmu-cli catalog import` from perf and from git, and the messages that lead to it.

mod common;

use common::{PMU_CLI, shell};

/// `perf VERSION` installs a perf that lists `listing.json`. `only` runs pmu-cli with no other
/// programs than those in `bin`. `tree` holds the tables of the same CPU, and of another.
const SETUP: &str = r#"
export XDG_DATA_HOME=$PWD/data PERF_CPUID=GenuineIntel-6-8F-8 TMPDIR=$PWD/tmp
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null GIT_ALLOW_PROTOCOL=file
mkdir bin tmp
perf() {
    printf '#!/bin/sh\n[ $1 = --version ] && echo perf version %s || %s %s\n' \
        $1 $(type -P cat) $PWD/listing.json > bin/perf
    chmod +x bin/perf
}
only() { PATH=$PWD/bin $PMU_CLI "$@"; }
cat > listing.json <<'END'
[{"Unit": "cpu", "Topic": "cache", "EventName": "mem_load_retired.l3_miss",
  "BriefDescription": "Far loads", "Encoding": "cpu/event=0x77/"},
 {"Unit": "cpu", "Topic": "cache", "EventName": "cpu/new.event/", "Encoding": "cpu/event=0x12/"},
 {"Unit": "tracepoint", "EventName": "a:b"},
 {"MetricGroup": "Default", "MetricName": "generic", "MetricExpr": "1"},
 {"MetricGroup": "Bad", "MetricName": "broken", "MetricExpr": "1 +"},
 {"MetricGroup": "TopdownL3", "MetricName": "tma_far", "MetricExpr": "2", "ScaleUnit": "100%",
  "MetricThreshold": "tma_far > 0.1", "BriefDescription": "Far", "PublicDescription": "Sample with: X"},
 {"MetricGroup": "tma_memory_bound_group", "MetricName": "tma_far", "MetricExpr": "2"}]
END
arch=tree/tools/perf/pmu-events/arch/x86
mkdir -p $arch/one $arch/two
printf 'GenuineIntel-6-8F,v1,one,core\nGenuineIntel-77-1,v1,two,core\n' > $arch/mapfile.csv
echo '[{"EventName": "OLD.EVENT", "EventCode": "0x12"}]' > $arch/one/cache.json
ln -s ../one/cache.json $arch/two/cache.json
commit() { git -C tree add -A; git -C tree -c user.name=t -c user.email=t@t commit -qm tables; }
repository() { git init -q tree; git -C tree config uploadpack.allowFilter true; commit; }
"#;

/// Checks that the output of `script` has each of `parts`, and returns it.
#[track_caller]
fn check(script: &str, parts: &[&str]) -> String {
    let output = shell(&format!("exec 2>&1; PMU_CLI='{PMU_CLI}'\n{SETUP}\n{script}")).stdout;
    for part in parts {
        assert!(output.contains(part), "no {part:?} in:\n{output}");
    }
    output
}

fn lacks_git() -> bool {
    let is_absent = shell("git --version").status != 0;
    if is_absent {
        eprintln!("skipped: there is no git");
    }
    is_absent
}

fn has_kernel_source() -> bool {
    pmu_jevents::has_local_candidates("/usr/src".as_ref(), "".as_ref())
}

#[test]
fn the_newest_perf_gives_metrics_and_descriptions_but_changes_no_encoding() {
    let output = check(
        "perf 6.8; mv bin old; mkdir bin; perf 99.1
         PATH=$PWD/old:$PWD/bin $PMU_CLI catalog import
         only list --cpu sapphirerapids -j --details l3_miss new.event tma_far",
        &[
            "Source: perf version 99.1",
            "skipped perf list: broken: MetricExpr",
            "perf describes only this CPU",
            "Far loads",
            "cpu/event=0x12/",
            "TopdownL3",
            "tma_memory_bound_group",
            "tma_far > 0.1",
            "Sample with: X",
        ],
    );
    assert!(!output.contains("event=0x77/"), "{output}");
}

#[test]
fn an_old_perf_is_an_older_source() {
    check(
        "perf 6.8; only catalog import bin/perf; perf 6.6; only catalog import bin/perf",
        &["older than the built-in table", "older than those of the catalog in use"],
    );
    check(
        "perf 99.1; only catalog import bin/perf; mv tree linux-6.1; only catalog import linux-6.1",
        &["older than those of the catalog in use, from perf version 99.1"],
    );
}

#[test]
fn perf_never_replaces_a_fuller_catalog_silently() {
    check(
        "only catalog import tree; perf 99.1; only catalog import bin/perf; only catalog info",
        &["describes only this CPU, and is no newer", "Source:   tree"],
    );
    check(
        "mv tree linux-6.1; only catalog import linux-6.1; perf 99.1; only catalog import bin/perf",
        &["It replaced the catalog from linux-6.1"],
    );
}

#[test]
fn a_hybrid_cpu_gets_back_the_nodes_that_perf_hides() {
    let output = check(
        r#"export PERF_CPUID=GenuineIntel-6-97-2; perf 99.1
        node() { echo "{\"Unit\": \"$1\", \"MetricGroup\": \"$2\", \"MetricName\": \"$3\",
            \"MetricExpr\": \"1\", \"MetricThreshold\": \"$4\"}"; }
        echo "[$(node cpu_core TopdownL1 tma_backend_bound),
            $(node cpu_core tma_backend_bound_group tma_core_bound),
            $(node cpu_atom tma_core_bound_group tma_leaf 'tma_leaf > 0.1 & tma_core_bound > 0.7')]
        " > listing.json
        only catalog import bin/perf > /dev/null
        only list --cpu alderlake -j --details TopdownL1 TopdownL2 TopdownL3"#,
        &[],
    );
    let listed: Vec<serde_json::Value> = serde_json::from_str(&output).expect(&output);
    let on_atom = |name: &str, key: &str| {
        let found = listed.iter().find(|m| m["Unit"] == "cpu_atom" && m["MetricName"] == name);
        found.expect(name)[key].as_str().unwrap()
    };
    assert_eq!(on_atom("tma_leaf", "MetricGroup"), "TopdownL3");
    assert_eq!(on_atom("tma_core_bound", "MetricThreshold"), "tma_core_bound > 0.7");
    assert!(on_atom("tma_core_bound", "MetricExpr").contains("ALLOC_RESTRICTIONS / (5 *"));
    assert!(on_atom("tma_backend_bound", "MetricExpr").contains("TOPDOWN_BE_BOUND"));
}

#[test]
fn a_stand_in_or_a_useless_perf_is_refused() {
    for install in ["ln -s $PMU_CLI bin/perf", "cp $PMU_CLI bin/perf"] {
        check(&format!("{install}; only catalog import bin/perf"), &["this is pmu-cli"]);
    }
    for (listing, cause) in [("[]", "no tables for this CPU"), ("[{", "listing is broken")] {
        check(
            &format!("perf 99.1; echo '{listing}' > listing.json; only catalog import bin/perf"),
            &[cause],
        );
    }
}

#[test]
fn a_missing_metric_names_the_command_that_will_work() {
    let ask = "only stat -M tma_far true";
    check(&format!("perf 99.1; {ask}"), &["with: pmu-cli catalog import\n"]);
    if has_kernel_source() {
        return;
    }
    check(&format!("ln -s $PMU_CLI bin/perf; {ask}"), &["--download  # install git first\n"]);
    check(
        &format!("perf 6.1; echo usage > listing.json; cp bin/perf bin/git; {ask}"),
        &["with: pmu-cli catalog import --download\n"],
    );
    check("only catalog import", &["no kernel source", "--download  # install git first"]);
}

#[test]
fn a_download_takes_the_tables_of_a_revision_and_nothing_else() {
    if lacks_git() {
        return;
    }
    check(
        r#"echo other > tree/README; repository; git -C tree tag first
        echo '[{"EventName": "NEW.EVENT", "EventCode": "1"}]' > $arch/one/more.json; commit
        blob=$(git -C tree rev-parse HEAD:README); rm -f tree/.git/objects/${blob:0:2}/${blob:2}
        pmu-cli catalog import --download=file://$PWD/tree#first
        pmu-cli catalog import --download=tree; echo "left: $(ls -A tmp).""#,
        &["Imported 2 events", "Imported 3 events", "left: ."],
    );
}

#[test]
fn a_failed_download_keeps_the_catalog_and_leaves_no_folder() {
    if lacks_git() {
        return;
    }
    let lose_a_file = "blob=$(git -C tree hash-object $PWD/$arch/one/cache.json)
        rm -f tree/.git/objects/${blob:0:2}/${blob:2}";
    for (spoil, from, cause) in [
        (lose_a_file, "file://$PWD/tree", "git checkout failed"),
        ("ln -s $PWD/listing.json $arch/one/a.json; commit", "tree", "leads out of the tables"),
        ("", "tree#--upload-pack=./mark", "git fetch failed"),
        ("", "--upload-pack=./mark", "git fetch failed"),
    ] {
        let output = check(
            &format!(
                r#"repository; pmu-cli catalog import tree; {spoil}
                pmu-cli catalog import --download={from}; echo status $?
                pmu-cli catalog info; echo "left: $(ls -A tmp).""#
            ),
            &[cause, "status 125", "Source:   tree\n", "left: ."],
        );
        assert!(!output.contains("not found"), "{output}");
    }
}

#[test]
fn an_interrupted_download_leaves_no_folder() {
    for (signal, status) in [("INT", "status 130"), ("TERM", "status 143")] {
        check(
            &format!(
                r#"printf '#!/bin/sh\n: > part; kill -{signal} $PPID; exec %s 600\n' $(type -P sleep) > bin/git
                chmod +x bin/git; only catalog import --download=tree; echo status $?
                echo "left: $(ls -A tmp).""#
            ),
            &[status, "left: ."],
        );
    }
}
