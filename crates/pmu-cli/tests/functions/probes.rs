//! `uprobe:`, `uretprobe:` and `usdt:` events.

use crate::common::{Need, column, lacks};
use crate::{NOBODY, with_programs};

#[test]
fn hits_are_counted_by_name_and_by_pattern() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(
        "mkdir 'a b'; mv known 'a b'; pmu-cli stat -x, -e 'uprobe:a b/known:touch*,uretprobe:known:both,uprobe:libc:fork' 'a b/known'",
    );
    assert_eq!(column(&ran.stderr, ',', 0), "300 300 300 1", "{}", ran.stderr);
    assert_eq!(
        column(&ran.stderr, ',', 2),
        "uprobe:a b/known:touch21 uprobe:a b/known:touch7 uretprobe:known:both uprobe:libc:fork"
    );
}

#[test]
fn no_hit_is_lost_when_related_processes_take_turns() {
    if lacks(Need::Probes) {
        return;
    }
    let ran =
        with_programs("pmu-cli stat -x, -r 2 -e uprobe:./known:tick taskset 1 ./known cousins");
    assert_eq!(column(&ran.stderr, ',', 0), "1100");
}

#[test]
fn probes_work_in_formulas_comparisons_and_profiles() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(
        r"pmu-cli stat -x, --metric-only --expr 'each = uprobe:.\/known:touch\* / uprobe:known:both' ./known",
    );
    assert_eq!(ran.stderr.lines().last(), Some("2.00,"), "{}", ran.stderr);
    let ran = with_programs(
        "pmu-cli compare -r 2 -e uprobe:known:touch7 --limit uprobe:known:touch7=0% './known recurse' ./known",
    );
    assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
    let ran = with_programs(
        "pmu-cli profile -x, -e uprobe:known:touch7 --sort uprobe:known:touch7 --top 1 ./known",
    );
    assert!(
        ran.stderr
            .lines()
            .nth(1)
            .is_some_and(|line| line.starts_with("touch7,") && line.ends_with(",300,0")),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_markers_semaphore_is_set() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs("build marked; pmu-cli stat -x, -e usdt:./marked:shop:sale ./marked");
    assert_eq!(column(&ran.stderr, ',', 0), "12", "{}", ran.stderr);
}

#[test]
fn returns_are_counted_without_disturbing_a_panic() {
    if lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(
        "rust unwinding; pmu-cli stat -x, -e uprobe:unwinding:unwinding::shop::sell,uretprobe:unwinding:sell ./unwinding",
    );
    assert_eq!((ran.stdout.as_str(), column(&ran.stderr, ',', 0).as_str()), ("caught 2\n", "10 8"));
}

#[test]
fn what_there_is_can_be_listed() {
    let ran = with_programs(
        "build marked; pmu-cli list 'uprobe:./known:touch*' usdt:./marked; pmu-cli list uprobe:libc | grep -c ':malloc$'",
    );
    assert_eq!(
        ran.stdout,
        "  uprobe:./known:touch21\n  uprobe:./known:touch7\n  usdt:./marked:shop:sale\n1\n",
        "{}",
        ran.stderr
    );
}

#[test]
fn what_cannot_be_probed_is_refused_with_the_reason() {
    let cases = [
        ("uprobe:./known:tuch7", "has no function 'tuch7'; did you mean touch7?"),
        ("uprobe:./known:inlined", "was inlined wherever"),
        ("uprobe:./known:mmap", "is in a library"),
        ("uprobe:libc:memchr", "is an indirect function"),
        ("uprobe:absent:main", "there is no program or library 'absent'"),
        ("uprobe:/dev/zero:main", "it is not a regular file"),
        ("uprobe:./known", "expected uprobe:PATH:SYMBOL"),
        ("usdt:./known:a:b", "has no USDT marker 'a:b'"),
        ("kprobe:no_such_function", "the kernel has no function"),
        ("uprobe:libc:*", "the limit is 500"),
    ];
    let script: String = cases
        .iter()
        .map(|(event, _)| format!("pmu-cli stat -e '{event}' true 2>&1 | head -1; "))
        .collect();
    let output = with_programs(&script).stdout;
    assert_eq!(output.lines().count(), cases.len());
    output
        .lines()
        .zip(cases)
        .for_each(|(line, (_, reason))| assert!(line.contains(reason), "{line}"));
}

#[test]
fn without_the_privilege_the_command_runs_and_a_note_says_why() {
    if lacks(Need::Root) || lacks(Need::Probes) {
        return;
    }
    let ran = with_programs(&format!(
        "cp $(type -P pmu-cli) .; {NOBODY} ./pmu-cli stat -e uprobe:known:both ./known"
    ));
    assert!(
        ran.status == 0
            && ran.stderr.contains("<not supported>")
            && ran.stderr.contains("may not make probes"),
        "{}",
        ran.stderr
    );
}

#[test]
fn no_probe_is_left_behind() {
    if lacks(Need::Probes) {
        return;
    }
    // Leftovers are removed unless another test is making its probes just then.
    let ran = with_programs(
        r#"list=$(ls /sys/kernel{,/debug}/tracing/uprobe_events 2>/dev/null | head -1); mkfifo out
        for signal in TERM INT HUP KILL; do for flags in '-e uprobe:known:both' '--function both'; do
            sleep 30 | env --default-signal pmu-cli stat $flags ./known told >out 2>/dev/null & pid=$!; read <out
            grep -q pmu_cli_$pid/ $list || echo none made
            kill -$signal $pid; kill $(jobs -p); wait 2>/dev/null
            for try in {1..50}; do
                [ $signal = KILL ] && grep -q pmu_cli_$pid/ $list && pmu-cli stat -e uprobe:known:tick true 2>/dev/null
            done
            grep pmu_cli_$pid/ $list
        done; done; echo done"#,
    );
    assert_eq!(ran.stdout, "done\n");
}
