//! Meters on Linux's x86 drivers in x86-lab, whose counters advance at known rates.

use std::time::Duration;

use pmu_counters::{Counts, EntryKind, Meter, Missing, Request};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

/// Cycles in user mode for each millisecond on a performance core. The other type has two thirds.
const CYCLES: f64 = 3e6 * 7.0 / 8.0;
/// The emulated counters stand still while the kernel rotates groups, which costs perf as much.
const ROTATION: f64 = 0.08;

fn work_on(cpu: usize, milliseconds: u64) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).unwrap();
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let end = used() + Duration::from_millis(milliseconds);
    while used() < end {
        (0..5000).for_each(|turn| _ = std::hint::black_box(turn));
    }
}

/// One meter that uses `rdpmc`, and then one that uses `read`.
fn both_ways(events: &str) -> impl Iterator<Item = (bool, Meter)> {
    work_on(0, 0);
    let builder = Meter::builder(Request::events(events));
    [true, false]
        .into_iter()
        .map(move |rdpmc| (rdpmc, builder.clone().user_space_reads(rdpmc).open().unwrap()))
}

/// Checks every event whose name holds `name`.
#[track_caller]
fn check(counts: &Counts, name: &str, truth: f64, error: f64) {
    let mut entries = counts.entries();
    entries.retain(|entry| entry.kind == EntryKind::Event && entry.name.contains(name));
    entries.retain(|entry| entry.value != Err(Missing::OtherCoreType));
    let is_near = |value: f64| (value / truth - 1.0).abs() <= error;
    assert!(
        !entries.is_empty() && entries.iter().all(|entry| entry.value.is_ok_and(is_near)),
        "{name} should be {truth}:\n{counts}"
    );
}

fn is_hybrid() -> bool {
    std::path::Path::new("/sys/bus/event_source/devices/cpu_atom").exists()
}

#[test]
#[ignore = "it needs the rates of x86-lab"]
fn counts_follow_the_rates() {
    for (rdpmc, mut meter) in both_ways("cycles:u,instructions:u") {
        let ((), counts) = meter.measure(|| work_on(0, 20)).unwrap();
        check(&counts, "cycles", 20.0 * CYCLES, 0.01);
        check(&counts, "instructions", 30.0 * CYCLES, 0.01);
        // The other core type's counters are never loaded, so only the kernel can read those.
        assert_eq!(meter.read_in_user_space(), rdpmc && !is_hybrid());
    }
}

#[test]
#[ignore = "it needs the rates of x86-lab"]
fn multiplexed_counts_are_scaled() {
    // A pinned event needs no estimate, and stands still for the same moments as the others.
    let events = format!("cycles:uD,{}", ["instructions:u"; 14].join(","));
    for (_, mut meter) in both_ways(&events) {
        let whole = meter.measure(|| work_on(0, 100)).unwrap().1;
        let parts = (0..100).map(|_| meter.measure(|| work_on(0, 1)).unwrap().1);
        for counts in [whole, parts.reduce(|sum, part| sum + part).unwrap()] {
            check(&counts, "instructions", 1.5 * counts.get("cycles").unwrap(), 0.04);
            assert!(counts.entries().iter().any(|entry| entry.percent_running < 70.0));
        }
    }
}

#[test]
#[ignore = "it needs the rates of x86-lab"]
fn each_core_type_gets_its_own_time() {
    for copies in [1, 14].into_iter().filter(|_| is_hybrid()) {
        for (_, mut meter) in both_ways(&vec!["cycles:u"; copies].join(",")) {
            let ((), counts) = meter
                .measure(|| {
                    [(0, 40), (1, 90), (0, 20)].into_iter().for_each(|(cpu, ms)| work_on(cpu, ms))
                })
                .unwrap();
            check(&counts, "cpu_core", 60.0 * CYCLES, ROTATION);
            check(&counts, "cpu_atom", 60.0 * CYCLES, ROTATION);
        }
    }
}
