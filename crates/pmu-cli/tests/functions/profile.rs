//! Sampled profiles. Every page fault is sampled, so faults show exactly where samples go.

use serde_json::Value;

use crate::common::{Need, fields, lacks, shell};
use crate::{NOBODY, objects, with_programs};

const FAULTS: &str = "pmu-cli profile -j -e page-faults";

fn faults(row: &Value) -> u64 {
    let counts = row["counts"].as_object().unwrap();
    counts
        .iter()
        .find(|(name, _)| name.starts_with("page-faults"))
        .and_then(|(_, count)| count.as_u64())
        .unwrap()
}

/// The faults of each row whose `key` is one of `names`, or 0 if there is none.
fn faults_of<const N: usize>(output: &str, key: &str, names: [&str; N]) -> [u64; N] {
    let rows = objects(output);
    assert!(!rows.is_empty(), "{output}");
    names.map(|name| rows.iter().filter(|row| row[key] == name).map(faults).sum())
}

#[test]
fn faults_go_to_their_functions_in_threads_children_and_inlined_code() {
    if lacks(Need::Counting) {
        return;
    }
    for flags in ["", "-no-pie", "-gz", "-gdwarf-4"] {
        let ran = with_programs(&format!("build known {flags}; {FAULTS} sh -c 'exec ./known'"));
        assert_eq!(
            faults_of(&ran.stderr, "function", ["touch7", "touch21", "inlined", "host"]),
            [2100, 6300, 1500, 0],
            "{flags}"
        );
    }
    let ran = with_programs(&format!("{FAULTS} --no-inline ./known"));
    assert_eq!(faults_of(&ran.stderr, "function", ["inlined", "host"]), [0, 1500]);
}

#[test]
fn cpu_time_goes_to_its_functions() {
    if lacks(Need::Counting) {
        return;
    }
    let rows = objects(&with_programs("pmu-cli profile -j -e task-clock ./known spin").stderr);
    assert_eq!([&rows[0]["function"], &rows[1]["function"]], ["long_spin", "short_spin"]);
    let share = |row: &Value| row["share"].as_f64().unwrap();
    let part = share(&rows[0]) / (share(&rows[0]) + share(&rows[1]));
    assert!((0.70..0.80).contains(&part), "{part}");
    assert!((rows.iter().map(share).sum::<f64>() - 100.0).abs() < 0.01);
}

#[test]
fn rows_add_up_however_they_are_cut() {
    if lacks(Need::Counting) {
        return;
    }
    for by in ["function", "line", "file", "object", "thread"] {
        let text = with_programs(&format!(
            "pmu-cli profile -e page-faults --by {by} --top 2 --sort faults ./known"
        ))
        .stderr;
        let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut counts: Vec<u64> = lines.filter_map(|words| words.get(2)?.parse().ok()).collect();
        let total = counts.pop().unwrap();
        assert!(total > 9900 && counts.len() <= 4 && counts[0] >= counts[1], "{text}");
        assert_eq!(counts.iter().sum::<u64>(), total, "{text}");
    }
}

#[test]
fn lines_files_objects_and_threads_have_rows() {
    if lacks(Need::Counting) {
        return;
    }
    let first = |by: &str| {
        objects(&with_programs(&format!("{FAULTS} --sort page-faults --by {by} ./known")).stderr)
    };
    let line = include_str!("../programs/known.c")
        .lines()
        .position(|line| line.contains("void touch21"))
        .unwrap()
        + 1;
    let hottest = &first("line")[0];
    assert_eq!(
        (&hottest["function"], &hottest["line"], faults(hottest)),
        (&"touch21".into(), &line.into(), 6300)
    );
    assert!(first("file")[0]["file"].as_str().unwrap().ends_with("/known.c"));
    assert_eq!(first("object")[0]["object"], "known");
    let threads = first("thread");
    assert_eq!(threads.iter().filter(|row| faults(row) >= 3300).count(), 3);
    assert!(threads.iter().any(|row| row["thread"].as_str().unwrap().starts_with("helper-")));
}

#[test]
fn a_metric_on_too_few_samples_has_no_value() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = with_programs(
        r"pmu-cli profile -j -F 1000 --expr 'rate = page\-faults / task\-clock' ./known spin",
    );
    let rows = objects(&ran.stderr);
    assert_eq!(rows[0]["metrics"]["rate"], 0, "{}", ran.stderr);
    let brief = rows.iter().find(|row| row["samples"].as_u64() < Some(5)).unwrap();
    assert_eq!(brief["missing"]["rate"], "it rests on too few samples");
    assert!(brief["metrics"]["rate"].is_null() && brief["rough"][0] == "task-clock", "{brief}");
}

#[test]
fn libraries_that_take_each_others_place_are_told_apart() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = with_programs(&format!(
        "for name in first second; do build library -shared -fPIC -DNAME=$name; mv library $name.so; done
        {FAULTS} ./known load ./first.so ./second.so ./first.so"
    ));
    assert_eq!(faults_of(&ran.stderr, "function", ["first", "second"]), [200, 100]);
}

#[test]
fn a_program_that_is_rebuilt_keeps_its_own_symbols() {
    if lacks(Need::Counting) {
        return;
    }
    // The first run waits, so that its file is not replaced before any profiler could have seen it.
    for replace in ["mv", "cp"] {
        let ran = with_programs(&format!(
            "mv known old; build known -Dtouch7=renamed -O0; mv known new; cp old known
            {FAULTS} sh -c '(echo; sleep 0.3) | ./known told; sleep 0.3; {replace} new known; (echo; sleep 0.3) | ./known told; sleep 0.3; rm known'"
        ));
        assert_eq!(
            faults_of(&ran.stderr, "function", ["touch7", "renamed", "touch21"]),
            [700, 700, 4200],
            "{replace}"
        );
    }
}

#[test]
fn a_debug_file_is_used_only_if_it_is_of_the_same_build() {
    if lacks(Need::Counting) {
        return;
    }
    for id in ["sha1", "none"] {
        let split = format!(
            "build known -Wl,--build-id={id}; objcopy --only-keep-debug known k.debug; objcopy -S --add-gnu-debuglink=k.debug known"
        );
        let ran =
            with_programs(&format!("{split}; mkdir .debug; mv k.debug .debug; {FAULTS} ./known"));
        assert_eq!(faults_of(&ran.stderr, "function", ["touch7", "inlined"]), [2100, 1500]);

        let ran = with_programs(&format!(
            "{split}; build known -O0 -Wl,--build-id={id} -o k.debug; {FAULTS} -o rows ./known; cat rows"
        ));
        assert_eq!(faults_of(&ran.stdout, "function", ["touch7"]), [0]);
        assert!(faults_of(&ran.stdout, "function", ["[known]"])[0] >= 9900);
        assert!(
            ran.stderr.contains("known") && ran.stderr.contains("some code has no symbols"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_program_in_another_mount_namespace_has_its_own_files() {
    if lacks(Need::Root) {
        return;
    }
    // Its debug file is where only it can see it, under its build id, and another program is at its path outside.
    let ran = with_programs(&format!(
        r#"build known -Wl,--build-id=0xabcdef0123; mv known whole; objcopy -S whole stripped; mkdir inside; cp /bin/true inside/known
        {FAULTS} unshare -m sh -c 'mount -t tmpfs none inside; cp stripped inside/known; mkdir inside/upper inside/work
            mount -t overlay -o lowerdir=/usr/lib,upperdir=inside/upper,workdir=inside/work none /usr/lib 2>/dev/null || mount -t tmpfs none /usr/lib/debug
            mkdir -p /usr/lib/debug/.build-id/ab; cp whole /usr/lib/debug/.build-id/ab/cdef0123.debug; (echo; sleep 0.3) | inside/known told'"#
    ));
    assert_eq!(
        faults_of(&ran.stderr, "function", ["touch7", "inlined"]),
        [700, 500],
        "{}",
        ran.stderr
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_made_at_run_time_is_named_by_its_list() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = with_programs(&format!("rm $({FAULTS} ./known jit listed)"));
    assert_eq!(faults_of(&ran.stderr, "function", ["JS:*made at run time", "stale"]), [50, 0]);
    let ran = with_programs("pmu-cli profile --sort faults -e page-faults ./known jit");
    assert!(
        ran.stderr.contains("[jit]: code that was compiled at run time has no /tmp/perf-PID.map"),
        "{}",
        ran.stderr
    );
}

#[test]
fn rust_names_are_demangled() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = with_programs(&format!("rust unwinding; {FAULTS} ./unwinding"));
    assert!(
        faults_of(&ran.stderr, "function", ["unwinding::shop::sell"])[0] >= 30,
        "{}",
        ran.stderr
    );
}

#[test]
fn a_damaged_program_is_only_nameless() {
    if lacks(Need::Counting) {
        return;
    }
    // The loader needs no sections, so the program still runs.
    let ran = with_programs(&format!(
        r"size=$(stat -c %s known); for end in 300 1000 2500 4000 7000; do cp known damaged
            head -c 900 /dev/zero | tr '\0' '\376' | dd of=damaged bs=1 seek=$((size - end)) conv=notrunc status=none
            {FAULTS} --by line ./damaged 2>&1 | grep -c damaged >/dev/null; echo ${{PIPESTATUS[*]}}; done"
    ));
    assert_eq!(ran.stdout, "0 0\n".repeat(5), "{}", ran.stderr);
}

#[test]
fn running_processes_cpus_and_cgroups_are_sampled() {
    if lacks(Need::Cpus) || lacks(Need::Cgroups) {
        return;
    }
    for target in ["-p $pid", "-a", "-G ${group##*/}"] {
        // A function of its own, since the machine has other tests' processes too.
        let ran = with_programs(&format!(
            r#"build known -Dtouch7=only_here; group=$(mktemp -d -p $(findmnt -n -o TARGET -t cgroup2 | head -1)); mkfifo in out
            ./known told <in >out & pid=$!; exec 3>in; read <out; echo $pid >$group/cgroup.procs
            {FAULTS} {target} -- sh -c "echo >&3; until grep -q 'State:.S' /proc/$pid/status && [ \$(cut -d' ' -f10 /proc/$pid/stat) -gt 3300 ]; do sleep 0.05; done"
            exec 3>&-; wait; rmdir $group"#
        ));
        assert_eq!(faults_of(&ran.stderr, "function", ["only_here"]), [700], "{target}");
    }
}

#[test]
fn the_kernel_and_the_vdso_have_names() {
    if lacks(Need::Cpus) || lacks(Need::Root) {
        return;
    }
    let rows = objects(
        &shell("pmu-cli profile -j dd if=/dev/zero of=/dev/null bs=1M count=3000 status=none")
            .stderr,
    );
    assert!(rows[0]["object"] == "[kernel]" && rows[0]["function"] != "[kernel]", "{}", rows[0]);
    let ran = with_programs(
        "echo 'long time(long *); int main() { for (int i = 0; i < 50000000; i++) time(0); }' | cc -xc - -o clock; pmu-cli profile -j ./clock",
    );
    assert!(objects(&ran.stderr).iter().any(|row| row["object"] == "[vdso]"), "{}", ran.stderr);
}

#[test]
fn a_user_profiles_their_own_programs_and_no_more() {
    if lacks(Need::Root) {
        return;
    }
    let ran = with_programs(&format!(
        "cp $(type -P pmu-cli) .; {NOBODY} ./{FAULTS} ./known; {NOBODY} ./pmu-cli profile -p 1 true; echo $?"
    ));
    assert_eq!(faults_of(&ran.stderr, "function", ["touch7"]), [2100]);
    assert!(
        ran.stdout == "125\n" && ran.stderr.contains("belongs to another user"),
        "{}",
        ran.stderr
    );
}

#[test]
fn names_stay_text_in_csv_and_in_the_page() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = with_programs(
        "mv known '=<b>,x'; pmu-cli profile -x, -e page-faults --sort page-faults --html page './=<b>,x'; cat page",
    );
    let lines = fields(&ran.stderr, ',');
    assert_eq!(lines[0][..5], ["function", "object", "samples", "time", "time error"]);
    assert_eq!(lines[1][..3], ["touch21", "\"'=<b>", "x\""]);
    assert!(
        !ran.stdout.contains("<b>,x") && ran.stdout.contains("KEPT void touch21(char *pages)"),
        "{}",
        ran.stdout
    );
}

#[test]
fn statuses_and_mistakes() {
    if lacks(Need::Counting) {
        return;
    }
    let status = |words: &str| shell(&format!("pmu-cli profile {words}")).status;
    assert_eq!(
        ["sh -c 'exit 7'", "./absent", "--timeout 50 sleep 30", "--html /absent/page true"]
            .map(status),
        [7, 127, 143, 125]
    );
    let ran = shell("pmu-cli profile --sort nonsense touch ran; ls");
    assert!(
        ran.stdout.is_empty()
            && ran.stderr.contains("'nonsense' is not sampled; there are: time, task-clock"),
        "{}",
        ran.stderr
    );
    assert!(
        shell("pmu-cli profile -e user_time true")
            .stderr
            .contains("user_time: this can be counted, but not sampled")
    );
    for record in ["pmu-cli record ls", "ln -s $(type -P pmu-cli) perf; PATH=$PWD perf record ls"] {
        assert!(shell(record).stderr.contains("`pmu-cli profile -- COMMAND`"), "{record}");
    }
}
