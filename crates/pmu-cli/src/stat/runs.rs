//! The runs of one `stat`, with what comes before and after each.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use pmu_counters::{Command, Likeness, Readings, Repeats, Session, Setup, Signals, Target};
use pmu_sysfs::Machine;

use super::Flags;
use super::input::Input;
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
    /// The first that was not 0.
    status: u8,
    is_cut_short: bool,
    input: Input,
    by_status: BTreeMap<u8, Outcomes>,
    /// How many runs have had all of their passes.
    completed: u64,
    /// The first status that was not 0 among the passes of the current run.
    run_status: u8,
    likeness: Likeness,
}

impl<'a, 's> Runs<'a, 's> {
    pub(super) fn new(
        flags: &'a Flags,
        machine: &'a Machine,
        signals: &'a Signals,
        output: &'a mut Output<'s>,
        input: Input,
    ) -> Self {
        Self {
            flags,
            machine,
            signals,
            output,
            status: 0,
            is_cut_short: false,
            input,
            by_status: BTreeMap::new(),
            completed: 0,
            run_status: 0,
            likeness: Likeness::default(),
        }
    }

    /// Makes every run, prints the results, and returns the exit status.
    pub(super) fn all(mut self, session: &mut Session<'_>, passes: u64) -> Result<u8> {
        let (wanted, output) = (u64::from(self.flags.time.runs()) * passes, &self.flags.output);
        let has_intervals = session.timing.interval.is_some();
        let prints_whole = !has_intervals || output.summary;
        let shows_progress = wanted > 1 && !output.quiet && !has_intervals;
        let progress =
            shows_progress.then(|| ProgressBar::new(wanted).with_finish(ProgressFinish::AndClear));
        let (mut made, mut result) = (0, Ok(()));
        while result.is_ok() && !self.is_cut_short && (wanted == 0 || made < wanted) {
            result = if made > 0 { self.input.rewind() } else { Ok(()) }
                .and_then(|()| self.one(session, prints_whole));
            made += 1;
            progress.iter().for_each(|progress| progress.inc(1));
            if made != wanted {
                self.interrupt(self.signals.pending());
            }
        }
        drop(progress);
        if let Some(difference) = self.likeness.difference().filter(|_| passes > 1) {
            self.output.warn(&format!("note: the runs were not alike, so counts from different runs may not fit together: {difference}"));
        }
        let usual = self.by_status.iter().max_by_key(|&(&status, own)| {
            (status == 0, own.repeats.elapsed().count(), std::cmp::Reverse(own.first))
        });
        // The runs that were made are printed even if a later one failed.
        if let Some((&usual, Outcomes { repeats, times, .. })) = usual {
            self.output.keep_repeats(Some(repeats));
            if prints_whole {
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
        result.map(|()| self.status)
    }

    fn one(&mut self, session: &mut Session<'_>, prints_whole: bool) -> Result<()> {
        let time = &self.flags.time;
        self.hook("--pre", time.pre.as_ref())?;
        if self.is_cut_short {
            return Ok(());
        }
        if time.sync {
            rustix::fs::sync();
        }
        let mut outcome = session.run(self.signals, self.output)?;
        match outcome.exit {
            Some(exit) => {
                self.fail_with(exit.code());
                self.likeness.add(&exit);
                if self.run_status == 0 {
                    self.run_status = exit.code();
                }
                self.is_cut_short = outcome.interrupted.is_some()
                    || exit.status.signal().is_some() && time.timeout.is_none();
            }
            None => self.interrupt(outcome.interrupted),
        }
        self.output.keep_run(&outcome);
        if let Some(failure) = outcome.failure.take() {
            return Err(failure).context("cannot write the results");
        }
        if outcome.is_complete || self.is_cut_short {
            self.completed += 1;
            let status = std::mem::take(&mut self.run_status);
            if time.runs() > 1 {
                self.add_run(status, outcome.readings);
            } else if prints_whole {
                self.output.run(outcome.readings)?;
            }
        }
        self.hook("--post", time.post.as_ref())
    }

    fn add_run(&mut self, status: u8, readings: &Readings) {
        // A part of a run would drag down the mean of the whole ones.
        if self.is_cut_short && self.completed > 1 {
            return self.output.warn(&format!(
                "note: the mean leaves out run {}, which was cut short",
                self.completed
            ));
        }
        let outcomes = self.by_status.entry(status).and_modify(|own| own.repeats.add(readings));
        let outcomes = outcomes.or_insert_with(|| Outcomes {
            repeats: Repeats::new(readings),
            times: Vec::new(),
            first: self.completed,
        });
        outcomes.times.extend(self.flags.output.table.then_some(readings.elapsed()));
    }

    fn fail_with(&mut self, status: u8) {
        if self.status == 0 {
            self.status = status;
        }
    }

    fn interrupt(&mut self, signal: Option<i32>) {
        if let Some(signal) = signal {
            self.fail_with(128 + signal as u8);
            self.is_cut_short = true;
        }
    }

    /// Runs `--pre` or `--post`, in a session of its own so that signals end it too.
    fn hook(&mut self, flag: &str, script: Option<&OsString>) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let mut session =
            Session::new(self.machine, Arc::default(), Setup::new(Target::Command(0)));
        session.command = Some(
            Command::new(["/bin/sh".as_ref(), "-c".as_ref(), script.as_os_str()])?
                .inherit_sigpipe(),
        );
        let outcome = session.run(self.signals, self.output)?;
        let status = outcome.exit.map_or(0, |exit| exit.code());
        ensure!(
            status == 0 || outcome.interrupted.is_some(),
            "the {flag} command failed with status {status}"
        );
        self.interrupt(outcome.interrupted);
        Ok(())
    }
}
