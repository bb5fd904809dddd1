//! The runs of one `stat`, with what comes before and after each.
//!
//! The library's loop makes the runs. This adds `--pre` and `--post`, the progress bar, and what is
//! printed for each.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use pmu_counters::{
    Command, Hooks, Observer, Outcome, Progress, Readings, Repeats, Session, Signals,
};
use pmu_sysfs::Machine;

use super::Flags;
use super::output::Output;

/// The runs that ended with one status. A run that fails early must not pass for a quick one, so
/// only runs with the same status are averaged.
struct Outcomes {
    repeats: Repeats,
    /// Their wall-clock times, if those are to be listed.
    times: Vec<Duration>,
    /// The number of the first, from 1.
    first: u64,
}

pub(super) struct Runs<'a, 's> {
    flags: &'a Flags,
    machine: &'a Machine,
    signals: &'a Signals,
    output: &'a mut Output<'s>,
    passes: u64,
    bar: Option<ProgressBar>,
    by_status: BTreeMap<u8, Outcomes>,
}

impl<'a, 's> Runs<'a, 's> {
    pub(super) fn new(
        flags: &'a Flags,
        machine: &'a Machine,
        signals: &'a Signals,
        output: &'a mut Output<'s>,
        passes: u64,
    ) -> Self {
        let runs = u64::from(flags.time.runs()) * passes;
        let shows_bar = runs > 1 && !flags.output.quiet && flags.timing().interval.is_none();
        let bar = shows_bar.then(|| ProgressBar::new(runs).with_finish(ProgressFinish::AndClear));
        Self { flags, machine, signals, output, passes, bar, by_status: BTreeMap::new() }
    }

    fn prints_whole(&self) -> bool {
        self.flags.timing().interval.is_none() || self.flags.output.summary
    }

    /// Makes every run, prints the results, and returns the exit status.
    pub(super) fn all(mut self, session: &mut Session<'_>) -> Result<u8> {
        let repetitions = Some(self.flags.time.runs().into()).filter(|&runs| runs > 0);
        let mut progress = Progress::default();
        let mut result = session.repeat(repetitions, Some(self.signals), &mut self, &mut progress);
        self.bar = None;
        if let Some(difference) = progress.difference().filter(|_| self.passes > 1) {
            self.output.warn(&format!("note: the runs were not alike, so counts from different runs may not fit together: {difference}"));
        }
        let usual = self.by_status.iter().max_by_key(|&(&status, own)| {
            (status == 0, own.repeats.elapsed().count(), std::cmp::Reverse(own.first))
        });
        // The runs that were made are printed even if a later one failed.
        if let Some((&usual, Outcomes { repeats, times, .. })) = usual {
            self.output.keep_repeats(repeats);
            if self.prints_whole() {
                result = result.and(self.output.repeats(repeats, times));
            }
            for (&status, own) in &self.by_status {
                let which = match own.repeats.elapsed().count() - 1 {
                    0 => format!("run {}", own.first),
                    more => format!("run {} and {more} more", own.first),
                };
                if status != usual {
                    self.output.warn(&format!(
                        "note: the mean leaves out {which}, which failed with status {status}"
                    ));
                } else if status != 0 {
                    self.output.warn(&format!("note: no run succeeded; the mean is of {which}, which failed with status {status}"));
                }
            }
        }
        result.map(|()| progress.status)
    }

    fn add_run(&mut self, readings: &Readings, progress: &Progress) {
        // A part of a run would drag down the mean of the whole ones.
        if progress.is_cut_short && progress.repetition > 1 {
            return self.output.warn(&format!(
                "note: the mean leaves out run {}, which was cut short",
                progress.repetition
            ));
        }
        let outcomes = self
            .by_status
            .entry(progress.current_status)
            .and_modify(|own| own.repeats.add(readings));
        let outcomes = outcomes.or_insert_with(|| Outcomes {
            repeats: Repeats::new(readings),
            times: Vec::new(),
            first: progress.repetition,
        });
        outcomes.times.extend(self.flags.output.table.then_some(readings.elapsed()));
    }

    /// Runs `--pre` or `--post`.
    fn hook(&self, flag: &str, script: Option<&OsString>, progress: &mut Progress) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let command = Command::new(["/bin/sh".as_ref(), "-c".as_ref(), script.as_os_str()])?
            .inherit_sigpipe();
        let (exit, interrupted) =
            Session::run_uncounted(self.machine, &command, Some(self.signals))?;
        let status = exit.code();
        ensure!(
            status == 0 || interrupted.is_some(),
            "the {flag} command failed with status {status}"
        );
        progress.interrupt(interrupted);
        Ok(())
    }
}

impl Observer for Runs<'_, '_> {
    fn interval(&mut self, time: Duration, readings: &Readings) -> std::io::Result<()> {
        self.output.interval(time, readings)
    }

    fn announce(&mut self, message: &str) {
        self.output.announce(message);
    }
}

impl Hooks for Runs<'_, '_> {
    type Error = anyhow::Error;

    fn before_run(&mut self, progress: &mut Progress) -> Result<()> {
        self.hook("--pre", self.flags.time.pre.as_ref(), progress)?;
        if self.flags.time.sync && !progress.is_cut_short {
            rustix::fs::sync();
        }
        Ok(())
    }

    fn after_run(&mut self, mut outcome: Outcome<'_>, progress: &mut Progress) -> Result<()> {
        let time = &self.flags.time;
        let was_killed = outcome.exit.is_some_and(|exit| exit.status.signal().is_some());
        progress.is_cut_short |= was_killed && time.timeout.is_none();
        self.bar.iter().for_each(|bar| bar.inc(1));
        self.output.keep_run(&outcome);
        if let Some(failure) = outcome.failure.take() {
            return Err(failure).context("cannot write the results");
        }
        if outcome.is_complete || progress.is_cut_short {
            if time.runs() > 1 {
                self.add_run(outcome.readings, progress);
            } else if self.prints_whole() {
                self.output.run(outcome.readings)?;
            }
        }
        self.hook("--post", time.post.as_ref(), progress)
    }
}
