//! `pmu-cli doctor` and `pmu-cli snapshot`.

mod common;

use std::io;
use std::os::unix::process::CommandExt;

use common::{Need, PMU_CLI, Ran, isolated, lacks, shell};
use pmu_sysfs::Snapshot;
use serde_json::Value;

const ZEN_4: &str = include_str!("../../pmu-sysfs/tests/machines/zen4.machine");

fn report(ran: &Ran) -> Value {
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

/// Runs the binary under a filter that answers `perf_event_open` with `errno`, as containers do.
#[expect(unsafe_code)]
fn refused_with(errno: i32, arguments: &[&str]) -> Ran {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let mut command = isolated(PMU_CLI);
    // SAFETY: the child only makes two system calls, which read memory that the closure owns.
    unsafe {
        command.args(arguments).pre_exec(move || {
            let program =
                libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
            let is_set = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) == 0;
            if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
        });
    }
    command.output().unwrap().into()
}

#[test]
fn a_seccomp_filter_is_named_with_the_cure_that_stat_gives() {
    for errno in [libc::EPERM, libc::ENOSYS] {
        let report = report(&refused_with(errno, &["doctor", "--json"]));
        let notes = refused_with(errno, &["stat", "-e", "page-faults", "true"]).stderr;
        for check in ["seccomp", "software_events", "kernel_mode", "whole_cpus"] {
            let check = &report["checks"][check];
            let [detail, cure] = ["detail", "cure"].map(|key| check[key].as_str().unwrap());
            assert!(check["status"] == "unavailable" && detail.contains("seccomp"), "{check}");
            assert!(notes.contains(detail) && notes.contains(cure), "{notes}");
        }
        assert_eq!(report["bundles"]["os"]["working"], 0);
    }
    let text = refused_with(libc::EPERM, &["doctor"]).stdout;
    assert_eq!(text.matches("--cap-add PERFMON").count(), 1, "{text}");
}

#[test]
fn each_verdict_is_what_stat_finds() {
    let report = report(&shell("pmu-cli doctor --json"));
    let checks = [
        ("software_events", "-e page-faults:u"),
        ("hardware_events", "-e instructions:u"),
        ("kernel_mode", "-e page-faults:k"),
        ("whole_cpus", "-a -e cpu-clock"),
        ("tracepoints", "-e sched:sched_switch"),
    ];
    for (check, flags) in checks {
        let counts = shell(&format!("pmu-cli stat -x, {flags} true 2>&1 | grep -q '^[0-9]'"));
        assert_eq!(report["checks"][check]["status"] == "ok", counts.status == 0, "{check}");
    }
}

#[test]
fn another_user_is_told_of_the_paranoid_level() {
    if lacks(Need::Root) {
        return;
    }
    let report = report(&shell(&format!(
        "cp '{PMU_CLI}' .; chmod 755 .; setpriv --reuid 65534 ./pmu-cli doctor --json"
    )));
    let (level, cpus) = (report["paranoid"].as_i64().unwrap(), &report["checks"]["whole_cpus"]);
    assert_eq!(report["cap_perfmon"], false);
    let cure = cpus["cure"].as_str().unwrap_or_default();
    assert_eq!(cure.ends_with("sysctl kernel.perf_event_paranoid=0"), level > 0, "{cpus}");
}

#[test]
fn a_snapshot_replays_as_the_same_machine() {
    let own = shell("pmu-cli snapshot").stdout;
    let host = shell("uname -n").stdout;
    assert!(own.contains("/devices/software/type\t1\n"));
    assert!(
        !own.contains("ppin")
            && !own.lines().any(|line| line.ends_with(&format!("\t{}", host.trim())))
    );
    let on = |text: &str, arguments| {
        let (snapshot, root) = (text.parse::<Snapshot>().unwrap(), tempfile::tempdir().unwrap());
        snapshot.expand(root.path()).unwrap();
        let (root, cpuid) = (root.path().display(), snapshot.cpuid());
        shell(&format!("SYSFS_PATH='{root}' PERF_CPUID='{cpuid}' pmu-cli {arguments}"))
    };
    assert_eq!(on(&own, "snapshot").stdout, own);

    let copy = on(ZEN_4, "snapshot").stdout;
    let mut of_pmus = ZEN_4.lines().filter(|line| line.starts_with("bus/event_source/"));
    assert_eq!(of_pmus.find(|line| !copy.contains(line)), None);
    let report = report(&on(&copy, "doctor --json"));
    assert_eq!((&report["table"], &report["cpus"]), (&"x86/amdzen4".into(), &32.into()));
}
