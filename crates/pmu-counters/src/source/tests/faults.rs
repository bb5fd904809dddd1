//! What real drivers do that a model of them would not.

use std::time::Duration;

use pmu_plan::{Attr, Planner, Request};
use rustix::io::Errno;

use super::script::{Script, lines, on_cpus, on_task};
use crate::open::probe;
use crate::sys::kernel::Site;
use crate::{Aggregation, Caveat, Counters, Setup, Target};

#[test]
fn a_failed_read_spoils_only_the_intervals_that_it_bounds() {
    let script = Script::default();
    script.with_counters("zen4", &Request::events("r1"), on_task(), |counters| {
        let mut next = |error| {
            script.state().read_error = error;
            lines(counters.read()).remove(0)
        };
        let seen = [None, Some(Errno::CHILD), None, None].map(&mut next);
        assert_eq!(seen, ["r1 1000 100%", "r1 Unread(10)", "r1 Unread(10)", "r1 1000 100%"]);
        assert_eq!(lines(counters.totals()), ["r1 4000 100%"]);
    });
}

#[test]
fn an_evicted_group_counts_again_but_has_no_total() {
    let script = Script::default();
    script.with_counters("zen4", &Request::events("{r1,r2}:D"), on_task(), |counters| {
        script.state().is_evicted = true;
        assert_eq!(lines(counters.read()), ["r1 Evicted", "r2 Evicted"]);
        counters.read();
        assert_eq!(lines(counters.read()), ["r1 1000 100%", "r2 1000 100%"]);
        assert_eq!(lines(counters.totals()), ["r1 Evicted", "r2 Evicted"]);
    });
}

#[test]
fn a_cpu_keeps_its_counts_when_it_goes_and_is_counted_when_it_returns() {
    let script = Script::default();
    let setup = on_cpus("0-1", Aggregation::Global);
    // Only a CPU that falls behind the clock is looked at.
    let next = |counters: &mut Counters<'_>| {
        std::thread::sleep(Duration::from_millis(2));
        lines(counters.read())
    };
    script.with_counters("zen4", &Request::events("{cs,faults}"), setup, |counters| {
        assert_eq!(next(counters), ["cs 2000 100%", "faults 200 100%"]);
        script.state().unplug(1);
        assert_eq!(next(counters), ["cs 1000 100%", "faults 100 100%"]);
        assert_eq!(lines(counters.totals()), ["cs 3000 100%", "faults 300 100%"]);
        assert_eq!(
            counters.totals().caveats(),
            [(Caveat::CpusWentOffline { first: 1, count: 1 }, None)]
        );
        script.state().offline = None;
        // Nothing announced its return, so there is no telling what was missed.
        assert_eq!(next(counters), ["cs CpuCameOnline", "faults CpuCameOnline"]);
        assert_eq!(next(counters), ["cs 2000 100%", "faults 200 100%"]);
    });
}

#[test]
fn an_uncore_unit_that_one_socket_lacks_is_left_out() {
    // The four links have consecutive types.
    let first_socket = Script {
        refuse: |open, _| {
            (open.attr.kind > 9 && open.attr.kind % 4 == 0 && open.site.cpu == Some(0))
                .then_some(Errno::INVAL)
        },
        ..Script::default()
    };
    let second_socket = Script {
        refuse: |open, _| {
            (open.attr.kind > 9 && open.attr.kind % 4 == 0 && open.site.cpu != Some(0))
                .then_some(Errno::INVAL)
        },
        ..Script::default()
    };
    let everywhere = || on_cpus("0-31", Aggregation::Global);
    let mut request = Request::default();
    request.expressions = vec![r"units = source_count(upi@event\=1@)".into()];
    for script in [first_socket, second_socket] {
        script.check("sapphirerapids", "upi/event=1/", everywhere(), &["upi/event=1/ 7000 100%"]);
        assert_eq!(
            script.count("sapphirerapids", &request, everywhere()).metrics()[0].value,
            Ok(3.5)
        );
    }
    let nowhere = Script { refuse: |_, _| Some(Errno::INVAL), ..Script::default() };
    nowhere.check("sapphirerapids", "upi/event=1/", everywhere(), &["upi/event=1/ Rejected"]);
}

#[test]
fn a_group_on_a_running_task_starts_only_when_it_is_complete() {
    let script = Script::default();
    let events = Request::events("{slots,topdown-retiring,topdown-fe-bound}");
    let readings = script.count("sapphirerapids", &events, Setup::new(Target::Threads(vec![1])));
    assert_eq!(lines(&readings)[2], "topdown-fe-bound 1000 100%");
    assert!(script.state().entries.iter().all(|entry| !entry.joined_late));
}

#[test]
fn a_pmu_that_cannot_count_guests_still_has_its_events() {
    let script = Script {
        refuse: |open, _| (!open.attr.exclude.guest).then_some(Errno::OPNOTSUPP),
        ..Script::default()
    };
    assert!(!probe::lacks(&script, &Attr::new(Attr::HARDWARE, 0)));
    script.check("zen4", "cycles", on_task(), &["cycles:H 1000 100%"]);
}

#[test]
fn the_any_term_is_refused_for_its_own_reason() {
    let script = Script { refuse: |_, _| Some(Errno::ACCESS), ..Script::default() };
    script.check(
        "skylakex",
        "cpu/event=0x3c,any/u",
        on_task(),
        &["cpu/event=0x3c,any/u AnyThread { level: 2 }"],
    );
}

#[test]
fn a_starved_group_names_what_holds_its_counters() {
    fn is_trial(site: Site) -> bool {
        site.task == Some(0)
    }
    let cause = |share, events| {
        let script = Script { share, ..Script::default() };
        lines(&script.count("zen4", &Request::events(events), Setup::new(Target::Command(1))))
            .remove(0)
    };
    assert_eq!(cause(|_, _| 0.0, "r1,r2"), "r1 NeverScheduled { cause: Watchdog }");
    assert_eq!(
        cause(|attr, _| attr.pinned.into(), "r1,r2"),
        "r1 NeverScheduled { cause: OtherUsers }"
    );
    assert_eq!(
        cause(|_, site| is_trial(site).into(), "r1"),
        "r1 NeverScheduled { cause: OtherUsers }"
    );
    assert_eq!(
        cause(|_, site| is_trial(site).into(), "r1,r2"),
        "r1 NeverScheduled { cause: NoTurn }"
    );
}

#[test]
fn a_counter_that_had_no_turn_is_estimated_from_the_others() {
    let script = Script {
        share: |_, site| if site.cpu == Some(0) { 0.0 } else { 0.5 },
        ..Script::default()
    };
    script.check("zen4", "r1", on_cpus("0-1", Aggregation::Global), &["r1 2000 25%"]);
}

#[test]
fn one_refused_thread_costs_no_other_its_row() {
    let script = Script {
        refuse: |open, _| (open.site.task == Some(1)).then_some(Errno::PERM),
        ..Script::default()
    };
    let setup =
        Setup { aggregation: Aggregation::Thread, ..Setup::new(Target::Threads(vec![1, 2])) };
    let lines = lines(&script.count("zen4", &Request::events("r1:u"), setup));
    assert!(lines[0].ends_with("Denied") || lines[0].ends_with("ForeignTask"), "{lines:?}");
    assert_eq!(lines[1], "unknown-2 r1:u 1000 100%");
}

#[test]
fn late_threads_leave_no_value_unless_the_caveat_is_shown() {
    for (keep_incomplete, expected) in
        [(false, "r1 Incomplete(LateThreads)"), (true, "r1 1000 100%")]
    {
        Script::default().with_counters(
            "zen4",
            &Request::events("r1"),
            Setup { keep_incomplete, ..on_task() },
            |counters| {
                counters.fall_short(crate::Shortfall::LateThreads);
                assert_eq!(lines(counters.read()), [expected]);
                assert_eq!(counters.totals().caveats().len(), usize::from(keep_incomplete));
            },
        );
    }
}

#[test]
fn a_trial_finds_the_counters_that_are_free() {
    let script =
        Script { refuse: |_, members| (members == 6).then_some(Errno::INVAL), ..Script::default() };
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let events = Planner::new(&machine, &catalogs).encode("cs").unwrap();
    assert_eq!(probe::fit(&script, &events[0].pmu, &[Attr::default(); 32]), Some(6));
    let starved = Script { share: |_, _| 0.0, ..Script::default() };
    assert_eq!(probe::fit(&starved, &events[0].pmu, &[Attr::default(); 3]), Some(0));
}
