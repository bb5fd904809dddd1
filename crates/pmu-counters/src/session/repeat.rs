//! The loop that repeats a measurement, for `stat -r` and for `compare`.
//!
//! One repetition takes a run of the command for each pass of the plan. Every run gets the same
//! standard input, and the loop keeps what is needed to judge whether the runs did the same work.

use std::time::Duration;

use super::input::Input;
use super::{Observer, Outcome, Session};
use crate::{Cancel, Command, Error, Exit};

/// CPU times that differ by less are the ordinary noise of starting a process.
const NOISE: Duration = Duration::from_millis(10);

/// What a caller of [`Session::repeat`] does around each run. An error ends the loop.
pub trait Hooks: Observer {
    /// The caller's own error.
    type Error: From<Error>;

    /// A run is about to start, unless this cuts `progress` short.
    fn before_run(&mut self, progress: &mut Progress) -> Result<(), Self::Error>;

    /// A run has ended. If it [`is_complete`](Outcome::is_complete), so has a repetition.
    fn after_run(
        &mut self,
        outcome: Outcome<'_>,
        progress: &mut Progress,
    ) -> Result<(), Self::Error>;
}

/// How the runs of [`Session::repeat`] have gone so far.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The first exit status that was not 0, as a shell reports it.
    pub status: u8,
    /// The same among the passes of the current repetition.
    pub current_status: u8,
    /// The number of the current repetition, from 1.
    pub repetition: u64,
    /// There will be no further run.
    pub is_cut_short: bool,
    /// The signal that cut the runs short, if one did.
    pub interrupted: Option<i32>,
    /// Further calls of [`Session::repeat`] will take this value too, and their runs need the same input.
    pub is_continued: bool,
    input: Option<Input>,
    statuses: Option<(u8, u8)>,
    cpu_times: Option<(Duration, Duration)>,
}

impl Progress {
    /// Cuts the runs short if there is a `signal`, with the status that a shell would give.
    pub fn interrupt(&mut self, signal: Option<i32>) {
        if let Some(signal) = signal {
            self.fail_with(128u8.wrapping_add(signal as u8));
            self.is_cut_short = true;
            self.interrupted = Some(signal);
        }
    }

    /// How the runs differed, if they ended differently or one took a fifth more CPU time than another.
    pub fn difference(&self) -> Option<String> {
        let ((one, other), (least, most)) = self.statuses.zip(self.cpu_times)?;
        if one != other {
            return Some(format!("they exited with {one} and with {other}"));
        }
        (most - least > NOISE.max(least / 5))
            .then(|| format!("they took from {least:.1?} to {most:.1?} of CPU time"))
    }

    fn fail_with(&mut self, status: u8) {
        for first in
            [&mut self.status, &mut self.current_status].into_iter().filter(|first| **first == 0)
        {
            *first = status;
        }
    }

    fn add(&mut self, exit: &Exit) {
        fn widen<T: Ord + Copy>(range: Option<(T, T)>, value: T) -> Option<(T, T)> {
            Some(range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
        }
        self.fail_with(exit.code());
        self.statuses = widen(self.statuses, exit.code());
        self.cpu_times = widen(self.cpu_times, exit.usage.user + exit.usage.system);
    }
}

impl Session<'_> {
    /// Makes this many repetitions, or goes on until it is cut short. `progress` is left as it was
    /// when the loop ended, also after an error.
    ///
    /// # Errors
    /// As [`run`](Self::run), if a hook fails, or if the command has drained a pipe that it inherits
    /// as its input.
    pub fn repeat<H: Hooks>(
        &mut self,
        repetitions: Option<u64>,
        cancel: Option<&dyn Cancel>,
        hooks: &mut H,
        progress: &mut Progress,
    ) -> Result<(), H::Error> {
        let passes = self.plan.passes().max(1) as u64;
        let runs = repetitions.map_or(u64::MAX, |repetitions| repetitions.saturating_mul(passes));
        let shares_input = self.command.as_ref().is_some_and(Command::inherits_input);
        for run in 0..runs {
            if progress.input.is_some() {
                progress.interrupt(cancel.and_then(Cancel::take).map(|interrupt| interrupt.signal));
            }
            match &mut progress.input {
                _ if progress.is_cut_short => break,
                Some(input) => input.rewind()?,
                first => {
                    let is_divided = passes > 1 || progress.is_continued;
                    *first = Some(Input::new(shares_input && (runs > 1 || is_divided), is_divided));
                }
            }
            if run % passes == 0 {
                progress.repetition += 1;
                progress.current_status = 0;
            }
            hooks.before_run(progress)?;
            if progress.is_cut_short {
                break;
            }
            let outcome = self.run(cancel, hooks)?;
            match &outcome.exit {
                // The command's own status stands, even if a signal led to it.
                Some(exit) => {
                    progress.add(exit);
                    progress.interrupted = outcome.interrupted;
                    progress.is_cut_short = outcome.interrupted.is_some();
                }
                None => progress.interrupt(outcome.interrupted),
            }
            hooks.after_run(outcome, progress)?;
        }
        Ok(())
    }
}
