//! The ways to write an event that has no name.

use super::events::folded_name;
use super::query::Filter;
use super::{Category, Inventory, Listing, RawSyntax};
use crate::Error;

impl<'a> Inventory<'_, 'a> {
    pub(super) fn add_syntax(
        &self,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        if !filter.takes_all(Category::Syntax) {
            return Ok(());
        }
        let units = self.planner.sources.units()?;
        let allowed = units.iter().filter(|unit| filter.allows_pmu(unit.name()));
        let mut units: Vec<_> = allowed.filter_map(|unit| Some((unit, unit.sysfs?))).collect();
        units.dedup_by_key(|(unit, _)| folded_name(unit));
        listing
            .syntax
            .extend(units.iter().any(|(unit, _)| unit.is_core).then_some(RawSyntax::Code));
        for (unit, pmu) in units {
            let names = listing.readable(pmu.format_names()).into_iter().flatten();
            let term = |name| Some((name, listing.readable(pmu.format(name))??.max()));
            let terms: Vec<_> = names.filter_map(term).collect();
            if !terms.is_empty() {
                listing.syntax.push(RawSyntax::Terms { pmu: folded_name(unit), terms });
            }
        }
        listing.syntax.extend(filter.allows_pmu("breakpoint").then_some(RawSyntax::Breakpoint));
        Ok(())
    }
}
