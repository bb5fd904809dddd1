//! Meters on a real PMU. Without one these tests are skipped, or fail if `PMU_REQUIRE_HARDWARE` is set.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![expect(unsafe_code, reason = "only assembly has a known number of instructions")]

use std::arch::asm;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pmu_counters::{Counts, EntryKind, Meter, MeterBuilder, Missing, Request, Threads};

const TWO_EVENTS: &str = "instructions:u,cycles:u";
const MILLION: u64 = 1_000_000;

/// Executes exactly `N` instructions, where `N` is even.
#[inline(always)]
fn execute<const N: u64>() {
    // SAFETY: the loops change only their own register and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("nop", "mov {0}, {turns}", "2: dec {0}", "jnz 2b", out(reg) _, turns = const N / 2 - 1, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!(
            "movz {0}, {low}", "movk {0}, {high}, lsl 16", "2: subs {0}, {0}, 1", "b.ne 2b",
            out(reg) _, low = const (N / 2 - 1) & 0xffff, high = const (N / 2 - 1) >> 16, options(nostack),
        );
    }
}

fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    test_support::skip("PMU_REQUIRE_HARDWARE", &why.to_string());
    None
}

/// Keeps the tests from taking each other's counters, and each on one type of core.
fn hardware() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut here = rustix::thread::CpuSet::new();
    here.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &here).unwrap();
    (!test_support::lacks(test_support::Need::Hardware)).then_some(turn)
}

fn builder(events: &str) -> MeterBuilder {
    Meter::builder(Request::events(events))
}

fn in_user_space(events: &str) -> Option<Meter> {
    let meter = builder(events).open().unwrap();
    if meter.read_in_user_space() {
        Some(meter)
    } else {
        skip("user-space reads are not permitted")
    }
}

fn by_system_call(events: &str) -> Meter {
    builder(events).user_space_reads(false).open().unwrap()
}

fn count<const N: u64>(meter: &mut Meter) -> Counts {
    meter.measure(execute::<N>).unwrap().1
}

/// An interrupt can add to a count, so the least of a few is taken.
fn least(mut value: impl FnMut() -> Option<f64>) -> f64 {
    (0..5).map(|_| value().unwrap()).fold(f64::INFINITY, f64::min)
}

fn instructions<const N: u64>(meter: &mut Meter) -> f64 {
    least(|| count::<N>(meter).get("instructions"))
}

#[track_caller]
fn check_exact(meter: &mut Meter) {
    assert_eq!(least(|| meter.measure(|| ()).unwrap().1.get("instructions")), 0.0);
    assert_eq!(instructions::<4>(meter), 4.0);
    assert_eq!(instructions::<1000>(meter), 1000.0);
    assert_eq!(instructions::<100_000>(meter), 100_000.0);
}

fn check_wrap(meter: &mut Meter) {
    const N: u64 = (1 << 32) + MILLION;
    let excess = count::<N>(meter).get("instructions").unwrap() - N as f64;
    // x86 counts one more instruction for each interrupt.
    let allowed = if cfg!(target_arch = "x86_64") { 1e5 } else { 0.0 };
    assert!((0.0..=allowed).contains(&excess), "{excess} too many");
    check_exact(meter);
}

/// Twice as many events as any core has counters.
fn too_many() -> String {
    ["instructions:u"; 24].join(",")
}

fn check_multiplexed(meter: &mut Meter) {
    const N: u64 = 2000 * MILLION;
    let values = |counts: &Counts| -> Vec<_> {
        let entries = counts.entries().into_iter().filter(|entry| entry.kind == EntryKind::Event);
        let ours = entries.filter(|entry| entry.value != Err(Missing::OtherCoreType));
        ours.map(|entry| (entry.value, entry.percent_running)).collect()
    };
    let check = |counts: &Counts, what| {
        let mut worst = 0f64;
        for (value, percent) in values(counts) {
            worst = worst.max((value.unwrap() / N as f64 - 1.0).abs());
            assert!(percent < 90.0 && worst < 0.02, "{what}:\n{counts}");
        }
        println!("{what}: off by at most {:.3}%", 100.0 * worst);
    };
    check(&count::<N>(meter), "one region");
    let parts = (0..500).map(|_| count::<{ N / 500 }>(meter));
    check(&parts.reduce(|sum, part| sum + part).unwrap(), "a sum of short regions");

    let brief = values(&count::<1000>(meter));
    let waited = |value| matches!(value, Err(Missing::NeverScheduled { .. }));
    assert!(brief.iter().any(|&(value, _)| waited(value)), "{brief:?}");
    assert!(brief.iter().any(|(value, _)| value.is_ok()), "{brief:?}");
}

#[test]
fn user_space_counts_are_exact() {
    let Some(_turn) = hardware() else { return };
    for events in
        ["instructions:u", TWO_EVENTS, "{cycles,instructions}:u", "instructions:u,task-clock,cs"]
    {
        let Some(mut meter) = in_user_space(events) else { return };
        check_exact(&mut meter);
    }
}

#[test]
fn system_call_counts_are_exact() {
    let Some(_turn) = hardware() else { return };
    for events in [TWO_EVENTS, "{instructions,page-faults}:u"] {
        let mut meter = by_system_call(events);
        check_exact(&mut meter);
        assert!(!meter.read_in_user_space());
    }
}

/// Where user-space reads are forbidden, this takes the fallback that the page asks for.
#[test]
fn default_counts_are_exact() {
    let Some(_turn) = hardware() else { return };
    let mut meter = Meter::events(TWO_EVENTS).unwrap();
    check_exact(&mut meter);
    assert!(count::<MILLION>(&mut meter).get("insn_per_cycle").unwrap() > 0.0);
    let marked = least(|| {
        let started = meter.start().unwrap();
        execute::<1000>();
        meter.stop(started).unwrap().get("instructions")
    });
    println!("1000 instructions between start and stop: {marked}");
    assert!(cfg!(debug_assertions) || (marked - 1000.0).abs() <= 10.0, "{marked}");
}

#[test]
fn user_space_counts_cross_a_wrap() {
    let Some(_turn) = hardware() else { return };
    in_user_space(TWO_EVENTS).iter_mut().for_each(check_wrap);
}

#[test]
fn system_call_counts_cross_a_wrap() {
    let Some(_turn) = hardware() else { return };
    check_wrap(&mut by_system_call(TWO_EVENTS));
}

#[test]
fn user_space_counts_are_scaled_for_multiplexing() {
    let Some(_turn) = hardware() else { return };
    if in_user_space(TWO_EVENTS).is_some() {
        check_multiplexed(&mut Meter::events(&too_many()).unwrap());
    }
}

#[test]
fn system_call_counts_are_scaled_for_multiplexing() {
    let Some(_turn) = hardware() else { return };
    check_multiplexed(&mut by_system_call(&too_many()));
}

#[test]
fn user_space_reads_are_cheap() {
    let Some(_turn) = hardware() else { return };
    let mut outer = by_system_call("instructions:u,raw_syscalls:sys_enter");
    let mut cost_of_start = |inner: &mut Meter, name| {
        let mut once = || {
            // The result is forgotten, because moving it out would be counted too.
            let ((), counts) = outer.measure(|| std::mem::forget(inner.start())).unwrap();
            inner.overhead().unwrap();
            counts.try_get(name)
        };
        once().map_or_else(skip, |_| Some(least(|| once().ok())))
    };
    let Some(mut inner) = in_user_space(TWO_EVENTS) else { return };
    let instructions = cost_of_start(&mut inner, "instructions").unwrap();
    println!("a read of two events: {instructions} instructions\n{}", inner.overhead().unwrap());
    assert!(cfg!(debug_assertions) || instructions < 100.0);

    let Some(calls) = cost_of_start(&mut inner, "raw_syscalls:sys_enter") else { return };
    drop(inner);
    let fallback_calls = cost_of_start(&mut by_system_call(TWO_EVENTS), "raw_syscalls:sys_enter");
    assert_eq!((calls, fallback_calls), (0.0, Some(2.0)));
}

#[test]
fn user_space_reads_do_not_crash_a_forked_child() {
    let Some(_turn) = hardware() else { return };
    let Some(mut meter) = in_user_space(TWO_EVENTS) else { return };
    let mut status = -1;
    // SAFETY: the child only uses and frees the meter, and exits without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_refused = meter.start().is_err();
            drop(meter);
            libc::_exit((!is_refused).into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    check_exact(&mut meter);
}

#[test]
fn new_threads_are_counted_on_request() {
    let Some(_turn) = hardware() else { return };
    for (threads, millions) in
        [(Threads::Calling, 0.0), (Threads::CallingAndNew, 10.0), (Threads::All, 10.0)]
    {
        let mut meter = builder(TWO_EVENTS).threads(threads).open().unwrap();
        let work = || std::thread::spawn(execute::<{ 10 * MILLION }>).join().unwrap();
        let counted = meter.measure(work).unwrap().1.get("instructions").unwrap();
        assert_eq!((counted / 1e6).round(), millions, "{threads:?}");
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
#[ignore = "it changes kernel.perf_user_access for the whole machine"]
fn access_may_come_and_go() {
    let Some(_turn) = hardware() else { return };
    let allow = |on: bool| {
        std::fs::write("/proc/sys/kernel/perf_user_access", if on { "1" } else { "0" }).unwrap();
    };
    allow(false);
    let mut meter = Meter::events(TWO_EVENTS).unwrap();
    for on in [false, true, false, true] {
        let work = || {
            allow(on);
            // Access is granted when the thread is next scheduled, but withdrawn at once.
            on.then(|| std::thread::sleep(std::time::Duration::from_millis(1)));
            execute::<MILLION>();
        };
        let across = meter.measure(work).unwrap().1.get("instructions").unwrap();
        assert!((1e6..1.01e6).contains(&across), "{across}");
        check_exact(&mut meter);
        assert_eq!(meter.read_in_user_space(), on);
    }
}
