//! An empty region over four software events, beside perf-event2 and the two reads that it needs.
#![allow(missing_docs)]

use std::os::fd::{AsRawFd, BorrowedFd};

use criterion::{Criterion, criterion_group, criterion_main};
use perf_event::events::Software;
use perf_event::{Builder, Group, ReadFormat};
use pmu_counters::{Meter, Regions};

const EVENTS: &str = "task-clock,page-faults,context-switches,cpu-migrations";
const THE_SAME: [Software; 4] = [
    Software::TASK_CLOCK,
    Software::PAGE_FAULTS,
    Software::CONTEXT_SWITCHES,
    Software::CPU_MIGRATIONS,
];

fn empty_region(c: &mut Criterion) {
    let mut c = c.benchmark_group("empty region");
    {
        let mut meter = Meter::events(EVENTS).unwrap();
        c.bench_function("Meter::measure", |b| b.iter(|| meter.measure(|| ()).unwrap()));
        c.bench_function("Meter::start and stop", |b| {
            b.iter(|| meter.start().and_then(|started| meter.stop(started)).unwrap());
        });
    }
    {
        let regions = Regions::events(EVENTS).unwrap();
        c.bench_function("Regions::measure", |b| {
            b.iter(|| regions.measure("empty", || ()).unwrap())
        });
    }
    let mut group = Group::new().unwrap();
    let _members = THE_SAME.map(|event| group.add(&Builder::new(event)).unwrap());
    c.bench_function("perf-event2 reset, enable, disable and read", |b| {
        b.iter(|| {
            group.reset().unwrap();
            group.enable().unwrap();
            group.disable().unwrap();
            group.read().unwrap()
        });
    });
    group.enable().unwrap();
    c.bench_function("perf-event2 two reads", |b| {
        b.iter(|| [group.read().unwrap(), group.read().unwrap()])
    });
    drop(group);

    let times = ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    let mut group =
        Builder::new(THE_SAME[0]).read_format(times).include_kernel().build_group().unwrap();
    let _members: Vec<_> = THE_SAME[1..]
        .iter()
        .map(|&event| group.add(Builder::new(event).include_kernel()).unwrap())
        .collect();
    group.enable().unwrap();
    #[expect(unsafe_code)]
    // SAFETY: the group outlives the borrow.
    let fd = unsafe { BorrowedFd::borrow_raw(group.as_counter().as_raw_fd()) };
    let mut buffer = [0; 128];
    c.bench_function("two bare reads", |b| {
        b.iter(|| [(); 2].map(|()| rustix::io::read(fd, &mut buffer).unwrap()))
    });
}

fn other_calls(c: &mut Criterion) {
    c.bench_function("Meter::events", |b| b.iter(|| Meter::events(EVENTS).unwrap()));
    let counts = Meter::events(EVENTS).unwrap().overhead().unwrap();
    c.bench_function("Counts::get", |b| b.iter(|| counts.get("page-faults")));
}

criterion_group!(group, empty_region, other_calls);
criterion_main!(group);
