//! Meters on software events, which need no PMU and no privilege.
#![expect(unsafe_code, reason = "the tests fork and map pages")]

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use pmu_counters::{Counts, Meter, MeterError, Missing, NoValue, Regions, Request, Threads};
use pmu_plan::{Levels, UserBundles};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use test_support::{CountingAllocator, Need, lacks};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Takes one page fault for each page.
fn touch(pages: usize) {
    let (size, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
    for _ in 0..pages {
        // SAFETY: the page is new, and nothing refers to it afterwards.
        unsafe {
            let page =
                mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE).unwrap();
            page.cast::<u8>().write_volatile(1);
            munmap(page, size).unwrap();
        }
    }
}

/// Code that runs for the first time, or after another test has forked, takes a few faults of its own.
#[track_caller]
fn assert_faults(counts: &Counts, expected: f64) {
    let faults = counts.get("page-faults").unwrap();
    assert!((faults - expected).abs() < 100.0, "{faults} faults, not {expected}");
}

#[test]
fn regions_nest_add_and_subtract() {
    if lacks(Need::Counting) {
        return;
    }
    let mut meter = Meter::events("task-clock,page-faults").unwrap();
    let outer = meter.start().unwrap();
    touch(1000);
    let (answer, inner) = meter.measure(|| (touch(500), 42).1).unwrap();
    let outer = meter.stop(outer).unwrap();
    assert_eq!(answer, 42);
    assert_faults(&inner, 500.0);
    assert_faults(&(&outer + &inner), 2000.0);
    assert_faults(&(&outer - &inner), 1000.0);

    let [faults, milliseconds, rate] = ["page-faults", "task-clock", "page_faults_per_second"]
        .map(|name| outer.get(name).unwrap());
    assert!((rate * milliseconds / 1000.0 / faults - 1.0).abs() < 1e-9);
    let each = outer.per(4);
    assert_eq!(
        (each.get("page-faults"), each.get("page_faults_per_second")),
        (Some(faults / 4.0), Some(rate))
    );
}

#[test]
fn a_value_that_is_not_there_has_a_cause() {
    if lacks(Need::Counting) {
        return;
    }
    let mut meter =
        Meter::events("software/config=999/,faults:u,minor-faults:u,minor-faults:uH").unwrap();
    let counts = meter.overhead().unwrap();
    assert_eq!(counts.try_get("software/config=999/"), Err(Missing::UnknownToPmu.into()));
    assert_eq!(counts.try_get("cycles"), Err(NoValue::Unknown));
    assert_eq!(counts.try_get("minor-faults"), Err(NoValue::Ambiguous));
    assert!(counts.get("FAULTS").and(counts.get("minor-faults:u")).is_some());
    let line =
        " <not supported>  software/config=999/  (the PMU of this machine has no such event)\n";
    assert!(counts.to_string().starts_with(line), "{counts}");

    assert!(matches!(Meter::events("page-fults"), Err(MeterError::Plan(_))));
    let foreign = Meter::events("faults").unwrap().start().unwrap();
    assert!(matches!(meter.stop(foreign), Err(MeterError::OtherMeter)));
}

#[test]
fn other_threads_are_counted_only_on_request() {
    if lacks(Need::Counting) {
        return;
    }
    for (threads, expected) in
        [(Threads::Calling, 0.0), (Threads::CallingAndNew, 1000.0), (Threads::All, 3000.0)]
    {
        let go = Barrier::new(2);
        let counts = thread::scope(|scope| {
            let old = scope.spawn(|| (go.wait(), touch(2000)));
            let mut meter = Meter::builder(Request::events("page-faults,task-clock"))
                .threads(threads)
                .open()
                .unwrap();
            let work =
                || (go.wait(), old.join().is_ok(), thread::spawn(|| touch(1000)).join().is_ok());
            meter.measure(work).unwrap().1
        });
        match threads {
            // The other tests are threads of this process too.
            Threads::All => assert!(counts.get("page-faults").unwrap() >= expected),
            _ => assert_faults(&counts, expected),
        }
    }
}

#[test]
fn user_mode_gives_no_false_zeros() {
    if lacks(Need::Counting) {
        return;
    }
    let switches = |request: &Request, threads| {
        let mut meter = Meter::builder(request.clone()).threads(threads).open().unwrap();
        let nap = || (0..5).for_each(|_| thread::sleep(Duration::from_millis(2)));
        meter.measure(nap).unwrap().1
    };
    let mut request = Request::bundle("os");
    for levels in [Levels::AsWritten, Levels::User] {
        request.levels = levels;
        for threads in [Threads::Calling, Threads::All] {
            let counts = switches(&request, threads);
            assert!(counts.get("context-switches").unwrap() >= 3.0, "{counts}");
            // The kernel may put all of so little CPU time down to system mode.
            assert!(levels == Levels::User || counts.get("cs_per_second").unwrap() > 0.0);
        }
    }
    let counts = switches(&request, Threads::CallingAndNew);
    assert_eq!((counts.get("context-switches"), counts.get("cpu-migrations")), (None, None));
}

#[test]
fn no_fault_or_switch_is_missed_in_short_regions() {
    if lacks(Need::Counting) {
        return;
    }
    let mut meter = Meter::events("task-clock,page-faults,minor-faults,context-switches").unwrap();
    // A run of empty regions makes the meter stop asking the kernel.
    let mut after_a_lull = |work: fn()| {
        let lull: Vec<_> =
            (0..40).map(|_| meter.measure(|| ()).unwrap().1.get("page-faults")).collect();
        assert!(lull.contains(&Some(0.0)), "{lull:?}");
        meter.measure(work).unwrap().1
    };
    for _ in 0..500 {
        let counts = after_a_lull(|| touch(3));
        assert!(
            ["page-faults", "minor-faults"].iter().all(|name| counts.get(name) >= Some(3.0)),
            "{counts}"
        );
    }
    let nap = || thread::sleep(Duration::from_micros(200));
    let naps: Vec<_> = (0..50).map(|_| after_a_lull(nap)).collect();
    let switched = naps.iter().filter(|counts| counts.get("context-switches") >= Some(1.0));
    let off_cpu = naps.iter().filter(|counts| counts.get("CPUs_utilized").unwrap() < 0.9);
    // A thread that is held up for the whole nap has no need to sleep.
    assert!(switched.count() > 40 && off_cpu.count() > 40, "{naps:?}");
}

#[test]
fn times_need_no_counter() {
    let mut meter = Meter::events("duration_time,user_time,system_time").unwrap();
    let counts = meter.measure(|| thread::sleep(Duration::from_millis(5))).unwrap().1;
    assert!(counts.get("duration_time").unwrap() >= 5e6);
    assert!(counts.readings().elapsed() >= Duration::from_millis(5));
    assert!(counts.get("user_time").and(counts.get("system_time")).is_some());
}

#[test]
fn a_users_bundle_is_counted() {
    if lacks(Need::Counting) {
        return;
    }
    let text = "[bundles.mine]\nmetrics = [{ name = 'twice', formula = '2 * faults' }]";
    let bundles = UserBundles::parse(text, "bundles.toml".as_ref()).unwrap();
    let mut meter = Meter::builder(Request::bundle("mine")).bundles(bundles).open().unwrap();
    let counts = meter.measure(|| touch(10)).unwrap().1;
    assert_eq!(counts.get("twice"), Some(2.0 * counts.get("faults").unwrap()));
}

#[test]
fn named_regions_are_summed_over_threads() {
    if lacks(Need::Counting) {
        return;
    }
    let regions = Regions::events("page-faults").unwrap();
    let work = || {
        let _outer = regions.enter("outer").unwrap();
        touch(200);
        (0..2).for_each(|_| regions.measure("inner", || touch(100)).unwrap());
    };
    for _ in 0..2 {
        thread::scope(|scope| drop([scope.spawn(work), scope.spawn(work)]));
    }
    work();
    let report = regions.report();
    assert!(
        report
            .iter()
            .map(|(name, counts)| (name, counts.regions()))
            .eq([("inner", 10), ("outer", 5)])
    );
    assert_faults(report.get("inner").unwrap(), 1000.0);
    assert_faults(report.get("outer").unwrap(), 2000.0);
    assert!(report.to_string().starts_with("inner (10 calls)\n"));
}

#[test]
fn a_region_allocates_nothing() {
    let mut meter = Meter::events("task-clock,page-faults,context-switches").unwrap();
    let mut last = meter.overhead().unwrap();
    let mut sum = &last + &last;
    let before = ALLOCATOR.calls();
    for _ in 0..100 {
        last = meter.measure(|| ()).unwrap().1;
        sum += &last;
        sum += meter.start().and_then(|started| meter.stop(started)).unwrap();
        drop(last);
    }
    assert_eq!((ALLOCATOR.calls() - before, sum.regions()), (0, 202));
}

#[test]
fn a_forked_child_gets_an_error() {
    let mut meter = Meter::events("page-faults").unwrap();
    let mut status = -1;
    // SAFETY: the child only uses and frees the meter, and exits without unwinding.
    unsafe {
        let Ok((child, _)) = meter.measure(|| libc::fork()) else {
            let is_refused = matches!(meter.start(), Err(MeterError::Forked));
            drop(meter);
            libc::_exit((!is_refused).into());
        };
        if child == 0 {
            libc::_exit(2);
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
}
