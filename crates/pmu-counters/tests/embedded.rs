//! The library inside someone else's program.

use std::sync::{Arc, Barrier};

use pmu_counters::{
    Canceller, Command, Counters, Error, Meter, Missing, NoValue, Regions, Request, Session, Setup,
    Target, Threads,
};
use pmu_events::Catalogs;
use pmu_plan::{Plan, Planner};
use pmu_sysfs::Machine;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use test_support::{Need, lacks};

const PAGES: usize = 2000;

/// Takes [`PAGES`] page faults.
fn fault() {
    let mut memory = memmap2::MmapMut::map_anon(PAGES * rustix::param::page_size()).unwrap();
    let _ = memory.advise(memmap2::Advice::NoHugePage);
    memory.iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
}

/// Runs `test` alone in a new process, since it counts or changes the whole of one. Says whether this is that process.
fn is_alone() -> bool {
    let name = std::thread::current().name().unwrap().to_owned();
    if std::env::var_os("PMU_TEST_ALONE").is_some() {
        return true;
    }
    if lacks(Need::Counting) {
        return false;
    }
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    let output = alone.args(["--exact", &name]).env("PMU_TEST_ALONE", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    false
}

fn plan(machine: &Machine, request: &Request) -> Arc<Plan> {
    Arc::new(Planner::new(machine, &Catalogs::builtin()).plan(request).unwrap())
}

/// How often the region was entered, and how many times it took [`PAGES`] faults.
fn calls_and_rounds(regions: &Regions) -> (u64, f64) {
    let report = regions.report();
    let counts = report.get("work").unwrap();
    (counts.regions(), (counts.get("faults").unwrap() / PAGES as f64).round())
}

#[test]
fn recursion_is_counted_once() {
    fn recurse(regions: &Regions, depth: u32) {
        let _region = regions.enter("work").unwrap();
        fault();
        (depth > 1).then(|| recurse(regions, depth - 1));
    }
    if is_alone() {
        let regions = Regions::events("page-faults").unwrap();
        recurse(&regions, 4);
        assert_eq!(calls_and_rounds(&regions), (4, 4.0));
    }
}

#[test]
fn regions_over_all_threads_are_counted_once() {
    if is_alone() {
        let regions =
            Meter::builder(Request::events("faults")).threads(Threads::All).regions().unwrap();
        let together = Barrier::new(4);
        let work = || {
            together.wait();
            fault();
            together.wait();
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| regions.measure("work", work))))
        });
        assert_eq!(calls_and_rounds(&regions), (4, 4.0));
    }
}

#[test]
fn a_meter_leaves_the_host_its_limit_and_some_descriptors() {
    if is_alone() {
        let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        let mut meter = Meter::events(&["faults"; 100].join(",")).unwrap();
        let entries_without_value =
            meter.overhead().unwrap().entries().iter().filter(|entry| entry.value.is_err()).count();
        assert!(entries_without_value > 50);
        assert_eq!(getrlimit(Resource::Nofile), limit);
        let _files: Vec<_> = (0..16).map(|_| std::fs::File::open("/dev/null").unwrap()).collect();
    }
}

#[test]
fn a_shortage_of_descriptors_passes() {
    if is_alone() {
        let regions = Regions::events("faults").unwrap();
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
            .unwrap();
        let all: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        assert_eq!(regions.measure("short", || 7).unwrap(), 7);
        assert!(Meter::events("cycles").is_err());
        drop(all);
        Meter::events("cycles").unwrap();
        regions.measure("work", fault).unwrap();
        assert_eq!(calls_and_rounds(&regions), (1, 1.0));
        assert_eq!(regions.report().get("short").unwrap().get("faults"), None);
    }
}

#[test]
fn a_generic_event_goes_by_any_of_its_names() {
    let counts = Meter::events("cpu-cycles,context-switches").unwrap().overhead().unwrap();
    assert!(["cycles", "CS"].iter().all(|name| counts.try_get(name) != Err(NoValue::Unknown)));
    assert_eq!(counts.try_get("cycles:k"), Err(NoValue::Unknown));
}

#[test]
fn a_plan_for_another_scope_is_refused() {
    let (machine, mut request) = (Machine::host(), Request::default());
    request.expressions = vec!["share = cs / (2 if #core_wide else 1)".into()];
    let opened = Counters::open(&machine, plan(&machine, &request), Setup::new(Target::Cpus(None)));
    assert!(matches!(opened, Err(Error::WrongScope { .. })));
}

#[test]
fn a_dead_process_is_not_idle() {
    if is_alone() {
        let (machine, mut child) =
            (Machine::host(), Command::new(["sleep", "60"]).unwrap().hold().unwrap().release());
        let setup = Setup::new(Target::Processes(vec![child.id()]));
        let mut counters =
            Counters::open(&machine, plan(&machine, &Request::events("faults")), setup).unwrap();
        counters.start();
        child.signal(libc::SIGKILL);
        let exit = std::iter::repeat_with(|| child.try_wait().unwrap()).flatten().next().unwrap();
        assert_eq!(child.wait().unwrap(), exit);
        counters.read();
        assert_eq!(counters.read().counts()[0].value, Err(Missing::TargetGone));
    }
}

fn session<'m>(machine: &'m Machine, command: &[&str]) -> Session<'m> {
    let plan = Planner::new(machine, &Catalogs::builtin())
        .plan(&Request::events("duration_time"))
        .unwrap();
    let mut session = Session::new(machine, plan.into(), Setup::new(Target::SessionCommand));
    session.command = Some(Command::new(command).unwrap());
    session
}

#[test]
fn sessions_run_side_by_side_on_any_threads_and_leave_signals_alone() {
    let signal_state = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().filter(|line| line.starts_with("SigBlk")).collect::<String>()
    };
    std::thread::scope(|scope| {
        for status in 0..8 {
            scope.spawn(move || {
                let (machine, before) = (Machine::host(), signal_state());
                let mut session = session(&machine, &["sh", "-c", &format!("exit {status}")]);
                for _ in 0..10 {
                    assert_eq!(session.run(None, &mut ()).unwrap().exit.unwrap().code(), status);
                }
                assert_eq!(signal_state(), before);
            });
        }
    });
}

#[test]
fn a_run_can_be_stepped_and_cancelled_from_another_thread() {
    let (machine, canceller) = (Machine::host(), Canceller::new().unwrap());
    let mut session = session(&machine, &["sleep", "600"]);
    let mut run = session.start(Some(&canceller), &mut ()).unwrap();
    assert!(run.step(Some(std::time::Duration::ZERO), &mut ()).unwrap());
    assert!(run.peek().counts()[0].value.is_ok());
    let other = canceller.clone();
    std::thread::spawn(move || other.cancel());
    let outcome = run.finish(&mut ()).unwrap();
    assert_eq!((outcome.interrupted, outcome.exit.unwrap().code()), (Some(libc::SIGTERM), 143));
}

#[test]
fn counters_refuse_a_command_that_only_a_session_could_start() {
    let machine = Machine::host();
    let opened = Counters::open(&machine, Arc::default(), Setup::new(Target::SessionCommand));
    assert!(matches!(opened, Err(Error::Setup(pmu_counters::SetupError::NoCommand))));
}
