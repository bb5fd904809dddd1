//! The loop of the live view, which leaves the terminal as it found it however it ends.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use libc::{SIGALRM, SIGCONT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
use pmu_counters::{Cancel, Signals};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use rustix::process::{Signal, getpid, kill_process};

use super::Flags;
use super::columns::Columns;
use super::draw::{Caption, draw};
use super::source::{Source, View, Wake, Watcher, next_tick};
use super::state::{Action, State};

/// A new view has its first table after this long, however long the interval is.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

/// The terminal in raw mode, on its second screen.
struct Screen(DefaultTerminal);

impl Screen {
    fn enter() -> Result<Self> {
        let entered = ratatui::try_init().inspect_err(|_| _ = ratatui::try_restore());
        entered.map(Self).context("cannot use the terminal")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If the terminal has gone, there is nothing to put back.
        let _ = self.0.show_cursor();
        let _ = ratatui::try_restore();
    }
}

struct Live<'a, 'm> {
    flags: &'a Flags,
    watcher: &'a Watcher<'a, 'm>,
    source: Source<'m>,
    /// The columns that it started with, and then each bundle's.
    choices: Vec<Columns>,
    choice: usize,
    state: State,
    /// When the source was opened, and when it is read next.
    origin: Instant,
    tick: Instant,
}

impl Live<'_, '_> {
    fn start_clock(&mut self) {
        self.origin = Instant::now() + FIRST_INTERVAL.min(self.flags.interval());
        self.tick = self.origin;
    }

    /// Counts another view or other columns. If that fails, everything stays as it is.
    fn change(&mut self, view: View, choice: usize) -> Result<()> {
        let columns = &self.choices[choice];
        self.source = self.watcher.open(view, columns)?;
        if choice != self.choice {
            self.state.style.metric_only = !columns.shows_counts();
        }
        self.state.history.clear();
        self.choice = choice;
        self.state.view = view;
        self.state.table = None;
        self.state.scroll = 0;
        self.state.is_paused = false;
        self.start_clock();
        Ok(())
    }

    /// Takes the first of these bundles that this machine can count.
    fn change_bundle(&mut self, steps: impl Iterator<Item = usize>) {
        for step in steps {
            if self.change(self.state.view, (self.choice + step) % self.choices.len()).is_ok() {
                return;
            }
        }
        self.state.failure = Some("no other bundle can be counted here".to_owned());
    }

    fn read(&mut self) -> Result<()> {
        let readings = self.source.read()?;
        if !self.state.is_paused {
            self.state.show(readings, self.choices[self.choice].first(self.source.plan()));
        }
        self.tick = next_tick(self.origin, self.flags.interval());
        Ok(())
    }

    /// Runs until it is to be suspended, or else returns the exit status.
    fn on_screen(&mut self, signals: &Signals, tables_left: &mut u64) -> Result<Option<u8>> {
        let mut screen = Screen::enter()?;
        let has_color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        loop {
            let hint = self.source.hint();
            let caption = Caption {
                columns: &self.choices[self.choice].label,
                milliseconds: self.flags.interval,
                hint: hint.as_deref(),
                has_color,
            };
            screen.0.draw(|frame| draw(frame, &mut self.state, &caption))?;
            match self.source.wait(self.tick, signals, Some(io::stdin().as_fd()))? {
                Wake::HangUp => return Ok(Some(128 + libc::SIGHUP as u8)),
                Wake::Tick if *tables_left == 0 => return Ok(Some(0)),
                Wake::Tick => {
                    *tables_left -= 1;
                    self.read()?;
                }
                Wake::Input => {}
            }
            while let Some(interrupt) = signals.take() {
                match interrupt.signal {
                    SIGWINCH | SIGCONT => {}
                    SIGTSTP => return Ok(None),
                    signal => return Ok(Some(128 + signal as u8)),
                }
            }
            while event::poll(Duration::ZERO)? {
                let Event::Key(key) = event::read()? else { continue };
                match self.state.press(key) {
                    Some(Action::Quit) => return Ok(Some(0)),
                    Some(Action::Suspend) => return Ok(None),
                    Some(Action::Show(view)) => {
                        self.state.failure =
                            self.change(view, self.choice).err().map(|error| error.to_string())
                    }
                    Some(Action::NextBundle) => self.change_bundle(1..self.choices.len()),
                    Some(Action::PreviousBundle) => {
                        self.change_bundle((1..self.choices.len()).rev())
                    }
                    None => {}
                }
            }
        }
    }
}

pub(super) fn run<'m>(
    flags: &Flags,
    watcher: &Watcher<'_, 'm>,
    source: Source<'m>,
    columns: Columns,
) -> Result<u8> {
    let names = watcher.planner.bundle_names()?;
    let others =
        names.into_iter().filter(|&name| name != columns.label).map(|name| columns.of_bundle(name));
    let choices = [columns.clone()].into_iter().chain(others).collect();
    let mut state = State { view: flags.view, filter: flags.name.clone(), ..State::default() };
    state.style.numerals = crate::sys::numerals();
    state.style.metric_only = !columns.shows_counts();
    state.sort = flags.order.sort.clone().map(|name| (name, 0));
    state.most = flags.order.top.map(|most| most as usize);
    let now = Instant::now();
    let mut live =
        Live { flags, watcher, source, choices, choice: 0, state, origin: now, tick: now };
    live.start_clock();

    let signals =
        Signals::catch_with(&[SIGWINCH, SIGTSTP, SIGCONT, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2])?;
    let mut tables_left = flags.interval_count.unwrap_or(u64::MAX);
    loop {
        match live.on_screen(&signals, &mut tables_left)? {
            Some(status) => return Ok(status),
            None => kill_process(getpid(), Signal::STOP)?,
        }
    }
}
