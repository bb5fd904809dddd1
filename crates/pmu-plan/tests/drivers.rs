//! Plans against what real drivers write, accept and schedule.

#[expect(dead_code, reason = "each test file uses a part of it")]
mod common;

use common::{Fixture, groups, rows};
use pmu_plan::{Attr, Plan, PmuInfo, Probe, Request, Scope};

const SMT_OFF: &str = "/devices/system/cpu/smt/active\t0";
const HASWELL: &str = "#cpuid: GenuineIntel-6-3C-3";

fn codes(plan: &Plan) -> Vec<(u32, u64)> {
    plan.events()
        .iter()
        .filter_map(|event| event.attr())
        .map(|attr| (attr.kind, attr.code()))
        .collect()
}

/// A driver on which a group runs if this says so.
struct Driver(fn(&[Attr]) -> bool);

impl Probe for Driver {
    fn fit(&self, _: &PmuInfo, group: &[Attr]) -> Option<usize> {
        (0..=group.len()).rev().find(|&size| self.0(&group[..size]))
    }

    fn lacks(&self, generic: &Attr) -> bool {
        generic.code() >> 32 != 0
    }

    fn forbids(&self, _: &Attr) -> bool {
        true
    }
}

impl Driver {
    #[track_caller]
    fn check_every_group_runs(&self, plan: &Plan) {
        for group in plan.groups() {
            let attrs: Vec<_> = group.events.iter().map(|&id| *plan[id].attr().unwrap()).collect();
            assert!(self.0(&attrs), "{}", groups(plan));
        }
    }
}

fn sum_of(events: &str) -> Request {
    let mut request = Request::default();
    request.expressions = events.split(' ').map(|sum| format!("x{sum} = {sum}")).collect();
    request
}

#[test]
fn event_files_may_be_padded_or_unreadable() {
    let clean = Fixture::with("alderlake", &[]).plan(&Request::default());
    let padded = Fixture::with("alderlake", &["cpu_atom/events/instructions\tevent=0xc0\0\0\0\0"]);
    assert_eq!(codes(&padded.plan(&Request::default())), codes(&clean));
    for odd in [
        "cpu_core/events/topdown-retiring\t=,=",
        "cpu_core/format/umask\tbits",
        "cpu_atom/type\tten",
    ] {
        let plan = Fixture::with("alderlake", &[odd]).plan(&Request::default());
        assert!(
            rows(&plan).contains("task-clock") && rows(&plan).contains("instructions"),
            "{odd}"
        );
    }
}

#[test]
fn a_core_type_without_cpus_adds_no_rows() {
    let machine = Fixture::with("alderlake", &["cpu_atom/cpus\t"]);
    assert!(!groups(&machine.plan(&Request::default())).contains("atom"));
    assert_eq!(rows(&machine.plan(&Request::events("cycles"))), "cycles");
    assert_eq!(codes(&machine.plan(&Request::events("cpu_atom/cycles/"))), [(0, 10 << 32)]);
}

#[test]
fn slots_is_opened_once_wherever_it_is_named() {
    let machine = Fixture::with("sapphirerapids", &[]);
    for (list, expected) in [
        ("topdown-retiring,topdown.slots", "topdown.slots topdown-retiring"),
        (
            "slots,cs,topdown-retiring,topdown-fe-bound",
            "slots topdown-retiring topdown-fe-bound | cs",
        ),
        ("{instructions,slots},cs,topdown-retiring", "slots topdown-retiring instructions | cs"),
        ("{topdown-retiring,cycles},slots", "slots topdown-retiring cycles"),
        ("slots:u,topdown-retiring", "slots:u | slots topdown-retiring"),
    ] {
        assert_eq!(groups(&machine.plan(&Request::events(list))), expected);
    }
}

#[test]
fn amds_flop_event_takes_two_counters() {
    let plan = Fixture::with("zen4", &[]).plan(&sum_of("r1f03+r1 r2+r4 r5+r6"));
    assert!(plan.groups().len() > 1);
}

#[test]
fn haswells_memory_events_leave_two_counters_with_smt() {
    let request = sum_of("r1d1+r1 r2+r4");
    assert_eq!(Fixture::with("skylakex", &[HASWELL, SMT_OFF]).plan(&request).groups().len(), 1);
    let machine = Fixture::with("skylakex", &[HASWELL]);
    Driver(|group| group.len() <= 2).check_every_group_runs(&machine.plan(&request));
    assert!(machine.plan(&Request::events("{r1d1,r1,r2}")).groups()[0].is_blocked_by_erratum);
}

#[test]
fn groups_are_packed_again_until_the_driver_runs_them() {
    let machine = Fixture::with("zen4", &[]);
    let drivers = [
        Driver(|group| group.len() <= 5),
        Driver(|group| {
            group.len() <= 6 && group.iter().filter(|attr| attr.code() < 4).count() <= 1
        }),
        // No event alone shows this rule.
        Driver(|group| {
            group.len() <= 6
                && ![1, 2].iter().all(|code| group.iter().any(|attr| attr.code() == *code))
        }),
    ];
    for driver in drivers {
        let planner = machine.planner().with_probe(&driver);
        for request in [sum_of("r1+r5 r2+r6 r7+r8"), Request::events("{r1,r2,r5,r6,r7,r8}:W")] {
            driver.check_every_group_runs(&planner.plan(&request).unwrap());
        }
    }
}

#[test]
fn cpu_wide_counting_by_others_hides_no_pinned_event() {
    let (machine, mut request) = (Fixture::with("zen4", &[]), sum_of("r1+r5 r2+r6 r7+r8"));
    let crowded =
        Driver(|group| group.first().is_none_or(|leader| leader.pinned && group.len() <= 5));
    for scope in [Scope::Tasks, Scope::Machine(None)] {
        request.scope = scope;
        let plan = machine.planner().with_probe(&crowded).plan(&request).unwrap();
        Driver(|group| (2..=5).contains(&group.len())).check_every_group_runs(&plan);
    }
}

#[test]
fn a_tasks_topdown_needs_no_event_of_the_whole_core() {
    let with_smt = Fixture::with("skylakex", &[]).plan(&Request::bundle("topdown"));
    assert!(with_smt.events().iter().all(|event| !event.any_thread));
    assert!(rows(&with_smt).contains("ONE_THREAD_ACTIVE"));
    let without = Fixture::with("skylakex", &[SMT_OFF]).plan(&Request::bundle("topdown"));
    assert!(!rows(&without).contains("ONE_THREAD_ACTIVE") && !rows(&without).contains("XCLK"));
}

#[test]
fn efficiency_cores_count_topdown_by_real_codes() {
    let machine = Fixture::with("alderlake", &["#cpuid: GenuineIntel-6-BD-1"]);
    for request in
        [Request::bundle("topdown"), Request::events("TOPDOWN_RETIRING.ALL,TOPDOWN_FE_BOUND.ALL")]
    {
        let codes = codes(&machine.plan(&request));
        assert!(codes.contains(&(10, 0x2c2)) && codes.contains(&(10, 0x19c)));
        assert!(!codes.contains(&(10, 0x600)) && !codes.contains(&(10, 0x700)));
    }
}

#[test]
fn big_little_counts_generic_events_by_each_pmus_own_codes() {
    let little = [
        "armv8_cortex_a55/type\t99",
        "armv8_cortex_a55/cpus\t0-1",
        "armv8_cortex_a55/format/event\tconfig:0-15",
        "armv8_cortex_a55/events/cpu_cycles\tevent=0x0011",
        "armv8_cortex_a55/events/l1d_cache\tevent=0x0004",
    ];
    let (machine, old_kernel) = (Fixture::with("neoverse-n2", &little), Driver(|_| true));
    let plan = machine
        .planner()
        .with_probe(&old_kernel)
        .plan(&Request::events("cycles,L1-dcache-loads"))
        .unwrap();
    let codes = codes(&plan);
    assert!(codes.contains(&(99, 0x11)) && codes.contains(&(99, 4)));
    assert!(codes.iter().all(|(kind, _)| *kind > Attr::BREAKPOINT), "{codes:?}");
}

#[test]
fn rocket_lake_reads_memory_traffic_from_its_imc() {
    let imc = [
        "#cpuid: GenuineIntel-6-A7-1",
        "uncore_imc/type\t99",
        "uncore_imc/cpumask\t0",
        "uncore_imc/format/event\tconfig:0-7",
        "uncore_imc/events/data_reads\tevent=0x01",
        "uncore_imc/events/data_writes\tevent=0x02",
    ];
    assert_eq!(
        codes(&Fixture::with("skylakex", &imc).plan(&Request::bundle("memory"))),
        [(99, 1), (99, 2)]
    );
}

#[test]
fn names_stay_as_typed_when_each_pmu_is_shown_and_there_is_only_the_core() {
    let (machine, mut request) =
        (Fixture::with("skylakex", &[]), Request::events("r1a8,l2_rqsts.miss"));
    request.merge = pmu_plan::Merge::Nothing;
    assert_eq!(rows(&machine.plan(&request)), "r1a8 l2_rqsts.miss");
    request.events.push("cs".into());
    assert_eq!(rows(&machine.plan(&request)), "cpu/r1a8/ cpu/l2_rqsts.miss/ cs");
}

#[test]
fn a_plan_knows_whether_it_depends_on_its_scope() {
    let machine = Fixture::with("skylakex", &[]);
    assert_eq!(machine.plan(&Request::bundle("topdown")).required_scope(), Some(&Scope::Tasks));
    assert_eq!(machine.plan(&Request::bundle("os")).required_scope(), None);
}
