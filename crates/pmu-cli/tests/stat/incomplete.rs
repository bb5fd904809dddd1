//! A count that is incomplete is never shown as whole.

use crate::common::{Need, column, lacks, shell};
use crate::{WRITES, writes};

#[test]
fn a_shortage_of_descriptors_costs_whole_events() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = shell(
        "for i in $(seq 30); do sleep 60 & done; ulimit -n 64
         pmu-cli stat -e faults:u,minor-faults:u,major-faults:u -p \"$(jobs -p)\" -- sh -c \"kill $(jobs -p | xargs)\"",
    );
    let lines: Vec<_> = ran
        .stderr
        .lines()
        .filter(|line| line.contains("faults:u ") && !line.starts_with("note"))
        .collect();
    let refused: Vec<_> = lines.iter().map(|line| line.contains("<not supported>")).collect();
    assert_eq!(refused, [false, true, true], "{}", ran.stderr);
    assert!(ran.stderr.contains("a limit of about 122, not 64"), "{}", ran.stderr);
}

#[test]
fn counters_that_the_kernel_drops_have_no_value() {
    if lacks(Need::Root) {
        return;
    }
    let ran = shell(
        "chmod 755 .; cp $(type -P pmu-cli) .; install -m 711 $(type -P true) hidden; install -m 711 $(type -P head) busy
         for command in true ./hidden 'env ./hidden' 'sh -c ./busy${IFS}-c999M</dev/urandom>/dev/null;true'; do
             setpriv --reuid 65534 ./pmu-cli stat -x, -e faults $command
         done",
    );
    let values = column(&ran.stderr, ',', 0);
    assert!(
        values.starts_with(|first: char| first.is_ascii_digit())
            && values.matches("<not counted>").count() == 3,
        "{values}"
    );
}

#[test]
fn orphans_are_counted_to_their_end_or_leave_no_value() {
    if lacks(Need::Tracepoints) {
        return;
    }
    // The orphan writes only after its parent has been waited for.
    let orphan = format!("sh -c '(while kill -0 $$ 2>&-; do :; done; {}) &'", writes(100));
    let ran = shell(&format!("pmu-cli stat -x, {WRITES} --filter 'fd == 1' {orphan}"));
    assert!(
        ["100", "<not counted>"].contains(&column(&ran.stderr, ',', 0).as_str()),
        "{}",
        ran.stderr
    );

    let daemon = "sh -c 'sleep 60 >&- 2>&- & echo $! >>pids'";
    let ran = shell(&format!(
        "pmu-cli stat -x, -e faults {daemon}; pmu-cli stat -e faults {daemon} 2>&1; kill $(cat pids)"
    ));
    assert_eq!((ran.status, column(&ran.stderr, ',', 0).as_str()), (0, "<not counted>"));
    assert!(
        ran.stdout.contains("left processes running") && !ran.stdout.contains("<not"),
        "{}",
        ran.stdout
    );

    let beside = shell(
        "pmu-cli stat -x, -e faults --pre 'sleep 60 >&- 2>&- & echo $! >pid' true; kill $(cat pid)",
    );
    assert!(beside.status == 0 && !beside.stderr.contains("<not"), "{}", beside.stderr);
}

#[test]
fn user_mode_alone_gives_no_false_zero_and_no_kernel_time() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = shell(
        "pmu-cli stat -x, -e cs:u,migrations:u,task-clock:u,user_time sh -c 'head -c 50M /dev/zero >/dev/null; sleep 0.01'",
    );
    let values: Vec<_> = crate::common::fields(&ran.stderr, ',')
        .iter()
        .map(|line| line[0].parse::<f64>().ok())
        .collect();
    let [Some(switches), None, Some(clock), Some(user)] = values[..] else {
        panic!("{}", ran.stderr)
    };
    assert!(switches > 0.0 && (clock - user / 1e6).abs() < 0.01, "{}", ran.stderr);
}

#[test]
fn kernel_mode_that_was_asked_for_is_not_dropped() {
    if lacks(Need::Root) {
        return;
    }
    let ran = shell(
        "chmod 755 .; cp $(type -P pmu-cli) .; setpriv --reuid 65534 ./pmu-cli stat -x, -e faults:uk,faults:k,faults:ukh true",
    );
    assert_eq!(column(&ran.stderr, ',', 2), "faults:uk faults:k faults:ukh");
}

#[test]
fn each_run_gets_the_same_input_or_is_refused() {
    let ran = shell("seq 9 >in; { read first; pmu-cli stat -r 3 -n wc -l; } <in");
    assert_eq!(ran.stdout, "8\n8\n8\n");
    let ran = shell("seq 9 | pmu-cli stat -r 3 -n wc -l");
    assert!(
        ran.status == 125 && ran.stdout == "9\n" && ran.stderr.contains("from a file"),
        "{}",
        ran.stderr
    );
    assert_eq!(shell("seq 9 | pmu-cli stat -r 3 -n true").status, 0);
}

#[test]
fn a_failed_run_is_left_out_of_the_mean() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let command = format!("sh -c '[ -e seen ] || {{ : >seen; exit 3; }}; {}'", writes(50));
    let ran = shell(&format!("pmu-cli stat -r 4 {WRITES} {command}"));
    assert!(
        ran.stderr.contains(" 50      syscalls") && ran.stderr.contains("(3 runs)"),
        "{}",
        ran.stderr
    );
    assert!(ran.status == 3 && ran.stderr.contains("leaves out run 1, which failed with status 3"));
}

#[test]
fn an_absent_target_costs_the_others_nothing() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = shell("pmu-cli stat -e duration_time -p $$,2147483647 true");
    assert!(
        ran.status == 0 && ran.stderr.contains("no running process or thread 2147483647"),
        "{}",
        ran.stderr
    );
    if !lacks(Need::Cgroups) {
        let ran = shell("pmu-cli stat -a -x, -e cpu-clock --for-each-cgroup /,absent true");
        assert!(
            ran.stderr.contains("\n<not counted>,msec,cpu-clock,absent")
                && ran.stderr.contains(",cpu-clock,/,"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_command_among_all_threads_has_its_own_name_in_every_run() {
    if lacks(Need::Tracepoints) {
        return;
    }
    let ran = shell(&format!(
        "ln -s $(type -P dd) writer; pmu-cli stat -r 3 -a --per-thread -x, {WRITES} ./writer{} 2>&1 | grep ^writer-",
        &writes(77)[2..]
    ));
    assert_eq!(column(&ran.stdout, ',', 1), "77");
}
