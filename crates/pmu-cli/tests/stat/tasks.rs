//! Counts by thread, process and name.

use std::collections::BTreeMap;

use crate::WRITES;
use crate::common::{Need, PMU_CLI, Ran, fields, lacks, shell};

/// Makes `$name`, a program with a name that no other test has, and `w N`, which has it write N times.
const WRITER: &str = r#"name=w$$; ln -s $(type -P dd) $name; export name
    w() { ./$name if=/dev/zero of=/dev/null bs=1 status=none count=$1; }; export -f w"#;

/// The place and the value of each line of CSV that has one, after `skipped` columns.
fn counts(ran: &Ran, skipped: usize) -> Vec<(String, u64)> {
    let count = |line: Vec<&str>| {
        Some((line.get(skipped)?.to_string(), line.get(skipped + 1)?.parse().ok()?))
    };
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    fields(&ran.stderr, ',').into_iter().filter_map(count).collect()
}

fn of_writer(counts: Vec<(String, u64)>, ran: &Ran) -> Vec<u64> {
    let is_writer = |place: &str| place.split('-').next() == Some(ran.stdout.trim());
    counts.into_iter().filter(|(place, _)| is_writer(place)).map(|(_, value)| value).collect()
}

#[test]
fn thousands_of_short_processes_are_counted_exactly() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let work = "bash -c 'for i in {1..500}; do w $i & w $((500 + i)) & w $((1000 + i)) & w $((1500 + i)); done; wait'";
    for flags in ["-a --per-process", "--per-thread", "-a --per-name", "--per-name -I 10"] {
        let ran = shell(&format!("{WRITER}; echo $name; pmu-cli stat -x, {flags} {WRITES} {work}"));
        let values = of_writer(counts(&ran, usize::from(flags.contains("-I"))), &ran);
        match flags.contains("name") {
            true => assert_eq!(values.iter().sum::<u64>(), 2_001_000, "{flags}"),
            false => assert!(values.iter().copied().eq((1..=2000).rev()), "{flags}: {values:?}"),
        }
    }
}

/// The test program runs this as a command.
#[test]
#[ignore = "it is the workload of another test"]
fn threads_that_write() {
    let null = std::fs::File::create("/dev/null").unwrap();
    for batch in 0..250 {
        std::thread::scope(|scope| {
            for count in 4 * batch + 1..=4 * batch + 4 {
                let mut null = &null;
                let work = move || {
                    (0..count).for_each(|_| std::io::Write::write_all(&mut null, b"x").unwrap())
                };
                std::thread::Builder::new()
                    .name("scribe".into())
                    .spawn_scoped(scope, work)
                    .unwrap();
            }
        });
    }
}

#[test]
fn short_threads_are_counted_exactly_and_add_up_to_their_process() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let run = |flags: &str| {
        let this = std::env::current_exe().unwrap();
        shell(&format!(
            "pmu-cli stat -x, {flags} {WRITES} --filter 'comm == \"scribe\"' {} --ignored threads_that_write",
            this.display()
        ))
    };
    let threads = counts(&run("--per-thread"), 0);
    assert!(threads[..1000].iter().all(|(place, _)| place.starts_with("scribe-")));
    assert!(
        threads.iter().map(|(_, value)| *value).take_while(|&value| value > 0).eq((1..=1000).rev()),
        "{threads:?}"
    );
    assert_eq!(
        counts(&run("--per-process"), 0).iter().map(|(_, value)| *value).collect::<Vec<_>>(),
        [500_500]
    );
}

#[test]
fn a_command_has_none_of_the_writes_before_its_exec() {
    if lacks(Need::Tracepoints) {
        return;
    }
    for flags in ["", "-r 3", "-i", "-a", "-C 0-4095 -r 2"] {
        let ran = shell(&format!(
            "{WRITER}; echo $name; pmu-cli stat -x, --per-name {flags} {WRITES} ./$name{}",
            &crate::writes(9)[2..]
        ));
        assert_eq!(of_writer(counts(&ran, 0), &ran), [9], "{flags}");
    }
}

#[test]
fn tasks_keep_their_names_when_they_start_on_a_cpu_that_is_not_counted() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let script = "mkfifo in; (taskset -c $(($(nproc) - 1)) ./$name if=in of=/dev/null bs=1 status=none) & exec 3>in
        taskset -pc 0 $! >/dev/null; printf 1234567 >&3; exec 3>&-; wait";
    let ran = shell(&format!(
        "{WRITER}; echo $name; pmu-cli stat -x, -C 0 --per-name {WRITES} bash -c '{script}'"
    ));
    assert_eq!(of_writer(counts(&ran, 0), &ran), [7], "{}", ran.stderr);
}

#[test]
fn attaching_by_name_gives_later_children_rows_and_obeys_the_control_channel() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let ran = shell(&format!(
        "{WRITER}; echo $name; ln -s $(type -P bash) sh-with-a-long-name-$$; mkfifo go ctl ack up
         order() {{ echo $1 >ctl; head -c5 <ack >/dev/null; }}; export -f order
         ./sh-with-a-long-name-$$ -c ': >up; : <go; w 1; order enable; w 20; order disable; w 300; order enable; w 4000; :' &
         : <up; pmu-cli stat -x, -D -1 --control fifo:ctl,ack --per-process {WRITES} -p sh-with-a-long-name-$$ & stat=$!
         order ping; w 50000; : >go; wait $stat"
    ));
    assert_eq!(of_writer(counts(&ran, 0), &ran), [4000, 20], "{}", ran.stderr);
}

#[test]
fn lists_of_processes_are_taken_as_pidof_and_pgrep_print_them() {
    if lacks(Need::Counting) {
        return;
    }
    let lists = [
        "$name",
        "$(pidof $name)",
        "\"$(pidof $name)\"",
        "\"$(pgrep -x $name)\"",
        "\"$(pgrep -ax $name)\"",
        "$name,$name",
    ];
    let runs = lists
        .map(|list| {
            format!(
                "pmu-cli stat -p {list} -x, --per-process -e faults -- true 2>&1 | grep -c ^$name-"
            )
        })
        .join("\n");
    let ran = shell(&format!(
        "name=s$$; ln -s $(type -P sleep) $name; ./$name 60 & ./$name 60 & until [[ $(pidof $name) = *' '* ]]; do :; done
         {runs}; kill $(jobs -p); pmu-cli stat -p no-such-$name true"
    ));
    assert_eq!(ran.stdout, "2\n".repeat(6), "{}", ran.stderr);
    assert!(ran.status == 125 && ran.stderr.contains("is not the id or the name of a process"));
}

#[test]
fn a_table_is_sorted_cut_and_totalled() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let work = "bash -c 'w 5; w 700; w 60; :'";
    let ran = shell(&format!(
        "{WRITER}; pmu-cli stat --per-process --top 2 --sort SYSCALLS:sys_enter_write -e cs {WRITES} --html page {work}; cat page"
    ));
    let lines: Vec<Vec<_>> =
        ran.stderr.lines().skip(3).take(5).map(|line| line.split_whitespace().collect()).collect();
    let last: Vec<_> = lines.iter().map(|line| line[2]).collect();
    assert_eq!(last, ["syscalls:sys_enter_write", "700", "60", "5", "765"], "{}", ran.stderr);
    assert_eq!([lines[0][0], lines[3][0], lines[4][0]], ["process", "[rest]", "total"]);
    assert!(ran.stdout.contains(lines[1][0]) && ran.stdout.contains("[rest]"));

    let ran = shell("pmu-cli stat --per-name --sort cycels -e cs true");
    assert!(
        ran.status == 125 && ran.stderr.contains("--sort: 'cycels' is not counted; there are: cs"),
        "{}",
        ran.stderr
    );
}

#[test]
fn the_rows_of_a_machine_add_up_to_its_cpus() {
    if lacks(Need::Cpus) {
        return;
    }
    let ran = shell(
        "pmu-cli stat -j -C 0 --per-name -e cpu-clock,user_time -I 50 --interval-count 3 --html page; grep -c 'By place over time' page",
    );
    let rows = ran.stderr.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    let mut running = BTreeMap::<String, u64>::new();
    for row in rows {
        assert!(row["event"] == "cpu-clock" || row["counter-value"] == "<not supported>", "{row}");
        *running.entry(row["process"].as_str().unwrap().into()).or_default() +=
            row["event-runtime"].as_u64().unwrap();
    }
    assert!(running.values().sum::<u64>() >= 150_000_000, "{running:?}");
    assert_eq!(ran.stdout, "1\n");
}

#[test]
fn a_command_needs_no_privilege_where_the_kernel_reports_exits() {
    if lacks(Need::Root) || lacks(Need::Counting) {
        return;
    }
    let run = |flags: &str| {
        shell(&format!(
            "chmod 755 .; cp {PMU_CLI} cli; setpriv --reuid 65534 --regid 65534 --clear-groups ./cli stat -x, {flags} -e faults:u \\
             bash -c 'for n in 1 2 3; do dd if=/dev/null status=none & done; for i in {{1..300}}; do sleep 0 & done; wait'"
        ))
    };
    let ran = run("--per-process");
    if ran.status == 125 {
        return assert!(
            ran.stderr.contains("kernel.perf_event_paranoid=") && ran.stderr.contains("cure:"),
            "{}",
            ran.stderr
        );
    }
    let counts = counts(&ran, 0);
    let named = |name: &str| counts.iter().filter(|(place, _)| place.starts_with(name)).count();
    assert_eq!(
        [named("dd-"), named("sleep-"), named("bash-"), counts.len()],
        [3, 300, 1, 304],
        "{}",
        ran.stderr
    );

    assert!(counts.iter().all(|(_, faults)| *faults > 0), "{counts:?}");

    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let ran = run("--per-process -I 100");
    assert!(
        paranoid.trim().parse::<i32>().unwrap() < 1
            || ran.status == 125 && ran.stderr.contains("with intervals"),
        "{}",
        ran.stderr
    );
}
