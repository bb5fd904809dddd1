//! Refusals, multiplexing and hybrid CPUs, from a scripted kernel.

mod faults;
mod script;

use pmu_plan::{Attr, Request, RowId};
use rustix::io::Errno;

use self::script::{Script, lines, on_cpus, on_task};
use crate::sys::kernel::Site;
use crate::{Aggregation, Repeats, Setup};

#[test]
fn each_counter_is_scaled_by_its_own_times() {
    let script = Script {
        share: |attr, site| {
            [0.5, 0.25, 0.0][(attr.code() + u64::from(site.cpu.unwrap_or(0))).min(2) as usize]
        },
        ..Script::default()
    };
    script.check(
        "zen4",
        "r0,r2",
        on_cpus("0-1", Aggregation::Global),
        &["r0 2000 37.5%", "r2 NeverScheduled { cause: Watchdog }"],
    );
    script.check(
        "zen4",
        "r0",
        Setup { scale: false, ..on_cpus("0-1", Aggregation::Global) },
        &["r0 750 37.5%"],
    );
}

#[test]
fn a_group_loses_only_what_the_kernel_refuses() {
    let script = Script {
        refuse: |open, members| {
            if open.attr.code() == 9 {
                Some(Errno::NOENT)
            } else {
                (members == 2).then_some(Errno::INVAL)
            }
        },
        ..Script::default()
    };
    script.check(
        "zen4",
        "{r9,r1,r2,r3}",
        on_task(),
        &["r9 UnknownToPmu", "r1 1000 100%", "r2 1000 100%", "r3 GroupTooLarge"],
    );
    script.check(
        "zen4",
        "{r1,r2,r3}:W",
        on_task(),
        &["r1 1000 100%", "r2 1000 100%", "r3 1000 100%"],
    );
    let mut request = Request::default();
    request.expressions = vec!["sum = r1 + r2 + r3".into(), "hidden = max(r9, 0)".into()];
    let readings = script.count("zen4", &request, on_task());
    let mut values: Vec<_> =
        readings.metrics().iter().map(|metric| (metric.metric.0, metric.value)).collect();
    values.sort_by_key(|value| value.0);
    assert_eq!(values, [(0, Ok(3000.0)), (1, Err(crate::Missing::UnknownToPmu))]);
}

#[test]
fn user_mode_is_counted_when_nothing_else_may_be() {
    let script = Script {
        refuse: |open, _| match (
            open.site.task.is_some() && open.attr.exclude.kernel,
            open.attr.kind,
        ) {
            (false, _) => Some(Errno::ACCESS),
            (true, kind) => (kind > Attr::BREAKPOINT).then_some(Errno::INVAL),
        },
        ..Script::default()
    };
    let needs_kernel = |name| format!("{name} Paranoid {{ level: 2, needed: 1 }}");
    let expected = [
        "cycles:u 1000 100%",
        "cpu/event=1/u 1000 100%",
        "task-clock 1000 100%",
        &needs_kernel("migrations"),
        &needs_kernel("r1:k"),
        &needs_kernel("msr/tsc/"),
    ];
    script.check(
        "zen4",
        "cycles,cpu/event=1/,task-clock,migrations,r1:k,msr/tsc/",
        on_task(),
        &expected,
    );
    script.check(
        "zen4",
        "cs",
        on_cpus("0", Aggregation::Global),
        &["cs Paranoid { level: 2, needed: 0 }"],
    );
}

#[test]
fn a_failure_on_one_cpu_is_not_a_smaller_sum() {
    let script = Script {
        refuse: |open, _| {
            [Some(Errno::NODEV), None, Some(Errno::BUSY)][open.site.cpu.unwrap() as usize]
        },
        ..Script::default()
    };
    script.check("zen4", "r1", on_cpus("0-1", Aggregation::Global), &["r1 1000 100%"]);
    script.check("zen4", "r1", on_cpus("1-2", Aggregation::Global), &["r1 Busy"]);
    script.check(
        "zen4",
        "r1",
        on_cpus("1-2", Aggregation::Cpu),
        &["CPU1 r1 1000 100%", "CPU2 r1 Busy"],
    );
}

#[test]
fn each_uncore_counter_is_counted_once() {
    let script = Script::default();
    script.check(
        "sapphirerapids",
        "upi/event=1/",
        on_cpus("1-3,9", Aggregation::Socket),
        &["S0 upi/event=1/ 4000 100%", "S1 upi/event=1/ 4000 100%"],
    );
    script.check(
        "sapphirerapids",
        "cstate_core/c6-residency/",
        on_cpus("0,16,17", Aggregation::Global),
        &["cstate_core/c6-residency/ 2000 100%"],
    );
    let beside = script.count("sapphirerapids", &Request::events("cs,upi/event=1/"), on_task());
    assert_eq!(lines(&beside), ["cs 1000 100%", "upi/event=1/ 8000 100%"]);
    assert_eq!(beside.caveats(), [(crate::Caveat::MachineWide, Some(RowId(1)))]);
}

#[test]
fn siblings_are_summed_for_percore() {
    let (script, event) = (Script::default(), "r1/percore,name=e/");
    script.check(
        "sapphirerapids",
        event,
        on_cpus("0,1,16", Aggregation::Cpu),
        &["S0-D0-C0 e 2000 100%", "S0-D0-C1 e 1000 100%"],
    );
    script.check(
        "sapphirerapids",
        event,
        on_cpus("0,1,16", Aggregation::CpuShowingCore),
        &["CPU0 e 2000 100%", "CPU1 e 1000 100%", "CPU16 e 2000 100%"],
    );
}

/// The task spends a quarter of its time on the eight small cores.
fn residency(attr: &Attr, site: Site) -> f64 {
    match (site.cpu, attr.kind == 10 || attr.code() >> 32 == 10) {
        (Some(cpu), _) => {
            if cpu == 16 {
                0.25
            } else {
                0.0
            }
        }
        (None, true) => 0.25,
        (None, false) => 0.75,
    }
}

#[test]
fn time_on_the_other_core_type_is_never_scaled_away() {
    let script = Script { share: residency, ..Script::default() };
    script.check(
        "alderlake",
        "cycles",
        on_task(),
        &["cpu_atom/cycles/ 250 100%", "cpu_core/cycles/ 750 100%"],
    );
    script.check("alderlake", "cpu_core/cycles/", on_task(), &["cpu_core/cycles/ 750 100%"]);
    let on_big_cores =
        Script { share: |attr, _| f64::from(attr.code() >> 32 != 10), ..Script::default() };
    on_big_cores.check(
        "alderlake",
        "cycles",
        on_task(),
        &["cpu_atom/cycles/ OtherCoreType", "cpu_core/cycles/ 1000 100%"],
    );
}

#[test]
fn multiplexing_on_both_core_types_is_scaled_away() {
    // Neither share is what the plan expects, so only the witnesses can tell.
    let share = |attr: &Attr, site: Site| {
        residency(attr, site)
            * if site.cpu.is_some() {
                1.0
            } else if attr.kind == 10 {
                0.2
            } else {
                0.8
            }
    };
    let events: Vec<_> = (1..=12).map(|code| format!("cpu/event={code}/")).collect();
    let readings = Script { share, ..Script::default() }.count(
        "alderlake",
        &Request::events(&events.join(",")),
        on_task(),
    );
    assert_eq!(lines(&readings)[..2], ["cpu_atom/event=1/ 250 20%", "cpu_core/event=1/ 750 80%"]);
}

#[test]
fn multiplexing_that_the_plan_did_not_expect_is_scaled_away() {
    // Others hold counters on the small cores, which have them for half of the time.
    let share = |attr: &Attr, site: Site| {
        residency(attr, site) * if attr.code() >> 32 == 10 { 0.5 } else { 1.0 }
    };
    let script = Script { share, ..Script::default() };
    script.check(
        "alderlake",
        "cycles",
        on_task(),
        &["cpu_atom/cycles/ 250 50%", "cpu_core/cycles/ 750 100%"],
    );
    let blind = Script {
        share,
        refuse: |open, _| open.site.cpu.map(|_| Errno::NOMEM),
        ..Script::default()
    };
    blind.check(
        "alderlake",
        "cycles",
        on_task(),
        &["cpu_atom/cycles/ Os(12)", "cpu_core/cycles/ Os(12)"],
    );
}

#[test]
fn a_core_types_rate_is_over_its_own_cpus() {
    let readings = Script::default().count(
        "alderlake",
        &Request::events("cycles,cpu-clock"),
        on_cpus("0-23", Aggregation::Global),
    );
    let rates = readings
        .metrics()
        .iter()
        .filter(|value| readings.plan()[value.metric].name == "cycles_frequency");
    assert_eq!(rates.map(|rate| rate.value).collect::<Vec<_>>(), [Ok(1.0), Ok(1.0)]);
}

#[test]
fn repeats_give_the_mean_and_its_standard_error() {
    let run = |share| {
        Script { share, ..Script::default() }.count(
            "zen4",
            &Request::events("r1"),
            Setup { scale: false, ..on_task() },
        )
    };
    let mut repeats = Repeats::new(&run(|_, _| 0.4));
    repeats.add(&run(|_, _| 0.6));
    let count = repeats.means().counts()[0];
    assert_eq!((count.value, count.noise), (Ok(500.0), Some(20.0)));
}
