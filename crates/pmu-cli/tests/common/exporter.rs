//! A running `pmu-cli export`, on a port of its own.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use crate::common::{PMU_CLI, isolated, shell};

/// A process that ends with its owner.
pub(crate) struct Daemon(pub(crate) Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Exporter {
    pub(crate) process: Daemon,
    pub(crate) address: String,
    /// What it said before it was ready.
    pub(crate) notes: String,
    stderr: BufReader<ChildStderr>,
}

/// The whole response to `request`.
pub(crate) fn exchange(address: &str, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(request).unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// The value of the sample that starts with `series`.
pub(crate) fn sample(text: &str, series: &str) -> Option<f64> {
    let line = text.lines().find(|line| line.starts_with(series))?;
    Some(line.rsplit_once(' ').unwrap().1.parse().unwrap())
}

impl Exporter {
    pub(crate) fn start(flags: &[&str]) -> Self {
        let mut command = isolated(PMU_CLI);
        command.args(["export", "--listen", "0"]).args(flags).stderr(Stdio::piped());
        let mut process = Daemon(command.spawn().unwrap());
        let (mut stderr, mut notes) =
            (BufReader::new(process.0.stderr.take().unwrap()), String::new());
        loop {
            let mut line = String::new();
            assert!(stderr.read_line(&mut line).unwrap() > 0, "it did not start: {notes}");
            match line.strip_prefix("Serving http://").and_then(|url| url.split_once('/')) {
                Some((address, _)) => {
                    return Self { process, address: address.into(), notes, stderr };
                }
                None => notes += &line,
            }
        }
    }

    pub(crate) fn scrape(&self) -> String {
        let response = exchange(&self.address, b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n");
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(
            head.starts_with("HTTP/1.1 200 ")
                && head.contains(&format!("Length: {}\r", body.len()))
        );
        body.to_owned()
    }

    /// Sends SIGTERM, and returns the exit status and what else was said.
    pub(crate) fn stop(mut self) -> (Option<i32>, String) {
        shell(&format!("kill {}", self.process.0.id()));
        let mut said = String::new();
        self.stderr.read_to_string(&mut said).unwrap();
        (self.process.0.wait().unwrap().code(), said)
    }
}

/// A program with a name of its own that makes a known number of `write` calls.
pub(crate) struct Writer {
    path: tempfile::TempPath,
    /// A tracepoint filter for its calls alone.
    pub(crate) filter: String,
}

pub(crate) const WRITES: &str = "syscalls:sys_enter_write";

impl Writer {
    pub(crate) fn new() -> Self {
        let link = |path: &std::path::Path| std::os::unix::fs::symlink("/bin/dd", path);
        let path = tempfile::Builder::new().prefix("dd").make(link).unwrap().into_temp_path();
        Self { filter: format!("comm == {:?}", path.file_name().unwrap()), path }
    }

    /// Makes `count` calls, after running `before` in the same process.
    pub(crate) fn write(&self, count: u32, before: &str) {
        let script =
            format!("{before}\nexec $0 if=/dev/zero of=/dev/null bs=1 status=none count={count}");
        assert!(
            Command::new("sh").args(["-ec", &script]).arg(&self.path).status().unwrap().success()
        );
    }
}
