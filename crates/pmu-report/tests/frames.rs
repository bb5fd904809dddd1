//! Every report, from frames that are written here. No counter is opened.

use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{EventId, Planner, Request};
use pmu_readings::{Aggregation, Frame, Missing, Place, Readings, Repeats, Sample, Site, Topology};
use pmu_report::html::StatPage;
use pmu_report::{Layout, Notes, Printer, Style, Subject};
use pmu_sysfs::{Identity, Machine};

/// Four CPUs on two sockets. Faults are multiplexed on CPU 1, and switches are lost on CPU 3.
fn frame(factor: u64) -> Frame {
    const SECOND: u64 = 1_000_000_000;
    let mut frame = Frame::new(Duration::from_secs(1));
    for cpu in 0..4 {
        let whole = |value| Sample { value, enabled: SECOND, running: SECOND };
        let faults = whole(1000 * factor * u64::from(cpu + 1));
        let running = if cpu == 1 { SECOND / 4 } else { SECOND };
        let switches = if cpu == 3 { Err(Missing::Evicted) } else { Ok(whole(50)) };
        frame.push(EventId(0), Site::cpu(cpu), Ok(whole(SECOND)));
        frame.push(EventId(1), Site::cpu(cpu), Ok(Sample { running, ..faults }));
        frame.push(EventId(2), Site::cpu(cpu), switches);
    }
    frame
}

/// Two windows, by socket.
fn windows() -> [Readings; 2] {
    let nothing = tempfile::tempdir().unwrap();
    let (machine, catalogs) = (Machine::at(nothing.path()), pmu_events::Catalogs::builtin());
    let request = Request::events("cpu-clock,page-faults,context-switches,duration_time");
    let plan = Arc::new(Planner::new(&machine, &catalogs).plan(&request).unwrap());
    let mut topology = Topology::default();
    (0..4).for_each(|cpu| topology.add_cpu(cpu, [Place::Socket(cpu / 2)]));
    let sites = frame(1).sites(&plan);
    let layout =
        Arc::new(pmu_readings::Layout::new(plan, Aggregation::Socket, &topology, &sites).unwrap());
    [1, 3].map(|factor| Readings::of(layout.clone(), &frame(factor)))
}

fn repeats([first, second]: &[Readings; 2]) -> Repeats {
    let mut repeats = Repeats::new(first);
    repeats.add(second);
    repeats
}

#[test]
fn counts_are_scaled_and_summed_and_metrics_follow() {
    let [readings, _] = windows();
    let values = |row| {
        readings.counts()[readings.positions(pmu_plan::RowId(row))]
            .iter()
            .map(|count| count.value)
            .collect::<Vec<_>>()
    };
    assert_eq!(values(1), [Ok(9000.0), Ok(7000.0)]);
    assert_eq!(values(2), [Ok(100.0), Err(Missing::Evicted)]);
    let rates = readings
        .metrics()
        .iter()
        .filter(|value| readings.plan()[value.metric].name == "page_faults_per_second");
    assert_eq!(rates.map(|rate| rate.value).collect::<Vec<_>>(), [Ok(4500.0), Ok(3500.0)]);
}

#[test]
fn text_csv_and_json() {
    let windows = windows();
    for (name, layout) in
        [("text", Layout::Text), ("csv", Layout::Csv(",".into())), ("json", Layout::Json)]
    {
        let printer = || Printer::new(Style::new(layout.clone()), Subject::Machine);
        let all = [
            printer().run(&windows[0]).to_owned(),
            printer().interval(Duration::from_secs(2), &windows[1]).to_owned(),
            printer().repeats(&repeats(&windows), &[]).to_owned(),
        ];
        insta::assert_snapshot!(name, all.join("--\n"));
    }
    let mut notes = Notes::default();
    notes.observe(&windows[0]);
    assert_eq!(
        notes.to_string(),
        "note: context-switches: the pinned event lost its counter to another\n  cure: pin fewer events\n"
    );
}

#[test]
fn html() {
    let (windows, mut page) = (windows(), StatPage::new(Subject::Machine));
    windows
        .iter()
        .zip(1..)
        .for_each(|(readings, second)| page.interval(Duration::from_secs(second), readings));
    page.repeats(&repeats(&windows));
    let page = page.to_html(&Identity::default());
    insta::assert_snapshot!("html", page.split_once("</style>").unwrap().1);
}
