//! What selectors become on real machines.

mod common;

use common::{Fixture, groups, rows};
use pmu_plan::{Merge, Request, Source, Unavailable};

fn describe(event: &pmu_plan::Event) -> String {
    let Some(attr) = event.attr() else { return format!("{:?}", event.source) };
    let [config, config1, ..] = attr.config.words();
    let flags: String = attr.flags().map(|flag| format!(" {flag}")).collect();
    format!("{} {} {config:#x} {config1:#x}{flags}", event.pmu.name, attr.kind)
}

impl Fixture {
    #[track_caller]
    fn check(&self, spec: &str, expected: &str) {
        let found = match self.planner().encode(spec) {
            Ok(events) => events.iter().map(describe).collect::<Vec<_>>().join("; "),
            Err(_) => self.refusal(&Request::events(spec)),
        };
        assert_eq!(found, expected, "{spec}");
    }
}

#[test]
fn encodings_on_a_server() {
    let server = Fixture::with("sapphirerapids", &[]);
    server.check("cycles:u", "cpu 0 0x0 0x0 exclude_hv exclude_kernel");
    server.check("INSTRUCTIONS", "cpu 4 0xc0 0x0");
    server.check("LLC-store-misses", "cpu 3 0x10102 0x0");
    server.check("L2_RQSTS.ALL_DEMAND_MISS", "cpu 4 0x2724 0x0");
    server.check("cpu/mem-loads,ldlat=30/", "cpu 4 0x1cd 0x1e");
    server.check("cpu/event=1,event=2/", "cpu 4 0x2 0x0");
    server.check("uops_issued.any/umask=2/", "cpu 4 0x2ae 0x0");
    server.check("imc_1/cas_count_read/", "uncore_imc_1 160 0xcf05 0x0");
    server.check("mem:0x1000/8:w", "breakpoint 5 0x0 0x1000");
    server.check("num_packages", "Constant(2.0)");
    assert_eq!(server.planner().encode("unc_cha_clockticks").unwrap().len(), 48);
}

#[test]
fn mistakes_are_named_with_what_is_near() {
    let server = Fixture::with("sapphirerapids", &[]);
    server.check("cylces", "unknown event 'cylces'; did you mean cycles?");
    server.check("cpu/evnt=1/", "cpu has no term or event 'evnt'; did you mean event?");
    server.check("cpu/event=0x100/", "event: 0x100 is too large; the maximum is 0xff (255)");
    server.check("cpu/freq=1/", "'freq' is for sampling, and has no meaning when counting");
    server
        .check("cpu/cycles,cmask=1/", "'cmask' takes an event of the PMU's own, not a generic one");
    server.check(
        "unc_m2hbm_clockticks",
        "'unc_m2hbm_clockticks' is an event of uncore_m2hbm, and this machine has no such PMU",
    );
    server.check("hwmon_coretemp/temp1/", "the hwmon PMU is not supported");
    assert!(server.refusal(&Request::events("cycles:z")).starts_with("'z' is not a modifier"));
}

#[test]
fn parameters_and_damaged_files() {
    let files = [
        "odd/type\t77",
        "odd/format/core\tconfig:0-7",
        "odd/format/torn\tconfig:",
        "odd/events/per_core\tcore=?",
    ];
    let machine = Fixture::with("zen4", &files);
    machine.check("odd/per_core/", "the event needs a value for 'core'");
    machine.check("odd/per_core,core=3/", "odd 77 0x3 0x0");
    assert!(
        machine
            .refusal(&Request::events("odd/torn=1/"))
            .contains("odd/format/torn: expected a number")
    );
    machine.check("cpu/event=0x1a0/", "cpu 4 0x1000000a0 0x0");
}

#[test]
fn generic_names_mean_the_core_only() {
    Fixture::with("neoverse-n2", &[]).check("cycles", "armv8_pmuv3_0 0 0x0 0x0");
}

#[test]
fn hybrid_cpus_get_a_row_and_a_group_for_each_core_type() {
    let laptop = Fixture::with("alderlake", &[]);
    laptop.check("cycles", "cpu_atom 0 0xa00000000 0x0; cpu_core 0 0x400000000 0x0");
    laptop.check("cpu/event=0x3c/", "cpu_atom 10 0x3c 0x0; cpu_core 4 0x3c 0x0");
    let plan = laptop.plan(&Request::events("{cycles:u,cs,branches}"));
    // The software event stands alone, or it would count on one core type only.
    assert_eq!(
        groups(&plan),
        "cpu_atom/cycles/u cpu_atom/branches/ | cpu_core/cycles/u cpu_core/branches/ | cs"
    );

    let mut request = Request::events("cycles");
    request.merge = Merge::CoreTypes;
    assert_eq!(rows(&laptop.plan(&request)), "cycles");
    (request.merge, request.core_type) = (Merge::Instances, Some("atom".into()));
    assert_eq!(rows(&laptop.plan(&request)), "cpu_atom/cycles/");
}

#[test]
fn groups_follow_the_kernel_and_rows_the_request() {
    let server = Fixture::with("sapphirerapids", &[]);
    let check = |list, expected_rows: &str, expected_groups: &str| {
        let plan = server.plan(&Request::events(list));
        assert_eq!(
            (rows(&plan).as_str(), groups(&plan).as_str()),
            (expected_rows, expected_groups)
        );
    };
    check(
        "topdown-retiring,cycles,topdown-fe-bound",
        "slots topdown-retiring cycles topdown-fe-bound",
        "slots topdown-retiring topdown-fe-bound | cycles",
    );
    check("{cs,topdown-retiring,slots}", "cs topdown-retiring slots", "slots topdown-retiring cs");
    check(
        "{cycles,duration_time,upi_0/event=1/,cs}",
        "cycles duration_time upi_0/event=1/ cs",
        "cycles cs | upi_0/event=1/",
    );
    assert_eq!(server.plan(&Request::events("{upi/event=1/,upi/event=2/}")).groups().len(), 4);
}

#[test]
fn cgroups_pair_with_events_by_position() {
    let server = Fixture::with("zen4", &[]);
    let cgroups = |names: &[&str]| {
        let mut request = Request::events("cs,faults,dummy");
        request.events[0].cgroups = names.iter().map(|&name| name.to_owned()).collect();
        let plan = server.planner().plan_events(&request).map_err(|error| error.to_string())?;
        Ok::<_, String>(
            plan.events()
                .iter()
                .map(|event| event.cgroup.as_deref().unwrap_or("-"))
                .collect::<String>(),
        )
    };
    assert_eq!(
        [cgroups(&["a"]), cgroups(&["a", "", "c"]), cgroups(&["a", "b"])].map(Result::unwrap),
        ["aaa", "a-c", "ab-"]
    );
    assert!(cgroups(&["a", "b", "c", "d"]).unwrap_err().contains("'d' has no event"));
}

#[test]
fn without_a_pmu_vendor_events_keep_their_row() {
    let root = tempfile::tempdir().unwrap();
    let (machine, catalogs) = (
        pmu_sysfs::Machine::at(root.path()).with_cpuid("GenuineIntel-6-8F-8"),
        pmu_events::Catalogs::builtin(),
    );
    let events = pmu_plan::Planner::new(&machine, &catalogs)
        .encode("inst_retired.any,cpu/event=0x3c/")
        .unwrap();
    assert!(events.iter().all(|event| event.source == Source::Unavailable(Unavailable::NoCorePmu)));
}

#[test]
fn arm_events_that_the_driver_does_not_name_are_doubted() {
    let server = Fixture::with("neoverse-n2", &[]);
    std::fs::remove_file(
        server
            .machine
            .sysfs_path()
            .join("bus/event_source/devices/armv8_pmuv3_0/events/l1d_cache_refill"),
    )
    .unwrap();
    let events = server.planner().encode("l1d_cache_refill,inst_retired,l1d_cache_rd").unwrap();
    assert_eq!(
        events.iter().map(|event| event.is_doubtful).collect::<Vec<_>>(),
        [true, false, false]
    );
}
