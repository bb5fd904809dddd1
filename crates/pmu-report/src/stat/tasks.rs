//! The text layout of counts by task: a table with a line for each, and one for their total.

use pmu_readings::{Missing, Readings};

use super::{Column, Stamp, Style};
use crate::format::{Columns, printable};

/// `time` is the stamp as text. With `hide_zero`, places that counted nothing are left out.
pub(super) fn write(
    out: &mut String,
    readings: &Readings,
    style: &Style,
    (stamp, time): (Stamp, &str),
    hide_zero: bool,
) {
    let (columns, total) = (Column::all(readings, style), readings.total());
    let line = |label: String, cell: &dyn Fn(&Column) -> String| -> Vec<String> {
        [label].into_iter().chain(columns.iter().map(cell)).collect()
    };
    let mut is_zero = vec![hide_zero; readings.places().len()];
    for count in readings
        .counts()
        .iter()
        .filter(|count| !matches!(count.value, Ok(0.0) | Err(Missing::Idle)))
    {
        let is_elapsed =
            readings.plan().first_event(count.row).attr().is_none() && count.value.is_ok();
        is_zero[count.place] &= is_elapsed;
    }
    let places = (0..is_zero.len()).filter(|&place| !is_zero[place]);
    let sources: Vec<_> = places.map(|place| (readings, place)).chain([(&total, 0)]).collect();

    let mut lines = vec![line(readings.kind_of(&readings.places()[0]).to_owned(), &|column| {
        column.name.clone()
    })];
    if columns.iter().any(|column| !column.unit.is_empty()) {
        lines.push(line(String::new(), &|column| column.unit.clone()));
    }
    let headings = lines.len();
    for &(readings, place) in &sources {
        let label = Some(printable(&readings.places()[place].to_string()))
            .filter(|_| !std::ptr::eq(readings, &total));
        lines.push(line(label.unwrap_or_else(|| "total".to_owned()), &|column| {
            column.text(readings, place, &style.numerals)
        }));
    }

    let widths = Columns::fitting(&lines);
    for (number, line) in lines.iter().enumerate() {
        let source = number.checked_sub(headings).map(|number| sources[number]);
        let mut cells = widths.pad(line);
        for (cell, column) in cells[1..].iter_mut().zip(&columns).filter(|_| style.color) {
            if let Some(verdict) =
                source.and_then(|(readings, place)| column.verdict(readings, place))
            {
                let color = super::text::color_of(verdict);
                *cell = format!("{color}{cell}{color:#}");
            }
        }
        let start = match (stamp, source, number) {
            (Stamp::None, ..) => "  ".to_owned(),
            (Stamp::Summary, Some(_), _) => format!("{:>16} ", "summary"),
            (_, Some(_), _) => format!("{time:>16} "),
            (_, None, 0) => "#           time ".to_owned(),
            _ => "#                ".to_owned(),
        };
        out.extend([(start + &cells.join("  ")).trim_end(), "\n"]);
    }
    out.extend((stamp != Stamp::None).then_some('\n'));
}
