//! The command lines that other programs give perf, through a link of that name.

use serde_json::Value;

use crate::common::{Need, Ran, column, fields, lacks, shell};

fn as_perf(script: &str) -> Ran {
    shell(&format!("mkdir link; ln -s $(which pmu-cli) link/perf; PATH=$PWD/link:$PATH; {script}"))
}

#[test]
fn rustc_perf() {
    if lacks(Need::Cpus) {
        return;
    }
    let events = "instructions:u,cycles:u,task-clock,cpu-clock,faults,context-switches,branch-misses,cache-misses";
    let ran = as_perf(&format!(
        "perf stat '-x;' -e {events} --log-fd 1 setarch $(uname -m) -R env -u X true"
    ));
    assert_eq!(column(&ran.stdout, ';', 2), events.replace(',', " "));
    let software = &fields(&ran.stdout, ';')[2..6];
    assert!(
        software.iter().all(|row| row[0].parse::<f64>().is_ok() && row[4].starts_with("100.")),
        "{}",
        ran.stdout
    );
}

#[test]
fn toplev() {
    assert!(as_perf("perf --version").stdout.starts_with("perf version 7.3"));
    assert!(as_perf("perf stat --log-fd 3 true 3>&1").stdout.contains("Performance counter stats"));
    if lacks(Need::Cpus) {
        return;
    }
    let events = "{cpu/event=0x3c/u,cpu/event=0xc0/u},{cs,migrations},duration_time,dummy";
    let modes = [
        ("", 2),
        ("-I 60000", 3),
        ("-C 0 -A", 3),
        ("-C 0 --per-core", 4),
        ("-C 0 --per-socket", 4),
        ("-C 0 -A --percore-show-thread", 3),
    ];
    for (mode, name) in modes {
        // Without PMUs in sysfs, the hardware events are unavailable on every machine alike.
        let ran = as_perf(&format!(
            "mkdir -p sys/devices; ln -s /sys/devices/system sys/devices; SYSFS_PATH=sys perf stat '-x;' --log-fd 4 {mode} -e '{events}' true 4>&1"
        ));
        let expected = "cpu/event=0x3c/u cpu/event=0xc0/u cs migrations duration_time dummy";
        assert_eq!(
            column(&ran.stdout, ';', name).replace("tool/duration_time/", "duration_time"),
            expected,
            "{mode}"
        );
    }
}

#[test]
fn perfspect() {
    if lacks(Need::Cpus) || lacks(Need::Cgroups) {
        return;
    }
    for target in ["-a", "-a -A", "-p $$", "-a --for-each-cgroup /"] {
        let ran = as_perf(&format!(
            "perf stat -I 10 -j {target} -e \"{{cs/period=1000,name='A.B'/,faults}}\" -e '{{software/config=99/}}' sleep 0.03; true"
        ));
        let rows: Vec<Value> =
            ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(rows[0]["event"], "A.B", "{target}");
        for row in rows {
            assert!(
                row["interval"].is_f64()
                    && row["counter-value"].is_string()
                    && row["event-runtime"].is_u64()
                    && row["pcnt-running"].is_f64(),
                "{row}"
            );
        }
    }
}

#[test]
fn arm_topdown_tool() {
    if lacks(Need::Cpus) {
        return;
    }
    for (flags, separator, name) in
        [("-x ';' --per-core -C 0", ';', 4), (r"-x '\t' -p $$", '\t', 2)]
    {
        let ran = as_perf(&format!(
            "mkfifo c a; exec 5<>c 6<>a; perf stat {flags} -o out -e cpu-clock,cs --delay -1 --control fd:5,6 &
             printf enable >&5; head -c5 <&6 | cmp - <(printf 'ack\\n\\0') || exit; kill -INT $!; wait; cat out"
        ));
        assert_eq!(column(&ran.stdout, separator, name), "cpu-clock cs", "{flags}: {}", ran.stderr);
    }
}

#[test]
fn other_subcommands_go_to_the_real_perf() {
    let real = "mkdir real; printf '#!/bin/sh\\necho real \"$@\"' >real/perf; chmod +x real/perf";
    assert_eq!(
        as_perf(&format!("{real}; PATH=$PWD/link:$PWD/real perf record -g x")).stdout,
        "real record -g x\n"
    );
    let alone = as_perf("PATH=$PWD/link perf top");
    assert!(alone.status == 125 && alone.stderr.contains("'perf top' is not part of pmu-cli"));
}
