//! Intervals, delays, control and repeats.

use crate::common::{Need, column, fields, lacks, shell};
use crate::{WRITES, writes};

#[test]
fn intervals_add_up_to_their_summary() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let ran = shell(&format!(
        "pmu-cli stat -x, -I 10 --summary {WRITES},duration_time sh -c '{0}; sleep 0.05; {0}'",
        writes(100)
    ));
    let rows = fields(&ran.stderr, ',');
    for event in ["syscalls:sys_enter_write", "duration_time"] {
        let values: Vec<u64> = rows
            .iter()
            .filter(|row| row[3] == event)
            .map(|row| row[1].parse().unwrap_or(0))
            .collect();
        let (summary, intervals) = values.split_last().unwrap();
        assert_eq!(intervals.iter().sum::<u64>(), *summary, "{event}");
    }
    assert_eq!(rows[rows.len() - 2][..2], ["summary", "200"]);
}

#[test]
fn the_interval_count_ends_a_run_without_a_command() {
    let ran = shell("pmu-cli stat -x, -e duration_time -I 10 --interval-count 3");
    assert_eq!((ran.status, ran.stderr.lines().count()), (0, 3));
}

#[test]
fn only_what_happens_while_enabled_is_counted() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let order = |word: &str| format!("echo {word} >ctl; head -c5 <ack >>acks");
    let script = [
        writes(1),
        order("enable"),
        writes(20),
        order("disable"),
        writes(300),
        order("ping"),
        order("enable syscalls:sys_enter_write"),
        writes(4000),
    ];
    let ran = shell(&format!(
        "mkfifo ctl ack; pmu-cli stat -x, -o out -D -1 --control fifo:ctl,ack {WRITES} --filter 'comm == \"dd\"' sh -c '{}'; cat out; cmp acks <(printf 'ack\\n\\0%.0s' 1 2 3 4)",
        script.join("; ")
    ));
    assert_eq!((ran.status, column(&ran.stdout, ',', 0).as_str()), (0, "4020"), "{}", ran.stderr);
    assert!(ran.stderr.starts_with("Events disabled\nEvents enabled\nEvents disabled\n"));

    let never = shell(&format!("pmu-cli stat -x, -D 60000 {WRITES} {}", writes(5)));
    assert!(
        never.stderr.ends_with("<not counted>,,syscalls:sys_enter_write,0,0.00,,\n"),
        "{}",
        never.stderr
    );
}

#[test]
fn repeats_give_the_mean_and_noise_of_all_runs() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let growing = "sh -c 'exec dd if=/dev/zero of=/dev/null bs=1 status=none count=$(($(wc -l <runs) * 100))'";
    let ran = shell(&format!(
        "pmu-cli stat -x, -r 3 --pre 'echo >>runs' --post 'echo post' {WRITES} --filter 'comm == \"dd\"' {growing}"
    ));
    assert_eq!(
        (&fields(&ran.stderr, ',')[0][..4], ran.stdout.as_str()),
        (&["200", "", "syscalls:sys_enter_write", "28.87%"][..], "post\npost\npost\n")
    );
    assert_eq!(shell("pmu-cli stat -n -r 4 --table true").stderr.matches(") #").count(), 4);
}
