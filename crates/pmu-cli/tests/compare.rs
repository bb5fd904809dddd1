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

#[test]
fn a_gate_that_is_not_cleared_keeps_its_baseline_under_every_name() {
    let (small, large) = (touch(32), touch(64));
    let ran = shell(&format!(
        "pmu-cli compare -r 3 --save base.json {small} >/dev/null; cp base.json old
         mkdir sub; ln -s base.json soft; ln base.json hard
         gate() {{ pmu-cli compare -r 3 --against base.json --limit peak_memory=10% \"$@\" {large} >&2; echo $?; }}
         gate --export-json sub/../base.json; gate --save soft --export-json hard
         gate --export-json /dev/fd/3 3>>base.json; gate --html soft; gate --export-markdown hard
         cmp base.json old && cmp hard old"
    ));
    assert_eq!((ran.status, &*ran.stdout), (0, "1\n1\n1\n125\n125\n"), "{}", ran.stderr);
}

#[test]
fn an_unclear_gate_takes_more_samples_and_then_exits_with_2() {
    // The baseline's mean is far below any real peak, and its spread is far above.
    let ran = shell(&format!(
        r#"echo '{{"format":"pmu-cli compare","version":1,"machine":{{"cpuid":"","description":""}},
          "commands":[{{"command":"","runs":2,"failures":0,"series":[
          {{"name":"peak_memory","unit":"bytes","better":"lower","values":[-1e12,1.000001e12]}}]}}]}}' >base.json
         cp base.json old
         gate() {{ pmu-cli compare -r 2 --force --against base.json --save base.json --limit peak_memory=5% "$@" {}; echo status $?; }}
         gate; gate --extra-time 0; cmp base.json old"#,
        touch(16)
    ));
    assert_eq!((ran.status, ran.stdout.matches("status 2").count()), (0, 2), "{}", ran.stderr);
    for part in ["UNCLEAR peak_memory", "Command 1 (32 runs", "Command 1 (2 runs"] {
        assert!(ran.stdout.contains(part), "{}", ran.stdout);
    }
}

#[test]
fn rows_that_are_defined_differently_are_not_compared() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let write = "-e syscalls:sys_enter_write";
    let cases = [
        (
            &*format!("{write} --filter fd==1"),
            &*format!("{write} --filter fd==2"),
            &write[3..],
            "filter",
        ),
        (&format!("{write} --filter fd==1"), write, &write[3..], "filter"),
        ("-e software/config=2,name=x/", "-e software/config=5,name=x/", "x", "encoding"),
        ("-e software/config=2,name=x/", "-e software/config=2,name=x/u", "x", "modifiers"),
        ("--expr 'x = faults * 2'", "--expr 'x = faults * 3'", "x", "another formula"),
        ("--expr 'x = min(faults, 900)'", "--expr 'x = min(faults, 800)'", "x", "another formula"),
        ("--expr 'x = faults'", "--expr 'x = cs'", "x", "inputs"),
        ("--expr 'x = cs + 2 * faults'", "--expr 'x = faults*2 + cs'", "x", ""),
    ];
    for (stored, now, name, part) in cases {
        let ran = shell(&format!(
            "pmu-cli compare -r 2 {stored} --save base.json true >/dev/null &&
             pmu-cli compare -r 2 {now} --against base.json --limit {name}=+900% true"
        ));
        let status = if part.is_empty() { 0 } else { 125 };
        assert!(ran.status == status && ran.stderr.contains(part), "{now}: {}", ran.stderr);
    }
}

#[test]
fn a_stored_definition_is_spelled_as_in_earlier_releases() {
    if lacks(Need::Counting) {
        return;
    }
    let export = exported("-r 2 -e faults:u --expr 'x = 2 * faults:u' true");
    let series = export["commands"][0]["series"].as_array().unwrap();
    let definitions: Vec<_> = series[4..].iter().map(|one| one["definition"].to_string()).collect();
    assert_eq!(
        definitions,
        [
            r#"{"encoding":"software/config=0x2/","modifiers":"exclude_hv,exclude_kernel"}"#,
            r#"{"formula":"dade1f354d1a04fb","inputs":"count(software/config=0x2/ exclude_hv,exclude_kernel)"}"#,
        ]
    );
}

#[test]
fn a_limit_covers_every_filter_of_its_event() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let (event, dd) = ("syscalls:sys_enter_write", "dd if=/dev/zero of=/dev/null status=none bs=1");
    let ran = shell(&format!(
        "pmu-cli compare -r 3 -e {event} --filter fd==9 -e {event} --filter fd==1 --limit {event}=1% '{dd} count=5' '{dd} count=9'"
    ));
    assert!(ran.status == 1 && ran.stdout.contains("FAIL syscalls:sys_enter_write #2 (fd==1)"));
}

#[test]
fn a_metric_is_the_ratio_of_the_mean_counts_and_each_event_has_one_row() {
    if lacks(Need::Counting) {
        return;
    }
    let uneven = r#"--shell 'echo >>log; dd if=/dev/zero of=/dev/null count=1 bs=$(wc -l <log)0M'"#;
    let export =
        exported(&format!(r"-r 4 -e faults --bundle os --expr 'x = 1e6 / page\-faults' {uneven}"));
    let mean = |name| row(&export, 0, name)["summary"]["mean"].as_f64().unwrap();
    assert!((mean("x") * mean("faults") / 1e6 - 1.0).abs() < 1e-9);
    let rate = mean("faults") / mean("task-clock") * 1e3;
    assert!((mean("page_faults_per_second") / rate - 1.0).abs() < 1e-9);
    assert_eq!(row(&export, 0, "page_faults_per_second")["unit"], "faults/CPU-second");
    assert!(!export["results"].to_string().contains("\"page-faults"));
}

#[test]
fn every_sample_of_a_short_command_is_started_alike() {
    // Only the start that copies this process can measure memory.
    let export = exported(&format!("-r 40 {}", touch(8)));
    assert_eq!(row(&export, 0, "peak_memory")["summary"]["count"], 40);
}

#[test]
fn standard_streams_are_added_to_and_missing_folders_are_refused() {
    let ran = shell(
        "for to in /dev/stdout /dev/stderr /dev/fd/3 /proc/self/fd/1 log; do
           { echo before; pmu-cli compare -r 2 --export-markdown $to true; echo after; } >log 2>&1 3>&1
           grep -c -e '^before' -e '^after' -e '^Measured on' log
         done
         pmu-cli compare --save new/base.json 'touch ran'; echo $?; ls
         umask 027; pmu-cli compare -r 2 --save base.json true >&2; stat -c %a base.json",
    );
    assert_eq!(ran.stdout, "3\n3\n3\n3\n3\n125\nlog\n640\n", "{}", ran.stderr);
}

#[test]
fn an_output_that_fails_does_not_cost_the_others() {
    let ran = shell("pmu-cli compare -r 2 --save /dev/full --html page.html true >&2; echo $?; ls");
    assert_eq!(ran.stdout, "125\npage.html\n");
}

#[test]
fn names_cannot_steer_the_terminal() {
    let ran = shell(
        r#"e=$'\e[2J'; pmu-cli compare -r 2 "true $e"; pmu-cli compare "absent$e"; pmu-cli compare "false $e"
           pmu-cli compare --against "$e" true; pmu-cli compare --save "$e/x" true
           pmu-cli compare -r 2 --limit "$e=1%" true true"#,
    );
    let printed = ran.stdout + &ran.stderr;
    assert!(!printed.contains('\x1b') && printed.matches(r"\u{1b}").count() == 6, "{printed}");
}
