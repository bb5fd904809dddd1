//! Listing the ways to write an event that has no name.
//!
//! These are raw codes, breakpoints, and each PMU's terms with their largest values, which come
//! from its format files.

use super::events::listed_name;

use super::{Category, RawSyntax, Search};
use crate::Error;

impl<'a> Search<'_, 'a> {
    pub(super) fn add_syntax(&mut self) -> Result<(), Error> {
        if !self.filter.takes_all(Category::Syntax) {
            return Ok(());
        }
        let pmus = self.registry.pmus()?;
        let allowed = pmus.iter().filter(|pmu| self.filter.allows_pmu(pmu.name()));
        let mut pmus: Vec<_> = allowed.filter_map(|pmu| Some((pmu, pmu.sysfs?))).collect();
        pmus.dedup_by_key(|(pmu, _)| listed_name(pmu));
        let has_core = pmus.iter().any(|(pmu, _)| pmu.is_core);
        self.listing.syntax.extend(has_core.then_some(RawSyntax::Code));
        for (pmu, sysfs) in pmus {
            let names = self.listing.readable(sysfs.format_names()).into_iter().flatten();
            let term = |name| Some((name, self.listing.readable(sysfs.format(name))??.max()));
            let terms: Vec<_> = names.filter_map(term).collect();
            if !terms.is_empty() {
                self.listing.syntax.push(RawSyntax::Terms { pmu: listed_name(pmu), terms });
            }
        }
        self.listing
            .syntax
            .extend(self.filter.allows_pmu("breakpoint").then_some(RawSyntax::Breakpoint));
        Ok(())
    }
}
