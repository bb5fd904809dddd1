//! `pmu-cli topdown`, as far as it can be tried without a PMU.

mod common;

use common::shell;

/// A machine whose CPU has no tree, whatever the tests run on.
const UNKNOWN_CPU: &str = "mkdir -p sys/devices sys/bus/event_source/devices; ln -s /sys/devices/system sys/devices/system
    export SYSFS_PATH=sys PERF_CPUID=Unknown-1-1";

#[test]
fn a_cpu_without_slots_gets_a_statement_and_the_commands_status() {
    for flags in ["", "--drilldown", "--level 0 --all", "-I 60000"] {
        let ran =
            shell(&format!("{UNKNOWN_CPU}; pmu-cli topdown {flags} sh -c 'echo ran; exit 3'"));
        assert_eq!((ran.status, &*ran.stdout), (3, "ran\n"), "{flags}: {}", ran.stderr);
        assert!(ran.stderr.contains("no top-down tree"), "{flags}: {}", ran.stderr);
    }
}

#[test]
fn json_is_alone_on_stderr_and_a_page_is_written() {
    let ran = shell(&format!("{UNKNOWN_CPU}; pmu-cli topdown -j --html page true; cat page"));
    let tree: serde_json::Value = ran.stderr.parse().unwrap();
    assert_eq!(
        (&tree["verdict"], &tree["bottleneck"]),
        (&"no_slots".into(), &serde_json::Value::Null)
    );
    assert!(
        ran.stdout.contains("<p>pmu-cli topdown</p>") && ran.stdout.contains("no top-down tree")
    );
}

#[test]
fn results_that_cannot_be_written_fail_the_run_and_leave_the_page() {
    let script =
        "pmu-cli topdown -o /dev/full --html page true; echo $?; grep -c 'no top-down' page";
    let ran = shell(&format!("{UNKNOWN_CPU}; {script}"));
    assert_eq!(ran.stdout, "125\n1\n", "{}", ran.stderr);
    assert!(ran.stderr.contains("cannot write the results"), "{}", ran.stderr);
}
