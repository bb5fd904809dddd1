//! A long run of intervals must not touch the allocator.

use std::alloc::{GlobalAlloc, Layout as Size, System};
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use pmu_counters::{Aggregation, Counters, Setup, Target};
use pmu_plan::{Planner, Request};
use pmu_report::{Layout, Notes, Printer, Style, Subject};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[expect(unsafe_code)]
// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, size: Size) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, size: Size) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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
        let before = ALLOCATIONS.get();
        (0..1000).for_each(|_| tick());
        // The buffer may still grow once or twice, when the numbers get longer.
        assert!(ALLOCATIONS.get() - before <= 4, "{} allocations", ALLOCATIONS.get() - before);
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
