//! Which of a built-in bundle's metrics a machine can count.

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
        let (resolver, cores) = (self.resolver(&request), self.sources.cores()?);
        let mut countable = Vec::new();
        for core in cores {
            let mut selection = Selection::new(self, resolver);
            let role = (Role::Bundle(bundle.name()), Modifiers::default());
            selection.want_entries(bundle, &[core], role, |_| true)?;
            let bound = match Binder::new(resolver).bind(selection.chapters) {
                Err(Error::Catalog(damage)) => return Err(damage.into()),
                bound => bound.unwrap_or_default(),
            };
            let model = || self.sources.model(Catalog::builtin(), Some(core));
            let entries = entries_for(bundle, core.name(), model)?.into_iter().map(|entry| *entry);
            countable.extend(
                entries.filter(|entry| bound.iter().any(|kept| kept.text.name == entry.name())),
            );
        }
        Ok(countable)
    }
}
