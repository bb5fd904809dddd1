//! What people type for perf works here, or is answered with what does.

use crate::common::{column, shell};

#[test]
fn null_drops_only_the_default_events() {
    assert_eq!(column(&shell("pmu-cli stat -x, -n -e faults:u true").stderr, ',', 2), "faults:u");
}

#[test]
fn lists_may_come_from_pipelines() {
    for flags in [
        r#"-p "$$ $PPID""#,
        r#"-p "$(printf '%s\n' $$ $$)""#,
        "-t $$,",
        r#"-C "$(seq 0 0)""#,
        "-e cs,",
        "-M 'cs_per_second, '",
    ] {
        let ran = shell(&format!("pmu-cli stat {flags} true"));
        assert_eq!(ran.status, 0, "{flags}: {}", ran.stderr);
    }
    assert!(shell("pmu-cli stat -p \"$(true)\" true").stderr.contains("the list is empty"));
}

#[test]
fn old_spellings_are_answered_with_todays() {
    for (flags, answer) in [
        ("-g", "in braces"),
        ("--pfm-events=X", "use -e"),
        ("-M IPC", "now called insn_per_cycle"),
        ("-M CPI", "now called tma_info_thread_cpi"),
        ("--expr 'x = page-faults / 2'", r"write page-faults as page\-faults"),
    ] {
        let ran = shell(&format!("pmu-cli stat {flags} true"));
        assert!(ran.status == 125 && ran.stderr.contains(answer), "{flags}: {}", ran.stderr);
    }
    assert_eq!(shell("pmu-cli stat -c -n true").status, 0);
}
