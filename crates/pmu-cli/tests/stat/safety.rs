//! The user's files, processes and terminal are safe.

use crate::common::shell;

#[test]
fn a_timeout_ends_orphans_too() {
    let ran = shell(
        "pmu-cli stat -n --timeout 300 sh -c '(sleep 60 & echo $! >pid); sleep 60'
         grep -s '^State:.[RS]' /proc/$(cat pid)/status",
    );
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_stalled_reader_does_not_keep_sigterm_from_working() {
    let ran = shell(
        "mkfifo out; exec 3<>out; dd if=/dev/zero of=out bs=4096 oflag=nonblock 2>/dev/null
         pmu-cli stat -I 10 -e duration_time sh -c 'echo $$ >pid; exec sleep 60' 2>out &
         until [ -s pid ]; do sleep 0.01; done; kill $!; wait $!; echo $?; ls /proc/$(cat pid) 2>/dev/null",
    );
    assert_eq!(ran.stdout, "143\n");
}

#[test]
fn ctrl_c_is_the_commands_own_affair() {
    // `script` gives the command a terminal, and types what it reads.
    let ran = shell(
        r#"echo 'trap "echo >>presses" INT; : >presses; until [ $(wc -l <presses) -ge 3 ]; do sleep 0.01; done; : >survived' >run
           for count in 0 1 2; do
               until [ -e presses ] && [ $(wc -l <presses) -ge $count ]; do sleep 0.01; done; printf '\3'
           done | SHELL=/bin/sh timeout 30 script -qec 'exec pmu-cli stat -n sh run' /dev/null >/dev/null; ls survived"#,
    );
    assert_eq!(ran.stdout, "survived\n");
}

#[test]
fn a_closed_pipe_does_not_lose_the_page() {
    for flags in ["", "-I 10"] {
        let ran = shell(&format!(
            "mkfifo out; exec 3<>out 4>out 3<&-
             pmu-cli stat {flags} -e duration_time --log-fd 4 --html page.html true; echo $?; grep -c '</html>' page.html"
        ));
        assert_eq!(ran.stdout, "141\n1\n", "{flags}");
    }
}

#[test]
fn standard_output_as_a_file_keeps_the_log_behind_it() {
    let ran = shell(
        "echo kept >log; { pmu-cli stat -n -o /dev/stdout true; pmu-cli list sw -o /dev/stdout; } >>log; head -1 log",
    );
    assert_eq!(ran.stdout, "kept\n");
}

#[test]
fn escapes_in_names_stay_text() {
    let ran = shell(
        r#"odd=$'\e[2J\xc2\x9b'; cp $(type -P sleep) "$odd"; "./$odd" 60 &
           for layout in '' -v -j -x,; do pmu-cli stat $layout --per-thread -p $! -e "cs/name='$odd'/,cs" true; done
           pmu-cli stat -e "$odd" true; pmu-cli stat -M "$odd" true; pmu-cli stat "./absent$odd"; pmu-cli encode "$odd"
           pmu-cli stat -p "$odd" true; pmu-cli stat "--$odd" true; kill $!"#,
    );
    assert!(
        ran.stderr.contains("[2J") && !ran.stderr.contains(['\x1b', '\u{9b}']),
        "{:?}",
        ran.stderr
    );
}
