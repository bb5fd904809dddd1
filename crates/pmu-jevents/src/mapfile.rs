//! `mapfile.csv`: which CPU ids select which folder.

use pmu_events::IdRule;
use pmu_events::write::{ModelSpec, RowSpec};

use crate::entry::Cause;
use crate::fields::{hex_digits, number};
use crate::{Error, Problem, pattern};

/// The lines that are not blank, with their numbers.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    // Some spreadsheets end lines with a lone CR, which would make the whole file its heading.
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(str::trim).zip(1..).filter(|(line, _)| !line.trim_matches(',').is_empty())
}

/// The rows of the mapfile at `path`. `models` is sorted by architecture and name.
pub(crate) fn compile(
    path: &str,
    arch: &str,
    text: &str,
    models: &[ModelSpec<'_>],
    report: &mut dyn FnMut(Problem) -> Result<(), Error>,
) -> Result<Vec<RowSpec>, Error> {
    let mut rows = Vec::new();
    for (position, (line, number)) in lines(text).enumerate() {
        if line.trim_start_matches('"').starts_with('#') {
            continue;
        }
        let cause = match row(line, arch, models) {
            Ok((_, row)) if row.model.is_some() => {
                rows.push(row);
                continue;
            }
            // The first line is a heading, unless it is a good row.
            _ if position == 0 || line.to_ascii_lowercase().contains("family-model") => continue,
            // The row stays, or its CPUs would get the table of a later, broader row.
            Ok((folder, row)) => {
                rows.push(row);
                format!("there are no JSON files in the folder {folder:?}")
            }
            Err(cause) => cause,
        };
        report(Problem { file: path.to_owned(), line: Some(number), entry: None, cause })?;
    }
    Ok(rows)
}

fn row<'a>(
    line: &'a str,
    arch: &str,
    models: &[ModelSpec<'_>],
) -> Result<(&'a str, RowSpec), Cause> {
    // From the right, since a pattern may hold a comma.
    let columns = line.trim_end_matches(',').rsplitn(4, ',');
    let columns: Vec<_> = columns.map(|column| column.trim().trim_matches('"')).collect();
    let [_kind, folder, _version, id] = columns[..] else {
        return Err(
            "expected four columns, separated by commas: id, version, folder and type".into()
        );
    };
    let rule = IdRule::new(arch, id);
    let (midr, states) = match rule {
        IdRule::Midr if hex_digits(id).is_some() => (number("MIDR", id)?, Vec::new()),
        IdRule::Midr => return Err(format!("MIDR {id:?} does not start with 0x")),
        IdRule::Whole | IdRule::WithoutStepping => (0, pattern::compile(id)?),
    };
    let wanted = (arch, folder.trim_end_matches('/'));
    let model = models.binary_search_by_key(&wanted, |model| (model.arch, model.name)).ok();
    Ok((folder, RowSpec { rule, midr, states, model }))
}

#[test]
fn a_line_may_end_in_any_way() {
    assert!(lines("a\rb\r\n\nc\nd\r").eq([("a", 1), ("b", 2), ("c", 4), ("d", 5)]));
}
