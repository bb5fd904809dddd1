//! Guards for tests that need a privilege, and an allocator that counts its calls.
//!
//! A guard asks the kernel itself. If it asked the code under test, a fault there would make the tests
//! skip instead of fail.
#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;

use perf_event_open_sys::bindings as abi;

/// What a test needs that a machine may not give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Counting one's own tasks, in user mode at least.
    Counting,
    /// Counting kernel mode and whole CPUs.
    Cpus,
    /// Counting a system call's tracepoint.
    Tracepoints,
    /// Making probes in programs, and counting tracepoints.
    Probes,
    /// Making cgroups, and counting in them.
    Cgroups,
    /// Becoming another user.
    Root,
    /// A file in the temporary folder that gives `CAP_PERFMON` to whoever runs it.
    FileCapabilities,
    /// A core PMU.
    Hardware,
}

/// Whether the kernel opens an event for this thread, or with `on_cpu` for CPU 0 and the given cgroup.
fn opens(kind: u32, config: u64, on_cpu: bool, cgroup: Option<&File>) -> bool {
    let mut attr = abi::perf_event_attr { type_: kind, config, ..Default::default() };
    attr.size = size_of_val(&attr) as u32;
    attr.set_exclude_kernel((!on_cpu && kind != abi::PERF_TYPE_TRACEPOINT).into());
    let (pid, cpu) = if on_cpu { (cgroup.map_or(-1, File::as_raw_fd), 0) } else { (0, -1) };
    let flags = abi::PERF_FLAG_FD_CLOEXEC | cgroup.map_or(0, |_| abi::PERF_FLAG_PID_CGROUP);
    // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(&raw mut attr, pid, cpu, -1, flags.into());
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd)).is_some()
    }
}

fn output_of(script: &str) -> Option<String> {
    let ran = Command::new("bash").args(["-c", script]).output().ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).trim().to_owned())
}

fn has(need: Need) -> bool {
    let software = |on_cpu, cgroup| {
        opens(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_PAGE_FAULTS.into(), on_cpu, cgroup)
    };
    match need {
        Need::Counting => software(false, None),
        Need::Cpus => software(true, None),
        Need::Hardware => opens(abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_INSTRUCTIONS.into(), false, None),
        Need::Tracepoints => ["tracing", "debug/tracing"].iter().any(|root| {
            let id = fs::read_to_string(format!("/sys/kernel/{root}/events/syscalls/sys_enter_write/id"));
            id.ok().and_then(|id| id.trim().parse().ok()).is_some_and(|id| opens(abi::PERF_TYPE_TRACEPOINT, id, false, None))
        }),
        Need::Probes => {
            let can_write = |root| File::options().append(true).open(format!("/sys/kernel/{root}/uprobe_events")).is_ok();
            has(Need::Tracepoints) && has(Need::Cpus) && ["tracing", "debug/tracing"].into_iter().any(can_write)
        }
        Need::Cgroups => {
            let script = r#"root=$(findmnt -n -o TARGET -t cgroup2 | head -1); test -w "$root" && ! grep -q perf_event /proc/mounts && echo "$root""#;
            let root = output_of(script).and_then(|root| File::open(root).ok());
            root.is_some() && software(true, root.as_ref())
        }
        Need::FileCapabilities => output_of(
            "cd $(mktemp -d) && trap 'rm -r $PWD' EXIT && chmod 755 . && cp $(type -P grep) . && setcap cap_perfmon+ep grep \
             && setpriv --reuid 65534 ./grep -q '^CapEff:.*4' /proc/self/status",
        )
        .is_some(),
        Need::Root => output_of("test $(id -u) = 0 && setpriv --reuid 65534 true").is_some(),
    }
}

/// Whether the test has to be skipped, which it says. It fails instead if `PMU_REQUIRE_PRIVILEGES`
/// is set, or for hardware `PMU_REQUIRE_HARDWARE`.
pub fn lacks(need: Need) -> bool {
    let is_lacking = !has(need);
    if is_lacking {
        let demand =
            if need == Need::Hardware { "PMU_REQUIRE_HARDWARE" } else { "PMU_REQUIRE_PRIVILEGES" };
        skip(demand, &format!("it needs {need:?}"));
    }
    is_lacking
}

/// Says that the test is skipped, or fails it if the environment variable `demand` is set.
pub fn skip(demand: &str, why: &str) {
    assert!(std::env::var_os(demand).is_none(), "{why}");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Unlike `eprintln!`, this is shown even though the test passes.
    let _ = std::io::stderr().write_all(format!("skipped {test}: {why}\n").as_bytes());
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

/// The system's allocator, with a count of each thread's allocations.
#[derive(Debug)]
pub struct CountingAllocator;

impl CountingAllocator {
    /// How often this thread has allocated.
    pub fn calls(&self) -> u64 {
        ALLOCATIONS.get()
    }
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}
