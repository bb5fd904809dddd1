//! Painting the live view, in a window of any size.

use pmu_counters::{Place, Verdict};
use pmu_report::format::printable;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Cell, Paragraph, RenderDirection, Row, Sparkline};

use super::state::{KEYS, State, Table};

const MOST_TOTALS: usize = 4;
/// A window has a line of totals for each so many of its own.
const LINES_FOR_A_TOTAL: u16 = 6;
const NARROWEST_NAME: usize = 22;
const NARROWEST_VALUE: usize = 9;
const GAP: u16 = 2;

/// What the view says of itself.
pub(super) struct Caption<'a> {
    pub(super) columns: &'a str,
    pub(super) milliseconds: u32,
    /// What is left out, and how to get it.
    pub(super) hint: Option<&'a str>,
    pub(super) has_color: bool,
}

pub(super) fn draw(frame: &mut Frame<'_>, state: &mut State, caption: &Caption<'_>) {
    let height = frame.area().height;
    let totals = state
        .table
        .as_ref()
        .map_or(0, |table| table.columns.len().min(MOST_TOTALS) as u16)
        .min(height / LINES_FOR_A_TOTAL);
    let footer = footer(state, caption);
    let heights = [
        u16::from(height > 2),
        totals + u16::from(totals > 0),
        0,
        (footer.len() as u16).min(height / 4),
    ];
    let [title, header, _, bottom] = heights.map(Constraint::Length);
    let [title, header, body, bottom] =
        Layout::vertical([title, header, Constraint::Fill(1), bottom]).areas(frame.area());

    let paused = if state.is_paused { "  PAUSED" } else { "" };
    let words = format!(
        "  {}, {}, every {} ms{paused}",
        state.view.title(),
        printable(caption.columns),
        caption.milliseconds
    );
    frame.render_widget(Line::from(vec!["pmu-cli top".bold(), words.into()]), title);
    let lines = footer.len().saturating_sub(bottom.height.into());
    frame.render_widget(Paragraph::new(footer).scroll((lines as u16, 0)), bottom);
    let rows = state.rows();
    state.page = body.height.saturating_sub(2).into();
    state.scroll = state.scroll.min(rows.len().saturating_sub(state.page));
    match &state.table {
        _ if state.shows_help => help(frame, header.union(body)),
        None => frame.render_widget("Counting...".dim(), body),
        Some(table) => {
            draw_totals(
                frame,
                Rect { height: totals.min(header.height), ..header },
                state,
                table,
                caption,
            );
            draw_rows(
                frame,
                body,
                state,
                table,
                &rows[state.scroll..rows.len().min(state.scroll + state.page)],
                caption,
            );
        }
    }
}

fn footer(state: &State, caption: &Caption<'_>) -> Vec<Line<'static>> {
    let note = state.table.as_ref().and_then(|table| table.note.clone());
    let mut lines: Vec<_> = note
        .into_iter()
        .chain(caption.hint.map(str::to_owned))
        .map(|text| Line::from(text).dim())
        .collect();
    let filter = printable(&state.filter);
    lines.push(match &state.failure {
        Some(failure) => Line::from(printable(&failure.replace("\n ", ";"))).bold(),
        None if state.is_typing => Line::from(format!("Filter: {filter}_")),
        None if !filter.is_empty() => Line::from(format!("Filter: {filter}  (Esc drops it)")),
        None => {
            Line::from("? help  Tab view  b bundle  < > sort  / filter  Space pause  q quit").dim()
        }
    });
    lines
}

fn help(frame: &mut Frame<'_>, area: Rect) {
    let keys = KEYS
        .iter()
        .map(|(keys, effect)| Line::from(vec![format!("{keys:>18}  ").bold(), (*effect).into()]));
    let marks =
        ["", "~ marks an estimate from multiplexing, and - that there was nothing to count."]
            .map(Line::from);
    frame.render_widget(keys.chain(marks).collect::<Text<'_>>(), area);
}

/// The totals of the first columns, each with its course so far.
fn draw_totals(
    frame: &mut Frame<'_>,
    area: Rect,
    state: &State,
    table: &Table,
    caption: &Caption<'_>,
) {
    let columns = &table.columns[..table.columns.len().min(area.height.into())];
    let name_width = columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
    let unit_width = columns.iter().map(|column| column.unit.chars().count()).max().unwrap_or(0);
    for (column, line) in columns.iter().zip(area.rows()) {
        let value = column.text(&table.total, 0, &state.style.numerals);
        let words =
            format!("{:<name_width$} {value:>12} {:<unit_width$} ", column.name, column.unit);
        let [left, right] = Layout::horizontal([
            Constraint::Length(words.chars().count() as u16),
            Constraint::Fill(1),
        ])
        .areas(line);
        frame.render_widget(words, left);
        let Some(history) = state.history.get(&(column.name.clone(), column.unit.clone())) else {
            continue;
        };
        let history = history.iter().take(right.width.into());
        let peak = history.clone().flatten().fold(f64::MIN_POSITIVE, |peak, value| value.max(peak));
        // A line has eight heights, and whatever is above 0 gets the first.
        let bars = history.map(|value| value.map_or(0, |value| (8.0 * value / peak).ceil() as u64));
        let color = if caption.has_color { Color::Cyan } else { Color::Reset };
        frame.render_widget(
            Sparkline::default()
                .data(bars)
                .max(8)
                .direction(RenderDirection::RightToLeft)
                .fg(color),
            right,
        );
    }
}

fn label(place: &Place) -> String {
    printable(&match place {
        Place::Process { pid: id, name } | Place::Thread { tid: id, name } => {
            format!("{id:>7} {name}")
        }
        other => other.to_string(),
    })
}

/// The end of `text`, which says most about a cgroup.
fn shortened(text: String, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        Some(excess @ 1..) if text.contains('/') => {
            ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect()
        }
        _ => text,
    }
}

fn draw_rows(
    frame: &mut Frame<'_>,
    area: Rect,
    state: &State,
    table: &Table,
    places: &[usize],
    caption: &Caption<'_>,
) {
    let Table { readings, columns, .. } = table;
    let texts = |column: &pmu_report::Column| -> Vec<_> {
        places.iter().map(|&place| column.text(readings, place, &state.style.numerals)).collect()
    };
    let texts: Vec<_> = columns.iter().map(texts).collect();
    let width = |position: usize| {
        let all = texts[position].iter().chain([&columns[position].name, &columns[position].unit]);
        all.map(|text| text.chars().count()).fold(NARROWEST_VALUE, usize::max)
    };
    // As many columns as fit, among which the one that is sorted by.
    let (sorted, room) =
        (state.sorted_column(), usize::from(area.width).saturating_sub(NARROWEST_NAME));
    let span = |columns: std::ops::Range<usize>| {
        columns.map(|position| width(position) + usize::from(GAP)).sum::<usize>()
    };
    let first = (0..sorted).find(|&first| span(first..sorted + 1) <= room).unwrap_or(sorted);
    let end = (first + 1..=columns.len())
        .take_while(|&end| end <= sorted + 1 || span(first..end) <= room)
        .last()
        .unwrap_or(first);
    let labels: Vec<_> = places.iter().map(|&place| label(&readings.places()[place])).collect();
    let longest =
        labels.iter().map(|label| label.chars().count()).fold(NARROWEST_NAME + 1, usize::max);
    let name_width = longest.min(
        usize::from(area.width).saturating_sub(span(first..end)).max(usize::from(area.width) / 3),
    );

    let heading = |position: usize| {
        let text = Text::from(vec![
            columns[position].name.clone().into(),
            columns[position].unit.clone().into(),
        ])
        .right_aligned();
        Cell::from(text).style(if position == sorted {
            Style::new().bold().not_reversed().underlined()
        } else {
            Style::new()
        })
    };
    let more = if first > 0 || end < columns.len() { "< > has more columns" } else { "" };
    let kind = Text::from(vec![readings.kind_of(&readings.places()[0]).into(), more.into()]);
    let headings = Row::new([Cell::from(kind)].into_iter().chain((first..end).map(heading)))
        .height(2)
        .reversed();
    let rows = labels.into_iter().zip(places).enumerate().map(|(line, (label, &place))| {
        let cell =
            |position: usize| {
                let is_bad = caption.has_color
                    && columns[position].verdict(readings, place) == Some(Verdict::Bad);
                Cell::from(Line::from(texts[position][line].as_str()).right_aligned())
                    .fg(if is_bad { Color::Red } else { Color::Reset })
            };
        let row = Row::new(
            [Cell::from(shortened(label, name_width))].into_iter().chain((first..end).map(cell)),
        );
        if matches!(readings.places()[place], Place::Other(_)) { row.dim() } else { row }
    });
    let widths = [name_width]
        .into_iter()
        .chain((first..end).map(width))
        .map(|width| Constraint::Length(width.try_into().unwrap_or(u16::MAX)));
    frame.render_widget(
        ratatui::widgets::Table::new(rows, widths).header(headings).column_spacing(GAP),
        area,
    );
}
