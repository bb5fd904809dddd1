//! The loop that ends windows, follows cgroups and publishes.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pmu_counters::{Cancel, CpuChanges};
use pmu_file::Destination;
use rustix::event::{PollFd, PollFlags};

use crate::{Error, Exporter, Notice, Server, server};

/// How often cgroups are looked for, besides at the end of each window.
const CGROUP_PERIOD: Duration = Duration::from_secs(1);

/// Where and how often an [`Exporter`] publishes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Service {
    /// The time over which metrics are computed and multiplexed counts are scaled. It is kept within
    /// [`Service::WINDOWS`].
    pub window: Duration,
    /// Answers scrapes.
    pub server: Option<Server>,
    /// A file for node_exporter's textfile collector, replaced at the end of each window.
    pub textfile: Option<PathBuf>,
}

impl Default for Service {
    fn default() -> Self {
        Self { window: Duration::from_secs(5), server: None, textfile: None }
    }
}

impl Service {
    /// The shortest and the longest window.
    pub const WINDOWS: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(86_400)];

    /// Publishes until `cancel` asks it to stop, and passes each notice to `log`.
    ///
    /// # Errors
    /// If the textfile cannot be written at the start or the end.
    pub fn run(
        mut self,
        exporter: &mut Exporter<'_>,
        cancel: &dyn Cancel,
        mut log: impl FnMut(Notice),
    ) -> Result<(), Error> {
        let window = self.window.clamp(Self::WINDOWS[0], Self::WINDOWS[1]);
        let start = Instant::now();
        let (mut window_end, mut next_search) = (start + window, start + CGROUP_PERIOD);
        self.write_textfile(exporter)?;
        let cpu_changes = CpuChanges::listen();
        let wake: Vec<_> = cpu_changes.iter().map(AsFd::as_fd).chain([cancel.as_fd()]).collect();
        while cancel.take().is_none() {
            if cpu_changes.as_ref().is_some_and(CpuChanges::has_news) {
                exporter.follow_cpus();
            }
            let now = Instant::now();
            if now >= window_end.min(next_search) {
                let has_ended = now >= window_end;
                if has_ended {
                    exporter.end_window();
                    // After a long pause, as under SIGSTOP, there is nothing to catch up on.
                    window_end =
                        if now < window_end + window / 2 { window_end } else { now } + window;
                }
                exporter.follow_cgroups();
                next_search = Instant::now() + CGROUP_PERIOD;
                if has_ended && let Err(error) = self.write_textfile(exporter) {
                    exporter.report_retry(&error);
                }
            }
            exporter.take_notices().into_iter().for_each(&mut log);
            let timeout = window_end.min(next_search).saturating_duration_since(Instant::now());
            match &mut self.server {
                Some(server) => server.turn(&wake, timeout, || exporter.scrape())?,
                None => {
                    let mut watched: Vec<_> =
                        wake.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
                    server::wait(&mut watched, timeout)?;
                }
            }
        }
        // The totals in the file stay true, but its gauges would pass for current ones.
        exporter.forget_metrics();
        self.write_textfile(exporter)
    }

    fn write_textfile(&self, exporter: &mut Exporter<'_>) -> Result<(), Error> {
        let Some(path) = &self.textfile else { return Ok(()) };
        replace(path, exporter.scrape())
            .map_err(|cause| Error::Textfile { path: path.clone(), cause })
    }
}

/// node_exporter reads only `*.prom`, so it never sees the file under its temporary name.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let destination = Destination::new(path)?;
    // A stream would get every window's series again, and a slow reader would stall the counting.
    if destination.is_stream() {
        return Err(io::Error::other("not a regular file"));
    }
    destination.publish(text)
}
