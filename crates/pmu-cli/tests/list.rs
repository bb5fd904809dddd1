//! `pmu-cli list`.

mod common;

use std::collections::BTreeSet;
use std::path::Path;

use common::{Need, Ran, lacks, shell};
use pmu_sysfs::Snapshot;
use serde_json::Value;
use tempfile::TempDir;

const MACHINES: [&str; 5] = ["alderlake", "neoverse-n2", "sapphirerapids", "skylakex", "zen4"];

/// A vendor's tables with descriptions and metrics, for Zen 4.
const IMPORT: &str = r#"mkdir -p arch/x86/z
    echo 'AuthenticAMD-25-11,v1,z,core' > arch/x86/mapfile.csv
    echo '[{"EventName": "NEW.MISS", "EventCode": "0x12", "BriefDescription": "Lost \"walruses\"\u001b[2J", "PublicDescription": "At length"},
      {"EventName": "NEW.WIDE", "EventCode": "0x13", "UMask": "0x100"},
      {"MetricName": "loss", "MetricGroup": "Sea;TopdownL1", "MetricExpr": "NEW.MISS / cycles", "MetricThreshold": "loss > 0.1", "ScaleUnit": "100%", "BriefDescription": "Share lost"},
      {"MetricName": "lone", "MetricExpr": "NEW.MISS"}]' > arch/x86/z/sea.json
    export PMU_CATALOG=$PWD/catalog; pmu-cli catalog import arch > /dev/null"#;

struct Machine {
    root: TempDir,
    cpuid: String,
}

impl Machine {
    fn new(name: &str) -> Self {
        let path = format!("../pmu-sysfs/tests/machines/{name}.machine");
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
        let (snapshot, root) =
            (text.unwrap().parse::<Snapshot>().unwrap(), TempDir::new().unwrap());
        snapshot.expand(root.path()).unwrap();
        Self { root, cpuid: snapshot.cpuid().to_owned() }
    }

    fn run(&self, script: &str) -> Ran {
        let (root, cpuid) = (self.root.path().display(), &self.cpuid);
        shell(&format!(
            "export SYSFS_PATH={root} PERF_CPUID={cpuid} TRACEFS_PATH=/nonexistent\n{script}"
        ))
    }

    #[track_caller]
    fn out(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}: {}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    fn names(&self, arguments: &str) -> BTreeSet<String> {
        let line = self.out(&format!("pmu-cli list --raw-dump {arguments}"));
        line.split_whitespace().map(str::to_owned).collect()
    }
}

/// Checks that every spelling of every listed event encodes.
fn check_encodes(run: impl Fn(&str) -> Ran, least: usize) {
    let list: Vec<Value> = serde_json::from_str(
        &run("pmu-cli list -j --deprecated hw sw cache pmu tracepoint").stdout,
    )
    .unwrap();
    assert!(list.len() >= least, "{}", list.len());
    let spellings = list
        .iter()
        .flat_map(|event| ["EventName", "EventAlias", "Encoding"].map(|key| event[key].as_str()));
    let specs = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &specs,
        spellings.flatten().map(|spec| spec.replace("=?", "=0") + "\n").collect::<String>(),
    )
    .unwrap();
    let ran = run(&format!("pmu-cli encode - < {} > /dev/null", specs.path().display()));
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
}

#[test]
fn every_listed_event_encodes() {
    for machine in MACHINES.map(Machine::new) {
        check_encodes(|script| machine.run(script), 500);
    }
    check_encodes(shell, 20);
}

#[test]
fn every_listed_metric_group_and_bundle_plans() {
    let plan = r#"set -e
        for name in $(pmu-cli list --raw-dump metric metricgroup); do pmu-cli stat --dry-run -a -M $name; done
        for name in $(pmu-cli list --raw-dump bundle); do pmu-cli stat --dry-run -a --bundle $name; done"#;
    assert!(Machine::new("alderlake").out(plan).contains("retiring"));
    assert!(Machine::new("zen4").out(&format!("{IMPORT}\n{plan}")).contains("NEW.MISS"));
    let here = shell(plan);
    assert!(here.status == 0 && here.stdout.contains("CPUs_utilized"), "{}", here.stderr);
}

#[test]
fn instances_are_folded_and_absent_events_left_out() {
    let machine = Machine::new("sapphirerapids");
    assert_eq!(
        machine.out("pmu-cli list --details imc/cas_count_read"),
        format!(
            "  {:51}[Kernel PMU event]\n        uncore_imc/event=0x05,umask=0xcf/\n",
            "uncore_imc/cas_count_read/"
        )
    );
    assert_eq!(machine.names("-v cas_count_read").len(), 8);
    let hardware = machine.names("hw");
    assert!(hardware.contains("cycles") && !hardware.contains("stalled-cycles-backend"));
    assert!(!machine.names("arith.").contains("arith.divider_active"));
    assert!(machine.names("--deprecated arith.").contains("arith.divider_active"));

    machine.out("rm -r $SYSFS_PATH/bus/event_source/devices/{cpu,uncore_imc_?}");
    assert_eq!(machine.names("hw cache l2_rqsts unc_m_cas_count"), BTreeSet::new());
    assert!(!machine.names("bundle").contains("topdown") && machine.names("sw").contains("cs"));
}

#[test]
fn a_pmu_that_cannot_be_read_spoils_only_its_own_events() {
    let ran = Machine::new("zen4").run(
        "echo '==' > $SYSFS_PATH/bus/event_source/devices/msr/events/tsc; pmu-cli list --unit msr",
    );
    assert!(
        ran.stdout.contains("msr/aperf/") && !ran.stdout.contains("msr/tsc/"),
        "{}",
        ran.stdout
    );
    assert!(ran.stderr.contains("msr/events/tsc"), "{}", ran.stderr);
}

#[test]
fn patterns_and_units_select() {
    let machine = Machine::new("alderlake");
    assert_eq!(machine.names("'L2_RQSTS.M?SS'"), ["l2_rqsts.miss".to_owned()].into());
    assert_eq!(machine.names("--unit atom l2_rqsts"), BTreeSet::new());
    assert_eq!(machine.names("--unit cpu_core l2_rqsts"), machine.names("l2_rqsts"));
    assert!(machine.names("floating").contains("assists.fp"));
    let nothing = machine.run("pmu-cli list '[' sdt; pmu-cli list -j '['");
    assert_eq!((nothing.status, nothing.stdout.as_str()), (0, "[\n]\n"));
}

#[test]
fn imported_descriptions_are_shown_and_searched() {
    let machine = Machine::new("zen4");
    let list = |arguments: &str| machine.run(&format!("{IMPORT}\npmu-cli list {arguments}"));
    let found = list("WALRUS");
    assert_eq!(
        found.stdout,
        "\nsea:\n  new.miss\n       [Lost \"walruses\"\\u{1b}[2J. Unit: cpu]\n"
    );
    assert_eq!(found.stderr, "");
    assert!(list("-v new.miss").stdout.contains("[At length. Unit: cpu]"));
    assert_eq!(list("--no-desc new.").stdout, "\nsea:\n  new.miss\n", "new.wide does not fit");
    assert!(list("--raw-dump ex_ret_instr").stdout.contains("ex_ret_instr "));
    assert!(list("--details loss").stdout.contains(
        "Sea:\n  loss\n       [Share lost]\n       [NEW.MISS / cycles]\n       [loss > 0.1]\n"
    ));
    assert_eq!(
        list("--raw-dump TopdownL1").stdout,
        "loss TopdownL1 ",
        "the vendor's group hides the bundle's"
    );
    assert!(list("metricgroup").stdout.contains("\nlone\n"));
    assert_eq!(list("metric").stdout.matches("  loss\n").count(), 1);
    assert_eq!(machine.run("pmu-cli list").stderr.matches("pmu-cli catalog import").count(), 1);
}

#[test]
fn json_has_perfs_layout() {
    let machine = Machine::new("zen4");
    let event = "{\n\t\"Unit\": \"cpu\",\n\t\"Topic\": \"sea\",\n\t\"EventName\": \"new.miss\",\n\t\"EventType\": \"Kernel PMU event\",\n\t\"BriefDescription\": \"Lost \\\"walruses\\\"\\u001b[2J\",\n\t\"PublicDescription\": \"At length\",\n\t\"Encoding\": \"cpu/event=0x12/\"\n},\n";
    let metric = "{\n\t\"MetricGroup\": \"Sea\",\n\t\"MetricName\": \"loss\",\n\t\"MetricExpr\": \"NEW.MISS / cycles\",\n\t\"MetricThreshold\": \"loss > 0.1\",\n\t\"ScaleUnit\": \"100%\",\n\t\"BriefDescription\": \"Share lost\",\n\t\"Unit\": \"default_core\"\n}";
    let all = machine.out(&format!("{IMPORT}\npmu-cli list --json -o file && cat file"));
    assert!(all.contains(event) && all.contains(metric));
    assert!(serde_json::from_str::<Vec<Value>>(&all).unwrap().len() > 500);
}

#[test]
fn another_cpus_table_can_be_browsed() {
    let by_name = shell("pmu-cli list --cpu Sapphirerapids --raw-dump").stdout;
    assert!(by_name.contains(" unc_m_cas_count.rd ") && by_name.contains(" retiring "));
    assert_eq!(by_name, shell("pmu-cli list --cpu GenuineIntel-6-8F-8 --raw-dump").stdout);
    assert!(shell("pmu-cli list --cpu skylakex --raw-dump bundle").stdout.contains("core-power"));
    let unknown = shell("pmu-cli list --cpu icelak");
    assert!(
        unknown.status == 125 && unknown.stderr.contains("icelake, icelakex"),
        "{}",
        unknown.stderr
    );
}

#[test]
fn bundles_say_whether_they_work_here() {
    let text = Machine::new("zen4").out(
        r#"printf '[bundles.mine]\ndescription = "My own"\nevents = ["cs"]\n[bundles.intel]\nevents = ["l2_rqsts.miss"]' > b.toml
        pmu-cli list bundle --bundle-file b.toml | tr -s ' '"#,
    );
    for part in [
        " mine [User bundle]\n [My own]\n [Shows: cs]\n",
        " intel [User bundle, not available here]\n",
        " core-power [Bundle, not available here]\n",
        " topdown [Bundle]\n",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn tracepoints_come_with_their_fields() {
    let unmounted = shell("TRACEFS_PATH=/nonexistent pmu-cli list tracepoint");
    assert!(unmounted.stderr.contains("tracefs is not mounted"), "{}", unmounted.stderr);
    if !lacks(Need::Tracepoints) {
        let text = shell("pmu-cli list -v 'sched:sched_sw?tch'").stdout;
        assert!(
            text.starts_with("  sched:sched_switch ") && text.contains("pid_t next_pid\n"),
            "{text}"
        );
    }
}

#[test]
fn a_terminal_gets_colour_and_a_pager() {
    if shell("command -v script").status != 0 {
        return eprintln!("skipped: it needs script(1)");
    }
    let on_terminal = |pager: &str, flags: &str| {
        shell(&format!(
            "unset NO_COLOR PERF_PAGER; TERM=xterm PAGER='{pager}' script -qec 'pmu-cli list {flags}' /dev/null"
        ))
    };
    assert!(on_terminal("sed s/^/paged/", "sw").stdout.contains("paged  \x1b[36mcs\x1b[0m"));
    assert!(!on_terminal("sed s/^/paged/", "--no-pager sw").stdout.contains("paged"));
    assert!(on_terminal("no-such-pager", "sw").stdout.contains("task-clock"));
    assert_eq!(on_terminal("true", "--cpu skylakex").status, 0);
}
