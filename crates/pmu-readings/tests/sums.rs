//! The rules for adding counts up, and for turning frames into counts.

use std::sync::Arc;
use std::time::Duration;

use pmu_plan::{EventId, Planner, Quantity, Request, RowId};
use pmu_readings::{
    Aggregation, Count, CountTable, Frame, Layout, Missing, Place, Readings, Repeats, Sample, Site,
    Starvation, Sum, Topology,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const WAITED: Missing = Missing::NeverScheduled { cause: Starvation::NoTurn };

type Part = (Result<f64, Missing>, u64, u64);

fn sum(quantity: Quantity, parts: &[Part]) -> Sum {
    let count = |&(value, enabled, running): &Part| Count::new(RowId(0), value, enabled, running);
    let mut sum = Sum::of(&count(&parts[0]), quantity);
    parts[1..].iter().for_each(|part| sum.add(&count(part)));
    sum
}

fn layout(
    events: &str,
    aggregation: Aggregation,
    topology: &Topology,
    frame: &Frame,
) -> Arc<Layout> {
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let plan = Arc::new(Planner::new(&machine, &catalogs).plan(&Request::events(events)).unwrap());
    Arc::new(Layout::new(plan.clone(), aggregation, topology, &frame.sites(&plan)).unwrap())
}

/// One event, with a value, an enabled time and a running time on each CPU.
fn frame(by_cpu: &[[u64; 3]]) -> Frame {
    let mut frame = Frame::new(Duration::from_secs(1));
    for (&[value, enabled, running], cpu) in by_cpu.iter().zip(0..) {
        frame.push(EventId(0), Site::cpu(cpu), Ok(Sample { value, enabled, running }));
    }
    frame
}

fn table(events: &str, by_cpu: &[[u64; 3]]) -> CountTable {
    let frame = frame(by_cpu);
    let mut table = CountTable::missing(
        layout(events, Aggregation::Global, &Topology::default(), &frame),
        Missing::Disabled,
    );
    table.fill(&frame);
    table
}

#[test]
fn only_a_part_with_nothing_to_count_is_a_zero() {
    let (some, idle, elsewhere) =
        ((Ok(6.0), 10, 10), (Err(Missing::Idle), 0, 0), (Err(Missing::OtherCoreType), 0, 0));
    let (waited, evicted) = ((Err(WAITED), 10, 0), (Err(Missing::Evicted), 0, 0));
    let total = |parts: &[Part]| sum(Quantity::Count, parts).total().value;
    assert_eq!(total(&[idle, some, elsewhere]), Ok(6.0));
    assert_eq!(sum(Quantity::Count, &[idle, some, elsewhere]).mean().value, Ok(2.0));
    assert_eq!(total(&[idle, elsewhere]), elsewhere.0);
    assert_eq!(total(&[elsewhere, waited]), waited.0);
    assert_eq!(total(&[some, waited]), Ok(12.0));
    assert_eq!(sum(Quantity::Count, &[some, waited]).without_estimates().value, waited.0);
    assert_eq!(total(&[some, evicted, waited]), evicted.0);
}

#[test]
fn levels_and_constants_are_not_added() {
    let parts = [(Ok(40.0), 1, 1), (Ok(50.0), 1, 1)];
    let level = sum(Quantity::Level, &parts);
    assert_eq!(
        [level.total().value, level.pooled().value, level.mean().value],
        [Ok(50.0), Ok(50.0), Ok(45.0)]
    );
    let mut cpus = table("num_cpus", &[]);
    let before = cpus.clone();
    cpus.add(&before);
    cpus.subtract(&before);
    cpus.divide(4);
    assert_eq!(cpus.counts()[0].value, before.counts()[0].value);
}

#[test]
fn tables_are_pooled_in_any_order_and_matched_by_event() {
    let parts = [[100, 10, 10], [0, 20, 0], [150, 10, 5]].map(|sample| table("faults", &[sample]));
    for [first, second, third] in [[0, 1, 2], [1, 0, 2], [2, 0, 1], [1, 2, 0]] {
        let mut sum = parts[first].clone();
        sum.add(&parts[second]);
        sum.add(&parts[third]);
        assert!((sum.counts()[0].value.unwrap() - 250.0 * 40.0 / 15.0).abs() < 1e-9);
    }
    let after = |change: &dyn Fn(&mut CountTable)| {
        let mut table = parts[0].clone();
        change(&mut table);
        table.counts()[0].value
    };
    assert_eq!(after(&|own| own.add(&table("cs", &[[1, 1, 1]]))), Err(Missing::NotInBoth));
    assert_eq!(after(&|own| own.subtract(&table("faults", &[[0, 0, 0]]))), Ok(100.0));
    assert_eq!(after(&|own| own.subtract(&parts[1])), Err(WAITED));
    assert_eq!(
        [after(&|own| own.divide(8)), after(&|own| own.divide(0))],
        [Ok(12.5), Err(Missing::Undefined)]
    );
}

#[test]
fn an_idle_run_lowers_a_mean() {
    let frames = [[30, 10, 10], [0, 0, 0], [60, 10, 10]].map(|sample| frame(&[sample]));
    let layout = layout("faults", Aggregation::Global, &Topology::default(), &frames[0]);
    let [first, others @ ..] = frames.map(|frame| Readings::of(layout.clone(), &frame));
    let mut repeats = Repeats::new(&first);
    others.iter().for_each(|run| repeats.add(run));
    assert_eq!(repeats.means().counts()[0].value, Ok(30.0));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn places_add_up_to_the_total(cpus in prop::collection::vec((0..1u64 << 40, 1..1000u64, 0..1000u64, 0..3u32), 1..12)) {
        let samples: Vec<_> = cpus.iter().map(|&(value, running, waiting, _)| [value, running + waiting, running]).collect();
        let (frame, mut topology) = (frame(&samples), Topology::default());
        cpus.iter().zip(0..).for_each(|(&(.., socket), cpu)| topology.add_cpu(cpu, [Place::Socket(socket)]));
        let [total, by_cpu, by_socket] = [Aggregation::Global, Aggregation::Cpu, Aggregation::Socket].map(|aggregation| {
            let readings = Readings::of(layout("faults", aggregation, &topology, &frame), &frame);
            readings.overall(RowId(0)).map(|count| (count.value, count.enabled, count.running, count.counters))
        });
        prop_assert_eq!([by_cpu, by_socket], [total; 2]);
    }
}
