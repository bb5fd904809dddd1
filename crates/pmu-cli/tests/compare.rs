//! `pmu-cli compare`, on the running kernel.

mod common;

use common::{Need, lacks, shell};
use serde_json::Value;

/// Faults in a buffer of that size.
fn touch(megabytes: u32) -> String {
    format!("'dd if=/dev/zero of=/dev/null bs={megabytes}M count=1'")
}

fn exported(arguments: &str) -> Value {
    let ran = shell(&format!("pmu-cli compare --export-json - {arguments}"));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

fn row<'a>(export: &'a Value, command: usize, name: &str) -> &'a Value {
    let rows = export["results"][command]["rows"].as_array().unwrap();
    rows.iter().find(|row| row["name"].as_str().unwrap().starts_with(name)).unwrap()
}

#[test]
fn rounds_are_interleaved_and_shuffled() {
    let ran = shell(
        "pmu-cli compare -r 40 -w 2 --shell -p 'printf . >>log' 'printf a >>log' 'printf b >>log' >/dev/null && cat log",
    );
    let rounds: Vec<_> = ran.stdout.as_bytes().chunks(4).collect();
    let [forwards, backwards] =
        [b".a.b", b".b.a"].map(|order| rounds.iter().filter(|round| **round == order).count());
    assert!(forwards + backwards == 42 && rounds.len() == 42, "{}", ran.stdout);
    assert!(forwards > 0 && backwards > 0);
}

#[test]
fn a_time_budget_keeps_the_least_number_of_runs() {
    assert_eq!(exported("--time 0 --min-runs 3 true")["commands"][0]["runs"], 3);
    let ran = shell("pmu-cli compare --time 1 --min-runs 2 --export-json - 'sleep 0.25'");
    let export: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!((2..=4).contains(&export["commands"][0]["runs"].as_u64().unwrap()));
}

#[test]
fn words_are_split_as_a_shell_would_but_not_expanded() {
    let ran = shell(r#"pmu-cli compare -r 2 --show-output "printf '[%s]' 'a b' \"\" \$HOME c\ d""#);
    assert!(ran.stdout.starts_with(&"[a b][][$HOME][c d]".repeat(2)), "{}", ran.stdout);
    let ran = shell("pmu-cli compare 'true | cat'");
    assert!(ran.status == 125 && ran.stderr.contains("add --shell"), "{}", ran.stderr);
}

#[test]
fn peak_memory_is_the_commands_own() {
    let export = exported(&format!("-r 5 {} {}", touch(32), touch(64)));
    let [small, large] = [0, 1].map(|command| row(&export, command, "peak_memory"));
    let growth =
        large["summary"]["mean"].as_f64().unwrap() - small["summary"]["mean"].as_f64().unwrap();
    assert_eq!((growth / 1048576.0).round(), 32.0);
    assert_eq!(large["change"]["verdict"], "higher");

    // A long list of arguments makes the program itself larger than `true` is.
    let padding = "--prepare \"true $(printf %100000s)\" ".repeat(12);
    let export = exported(&format!("-r 2 {padding} {}", "true ".repeat(12)));
    assert_eq!(row(&export, 0, "peak_memory")["summary"], Value::Null);
}

#[test]
fn exact_counts_give_an_exact_change() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let compare = |writes| {
        let dd = "dd if=/dev/zero of=/dev/null status=none bs=1 count";
        let event = "syscalls:sys_enter_write";
        shell(&format!(
            "pmu-cli compare -r 2 -e {event} --limit {event}=1% '{dd}=200' '{dd}={writes}'"
        ))
    };
    let (longer, close) = (compare(204), compare(201));
    assert_eq!((longer.status, close.status), (1, 0));
    let words = longer.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("204 0 204 204 0 +2.0% exact worse"), "{words}");
}

#[test]
fn a_failure_stops_the_comparison_and_is_named() {
    let ran = shell("pmu-cli compare --save base.json true 'sh -c \"exit 3\"'; echo $?; ls");
    assert_eq!(ran.stdout, "125\n");
    assert!(ran.stderr.contains("'sh -c \"exit 3\"' failed with status 3"), "{}", ran.stderr);
    assert_eq!(exported("-r 3 -i true false")["commands"][1]["failures"], 3);
    assert_eq!(shell("pmu-cli compare -i true no-such-program").status, 127);
    assert!(shell("pmu-cli compare -i -p false true").stderr.contains("the preparation 'false'"));
}

#[test]
fn a_baseline_gates_and_is_not_replaced_by_a_failure() {
    let gate = "pmu-cli compare -r 5 --against base.json --save base.json --limit peak_memory=10%";
    let (small, large) = (touch(32), touch(64));
    let ran = shell(&format!(
        "pmu-cli compare -r 5 --save base.json {small} >/dev/null; cp base.json old
         {gate} {large} >&2; echo $?; cmp base.json old
         {gate} {small} >&2; echo $?; cmp -s base.json old; echo $?; ls -A"
    ));
    assert_eq!(ran.stdout, "1\n0\n1\nbase.json\nold\n", "{}", ran.stderr);
    assert!(ran.stderr.contains("FAIL peak_memory of command 1 changed +"));
}

#[test]
fn a_stored_version_1_baseline_of_another_cpu_needs_force() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/baseline-1.json");
    let on = |cpu, flag| {
        shell(&format!(
            "PERF_CPUID={cpu} pmu-cli compare -r 3 --against '{stored}' --limit duration_time=5% {flag} true"
        ))
    };
    let refused = on("AuthenticAMD-25-11-1", "");
    assert!(refused.status == 125 && refused.stderr.contains("another CPU model"));
    for ran in [on("GenuineIntel-6-8F-8", ""), on("AuthenticAMD-25-11-1", "--force")] {
        assert!(
            ran.status == 0 && ran.stdout.contains("Baseline (3 runs): sleep 1"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_limit_on_what_was_not_counted_is_an_error_after_one_round() {
    // No kernel has a software event of that number.
    let event = "-e software/config=999,name=absent/";
    for limit in ["absent", "never-asked-for"] {
        let ran = shell(&format!(
            "pmu-cli compare -r 50 {event} --limit {limit}=1% --shell 'echo >>log' true; echo $?; wc -l <log"
        ));
        assert_eq!(ran.stdout, "125\n1\n");
        assert!(ran.stderr.contains("it was not counted"), "{}", ran.stderr);
    }
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_any_run() {
    let ran = shell("mkdir out; pmu-cli compare --export-json out 'touch ran'; echo $?; ls");
    assert_eq!(ran.stdout, "125\nout\n");
}

#[test]
fn markdown_keeps_a_command_as_text() {
    let ran = shell(
        "pmu-cli compare -r 2 --export-markdown out.md true 'echo \"<b>|*x*\"' >&2; cat out.md",
    );
    assert!(ran.stdout.contains(r#"echo "\<b\>\|\*x\*""#), "{}", ran.stdout);
    assert!(ran.stdout.contains("| duration\\_time | "));
}

#[test]
fn a_signal_prints_what_there_is_and_passes_nothing() {
    let third_run_signals =
        "'echo >>log; test $(wc -l <log) -lt 3 || { kill $PPID; exec sleep 60; }'";
    let ran = shell(&format!(
        "pmu-cli compare --save base.json --shell {third_run_signals}; echo $?; ls"
    ));
    assert!(
        ran.stdout.starts_with("Command 1 (2 runs)") && ran.stdout.ends_with("143\nlog\n"),
        "{}",
        ran.stdout
    );
}
