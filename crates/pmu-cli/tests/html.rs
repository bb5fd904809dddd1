//! The pages of `stat --html` and `compare --html`.

mod common;

use std::path::Path;
use std::process::Command;

use common::{Need, Ran, lacks, shell};
use pmu_sysfs::Snapshot;

const MARKUP: &str = r#"</title></h1><img src=x onerror=alert(1)><script>"&lt;"#;
const AS_TEXT: &str = "&lt;/title&gt;&lt;/h1&gt;&lt;img src=x onerror=alert(1)&gt;&lt;script&gt;";

/// Runs `pmu-cli VERB --html FILE ARGUMENTS`, and gives the page as the output.
fn page(verb: &str, arguments: &str) -> Ran {
    let ran = shell(&format!("pmu-cli {verb} --html page.html {arguments} >&2 && cat page.html"));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    ran
}

fn stat_page() -> String {
    let events = "-e task-clock,page-faults,software/config=999,name=absent/";
    page("stat", &format!("-I 20 {events} -- sh -c 'sleep 0.2' '{MARKUP}'")).stdout
}

fn compare_page() -> String {
    let command = format!("\"true '{}'\"", MARKUP.replace('"', "\\\""));
    page("compare", &format!("-r 5 true {command}")).stdout
}

#[test]
fn a_command_line_stays_text_and_nothing_is_fetched() {
    for page in [stat_page(), compare_page()] {
        assert!(page.contains(AS_TEXT) && page.contains("&quot;&amp;lt;"));
        for banned in ["<script", "<img", "http:", "https:", "url(", "@import", "NaN"] {
            assert!(!page.contains(banned), "{banned}");
        }
    }
}

#[test]
fn the_page_has_the_counts_that_were_printed() {
    if lacks(Need::Counting) {
        return;
    }
    for repeat in ["", "-r 3"] {
        let ran = page("stat", &format!("-x, {repeat} -e page-faults true"));
        let printed: f64 = ran.stderr.split(',').next().unwrap().parse().unwrap();
        let (_, cell) = ran.stdout.split_once("<td class=\"number\">").unwrap();
        let shown: f64 = cell.split('<').next().unwrap().replace(',', "").parse().unwrap();
        assert!((shown - printed).abs() <= 0.5, "{shown} is not {printed}");
    }
}

#[test]
fn intervals_give_time_lines_totals_and_the_cause_of_what_is_missing() {
    if lacks(Need::Counting) {
        return;
    }
    let page = stat_page();
    for part in
        ["task-clock over time", "<h2>Counts</h2>", "&lt;not supported&gt;", "note: absent: "]
    {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("absent over time"));
}

#[test]
fn places_give_heat_maps() {
    if lacks(Need::Cpus) || shell("test $(getconf _NPROCESSORS_ONLN) -gt 1").status != 0 {
        return;
    }
    let page = page("stat", "-a -A -I 10 --interval-count 5 -e cpu-clock").stdout;
    assert!(page.contains("cpu-clock by place") && page.contains(">CPU0</td>"));
}

/// The number in the table's row of that name.
fn value(page: &str, name: &str) -> f64 {
    let (_, row) = page.split_once(&format!(">{name}</td><td class=\"number\">")).unwrap();
    row.split('<').next().unwrap().replace(',', "").parse().unwrap()
}

#[test]
fn a_metric_over_places_and_intervals_is_that_of_the_summed_counts() {
    if lacks(Need::Cpus) {
        return;
    }
    let what = r"-e cs,faults --expr 'x = cs / (faults + 1)' --expr 'y = cs / #num_cpus'";
    let uneven = "taskset -c 0 sh -c 'sleep 0.05; dd if=/dev/zero of=/dev/null bs=8M count=1'";
    let page = page("stat", &format!("-a -A -I 20 {what} -- {uneven}")).stdout;
    let [x, y, switches, faults] = ["x", "y", "cs", "faults"].map(|name| value(&page, name));
    let cpus: f64 = shell("getconf _NPROCESSORS_CONF").stdout.trim().parse().unwrap();
    assert!((x * (faults + 1.0) / switches - 1.0).abs() < 1e-3, "{x} of {switches} and {faults}");
    assert!((y * cpus / switches - 1.0).abs() < 1e-3);
    assert!(page.contains(&format!("overall {}, peak", pmu_report::format::compact(x))));
}

#[test]
fn each_event_and_rate_is_shown_once_and_says_which_second_it_means() {
    if lacks(Need::Counting) {
        return;
    }
    let page = page("stat", "-I 20 -e task-clock,faults,faults --bundle os sleep 0.05").stdout;
    let page = page.replace(":u<", "<");
    let rows = |name: &str| page.matches(&format!(">{name}</td>")).count();
    let names = ["task-clock", "faults", "page-faults", "page_faults_per_second", "CPUs_utilized"];
    assert_eq!(names.map(rows), [1, 1, 0, 1, 1]);
    assert!(page.contains(">faults/CPU-second<") && page.contains("per elapsed second"));
    assert!(!page.contains("/sec"));
}

#[test]
fn a_cgroups_name_stays_text() {
    if lacks(Need::Cgroups) {
        return;
    }
    let name = format!("pmu-{}-<b id=\"x\">", std::process::id());
    let folder = format!("\"$(findmnt -n -o TARGET -t cgroup2 | head -1)\"/'{name}'");
    let ran = shell(&format!(
        "mkdir {folder}; pmu-cli stat --html page.html -a -I 10 --interval-count 2 -e cs -G '{name}'; rmdir {folder}; cat page.html"
    ));
    assert!(ran.stdout.contains("-&lt;b id=&quot;x&quot;&gt;") && !ran.stdout.contains("<b id"));
}

#[test]
fn top_down_without_a_pmu_says_why_it_has_no_tree() {
    let (text, root) =
        (include_str!("../../pmu-sysfs/tests/machines/zen4.machine"), tempfile::tempdir().unwrap());
    // No kernel has a PMU of this type, so every event is refused.
    let text = text.replace("/cpu/type\t4", "/cpu/type\t9999");
    text.parse::<Snapshot>().unwrap().expand(root.path()).unwrap();
    let ran = shell(&format!(
        "SYSFS_PATH='{}' PERF_CPUID=AuthenticAMD-25-11-1 pmu-cli stat --bundle topdown --html page.html true; cat page.html",
        root.path().display()
    ));
    assert!(ran.stdout.contains(">No values: "));
    assert!(!ran.stdout.contains("<svg"));
}

#[test]
fn a_failed_measurement_leaves_the_old_page() {
    let ran = shell(
        "echo old >page.html; pmu-cli stat --html page.html no-such-program; cat page.html
         pmu-cli stat --html page.html/x touch ran; echo $?; ls -A",
    );
    assert_eq!(ran.stdout, "old\n125\npage.html\n");
}

/// The document as Chromium holds it, and Chromium's log. The page's policy forbids every request,
/// so an attempt at one is a console message too.
fn in_chromium(folder: &Path, page: &str) -> Ran {
    let file = folder.join("page.html");
    std::fs::write(&file, page).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.envs(
        ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"].map(|name| (name, folder)),
    );
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]);
    chromium.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        "--dump-dom",
    ]);
    chromium.arg(format!("--user-data-dir={}", folder.join("profile").display()));
    chromium.arg(format!("file://{}", file.display())).output().unwrap().into()
}

#[test]
#[ignore = "needs Chromium on PATH"]
fn chromium_finds_the_charts_with_no_error_and_no_request() {
    let folder = tempfile::tempdir().unwrap();
    let pages =
        [(stat_page(), "task-clock over time"), (compare_page(), "distribution of duration_time")];
    for (page, chart) in &pages {
        let loaded = in_chromium(folder.path(), page);
        assert!(loaded.stdout.contains(&format!("<svg role=\"img\" aria-label=\"{chart}\"")));
        assert!(loaded.stdout.contains(AS_TEXT) && !loaded.stdout.contains("<img"));
        assert!(!loaded.stderr.contains(":CONSOLE"), "{}", loaded.stderr);
    }
    // The log does show a request and a bad drawing, when there is one.
    for fault in ["<img src=\"other.png\">", "<svg><path d=\"MNaN 0\"/></svg>"] {
        let faulty = pages[0].0.replace("</body>", fault);
        assert!(in_chromium(folder.path(), &faulty).stderr.contains(":CONSOLE"), "{fault}");
    }
}
