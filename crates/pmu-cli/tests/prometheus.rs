//! `pmu-cli export` with the real Prometheus and promtool.

mod common;
#[path = "common/exporter.rs"]
mod exporter;

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use common::{Need, lacks, shell, wait_until};
use exporter::{Daemon, Exporter, WRITES, Writer};

#[test]
#[ignore = "needs prometheus and promtool"]
fn prometheus_gets_the_count_of_a_known_workload_from_two_exporters() {
    if lacks(Need::Tracepoints) || lacks(Need::Cpus) {
        return;
    }
    let writers = [Writer::new(), Writer::new()];
    let whole = Exporter::start(&["-e", WRITES, "--filter", &writers[0].filter]);
    let by_cpu = Exporter::start(&["-e", WRITES, "--filter", &writers[1].filter, "-A", "-I", "50"]);
    let folder = tempfile::tempdir().unwrap();
    let configuration = format!(
        "scrape_configs:\n- job_name: pmu\n  scrape_interval: 500ms\n  static_configs:\n  - targets: [{:?}, {:?}]\n",
        whole.address, by_cpu.address
    );
    fs::write(folder.path().join("prometheus.yml"), configuration).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    prometheus
        .arg(format!("--web.listen-address={address}"))
        .current_dir(&folder)
        .stderr(Stdio::null());
    let _prometheus = Daemon(prometheus.spawn().unwrap());
    let answers = |query: &str, value: u32| {
        let ran =
            shell(&format!("no_proxy=127.0.0.1 promtool query instant http://{address} '{query}'"));
        ran.stdout.contains(&format!("=> {value} @"))
    };

    wait_until(|| answers("sum(up)", 2));
    assert!(answers("sum(pmu_event_total)", 0));
    writers[0].write(30_000, "");
    writers[1].write(1_234, "");
    wait_until(|| answers(&format!("sum(pmu_event_total{{event={WRITES:?}}})"), 31_234));
    assert!(answers(&format!("sum(pmu_event_total{{instance={:?}}})", by_cpu.address), 1_234));
    assert!(answers("sum(resets(pmu_event_total[1m]))", 0));
}

#[test]
fn a_rate_over_cpu_time_says_so() {
    if lacks(Need::Cpus) {
        return;
    }
    let exporter = Exporter::start(&["--bundle", "os", "-I", "20"]);
    wait_until(|| exporter.scrape().contains(r#"{metric="cs_per_second",unit="cs/CPU-second"}"#));
}

#[test]
fn a_new_textfile_is_readable_by_all_and_an_old_one_keeps_its_mode() {
    let ran = shell(
        "umask 077; install -m 640 /dev/null old.prom
         for file in new.prom old.prom; do
           pmu-cli export -e duration_time --textfile $file & until test -s $file || ! kill -0 $!; do sleep 0.01; done
           kill $!; wait; stat -c %a $file
         done",
    );
    assert_eq!(ran.stdout, "644\n640\n", "{}", ran.stderr);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault() {
    if lacks(Need::Cpus) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (bundles, scraped) = (folder.path().join("bundles.toml"), folder.path().join("scraped"));
    let units = ["%", "ns", "MiB", "J", "MB/s", "GHz", "W", "C", r#"odd "\ unit"#];
    let metric = |(number, unit)| {
        format!(
            "[[bundles.all.metrics]]\nname = 'm{number}'\nformula = 'duration_time'\nunit = '{unit}'\n"
        )
    };
    fs::write(&bundles, units.iter().enumerate().map(metric).collect::<String>()).unwrap();
    let what = [
        "-e",
        "cs,task-clock,user_time,num_cpus",
        "--bundle",
        "os,all",
        "--bundle-file",
        bundles.to_str().unwrap(),
    ];
    for place in ["-a", "-A", "--per-core", "--per-socket", "--per-node"] {
        let exporter = Exporter::start(&[&what[..], &[place, "-I", "20"]].concat());
        wait_until(|| exporter.scrape().contains("pmu_metric_watts{"));
        let text = exporter.scrape();
        let mut series: Vec<_> =
            text.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect();
        series.sort_unstable();
        assert!(series.windows(2).all(|pair| pair[0] != pair[1]), "{text}");
        fs::write(&scraped, &text).unwrap();
        let ran = shell(&format!("promtool check metrics < {}", scraped.display()));
        assert_eq!((ran.status, ran.stdout + &ran.stderr), (0, String::new()), "{text}");
    }
}
