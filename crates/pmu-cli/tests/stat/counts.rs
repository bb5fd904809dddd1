//! The numbers, and the notes where there are none.

use crate::common::{Need, column, fields, lacks, shell};
use crate::{WRITES, writes};

#[test]
fn a_known_workload_counts_exactly() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let count = |flags: &str, command: &str| {
        column(&shell(&format!("pmu-cli stat -x, {flags} -- {command}")).stderr, ',', 0)
    };
    assert_eq!(count(WRITES, &writes(5000)), "5000");
    let children = format!("sh -c '{}; {}; true'", writes(30), writes(12));
    assert_eq!(count(WRITES, &children), "42");
    assert_eq!(count(&format!("-i {WRITES}"), &children), "0");
    assert_eq!(
        count(
            &format!(
                "{WRITES} --filter 'fd == 1' --filter 'count == 1' {WRITES} --filter 'fd == 2'"
            ),
            &writes(7)
        ),
        "7 0"
    );
    assert_eq!(
        count(&format!("-r 3 {WRITES} --filter 'fd == 1' --pre 'echo >/dev/null'"), &writes(7)),
        "7"
    );
    assert_eq!(
        count("-e '{syscalls:sys_e*_write,syscalls:sys_enter_exit_group}'", &writes(9)),
        "9 9 1"
    );
    assert_eq!(
        shell(&format!("pmu-cli stat {WRITES} --filter 'nonsense >' touch ran; echo $? *")).stdout,
        "125 *\n"
    );
}

#[test]
fn none_of_its_own_calls_are_counted() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let ran = shell(
        "pmu-cli stat -x, -e syscalls:sys_enter_execve,syscalls:sys_enter_getrusage,syscalls:sys_enter_write true",
    );
    assert_eq!(column(&ran.stderr, ',', 0), "0 0 0");
}

#[test]
fn times_are_measured_without_a_counter() {
    let ran = shell(
        "pmu-cli stat -x, -e duration_time,user_time,system_time -- sh -c 'sleep 0.05; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'",
    );
    let values: Vec<f64> =
        fields(&ran.stderr, ',').iter().map(|line| line[0].parse().unwrap()).collect();
    assert!(values[1] + values[2] > 0.0 && values[0] >= 5e7 + values[1], "{values:?}");
}

#[test]
fn instances_are_summed_and_scaled_in_every_run() {
    if lacks(Need::Cpus) {
        return;
    }
    // A PMU of type 1 counts software events, here cpu-clock.
    let pmus = "for n in 0 1; do p=sys/bus/event_source/devices/uncore_fake_$n; mkdir -p $p/events; echo 1 >$p/type; echo 0 >$p/cpumask;
        echo config=0 >$p/events/tick; echo 1e-9 >$p/events/tick.scale; echo s >$p/events/tick.unit; done
        mkdir -p sys/devices; ln -s /sys/devices/system sys/devices/system; export SYSFS_PATH=sys";
    let ran = shell(&format!("{pmus}; pmu-cli stat -j -r 2 -e tick,fake_0/tick/ sleep 0.2"));
    let rows: Vec<serde_json::Value> =
        ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let value = |row: usize| rows[row]["counter-value"].as_str().unwrap().parse::<f64>().unwrap();
    assert!(value(0) > 0.39 && value(1) > 0.19 && rows[0]["unit"] == "s", "{rows:?}");
    for row in 0..2 {
        let running = rows[row]["event-runtime"].as_f64().unwrap() / 1e9;
        assert!((value(row) / running - 1.0).abs() < 0.25, "{rows:?}");
    }
}

#[test]
fn too_few_descriptors_raise_the_soft_limit_and_then_say_so() {
    if lacks(Need::Counting) {
        return;
    }
    let events = ["faults"; 100].join(",");
    let raised = shell(&format!("ulimit -Sn 40; pmu-cli stat -r 2 -e {events} sh -c 'ulimit -Sn'"));
    assert_eq!((raised.stdout.as_str(), raised.stderr.contains("<not")), ("40\n40\n", false));
    let refused = shell(&format!("ulimit -n 40; pmu-cli stat -e {events} true"));
    assert_eq!(refused.stderr.matches(", not 40").count(), 1, "{}", refused.stderr);
    assert_eq!(refused.status, 0);
}

#[test]
fn an_unprivileged_user_gets_no_false_zero() {
    if lacks(Need::Root) {
        return;
    }
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .unwrap()
        .trim()
        .parse::<i32>()
        .unwrap();
    let ran = shell(
        "chmod 755 .; cp $(which pmu-cli) .; setpriv --reuid 65534 --regid 65534 --clear-groups ./pmu-cli stat -e faults,cs,migrations sleep 0.01",
    );
    let line = |name| {
        ran.stderr
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
    };
    if level < 2 {
        assert!(!ran.stderr.contains("note:"), "{}", ran.stderr);
        return;
    }
    assert_eq!(line("migrations"), "<not");
    assert!(
        ran.stderr.contains(&format!("perf_event_paranoid is {level}"))
            && ran.stderr.contains("sysctl")
    );
    assert!(level > 2 || line("faults:u") != "0" && line(" cs") != "0", "{}", ran.stderr);
}

#[test]
fn a_missing_event_keeps_its_row_and_gets_one_note() {
    if lacks(Need::Counting) {
        return;
    }
    let events = "-e '{software/config=99/,faults,software/config=98/}'";
    let text = shell(&format!("pmu-cli stat {events} true")).stderr;
    assert_eq!(
        (text.matches("<not supported>").count(), text.matches("has no such event").count()),
        (2, 1),
        "{text}"
    );
    let csv = shell(&format!("pmu-cli stat -x, {events} true")).stderr;
    assert_eq!(
        fields(&csv, ',').iter().map(|line| line[0].parse::<u64>().is_ok()).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert!(shell(&format!("pmu-cli stat -x, -o out {events} true")).stderr.starts_with("note: "));
}

#[test]
fn metrics_use_renamed_events_and_own_bundles() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let ran = shell(&format!(
        "printf '[[bundles.io.metrics]]\\nname = \"half\"\\nformula = \"syscalls:sys_enter_write / 2\"\\n' >b.toml
         pmu-cli stat -x, --metric-only --bundle-file b.toml --bundle io --expr 'less = 1 - syscalls:sys_enter_write' {}",
        writes(10)
    ));
    assert_eq!(ran.stderr, "half,less,\n5.00,-9.00,\n");
}

#[test]
fn only_the_files_that_a_request_needs_are_opened() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let text =
        std::fs::read_to_string("../pmu-sysfs/tests/machines/sapphirerapids.machine").unwrap();
    let snapshot: pmu_sysfs::Snapshot = text.parse().unwrap();
    snapshot.expand(root.path()).unwrap();
    for events in ["cycles,cs", "l2_rqsts.all_demand_miss,cs"] {
        let ran = shell(&format!(
            "unset LD_LIBRARY_PATH; export SYSFS_PATH={} PERF_CPUID={}
             pmu-cli stat -x, -e 'syscalls:sys_enter_open*' pmu-cli stat --quiet -e {events} true",
            root.path().display(),
            snapshot.cpuid()
        ));
        let opens: u32 =
            fields(&ran.stderr, ',').iter().map(|row| row[0].parse::<u32>().unwrap()).sum();
        assert!((1..=40).contains(&opens), "{events}: {opens}");
    }
}
