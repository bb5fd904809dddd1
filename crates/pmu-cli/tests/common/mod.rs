//! Running the binary as a user would.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::io::Write;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub(crate) const PMU_CLI: &str = env!("CARGO_BIN_EXE_pmu-cli");

/// A program, cut off from the settings of whoever runs the tests.
pub(crate) fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in ["PMU_CATALOG", "SYSFS_PATH", "PROCFS_PATH", "PERF_CPUID", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command
        .env("LC_ALL", "C")
        .env("XDG_DATA_HOME", "/nonexistent")
        .env("XDG_CONFIG_HOME", "/nonexistent");
    command
}

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// Runs a bash script in a new folder, with the binary on `PATH`.
pub(crate) fn shell(script: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let path = format!(
        "{}:{}",
        std::path::Path::new(PMU_CLI).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    isolated("bash")
        .args(["-c", script])
        .current_dir(folder.path())
        .env("PATH", path)
        .output()
        .unwrap()
        .into()
}

/// What a test needs that a machine may not give.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    /// Counting one's own tasks, in user mode at least.
    Counting,
    /// Counting kernel mode and whole CPUs.
    Cpus,
    Tracepoints,
    Cgroups,
    Root,
    /// A file in the temporary folder that gives `CAP_PERFMON` to whoever runs it.
    FileCapabilities,
}

/// Whether the test has to be skipped, which it says. With `PMU_REQUIRE_PRIVILEGES` set, it fails instead.
pub(crate) fn lacks(need: Need) -> bool {
    let counts = |flags: &str| format!("pmu-cli stat -x, {flags} true 2>&1 | grep -q '^[0-9]'");
    let probe = match need {
        Need::Counting => counts("-e faults"),
        Need::Cpus => counts("-a -e cpu-clock"),
        Need::Tracepoints => counts("-e syscalls:sys_enter_write"),
        Need::Cgroups => format!(
            "test -w \"$(findmnt -n -o TARGET -t cgroup2 | head -1)\" && ! grep -q perf_event /proc/mounts && {}",
            counts("-a -e cs -G /")
        ),
        Need::FileCapabilities => {
            "chmod 755 . && cp $(type -P grep) . && setcap cap_perfmon+ep grep \
            && setpriv --reuid 65534 ./grep -q '^CapEff:.*4' /proc/self/status"
                .to_owned()
        }
        Need::Root => "test $(id -u) = 0 && setpriv --reuid 65534 true".to_owned(),
    };
    let is_lacking = shell(&probe).status != 0;
    if is_lacking {
        assert!(std::env::var_os("PMU_REQUIRE_PRIVILEGES").is_none(), "this test needs {need:?}");
        // Unlike `eprintln!`, this is shown even though the test passes.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        std::io::stderr()
            .write_all(format!("skipped {test}: it needs {need:?}\n").as_bytes())
            .unwrap();
    }
    is_lacking
}

/// Waits for something that should happen in a moment.
#[track_caller]
pub(crate) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The fields of each line that is no comment.
pub(crate) fn fields(text: &str, separator: char) -> Vec<Vec<&str>> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split(separator).collect())
        .collect()
}

/// One field of each line, joined by spaces.
pub(crate) fn column(text: &str, separator: char, index: usize) -> String {
    fields(text, separator).iter().map(|line| line[index]).collect::<Vec<_>>().join(" ")
}
