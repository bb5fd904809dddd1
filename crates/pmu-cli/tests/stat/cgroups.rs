//! Many cgroups, counted by following the CPUs' switches.

use crate::WRITES;
use crate::common::{Need, fields, lacks, shell};

/// Makes the cgroup `$name` at `$top`, which goes with the shell, and `w CGROUP N`, which writes N
/// times in one below it.
const CGROUPS: &str = r#"name=pmu-many-$$; export top=$(findmnt -n -o TARGET -t cgroup2 | head -1)/$name; mkdir $top
    trap 'until find $top -depth -type d -delete 2>/dev/null; do sleep 0.01; done' EXIT
    w() { (echo 0 >$top/$1/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=1 status=none count=$2); }; export -f w"#;

#[test]
fn two_thousand_cgroups_are_exact_with_few_descriptors() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    // Each CPU takes ten descriptors.
    let ran = shell(&format!(
        "{CGROUPS}; mkdir $top/{{1..2000}}; (ulimit -n $((80 + 10 * $(nproc --all)))
         pmu-cli stat -x, -a {WRITES},cs,faults,cpu-clock --for-each-cgroup \"^$name\" bash -c 'for i in {{1..2000}}; do w $i $i; done')"
    ));
    let lines = fields(&ran.stderr, ',');
    assert_eq!(lines.len(), 4 * 2001, "{}", ran.stderr);
    for line in lines.iter().filter(|line| line[2].starts_with("syscalls")) {
        assert_eq!(
            line[0],
            line[3].split_once('/').map_or("2001000", |(_, number)| number),
            "{line:?}"
        );
    }
}

#[test]
fn both_ways_give_the_same_lines() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    for places in ["", "-A", "--per-socket"] {
        let lines = |way: &str| {
            let ran = shell(&format!(
                "{CGROUPS}; mkdir -p $top/a/b $top/idle; pmu-cli stat -x, -a {places} {way} {WRITES},user_time,duration_time \\
                 --for-each-cgroup $name/a/b,/$name/a/,$name/idle,$name/absent taskset 1 bash -c 'w a 30; w a/b 400' 2>&1 | sed s/$name//"
            ));
            // Times differ from run to run.
            let steady = |line: &Vec<&str>| {
                let event = line
                    .iter()
                    .position(|field| field.contains("sys") || field.contains("_time"))
                    .unwrap();
                let value =
                    if line[event].contains("duration_time") { "" } else { line[event - 2] };
                [&line[..event - 2], &[value], &line[event..event + 2]].concat().join(" ")
            };
            fields(&ran.stdout, ',').iter().map(steady).collect::<Vec<_>>()
        };
        let (usual, followed) = (lines(""), lines("--bpf-counters"));
        assert!(usual.iter().any(|line| line.contains("430 syscalls")), "{usual:?}");
        assert_eq!(usual, followed, "{places}");
    }
}

#[test]
fn cgroups_that_come_and_go_have_rows_and_add_to_their_ancestors() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    let work = "for i in 1 2; do mkdir -p $top/new/below; w new/below 21; until rmdir $top/new/below $top/new 2>/dev/null; do :; done; done";
    let ran = shell(&format!(
        "{CGROUPS}; pmu-cli stat -x, -a --bpf-counters {WRITES} --for-each-cgroup \"^$name\\(/new\\)*$\" bash -c '{work}' 2>&1 | sed s/$name//"
    ));
    let lines: Vec<_> =
        fields(&ran.stdout, ',').iter().map(|line| format!("{} {}", line[0], line[3])).collect();
    assert_eq!(lines, ["42 ", "42 /new"], "{}", ran.stdout);
}
