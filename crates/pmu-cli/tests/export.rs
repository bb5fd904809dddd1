//! `pmu-cli export`, without Prometheus.

mod common;
#[path = "common/exporter.rs"]
mod exporter;

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;

use common::{Need, lacks, shell, wait_until};
use exporter::{Exporter, WRITES, Writer, exchange, sample};

const DURATION: &str = r#"pmu_event_seconds_total{event="duration_time"}"#;

#[test]
fn a_count_is_exact_and_current_across_windows() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    for window in ["10", "600000"] {
        let writer = Writer::new();
        let exporter = Exporter::start(&["-e", WRITES, "--filter", &writer.filter, "-I", window]);
        let series = format!("pmu_event_total{{event={WRITES:?},filter={:?}}}", writer.filter);
        for total in [0, 20_000, 40_000] {
            assert_eq!(sample(&exporter.scrape(), &series), Some(total.into()));
            writer.write(20_000, "");
        }
    }
}

#[test]
fn clocks_are_in_seconds_with_their_times_and_places() {
    if lacks(Need::Cpus) {
        return;
    }
    let exporter =
        Exporter::start(&["-e", "cpu-clock,cpu-clock,num_cpus", "-C", "0", "-A", "-I", "20"]);
    let value = |text: &str, name: &str| {
        sample(text, &format!(r#"{name}{{event="cpu-clock",cpu="0"}}"#)).unwrap()
    };
    wait_until(|| value(&exporter.scrape(), "pmu_event_enabled_seconds_total") > 0.2);
    let text = exporter.scrape();
    let ratio =
        value(&text, "pmu_event_seconds_total") / value(&text, "pmu_event_running_seconds_total");
    assert!((0.5..2.0).contains(&ratio), "{text}");
    assert_eq!(text.matches("pmu_event_seconds_total{").count(), 1, "{text}");
    assert!(
        text.contains("# TYPE pmu_event_seconds_total counter\n") && text.contains("pmu_level{")
    );
}

#[test]
fn scrapes_do_not_shorten_the_window_of_metrics() {
    let exporter = Exporter::start(&["--expr", "span = duration_time", "-I", "300"]);
    let span = || sample(&exporter.scrape(), r#"pmu_metric{metric="span"}"#);
    wait_until(|| span().is_some());
    assert!((0..50).all(|_| span().unwrap() >= 0.15));
}

#[test]
fn what_cannot_be_counted_is_absent_and_explained() {
    let exporter = Exporter::start(&["-e", "user_time,1:999"]);
    assert!(exporter.notes.starts_with("note: 1:999: "), "{}", exporter.notes);
    assert!(!exporter.scrape().contains("1:999"));
    for (flags, message) in [
        ("-e 1:999,duration_time", "none of the events can be counted"),
        ("-e cs/name=a/,faults/name=a/", "two different events are called 'a'"),
        ("-e duration_time --textfile /dev/null", "/dev/null: not a regular file"),
        ("-e duration_time -I 0", "expected 10 to"),
        (&format!("-e cs --listen {}", exporter.address), "cannot listen on"),
    ] {
        let ran = shell(&format!("timeout 20 pmu-cli export --listen 0 {flags}"));
        assert!(ran.status == 125 && ran.stderr.contains(message), "{flags}: {}", ran.stderr);
    }
}

#[test]
fn bad_and_stalled_clients_do_not_block_a_scrape() {
    let exporter = Exporter::start(&["-e", "duration_time"]);
    assert!(exporter.address.starts_with("127.0.0.1:"));
    let stall = |_| {
        let mut stream = TcpStream::connect(&exporter.address).unwrap();
        stream.write_all(b"GET /metr").unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..100).map(stall).collect();
    let oversized = format!("GET /metrics HTTP/1.1\r\nA: {}", "a".repeat(1 << 20));
    for (request, status) in [
        (oversized.as_str(), 431),
        ("\x16\x03\x01\r\n\r\n", 400),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", 405),
        ("GET /other HTTP/1.0\n\n", 404),
        ("GET /metrics?a=b HTTP/1.0\n\n", 200),
    ] {
        let response = exchange(&exporter.address, request.as_bytes());
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
    }
    assert!(exchange(&exporter.address, b"HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
    assert!(sample(&exporter.scrape(), DURATION).unwrap() > 0.0);
    assert_eq!(exporter.stop(), (Some(0), String::new()));
}

#[test]
fn memory_is_flat_over_ten_thousand_scrapes() {
    let exporter = Exporter::start(&["-e", "user_time,cs,faults", "-A", "-I", "10"]);
    let heap_after = |scrapes| {
        (0..scrapes).for_each(|_| drop(exporter.scrape()));
        let status =
            fs::read_to_string(format!("/proc/{}/status", exporter.process.0.id())).unwrap();
        sample(&status.replace(" kB", ""), "RssAnon:").unwrap()
    };
    let (early, late) = (heap_after(500), heap_after(10_000));
    assert!(late <= early + 64.0, "{early} kB, then {late} kB");
}

#[test]
fn the_textfile_is_replaced_whole_and_keeps_no_stale_gauge() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pmu.prom");
    let flags = ["-e", "duration_time", "--expr", "span = duration_time", "-I", "10", "--textfile"];
    let exporter = Exporter::start(&[&flags[..], &[path.to_str().unwrap()]].concat());
    let read = || fs::read_to_string(&path).unwrap();
    wait_until(|| path.exists() && read().contains("pmu_metric{"));
    wait_until(|| sample(&read(), DURATION).unwrap() > 0.2);
    assert_eq!(exporter.stop().0, Some(0));
    assert!(read().contains(DURATION) && !read().contains("pmu_metric"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn cgroups_come_and_go_and_their_names_stay_text() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    let root = shell("findmnt -n -o TARGET -t cgroup2 | head -1").stdout;
    let (writer, prefix) = (Writer::new(), format!("pmu-export-{}-", std::process::id()));
    let pattern = format!("^{prefix}");
    let exporter = Exporter::start(&[
        "-e",
        WRITES,
        "--filter",
        &writer.filter,
        "--for-each-cgroup",
        &pattern,
        "-I",
        "20",
    ]);
    assert_eq!(
        (exporter.notes.as_str(), exporter.scrape().as_str()),
        ("note: no cgroup matches yet\n", "")
    );

    let name = format!(r#"{prefix}<b>"}}\n"#);
    let series =
        format!("pmu_event_total{{event={WRITES:?},filter={:?},cgroup={name:?}}}", writer.filter);
    let count = || sample(&exporter.scrape(), &series);
    for writes in [25, 7] {
        let cgroup = Cgroup(PathBuf::from(root.trim()).join(&name));
        fs::create_dir(&cgroup.0).unwrap();
        let join = format!("echo 0 > '{}/cgroup.procs'", cgroup.0.display());
        // The series starts once something has run in the cgroup, and anew if that is made again.
        wait_until(|| {
            writer.write(0, &join);
            count() == Some(0.0)
        });
        writer.write(writes, &join);
        writer.write(100, "");
        assert_eq!(count(), Some(writes.into()));
    }
    wait_until(|| exporter.scrape().is_empty());
}

#[test]
fn the_largest_names_have_series_and_the_rest_has_the_others() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let [large, small] = [Writer::new(), Writer::new()];
    let filter = format!("{} || {}", large.filter, small.filter);
    let exporter = Exporter::start(&[
        "-e",
        WRITES,
        "--filter",
        &filter,
        "--per-name",
        "--top",
        "1",
        "-I",
        "200",
    ]);
    let values = || {
        let text = exporter.scrape();
        let named = text
            .lines()
            .filter(|line| line.starts_with("pmu_event_total"))
            .filter_map(|line| line.split_once("process="));
        let counted = named.map(|(_, rest)| rest.to_owned()).filter(|rest| !rest.ends_with(" 0"));
        counted.collect::<Vec<_>>()
    };
    let name = large.filter.trim_start_matches("comm == ");
    large.write(100_000, "");
    wait_until(|| values() == [format!("{name}}} 100000")]);
    small.write(1, "");
    large.write(100_000, "");
    wait_until(|| values() == [format!("{name}}} 200000"), "\"[rest]\"} 1".to_owned()]);
}

#[test]
fn totals_carry_on_when_cgroups_become_too_many_for_counters_of_their_own() {
    if lacks(Need::Tracepoints) || lacks(Need::Cgroups) {
        return;
    }
    let root = shell("findmnt -n -o TARGET -t cgroup2 | head -1").stdout;
    let (writer, prefix) = (Writer::new(), format!("pmu-growing-{}-", std::process::id()));
    let make = |number: u32| {
        let cgroup = Cgroup(PathBuf::from(root.trim()).join(format!("{prefix}{number}")));
        fs::create_dir(&cgroup.0).unwrap();
        cgroup
    };
    let first = make(0);
    let exporter = Exporter::start(&[
        "-e",
        WRITES,
        "--filter",
        &writer.filter,
        "--for-each-cgroup",
        &format!("^{prefix}"),
        "-I",
        "20",
    ]);
    let write = |cgroup: &Cgroup, count| {
        writer.write(count, &format!("echo 0 > '{}/cgroup.procs'", cgroup.0.display()))
    };
    let count = |number: u32| {
        let series = format!(
            "pmu_event_total{{event={WRITES:?},filter={:?},cgroup=\"{prefix}{number}\"}}",
            writer.filter
        );
        sample(&exporter.scrape(), &series)
    };
    write(&first, 10);
    let _many: Vec<_> = (1..600).map(make).collect();
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", exporter.process.0.id())).unwrap();
    let is_waiter = |link: PathBuf| link.to_string_lossy().contains("eventpoll");
    wait_until(|| {
        descriptors().flatten().any(|entry| fs::read_link(entry.path()).is_ok_and(is_waiter))
    });
    assert_eq!(count(0), Some(10.0));
    write(&first, 5);
    let last = make(600);
    write(&last, 7);
    assert_eq!((count(0), count(600)), (Some(15.0), Some(7.0)));
    drop(last);
    wait_until(|| count(600).is_none());
}
