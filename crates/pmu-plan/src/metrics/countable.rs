//! Which of a built-in bundle's metrics a machine can count.
//!
//! Listings need this. It selects and binds the bundle just as planning does, so that a listing
//! offers only what a plan would keep.

use pmu_events::{Bundle, Catalog, Metric};
use pmu_format::Modifiers;

use super::bind::Binder;
use super::definition::{Role, entries_for};
use super::select::Selection;
use crate::{Error, Planner, Request};

impl<'a> Planner<'a> {
    /// The entries that planning `bundle` would keep, once for each type of core.
    pub(crate) fn countable(&self, bundle: Bundle<'a>) -> Result<Vec<Metric<'a>>, Error> {
        let request = Request::default();
        let resolver = self.resolver(&request);
        let cores = self.registry.cores()?;
        let mut countable = Vec::new();
        for core in cores {
            let mut selection = Selection::new(self.user_bundles, resolver);
            let role = (Role::Bundle(bundle.name()), Modifiers::default());
            selection.select_entries(bundle, &[core], role, |_| true)?;
            let bound = match Binder::new(resolver).bind(selection.sets) {
                Err(Error::Catalog(error)) => return Err(error.into()),
                bound => bound.unwrap_or_default(),
            };
            let model = || self.registry.model(Catalog::builtin(), Some(core));
            let entries = entries_for(bundle, core.name(), model)?.into_iter().map(|entry| *entry);
            countable.extend(
                entries.filter(|entry| bound.iter().any(|kept| kept.def.name == entry.name())),
            );
        }
        Ok(countable)
    }
}
