//! Counting CPUs, running tasks and cgroups.

use std::process::Stdio;
use std::sync::mpsc;

use crate::common::{Need, PMU_CLI, Ran, column, fields, isolated, lacks, shell};
use crate::{WRITES, writes};

/// Starts `pmu-cli` with its counters enabled and acknowledged, as `$stat`. `finish` ends it.
fn attach(flags: &str) -> String {
    format!(
        "mkfifo ctl ack; pmu-cli stat -x, -o out -D -1 --control fifo:ctl,ack {flags} & stat=$!
         echo enable >ctl; head -c5 <ack >/dev/null"
    )
}

#[test]
fn attaching_counts_children_and_ends_with_the_target() {
    if lacks(Need::Tracepoints) {
        return;
    }
    for flag in ["-p", "-t"] {
        let ran = shell(&format!(
            "mkfifo go; (: <go; {}; true) & {}; : >go; wait $stat; cat out",
            writes(40),
            attach(&format!("{flag} $target {WRITES}"))
                .replace("mkfifo ctl", "target=$!; mkfifo ctl")
        ));
        assert_eq!(column(&ran.stdout, ',', 0), "40", "{flag}: {}", ran.stderr);
    }
}

#[test]
fn threads_may_come_and_go_while_attaching() {
    if lacks(Need::Counting) {
        return;
    }
    let (stop, stopped) = mpsc::channel::<()>();
    let named = std::thread::Builder::new().name("a\"b,c".into());
    let churn = named.spawn(move || {
        while stopped.try_recv().is_err() {
            std::thread::spawn(|| ()).join().unwrap();
        }
    });
    let pid = std::process::id().to_string();
    let arguments =
        ["stat", "-j", "--per-thread", "-e", "{task-clock,faults}", "--timeout", "200", "-p", &pid];
    let ran: Ran = isolated(PMU_CLI).args(arguments).stdin(Stdio::null()).output().unwrap().into();
    stop.send(()).unwrap();
    churn.unwrap().join().unwrap();
    let rows: Vec<serde_json::Value> =
        ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let is_churn =
        |row: &&serde_json::Value| row["thread"].as_str().unwrap().starts_with("a\"b,c-");
    assert_eq!(ran.status, 0);
    assert!(
        rows.iter().filter(is_churn).any(|row| row["event-runtime"].as_u64() > Some(0)),
        "{}",
        ran.stderr
    );
    assert!(!ran.stderr.contains("<not supported>"), "{}", ran.stderr);
}

#[test]
fn cpus_add_up_to_the_machine() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let count = |flags: &str, index: usize| {
        let ran = shell(&format!(
            "cp $(which dd) cpus-add-up; pmu-cli stat -x, {flags} {WRITES} --filter 'comm == \"cpus-add-up\"' ./cpus-add-up {}",
            &writes(300)[3..]
        ));
        fields(&ran.stderr, ',').iter().map(|line| line[index].parse::<u32>().unwrap()).sum::<u32>()
    };
    let modes = [
        ("-a", 0),
        ("-a -A", 1),
        ("-C 0-4095 -A", 1),
        ("-a --per-core", 2),
        ("-a --per-socket", 2),
        ("-a --per-node", 2),
        ("-a -A -r 2", 1),
        ("-a -I 5", 1),
    ];
    assert_eq!(modes.map(|(flags, index)| count(flags, index)), [300; 8]);
}

#[test]
fn a_cgroup_keeps_its_counts_when_it_goes_away() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    let ran = shell(&format!(
        "root=$(findmnt -n -o TARGET -t cgroup2 | head -1); name=pmu-test-$$; mkdir $root/$name-a $root/$name-b
         {}
         sh -c \"echo 0 >$root/$name-a/cgroup.procs; exec {}\"
         rmdir $root/$name-?; kill -INT $stat; wait $stat; echo $? >&2; sed \"s/$name-//\" out",
        attach(&format!("-a {WRITES} --filter 'comm == \"dd\"' --for-each-cgroup \"^$name\"")),
        writes(25),
    ));
    let rows = fields(&ran.stdout, ',');
    assert_eq!((rows[0][0], rows[0][3], rows[1][3]), ("25", "a", "b"), "{}", ran.stderr);
    assert!(ran.stderr.ends_with("130\n"));
}
