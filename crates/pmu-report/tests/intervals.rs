//! A long run of intervals must not touch the allocator.

use std::sync::Arc;
use std::time::Duration;

use pmu_counters::{Aggregation, Counters, Setup, Target};
use pmu_plan::{Planner, Request};
use pmu_report::{Layout, Notes, Printer, Style, Subject};
use test_support::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn an_interval_allocates_nothing() {
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let plan = Planner::new(&machine, &catalogs)
        .plan(&Request::events("cpu-clock,cs,{faults,dummy},cycles,duration_time"));
    let mut setup = Setup::new(Target::Cpus(None));
    setup.aggregation = Aggregation::Cpu;
    let mut counters = Counters::open(&machine, Arc::new(plan.unwrap()), setup).unwrap();
    counters.start();
    for layout in [Layout::Text, Layout::Csv(",".into()), Layout::Json] {
        let (mut printer, mut notes) =
            (Printer::new(Style::new(layout), Subject::Machine), Notes::default());
        let mut tick = || {
            let readings = counters.read();
            notes.observe(readings);
            assert!(printer.interval(Duration::from_secs(100), readings).contains("duration_time"));
        };
        tick();
        let before = ALLOCATOR.calls();
        (0..1000).for_each(|_| tick());
        // The buffer may still grow once or twice, when the numbers get longer.
        assert!(ALLOCATOR.calls() - before <= 4, "{} allocations", ALLOCATOR.calls() - before);
    }
}

#[test]
fn one_printer_takes_readings_of_any_shape() {
    let mut printer = Printer::new(Style::new(Layout::Csv(",".into())), Subject::Machine);
    for (events, lines) in
        [("duration_time", 1), ("duration_time,num_cpus,user_time", 3), ("num_cpus", 1)]
    {
        let readings = pmu_counters::Meter::events(events).unwrap().overhead().unwrap().readings();
        assert_eq!(printer.run(&readings).lines().count(), lines);
    }
}
