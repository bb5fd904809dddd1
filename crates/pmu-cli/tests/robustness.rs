//! Oversized input, failing output, signals and privileges.

mod common;

use common::{Need, lacks, shell};

/// Makes `src`, a small source of tables whose catalog takes more than 1 KiB.
const SOURCE: &str = r#"
    mkdir -p src/x86/acme out
    echo 'Acme-1,v1,acme,core' > src/x86/mapfile.csv
    printf '[{"EventName": "A", "EventCode": "1", "BriefDescription": "%02000d"}]' 0 > src/x86/acme/a.json
"#;

#[test]
fn input_past_a_limit_is_refused_in_bounded_memory() {
    for (arguments, message) in [
        ("stat -C 0-4294967295 true", "up to 65535"),
        ("stat --bundle-file /dev/zero --bundle a true", "larger than 1 MiB"),
        ("compare --against /dev/zero true", "at most 64"),
        ("catalog import /dev/zero -o catalog", "not a tar archive"),
        ("stat $(for n in {1..99}; do echo --expr=m$n=m$((n - 1))+1; done) true", "64 deep"),
        ("stat --expr=a=$(printf '(%.0s' {1..999})1 true", "256 deep"),
    ] {
        let ran = shell(&format!("ulimit -v 1048576; pmu-cli {arguments}"));
        assert!(ran.status == 125 && ran.stderr.contains(message), "{arguments}: {}", ran.stderr);
    }
}

#[test]
fn wide_cpu_ranges_take_no_room() {
    let ran = shell(
        "ulimit -v 1048576; pmu-cli encode $(yes cs/cpu=0-65535/ | head -8000) | grep -c software",
    );
    assert_eq!(ran.stdout, "8000\n", "{}", ran.stderr);
}

#[test]
fn a_full_disk_or_a_closed_pipe_is_a_status() {
    let mut commands = vec![
        "--help",
        "list sw",
        "list -j sw",
        "snapshot",
        "encode cs",
        "man",
        "completions bash",
        "catalog info",
        "catalog import src -o out/catalog",
        "stat --dry-run",
    ];
    if !lacks(Need::Counting) {
        commands.extend(["doctor", "stat --log-fd 1 -I 10 sleep 600", "compare -r 2 true"]);
    }
    for command in commands {
        let ran = shell(&format!(
            "{SOURCE} exec 7> >(:); wait $!
            pmu-cli {command} > /dev/full; echo $?; pmu-cli {command} >&7; echo $?"
        ));
        assert_eq!(ran.stdout, "125\n141\n", "{command}: {}", ran.stderr);
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_no_other() {
    let mut commands = vec!["catalog import src -o out/file"];
    if !lacks(Need::Counting) {
        commands.extend(["stat --html out/file true", "compare -r 99 --save out/file true"]);
    }
    for command in commands {
        let ran = shell(&format!(
            "{SOURCE} echo old > out/file; ulimit -f 1
            pmu-cli {command} > /dev/null; echo $? $(ls -A out) $(< out/file)"
        ));
        assert_eq!(ran.stdout, "125 file old\n", "{command}: {}", ran.stderr);
    }
}

#[test]
fn a_dash_never_becomes_a_file() {
    let ran =
        shell("pmu-cli stat --html - true; echo $?; pmu-cli compare --save - true; echo $?; ls");
    assert_eq!(ran.stdout, "125\n125\n");
}

#[test]
fn imports_at_the_same_time_leave_one_whole_catalog() {
    let ran = shell(&format!(
        "{SOURCE} export PMU_CATALOG=out/catalog
        for n in 1 2 3 4; do pmu-cli catalog import src > /dev/null || echo failed & done; wait
        ls -A out; pmu-cli catalog info | grep -c ' 1 events and'"
    ));
    assert_eq!(ran.stdout, "catalog\n1\n", "{}", ran.stderr);
}

#[test]
fn a_signal_at_any_stage_leaves_no_process_and_no_baseline() {
    if lacks(Need::Counting) {
        return;
    }
    for stage in [
        "stat ./nap",
        "stat --pre ./nap true",
        "stat --post ./nap true",
        "stat -D 600000 ./nap",
        "stat -r 3 ./nap",
        "compare --save saved ./nap",
        "compare --save saved -w 1 ./nap",
        "compare --save saved -p ./nap true",
    ] {
        // An orphan that has died may stay a zombie for a while.
        let ran = shell(&format!(
            r"printf '#!/bin/sh\necho $$ > pid; exec sleep 60' > nap; chmod +x nap
            pmu-cli {stage} &> /dev/null &
            until test -s pid || ! kill -0 $!; do sleep 0.01; done
            kill $!; wait $!; echo $? $(ls -A) $(grep -s '^State:.[^ZX]' /proc/$(< pid)/status)"
        ));
        assert_eq!(ran.stdout, "143 nap pid\n", "{stage}");
    }
}

#[test]
fn commands_and_hooks_get_no_descriptor_of_ours() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = shell(
        r"printf '#!/bin/sh\necho $(ls /proc/self/fd)' > fds; chmod +x fds; mkfifo ctl ack; ./fds
        pmu-cli stat -o out --html page --control fifo:ctl,ack --pre ./fds --post ./fds ./fds
        pmu-cli compare -r 2 --show-output -p ./fds ./fds | grep '^0 1'",
    );
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(lines.len() >= 8 && lines.iter().all(|line| *line == lines[0]), "{}", ran.stdout);
}

#[test]
fn file_capabilities_are_not_passed_on_and_shut_out_the_environment() {
    if lacks(Need::Root) || lacks(Need::FileCapabilities) {
        return;
    }
    let ran = shell(
        r"chmod 755 .; cp $(command -v pmu-cli) copy; setcap cap_perfmon+ep copy; ln -s copy perf
        mkdir bin pmu-cli; echo broken | tee pmu-cli/catalog > pmu-cli/bundles.toml
        printf '#!/bin/sh\necho ran' > bin/perf; chmod -R a+rx bin pmu-cli
        export PATH=$PWD/bin:$PATH {SYSFS,PROCFS,TRACEFS}_PATH=/none XDG_{DATA,CONFIG}_HOME=$PWD
        nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
        $nobody ./copy stat -a -e cs grep -cE '^Cap(Prm|Eff|Amb):.0+$' /proc/self/status
        PMU_CATALOG=/none $nobody ./copy list bundle > /dev/null; echo $?
        $nobody ./perf record; echo $?",
    );
    assert_eq!(ran.stdout, "3\n0\n125\n", "{}", ran.stderr);
}
