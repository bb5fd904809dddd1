//! Running the binary as a user would.
#![allow(dead_code, unused_imports, reason = "each test program uses its own part")]

use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub(crate) use test_support::{Need, lacks};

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
