//! Listing the ways to write an event that has no name.
//!
//! These are raw codes, breakpoints, and each PMU's terms with their largest values, which come
//! from its format files.

use super::events::listed_name;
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
        let pmus = self.planner.registry.pmus()?;
        let allowed = pmus.iter().filter(|pmu| filter.allows_pmu(pmu.name()));
        let mut pmus: Vec<_> = allowed.filter_map(|pmu| Some((pmu, pmu.sysfs?))).collect();
        pmus.dedup_by_key(|(pmu, _)| listed_name(pmu));
        let has_core = pmus.iter().any(|(pmu, _)| pmu.is_core);
        listing.syntax.extend(has_core.then_some(RawSyntax::Code));
        for (pmu, sysfs) in pmus {
            let names = listing.readable(sysfs.format_names()).into_iter().flatten();
            let term = |name| Some((name, listing.readable(sysfs.format(name))??.max()));
            let terms: Vec<_> = names.filter_map(term).collect();
            if !terms.is_empty() {
                listing.syntax.push(RawSyntax::Terms { pmu: listed_name(pmu), terms });
            }
        }
        listing.syntax.extend(filter.allows_pmu("breakpoint").then_some(RawSyntax::Breakpoint));
        Ok(())
    }
}
