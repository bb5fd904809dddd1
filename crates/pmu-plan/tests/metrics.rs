//! Metrics, bundles and their schedule on real machines.

mod common;

use std::collections::HashSet;

use common::{Fixture, groups, rows};
use pmu_plan::{Attr, Metric, Plan, PmuInfo, Probe, Request, Scope, UserBundles};

fn names(plan: &Plan) -> Vec<&str> {
    plan.metrics().iter().map(|metric| metric.name.as_str()).collect()
}

fn expressions(list: &[&str]) -> Request {
    let mut request = Request::default();
    request.expressions = list.iter().map(|&text| text.to_owned()).collect();
    request
}

/// The groups in which a metric's core events are counted.
fn homes(plan: &Plan, metric: &Metric) -> HashSet<usize> {
    let events = metric.formula.inputs.iter().flatten().flat_map(|&row| &plan[row].events);
    let of_core = events.filter(|&&id| plan[id].pmu.kind == pmu_sysfs::PmuKind::Core);
    of_core
        .map(|id| plan.groups().iter().position(|group| group.events.contains(id)).unwrap())
        .collect()
}

struct Free(u32);

impl Probe for Free {
    fn fit(&self, _: &PmuInfo, group: &[Attr]) -> Option<usize> {
        Some(group.len().min(self.0 as usize))
    }

    fn forbids(&self, _: &Attr) -> bool {
        false
    }

    fn lacks(&self, generic: &Attr) -> bool {
        let stalled_cycles = 7..=8;
        stalled_cycles.contains(&generic.code())
    }
}

#[test]
fn the_default_view_is_perfs() {
    let server = Fixture::with("skylakex", &[]);
    let plan = server.planner().with_probe(&Free(4)).plan(&Request::default()).unwrap();
    assert_eq!(
        rows(&plan),
        "context-switches cpu-migrations page-faults task-clock branch-misses branches cpu-cycles instructions"
    );
    assert!(plan.groups().iter().all(|group| group.share == 1.0));
    let mut request = Request::default();
    request.scope = Scope::Machine(None);
    assert!(rows(&server.plan(&request)).contains("cpu-clock"));
}

#[test]
fn ratios_need_inputs_that_count_the_same_modes() {
    let server = Fixture::with("zen4", &[]);
    let ratios = |list| names(&server.plan(&Request::events(list))).join(" ");
    assert_eq!(ratios("cycles/name=c/,instructions"), "insn_per_cycle");
    assert_eq!(ratios("cycles:u,instructions"), "");
    assert_eq!(ratios("faults:u,cpu-clock"), "CPUs_utilized page_faults_per_second");
}

#[test]
fn every_bundle_keeps_each_metric_in_one_group_that_fits() {
    for name in ["alderlake", "neoverse-n2", "sapphirerapids", "skylakex", "zen4"] {
        let machine = Fixture::with(name, &[]);
        let mut request = Request::default();
        let planner = machine.planner();
        let listing =
            planner.inventory().list(&pmu_plan::Query::of([pmu_plan::Category::Bundle])).unwrap();
        request.bundles = listing.names().into_iter().map(str::to_owned).collect();
        assert!(
            ["topdown", "cache", "os"]
                .iter()
                .all(|bundle| request.bundles.iter().any(|own| own == bundle)),
            "{name}"
        );
        let plan = machine.plan(&request);
        assert!(plan.groups().iter().all(|group| group.share > 0.0), "{name}");
        let split: Vec<_> = plan
            .metrics()
            .iter()
            .filter(|metric| metric.formula.inputs.len() <= 4 && homes(&plan, metric).len() > 1)
            .collect();
        assert!(split.is_empty(), "{name}: {split:?}");
    }
}

#[test]
fn shared_events_are_counted_once_and_held_counters_are_left_free() {
    let server = Fixture::with("zen4", &[]);
    let request = expressions(&["a = r1 / r2 / r7", "b = r4 / r5 / r6 / cpu@event\\=1@"]);
    assert_eq!(server.plan(&request).groups().len(), 1);
    let plan = server.planner().with_probe(&Free(5)).plan(&request).unwrap();
    assert!(plan.groups().iter().all(|group| group.events.len() <= 5), "{}", groups(&plan));
    assert!(plan.metrics().iter().all(|metric| homes(&plan, metric).len() == 1));
}

#[test]
fn folding_spares_counters() {
    let plan =
        Fixture::with("zen4", &[]).plan(&expressions(&["on = #smt_on", "x = r1 if on else r2"]));
    assert_eq!(groups(&plan), "r1");
    assert_eq!(plan.metrics()[1].formula.program.dropped()[0].event, "r2");
}

#[test]
fn passes_hold_what_fits() {
    let mut request = Request::events("cs,r1,r2,r11,r4,{r5,r6,r7},r8,r9,{ra,rb,rc,rd,re,rf,r10}:W");
    request.no_multiplex = true;
    let plan = Fixture::with("zen4", &[]).plan(&request);
    let size = |pass| {
        plan.groups()
            .iter()
            .filter(|group| group.pass == pass)
            .map(|group| group.events.len())
            .sum::<usize>()
    };
    assert_eq!((plan.passes(), [None, Some(0), Some(1), Some(2)].map(size)), (3, [1, 6, 6, 4]));
}

#[test]
fn hybrid_cpus_have_a_metric_for_each_core_type() {
    let plan = Fixture::with("alderlake", &[])
        .plan(&expressions(&["ipc = instructions / cycles", "f = faults"]));
    let types: Vec<_> = plan
        .metrics()
        .iter()
        .map(|metric| {
            (metric.name.as_str(), metric.core_type.as_ref().map(|core| core.name.as_str()))
        })
        .collect();
    assert_eq!(types, [("ipc", Some("cpu_core")), ("f", None), ("ipc", Some("cpu_atom"))]);
}

#[test]
fn what_cannot_be_planned_says_what_can() {
    let server = Fixture::with("zen4", &[]);
    assert!(
        server
            .planner()
            .plan(&Request::metrics("PipelineL1"))
            .unwrap_err()
            .to_string()
            .contains("catalog import")
    );
    assert!(server.refusal(&Request::bundle("core-power")).starts_with(
        "this machine cannot count the bundle 'core-power'; these work here: branch, cache,"
    ));
    assert!(server.refusal(&Request::bundle("nope")).starts_with("there is no bundle 'nope'"));
    assert_eq!(
        server.refusal(&expressions(&["x = cylces"])),
        "unknown event 'cylces'; did you mean cycles?"
    );
    assert!(server.refusal(&expressions(&["a = b", "b = a"])).contains("b -> a -> b"));
    assert_eq!(names(&server.plan(&Request::metrics("topdownl1")))[0], "retiring");
}

#[test]
fn bundle_files_as_people_save_them() {
    let clean = "[bundles.Mine]\nevents = ['cs']\n\n[[bundles.Mine.metrics]]\nname = 'ipc'\nformula = 'instructions / cycles'\n";
    let server = Fixture::with("zen4", &[]);
    for text in
        [clean.to_owned(), format!("\u{feff}\r\nversion = 1\r\n{}", clean.replace('\n', "\r\n"))]
    {
        let bundles = UserBundles::parse(&text, "b.toml".as_ref()).unwrap();
        let plan = server.planner().with_bundles(&bundles).plan(&Request::bundle("MINE")).unwrap();
        assert_eq!((rows(&plan).as_str(), names(&plan)), ("cs instructions cycles", vec!["ipc"]));
    }
    let error = |text: &str| UserBundles::parse(text, "b.toml".as_ref()).unwrap_err().to_string();
    assert!(error(&clean.replace("events", "event")).contains("line 2"));
    assert!(
        error(&clean.replace("/ cycles", "/")).starts_with("b.toml: bundle 'Mine': metric 'ipc':")
    );
    assert!(error("version = 2").contains("version 2"));
}

#[test]
fn formulas_that_multiply_out_are_refused() {
    let with_users = |count| {
        let mut request = Request::default();
        request.expressions.push(format!("long = cs{}", "+cs".repeat(10_000)));
        request.expressions.extend((0..count).map(|n| format!("user{n} = long")));
        request
    };
    let server = Fixture::with("zen4", &[]);
    assert_eq!(server.plan(&with_users(10)).metrics().len(), 11);
    assert_eq!(server.refusal(&with_users(100)), "the formulas expand to more than 1000000 terms");
}
