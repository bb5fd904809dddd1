//! What the live view shows, and what the keys do to that.

use std::collections::{HashMap, VecDeque};

use pmu_counters::{Place, Readings, Remainder};
use pmu_report::{Column, Style};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::source::{View, is_match};

/// How many intervals the header remembers.
const HISTORY: usize = 120;

pub(super) const KEYS: [(&str, &str); 11] = [
    ("p t n g c", "Show processes, threads, names, cgroups or CPUs"),
    ("Tab", "Show the next of those"),
    ("b B", "Count the next bundle, or the one before"),
    ("e", "Show or hide the events behind the metrics"),
    ("< > Left Right", "Sort by another column"),
    ("Up Down PgUp PgDn", "Scroll; Home goes to the top"),
    ("/", "Filter by name; Enter keeps the filter, and Esc drops it"),
    ("Space", "Pause or go on"),
    ("?", "Show or hide this help"),
    ("Ctrl-Z", "Suspend"),
    ("q Ctrl-C", "Quit"),
];

/// What a key asks of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Show(View),
    NextBundle,
    PreviousBundle,
    Suspend,
    Quit,
}

/// One interval, ready to be drawn.
pub(super) struct Table {
    pub(super) readings: Readings,
    /// The sum of all but idle time.
    pub(super) total: Readings,
    pub(super) columns: Vec<Column>,
    /// The first of the notes on it.
    pub(super) note: Option<String>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) view: View,
    pub(super) style: Style,
    pub(super) table: Option<Table>,
    /// By a column's name and unit, its latest totals.
    pub(super) history: HashMap<(String, String), VecDeque<Option<f64>>>,
    /// The name of the column that is sorted by, and which of those with that name it is.
    pub(super) sort: Option<(String, usize)>,
    /// How many rows there are at most.
    pub(super) most: Option<usize>,
    pub(super) filter: String,
    pub(super) is_typing: bool,
    pub(super) is_paused: bool,
    pub(super) shows_help: bool,
    /// How many rows are above the screen, and how many fit on it.
    pub(super) scroll: usize,
    pub(super) page: usize,
    /// Why the last key could not be obeyed.
    pub(super) failure: Option<String>,
}

impl State {
    /// Takes an interval. `first` names the column that leads the others.
    pub(super) fn show(&mut self, readings: Readings, first: Option<&str>) {
        let is_busy = |place: usize| {
            !matches!(
                readings.places()[place],
                Place::Other(Remainder::Idle | Remainder::IdleOrOutside)
            )
        };
        let total = readings.regroup(vec![Place::Everywhere], |place| is_busy(place).then_some(0));
        let mut columns = Column::all(&readings, &self.style);
        columns.sort_by_key(|column| Some(&*column.name) != first);
        for column in &columns {
            let history =
                self.history.entry((column.name.clone(), column.unit.clone())).or_default();
            history.push_front(column.value(&total, 0).and_then(Result::ok));
            history.truncate(HISTORY);
        }
        let note = super::notes_on(&readings).lines().next().map(str::to_owned);
        self.table = Some(Table { readings, total, columns, note });
    }

    /// The position of the column that is sorted by.
    pub(super) fn sorted_column(&self) -> usize {
        let (Some(table), Some((name, nth))) = (&self.table, &self.sort) else { return 0 };
        // An event that could be counted only in user mode has gained a modifier.
        let is_it = |own: &str| {
            own.eq_ignore_ascii_case(name)
                || own.strip_suffix(":u").is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        (0..table.columns.len())
            .filter(|&position| is_it(&table.columns[position].name))
            .nth(*nth)
            .unwrap_or(0)
    }

    fn move_sort(&mut self, step: isize) {
        let Some(Table { columns, .. }) =
            self.table.as_ref().filter(|table| !table.columns.is_empty())
        else {
            return;
        };
        let position = self.sorted_column().saturating_add_signed(step).min(columns.len() - 1);
        let name = &columns[position].name;
        self.sort = Some((
            name.clone(),
            columns[..position].iter().filter(|earlier| earlier.name == *name).count(),
        ));
        self.scroll = 0;
    }

    /// The places that have rows, largest first. Idle time and its like come last.
    pub(super) fn rows(&self) -> Vec<usize> {
        let Some(Table { readings, columns, .. }) = &self.table else { return Vec::new() };
        let (places, column) = (readings.places(), columns.get(self.sorted_column()));
        let size = |place| {
            column
                .and_then(|column| column.value(readings, place)?.ok())
                .unwrap_or(f64::NEG_INFINITY)
        };
        let mut rows: Vec<_> = (0..places.len())
            .filter(|&place| is_match(&places[place], &self.filter))
            .map(|place| (place, size(place)))
            .collect();
        let is_other = |place: usize| matches!(places[place], Place::Other(_));
        rows.sort_by(|a, b| {
            is_other(a.0)
                .cmp(&is_other(b.0))
                .then(b.1.total_cmp(&a.1))
                .then_with(|| places[a.0].cmp(&places[b.0]))
        });
        rows.into_iter().map(|(place, _)| place).take(self.most.unwrap_or(usize::MAX)).collect()
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.failure = None;
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => Some(Action::Quit),
            KeyCode::Char('z') if key.modifiers == KeyModifiers::CONTROL => Some(Action::Suspend),
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => None,
            code if self.is_typing => {
                self.edit_filter(code);
                None
            }
            code if std::mem::take(&mut self.shows_help) => {
                (code == KeyCode::Char('q')).then_some(Action::Quit)
            }
            code => self.command(code),
        }
    }

    fn edit_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) => self.filter.push(letter),
            KeyCode::Backspace => _ = self.filter.pop(),
            KeyCode::Esc => self.filter.clear(),
            _ => {}
        }
        self.is_typing = !matches!(code, KeyCode::Enter | KeyCode::Esc);
        self.scroll = 0;
    }

    fn command(&mut self, code: KeyCode) -> Option<Action> {
        const VIEWS: [(char, View); 5] = [
            ('p', View::Process),
            ('t', View::Thread),
            ('n', View::Name),
            ('g', View::Cgroup),
            ('c', View::Cpu),
        ];
        match code {
            KeyCode::Char('q') => return Some(Action::Quit),
            KeyCode::Char('b') => return Some(Action::NextBundle),
            KeyCode::Char('B') => return Some(Action::PreviousBundle),
            KeyCode::Tab => {
                return VIEWS
                    .iter()
                    .cycle()
                    .skip_while(|(_, view)| *view != self.view)
                    .nth(1)
                    .map(|&(_, view)| Action::Show(view));
            }
            KeyCode::Char('e') => self.toggle_counts(),
            KeyCode::Char('<') | KeyCode::Left => self.move_sort(-1),
            KeyCode::Char('>') | KeyCode::Right => self.move_sort(1),
            KeyCode::Up => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::Down => self.scroll += 1,
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(self.page),
            KeyCode::PageDown => self.scroll += self.page,
            KeyCode::Home => self.scroll = 0,
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Esc => self.filter.clear(),
            KeyCode::Char(' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.shows_help = true,
            KeyCode::Char(letter) => {
                return VIEWS
                    .iter()
                    .find(|(key, _)| *key == letter)
                    .map(|&(_, view)| Action::Show(view));
            }
            _ => {}
        }
        None
    }

    fn toggle_counts(&mut self) {
        self.style.metric_only = !self.style.metric_only;
        if let Some(table) = &mut self.table {
            let first = table.columns.first().cloned();
            table.columns = Column::all(&table.readings, &self.style);
            table.columns.sort_by_key(|column| Some(column) != first.as_ref());
        }
    }
}
