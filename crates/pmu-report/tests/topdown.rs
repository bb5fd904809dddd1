//! Top-down trees from frames that are written here, on snapshots of machines.

use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{EventId, Planner, Request, TreeRequest};
use pmu_readings::{
    Aggregation, Conclusion, Doubt, Frame, Layout, Readings, Sample, Site, Topology, Tree,
};
use pmu_report::TreeView;
use pmu_sysfs::Snapshot;

const SECOND: u64 = 1_000_000_000;

/// Percentages of slots or cycles, by a part of the event's name. Any other event counts nothing.
type Rates<'a> = [(&'a str, u64)];

const MEMORY: [(&str, u64); 5] =
    [("retiring", 20), ("fe-bound", 6), ("bad-spec", 4), ("be-bound", 70), ("mem-bound", 60)];

fn trees(wanted: TreeRequest, rates: &Rates<'_>, running: u64) -> Vec<Tree> {
    trees_on(
        include_str!("../../pmu-sysfs/tests/machines/sapphirerapids.machine"),
        wanted,
        rates,
        running,
    )
}

fn trees_on(snapshot: &str, wanted: TreeRequest, rates: &Rates<'_>, running: u64) -> Vec<Tree> {
    let folder = tempfile::tempdir().unwrap();
    let snapshot: Snapshot = snapshot.parse().unwrap();
    let (machine, catalogs) =
        (snapshot.expand(folder.path()).unwrap(), pmu_events::Catalogs::builtin());
    let mut request = Request::events("duration_time");
    request.tree = Some(wanted);
    let plan = Arc::new(Planner::new(&machine, &catalogs).plan(&request).unwrap());
    let mut frame = Frame::new(Duration::from_secs(1));
    for (index, row) in plan.rows_by_event().into_iter().enumerate().skip(1) {
        let name = plan[row].name.to_lowercase();
        let wholes = [("slots", 100), ("unhalted", 100), ("uops_issued", 100)];
        let percent = rates
            .iter()
            .chain(&wholes)
            .find(|(part, _)| name.contains(part))
            .map_or(0, |rate| rate.1);
        frame.push(
            EventId(index),
            Site::task(1),
            Ok(Sample { value: percent * running, enabled: SECOND, running }),
        );
    }
    let layout =
        Layout::new(plan.clone(), Aggregation::Global, &Topology::default(), &frame.sites(&plan));
    Tree::by_place(&Readings::of(Arc::new(layout.unwrap()), &frame))
}

fn tree(more: &Rates<'_>) -> Tree {
    trees(TreeRequest::new(1..=3), &[more, &MEMORY].concat(), SECOND).remove(0)
}

fn path(tree: &Tree) -> String {
    tree.path().iter().map(|share| &*share.node.name).collect::<Vec<_>>().join(" ")
}

fn stalls(percent: u64) -> [(&'static str, u64); 2] {
    [("bound_on_loads", percent), ("memory_activity", percent)]
}

#[test]
fn the_bottleneck_is_the_deepest_of_the_largest_that_pass() {
    assert_eq!(path(&tree(&stalls(50))), "backend_bound memory_bound dram_bound");
    assert_eq!(path(&tree(&stalls(9))), "backend_bound memory_bound");
    // The larger child is below its own limit of 20%.
    assert_eq!(
        path(&tree(&[("stores", 19), ("bound_on_loads", 11)])),
        "backend_bound memory_bound l1_bound"
    );
    assert_eq!(path(&tree(&[("mem-bound", 5)])), "backend_bound core_bound");
}

#[test]
fn useful_work_is_no_bottleneck_unless_it_is_microcode() {
    let busy =
        |heavy| tree(&[("retiring", 80), ("be-bound", 10), ("mem-bound", 5), ("heavy", heavy)]);
    assert_eq!(busy(5).conclusion(), Conclusion::Healthy);
    assert_eq!(path(&busy(30)), "retiring heavy_operations");
}

#[test]
fn a_value_that_cannot_be_trusted_is_never_the_bottleneck() {
    let doubt = |tree: &Tree, name: &str| {
        tree.shares.iter().find(|share| share.node.name == name).unwrap().doubt
    };
    for (percent, expected) in [(130, Doubt::AboveWhole), (95, Doubt::AboveParent)] {
        let tree = tree(&stalls(percent));
        assert_eq!(
            (path(&tree), doubt(&tree, "dram_bound")),
            ("backend_bound memory_bound".into(), Some(expected))
        );
    }
    assert_eq!(doubt(&tree(&[("l3_miss", 30)]), "l3_bound"), Some(Doubt::Negative));
    let brief = trees(TreeRequest::new(1..=3), &MEMORY, 1_000_000).remove(0);
    assert_eq!(
        (brief.conclusion(), doubt(&brief, "backend_bound")),
        (Conclusion::Unclear, Some(Doubt::Brief))
    );
}

#[test]
fn level_by_level_gives_the_same_verdict_from_fewer_nodes() {
    let rates = [&stalls(50)[..], &MEMORY].concat();
    let mut grown = trees(TreeRequest::new(1..=1), &rates, SECOND);
    for level in 2..=3 {
        let mut next = TreeRequest::new(level..=level);
        next.under = Some(grown[0].worth_opening(level - 1).map(str::to_owned).collect());
        Tree::graft(&mut grown, trees(next, &rates, SECOND));
    }
    assert_eq!(grown[0].path(), tree(&stalls(50)).path());
    assert!(grown[0].shares.iter().all(|share| share.node.name != "fetch_latency"));
}

#[test]
fn text_fits_80_columns_and_json_has_every_node() {
    let mut view = TreeView::default();
    view.target = "-- make".to_owned();
    view.import = Some("pmu-cli catalog import".to_owned());
    let trees =
        [tree(&[("bound_on_stores", 120), ("bound_on_loads", 50), ("memory_activity", 50)])];
    let text = view.trees(&trees) + &view.advice_text(&trees);
    // A command is never wrapped, so that it can be pasted.
    let mut prose = text.lines().filter(|line| !line.trim_start().starts_with("pmu-cli "));
    assert!(prose.all(|line| line.chars().count() < 80));
    insta::assert_snapshot!(text);
    let json: serde_json::Value = view.json(&trees, None).parse().unwrap();
    assert_eq!(
        (&json["bottleneck"], &json["sample_with"][0]),
        (&"dram_bound".into(), &"MEM_LOAD_RETIRED.L3_MISS".into())
    );
    assert_eq!(json["nodes"].as_array().map(Vec::len), Some(23));
}

#[test]
fn on_neoverse_figures_explain_the_bottleneck() {
    let mut wanted = TreeRequest::new(1..=3);
    wanted.figures = true;
    let rates = [
        ("slot_backend", 350),
        ("slot_frontend", 100),
        ("stall_slot", 450),
        ("cycles", 100),
        ("op_", 50),
        ("inst", 50),
        ("l2d", 2),
    ];
    let tree = trees_on(
        include_str!("../../pmu-sysfs/tests/machines/neoverse-n2.machine"),
        wanted,
        &rates,
        SECOND,
    )
    .remove(0);
    assert_eq!(path(&tree), "backend_bound");
    let figures: Vec<_> = tree
        .relevant_figures()
        .iter()
        .map(|figure| (&*figure.name, figure.value.unwrap()))
        .collect();
    assert_eq!(
        figures,
        [("l1d_mpki", 0.0), ("l2_mpki", 40.0), ("llc_mpki", 0.0), ("dtlb_mpki", 0.0)]
    );
}
