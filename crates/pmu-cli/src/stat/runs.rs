//! The runs of one `stat`, with what comes before and after each.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use pmu_counters::{Command, Likeness, Repeats, Session, Setup, Signals, Target};
use pmu_sysfs::Machine;

use super::Flags;
use super::output::Output;

pub(super) struct Runs<'a> {
    flags: &'a Flags,
    machine: &'a Machine,
    signals: &'a Signals,
    output: &'a mut Output,
    /// The first that was not 0.
    status: u8,
    is_cut_short: bool,
    repeats: Option<Repeats>,
    times: Vec<Duration>,
    likeness: Likeness,
}

impl<'a> Runs<'a> {
    pub(super) fn new(
        flags: &'a Flags,
        machine: &'a Machine,
        signals: &'a Signals,
        output: &'a mut Output,
    ) -> Self {
        Self {
            flags,
            machine,
            signals,
            output,
            status: 0,
            is_cut_short: false,
            repeats: None,
            times: Vec::new(),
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
            result = self.one(session, prints_whole);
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
        self.output.keep_repeats(self.repeats.as_ref());
        // The runs that were made are printed even if a later one failed.
        if let Some(repeats) = self.repeats.filter(|_| prints_whole) {
            self.output.repeats(&repeats, &self.times)?;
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
        let outcome = session.run(self.signals, self.output)?;
        match outcome.exit {
            Some(exit) => {
                self.fail_with(exit.code());
                self.likeness.add(&exit);
                self.is_cut_short = outcome.interrupted.is_some()
                    || exit.status.signal().is_some() && time.timeout.is_none();
            }
            None => self.interrupt(outcome.interrupted),
        }
        self.output.keep_run(&outcome);
        match &mut self.repeats {
            _ if !outcome.is_complete && !self.is_cut_short => {
                return self.hook("--post", time.post.as_ref());
            }
            _ if time.runs() <= 1 && prints_whole => self.output.run(outcome.readings)?,
            _ if time.runs() <= 1 => {}
            // A part of a run would drag down the mean of the whole ones.
            Some(_) if self.is_cut_short => return self.hook("--post", time.post.as_ref()),
            Some(repeats) => repeats.add(outcome.readings),
            None => self.repeats = Some(Repeats::new(outcome.readings)),
        }
        self.times.extend(self.flags.output.table.then_some(outcome.readings.elapsed()));
        self.hook("--post", time.post.as_ref())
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
