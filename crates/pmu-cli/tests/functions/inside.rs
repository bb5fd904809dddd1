//! `stat --function` and `compare --function`.

use std::collections::BTreeMap;

use crate::common::{Need, Ran, lacks};
use crate::{objects, with_programs};

const STAT: &str = "pmu-cli stat -j -e page-faults";

/// By function and event, the sum of the values that there are.
fn sums(ran: &Ran) -> impl Fn(&str, &str) -> Option<f64> + use<> {
    let mut sums = BTreeMap::new();
    for line in objects(&ran.stderr) {
        let text = |key: &str| line[key].as_str().unwrap_or_default().to_owned();
        if let Ok(value) = text("counter-value").parse::<f64>() {
            *sums.entry((text("function"), text("event"))).or_insert(0.0) += value;
        }
    }
    assert!(!sums.is_empty(), "{}", ran.stderr);
    move |function, event| sums.get(&(function.to_owned(), event.to_owned())).copied()
}

#[test]
fn threads_children_and_callees_are_counted_exactly() {
    if lacks(Need::Probes) {
        return;
    }
    for flags in ["", "-I 10", "-r 2", "-a"] {
        let ran = with_programs(&format!(
            "{STAT},syscalls:sys_enter_mmap {flags} --function './known:touch*' --function ./known:both ./known"
        ));
        let sum = sums(&ran);
        let each =
            |event| ["touch7", "touch21", "both"].map(|function| sum(function, event).unwrap());
        assert_eq!(
            [each("calls"), each("syscalls:sys_enter_mmap")],
            [[300.0; 3], [0.0, 0.0, 600.0]],
            "{flags}"
        );
        // After the fork, the stack and the C library fault too.
        assert!(
            matches!(each("page-faults"), [2100.0, 6300.0, 8400.0..8450.0]),
            "{flags}: {:?}",
            each("page-faults")
        );
    }
}

#[test]
fn each_call_has_its_figures_and_its_duration() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(&format!("{STAT} --function touch7 ./known"));
    let faults =
        objects(&ran.stderr).into_iter().find(|line| line["event"] == "page-faults").unwrap();
    assert_eq!(
        [&faults["metric-value"], &faults["metric-unit"]],
        ["7.000000", "page-faults_per_call"]
    );
    let times = ["min", "median", "p99", "max", "time"]
        .map(|which| sums(&ran)("touch7", &format!("duration_{which}")).unwrap());
    assert!(times[0] > 0.0 && times.is_sorted() && times[4] >= 300.0 * times[0], "{times:?}");
    let text = with_programs("pmu-cli stat -n --function touch7 ./known").stderr;
    assert!(text.contains("duration_time: each call includes about"), "{text}");
}

#[test]
fn recursion_counts_nothing_twice() {
    if lacks(Need::Probes) {
        return;
    }
    let sum = sums(&with_programs(
        "pmu-cli stat -j -e syscalls:sys_enter_mmap --function recurse ./known recurse",
    ));
    assert_eq!(
        ["calls", "abandoned_calls", "syscalls:sys_enter_mmap"].map(|event| sum("recurse", event)),
        [100.0, 0.0, 100.0].map(Some)
    );
}

#[test]
fn calls_that_never_return() {
    if lacks(Need::Probes) {
        return;
    }
    let sum = sums(&with_programs(&format!("{STAT} --function jump ./known jump")));
    assert_eq!(
        ["calls", "abandoned_calls", "page-faults"].map(|event| sum("jump", event)),
        [5.0, 5.0, 10.0].map(Some)
    );

    let ran = with_programs(&format!(
        "{STAT} --function quit --function both -o lines ./known quit; echo $?; cat lines >&2"
    ));
    let sum = sums(&ran);
    assert!(
        ran.stdout == "3\n" && ran.stderr.contains("a call had not returned"),
        "{}",
        ran.stderr
    );
    assert!(
        matches!(sum("quit", "page-faults"), Some(499.0..505.0))
            && sum("quit", "duration_max").is_none()
    );
    // A gate must not take a function that is no longer called for a quick one.
    assert_eq!((sum("both", "calls"), sum("both", "page-faults")), (Some(0.0), None));
}

#[test]
fn a_running_process_is_counted() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(
        r#"mkfifo in out; ./known told <in >out & pid=$!; exec 3>in; read <out
        pmu-cli stat -j -n -p $pid --function touch21 -- sh -c "echo >&3; until grep -q 'State:.S' /proc/$pid/status && [ \$(cut -d' ' -f10 /proc/$pid/stat) -gt 3300 ]; do sleep 0.05; done""#,
    );
    assert_eq!(sums(&ran)("touch21", "calls"), Some(100.0));
}

#[test]
fn a_panic_passes_through_a_counted_function() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(&format!("rust unwinding; {STAT} --function sell ./unwinding"));
    let sum = |event| sums(&ran)("unwinding::shop::sell", event);
    assert_eq!(
        (ran.stdout.as_str(), ["calls", "abandoned_calls", "page-faults"].map(sum)),
        ("caught 2\n", [8.0, 2.0, 24.0].map(Some))
    );

    let ran = with_programs(&format!(
        "rust unwinding; {STAT} --function forward ./unwinding; {STAT} --function forward --assume-no-unwind ./unwinding"
    ));
    assert!(
        ran.stdout == "caught 2\n" && ran.stderr.contains("may end by jumping to another function"),
        "{}",
        ran.stderr
    );
    assert_eq!(sums(&ran)("unwinding::shop::forward", "calls"), Some(10.0));
}

#[test]
fn programs_that_a_return_probe_would_break_are_refused() {
    let cases = [
        (
            r#"__attribute__((section(".gopclntab"))) char table[1] = {1}; int main() {}"#,
            "is a Go program",
        ),
        ("int swapcontext(); int main() { swapcontext(); }", "switches between stacks"),
    ];
    for (source, reason) in cases {
        let ran = with_programs(&format!(
            "echo '{source}' | cc -xc - -o other; pmu-cli stat --function main ./other"
        ));
        assert!(ran.status == 125 && ran.stderr.contains(reason), "{}", ran.stderr);
    }
}

#[test]
fn one_function_is_gated_in_each_commands_own_program() {
    if lacks(Need::Probes) {
        return;
    }
    let gate = "pmu-cli compare -r 2 -e page-faults --limit page-faults=1%";
    let ran = with_programs(&format!(
        "mv known old; build known -DSEVEN=21 -O0
        {gate} --function touch7 ./old ./old >/dev/null; echo $?
        {gate} --function touch7 ./old ./known | grep -c '+200.0%'; echo ${{PIPESTATUS[0]}}
        pmu-cli compare -r 2 -e page-faults --function touch7 --save base ./old >/dev/null
        {gate} --function touch7 --against base ./old >/dev/null; echo $?
        {gate} --function host --against base ./old >/dev/null; echo $?
        {gate} --function touch7 ./old './old recurse' >/dev/null; echo $?
        {gate} --function touch7 --prepare 'touch old' ./old ./old 2>&1 | grep -c 'has changed since'"
    ));
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(lines, ["0", "2", "1", "0", "125", "125", "1"], "{}", ran.stderr);
}

#[test]
fn nothing_shows_a_sum_of_nested_functions_or_a_probes_unknown_id() {
    let ran = with_programs(
        "pmu-cli stat --html page --function both --function touch7 ./known; ls page
         pmu-cli encode uprobe:./known:both",
    );
    assert_eq!(ran.stdout, "");
    assert!(ran.stderr.contains("give --html one function"), "{}", ran.stderr);
    assert!(ran.stderr.contains("only when it is made"), "{}", ran.stderr);
}
