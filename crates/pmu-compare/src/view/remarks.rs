//! What a reader must know before trusting the tables.

use crate::Comparison;
use crate::comparison::{Entry, Row};

impl Comparison<'_> {
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut all = Vec::new();
        if let Some(baseline) = self.baseline.filter(|old| old.machine != self.record.machine) {
            all.push(format!("the baseline is from {}", baseline.machine.description));
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let title = self.title(index).to_lowercase();
            all.extend(entry.rows.iter().flat_map(|row| on_row(row, &title, entry.samples.runs)));
            all.extend(self.on_unchecked_definitions(entry));
            all.extend(entry.rows.iter().find_map(|row| row.comparable).map(|first| {
                format!(
                    "changes are from the first {} runs of {title}, since its release started the rest in another way",
                    first.count
                )
            }));
        }
        let mut seen = std::collections::HashSet::new();
        all.retain(|remark| seen.insert(remark.clone()));
        all
    }

    /// Names the rows whose filter or formula a baseline without definitions cannot vouch for.
    fn on_unchecked_definitions(&self, entry: &Entry<'_>) -> Option<String> {
        let is_unchecked = |row: &&Row<'_>| {
            row.series.definition.has_more_than_its_name()
                && self
                    .counterpart(entry, row)
                    .is_some_and(|old| old.series.definition.is_unknown())
        };
        let names: Vec<_> =
            entry.rows.iter().filter(is_unchecked).map(|row| &*row.series.name).collect();
        (!names.is_empty()).then(|| {
            format!(
                "the baseline stores no filters or formulas, so {} matched by name alone; save it again",
                names.join(", ")
            )
        })
    }
}

fn on_row(row: &Row<'_>, title: &str, runs: usize) -> impl Iterator<Item = String> + use<> {
    let (series, name) = (row.series, &row.series.name);
    let estimate = series.least_running.map(|least| {
        let least = (least * 10.0).floor() / 10.0;
        format!("~ {name} of {title} is an estimate: it had a counter for as little as {least}% of a run")
    });
    let missing = series.missing.as_ref().map(|why| match series.values.len() {
        0 => format!("{name} has no value: {why}"),
        some => format!("{name} of {title} has a value in only {some} of {runs} runs: {why}"),
    });
    let mismatch = row.mismatch.as_ref().map(|how| format!("{name} is not compared: {how}"));
    [estimate, missing, mismatch].into_iter().flatten()
}
