//! `mapfile.csv`, which says which CPU ids select which folder.
//!
//! The first row that matches wins, so rows keep their order. The versions in them are kept too,
//! since they are the best evidence of how old a catalog is.

use crate::entry::Cause;
use crate::fields::{hex_digits, number};
use crate::pattern::{self, Pattern};
use crate::write::{ModelSpec, RowSpec};
use crate::{Error, Problem};
use pmu_events::layout::IdRule;

/// The lines that are not blank, with their numbers.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    // Some spreadsheets end lines with a lone CR, which would make the whole file its heading.
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(str::trim).zip(1..).filter(|(line, _)| !line.trim_matches(',').is_empty())
}

/// The rows of the mapfile at `path`. `models` is sorted by architecture and name, and each gets
/// the highest version that its rows give.
pub(crate) fn compile(
    path: &str,
    arch: &str,
    text: &str,
    models: &mut [ModelSpec<'_>],
    report: &mut dyn FnMut(Problem) -> Result<(), Error>,
) -> Result<Vec<RowSpec>, Error> {
    let mut rows = Vec::new();
    for (position, (line, number)) in lines(text).enumerate() {
        if line.trim_start_matches('"').starts_with('#') {
            continue;
        }
        let cause = match row(line, arch, models) {
            Ok((columns, row @ RowSpec { model: Some(at), .. })) => {
                models[at].version = models[at].version.max(version(columns.version));
                rows.push(row);
                continue;
            }
            // The first line is a heading, unless it is a good row.
            _ if position == 0 || line.to_ascii_lowercase().contains("family-model") => continue,
            // The row stays, or its CPUs would get the table of a later, broader row.
            Ok((columns, row)) => {
                rows.push(row);
                format!("there are no JSON files in the folder {:?}", columns.folder)
            }
            Err(cause) => cause,
        };
        report(Problem { file: path.to_owned(), line: Some(number), entry: None, cause })?;
    }
    Ok(rows)
}

/// The architecture that the CPU ids of a mapfile belong to, going by their form.
pub(crate) fn architecture(text: &str) -> Option<&'static str> {
    let rows = lines(text).filter(|(line, _)| !line.trim_start_matches('"').starts_with('#'));
    let mut ids = rows.filter_map(|(line, _)| Some(columns(line)?.id));
    ids.find_map(|id| match hex_digits(id) {
        Some(_) if id.contains("-0x") => Some("riscv"),
        Some(digits) if digits.len() == 16 && number("", id).is_ok() => Some("arm64"),
        Some(digits) if digits.starts_with("00") => Some("powerpc"),
        None if id.contains("IBM") => Some("s390"),
        // A vendor's name, then the family's number.
        None if id.split('-').nth(1)?.parse::<u16>().is_ok() => Some("x86"),
        _ => None,
    })
}

struct Columns<'a> {
    id: &'a str,
    version: &'a str,
    folder: &'a str,
}

fn columns(line: &str) -> Option<Columns<'_>> {
    // From the right, since a pattern may hold a comma.
    let columns = line.trim_end_matches(',').rsplitn(4, ',');
    let columns: Vec<_> = columns.map(|column| column.trim().trim_matches('"')).collect();
    let [_kind, folder, version, id] = columns[..] else { return None };
    Some(Columns { id, version, folder })
}

/// The leading numbers of a version such as `v1.39`. Those that are absent are 0.
fn version(text: &str) -> [u16; 3] {
    let parts = text.trim_start_matches(['v', 'V']).split('.');
    let mut numbers = parts.map_while(|part| part.parse().ok()).fuse();
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

fn row<'a>(
    line: &'a str,
    arch: &str,
    models: &[ModelSpec<'_>],
) -> Result<(Columns<'a>, RowSpec), Cause> {
    let columns = columns(line)
        .ok_or("expected four columns, separated by commas: id, version, folder and type")?;
    let Columns { id, folder, .. } = columns;
    let rule = IdRule::new(arch, id);
    let (midr, pattern) = match rule {
        IdRule::Midr if hex_digits(id).is_some() => (number("MIDR", id)?, Pattern::default()),
        IdRule::Midr => return Err(format!("MIDR {id:?} does not start with 0x")),
        IdRule::Whole | IdRule::WithoutStepping => (0, pattern::compile(id)?),
    };
    let wanted = (arch, folder.trim_end_matches('/'));
    let model = models.binary_search_by_key(&wanted, |model| (model.arch, model.name)).ok();
    Ok((columns, RowSpec { rule, midr, pattern, model }))
}

#[test]
fn a_line_may_end_in_any_way() {
    assert!(lines("a\rb\r\n\nc\nd\r").eq([("a", 1), ("b", 2), ("c", 4), ("d", 5)]));
}
