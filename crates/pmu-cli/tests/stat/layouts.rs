//! perf's three layouts, column for column. Constants make them the same on every machine.

use crate::common::shell;

/// Runs `stat` on a made-up machine with four CPUs, and replaces every time with `T`.
#[track_caller]
fn check(flags: &str, expected: &str) {
    let ran = shell(&format!(
        "c=sys/devices/system/cpu; mkdir -p $c; echo 0-3 | tee $c/present >$c/online
         SYSFS_PATH=sys pmu-cli stat {flags} 2>&1 | sed -E 's/[0-9]\\.[0-9]{{9}}/T/g; s/ +[0-9.]+% \\)/ N% )/; s/ +$/|/'"
    ));
    assert_eq!(ran.stdout, expected, "{flags}");
}

const METRICS: &str = "--expr 'third = num_cpus / 3' --expr 'none = 1 / (num_cpus - 4)'";

#[test]
fn text() {
    let expected = "
 Performance counter stats for 'true':

                 4      num_cpus                         #     1.33 third|
                                                         # <not counted> none|

       T seconds time elapsed

       T seconds user
       T seconds sys


note: none: the formula divides by zero
";
    check(&format!("{METRICS} true"), expected);
    let repeated = "\n Performance counter stats for 'true' (2 runs):\n\n                 4      num_cpus|\n\n       T +- T seconds time elapsed  ( +- N% )\n\n";
    check("-r 2 -e num_cpus true", repeated);
    check(
        "-I 60000 -e num_cpus true",
        "#           time             counts unit events\n     T                  4      num_cpus|\n",
    );
}

#[test]
fn csv() {
    check(
        &format!("-x, {METRICS} true"),
        "4,,num_cpus,1,100.00,1.33,third\n,,,,,<not counted>,none\n",
    );
    check(
        &format!("-x, -r 2 {METRICS} true"),
        "4,,num_cpus,0.00%,1,100.00,1.33,third\n,,,,,,<not counted>,none\n",
    );
    check(
        "-x, -I 60000 --summary -e num_cpus true",
        "T,4,,num_cpus,1,100.00,,\nsummary,4,,num_cpus,1,100.00,,\n",
    );
    check("-x, -A -C 2 -e num_cpus true", "CPU2,4,,tool/num_cpus/,1,100.00,,\n");
    check(
        &format!("-x, -a --per-socket --metric-only {METRICS} true"),
        "socket,ctrs,third,none,\nS0,1,1.33,<not counted>,\n",
    );
    check(r#"-x, -e "num_cpus/name='a,\"b\"'/" true"#, "4,,\"a,\"\"b\"\"\",1,100.00,,\n");
}

#[test]
fn json() {
    let line = r#"{"interval" : T, "die" : "S0-D0", "counters" : 1, "counter-value" : "4.000000", "unit" : "", "event" : "num_cpus", "event-runtime" : 1, "pcnt-running" : 100.00, "metric-value" : "1.333333", "metric-unit" : "third"}
{"interval" : T, "die" : "S0-D0", "counters" : 1, "metric-value" : "<not counted>", "metric-unit" : "none"}
"#;
    check(&format!("--json -a --per-die --interval-p 60000 {METRICS} true"), line);
}

#[test]
fn files_and_descriptors() {
    let ran = shell(
        "for i in 1 2; do pmu-cli stat -x, -e duration_time -o out --append true; done; pmu-cli stat -j -e duration_time --log-fd 5 true 5>>out; cut -c1-12 out | sed 's/^[0-9].*/N/'",
    );
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.as_str()),
        ("# started on\n\nN\n# started on\n\nN\n{\"counter-va\n", "")
    );
}
