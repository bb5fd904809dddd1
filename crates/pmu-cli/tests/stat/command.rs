//! What the command gets, and how the run ends.

use crate::common::shell;

#[test]
fn the_exit_status_is_the_commands_in_every_mode() {
    let status = |rest: &str| shell(&format!("pmu-cli stat -e faults {rest}")).status;
    for flags in ["", "-I 10", "-D 600000", "--timeout 600000", "-r 2", "-n"] {
        assert_eq!(status(&format!("{flags} sh -c 'exit 7'")), 7, "{flags}");
    }
    assert_eq!(status("-r 3 sh -c 'echo >>runs; exit $(($(wc -l <runs) - 1))'"), 1);
    assert_eq!(status("sh -c 'kill -USR1 $$'"), 138);
    assert_eq!(status("--timeout 10 sleep 60"), 143);
    assert_eq!([status("./absent"), status("/dev/null")], [127, 126]);
    let own_errors = [
        "--pre false true",
        "--post false true",
        "--nonsense true",
        "-e nonsense true",
        "-x, -j true",
        "-A true",
        "--table true",
        "-p 2147483647",
        "--log-fd 77 true",
        "-o /dev/full true",
    ];
    assert_eq!(own_errors.map(status), [125; 10]);
}

#[test]
fn the_command_gets_its_arguments_unchanged() {
    let ran = shell(
        r"pmu-cli stat --quiet printf '[%s]' -e -- '' 'a b' $'\xff' --help | od -An -c | tr -d ' \n'",
    );
    assert_eq!(ran.stdout, "[-e][--][][ab][377][--help]");
    let named_like_a_subcommand =
        "printf '#!/bin/sh\\necho ran' >record; chmod +x record; cp record rec; PATH=.:$PATH";
    assert_eq!(
        shell(&format!("{named_like_a_subcommand}; pmu-cli stat rec; pmu-cli stat -- record"))
            .stdout,
        "ran\nran\n"
    );
}

#[test]
fn the_command_gets_its_descriptors_and_signal_state_unchanged() {
    let settings = ["", "env --ignore-signal=PIPE,CHLD,INT --block-signal=USR1"];
    let views = [
        "grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status",
        "ls /proc/self/fd <&- 7</dev/null",
        "cat /proc/self/limits",
    ];
    for (setting, view) in settings.iter().flat_map(|setting| views.map(|view| (setting, view))) {
        let (direct, measured) = (
            shell(&format!("{setting} {view}; {setting} {view}")),
            shell(&format!("{setting} pmu-cli stat -r 2 -o out {view}")),
        );
        assert_eq!((measured.status, measured.stdout), (0, direct.stdout), "{setting} {view}");
    }
}

#[test]
fn a_signal_prints_the_counts_and_leaves_nothing_running() {
    for (signal, command, status) in
        [("TERM", "", 143), ("INT", "", 143), ("TERM", "trap \"\" TERM;", 137)]
    {
        // A background job ignores SIGINT, so its command has to be ended by SIGTERM.
        let ran = shell(&format!(
            "pmu-cli stat -x, -e duration_time sh -c '{command} sleep 60 & echo $! >pid; wait' &
             until [ -s pid ]; do sleep 0.01; done; kill -{signal} $!; wait $!; echo $?
             grep -s '^State:.[RS]' /proc/$(cat pid)/status"
        ));
        assert_eq!(
            (ran.stdout, ran.stderr.contains(",,duration_time,")),
            (format!("{status}\n"), true),
            "{signal} {command}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let ran = shell(
        "pmu-cli stat -I 10 --log-fd 1 sh -c 'echo $$ >pid; exec sleep 60' | (until [ -s pid ]; do sleep 0.01; done); echo $PIPESTATUS; ls /proc/$(cat pid) 2>/dev/null",
    );
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("141\n", ""));
}

#[test]
fn what_only_perf_has_is_refused_by_name() {
    for (words, name) in [
        ("record true", "stat record"),
        ("report", "stat report"),
        ("--iostat true", "--iostat"),
        ("--bpf-prog 1 true", "BPF"),
        ("-e cs:b true", "BPF"),
        ("--record-tpebs true", "--record-tpebs"),
        ("-e drm_i915/x/ true", "drm"),
    ] {
        let ran = shell(&format!("pmu-cli stat {words}"));
        assert!(
            ran.status == 125 && ran.stderr.contains(name) && ran.stderr.contains("not supported"),
            "{words}: {}",
            ran.stderr
        );
    }
}
