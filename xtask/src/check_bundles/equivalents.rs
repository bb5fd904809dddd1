//! Which of the vendors' metrics each bundle column must equal.
//!
//! The pairs are in `equivalents.txt`. A row applies to a model only if the vendor defines its
//! metric there.

use super::formulas::Formulas;

const TABLE: &str = include_str!("equivalents.txt");

/// The column, the models and the formula of each row.
fn rows() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (column, rest) = line.split_once(' ')?;
        let (models, formula) = rest.trim_start().split_once(' ')?;
        Some((column, models, formula.trim_start()))
    })
}

/// The formulas over `vendor`'s metrics that `column` must equal on `model`.
pub(super) fn of(column: &str, model: &str, vendor: &Formulas<'_>) -> Vec<&'static str> {
    let covers = |models: &str| match models.strip_suffix('*') {
        Some(prefix) => model.starts_with(prefix),
        None => model == models,
    };
    // A row that does not parse is kept, so that comparing reports it.
    let defined = |formula: &&str| match pmu_expr::parse(formula) {
        Ok(expr) => expr.names().next().is_some_and(|name| vendor.metric(&name).is_some()),
        Err(_) => true,
    };
    let rows = rows().filter(|&(name, models, _)| name == column && covers(models));
    rows.map(|(.., formula)| formula).filter(defined).collect()
}

#[cfg(test)]
mod tests {
    use pmu_events::Catalog;

    use super::*;

    #[test]
    fn every_row_parses_and_is_for_a_column() {
        let entries = Catalog::builtin().bundles().flat_map(|bundle| bundle.unwrap().metrics());
        let columns: Vec<_> = entries.map(|entry| entry.unwrap().name()).collect();
        assert_ne!(rows().count(), 0);
        for (column, _, formula) in rows() {
            assert!(columns.contains(&column), "{column}");
            assert!(pmu_expr::parse(formula).is_ok(), "{formula}");
        }
    }
}
