//! The known names that are nearest to an unknown one.
//!
//! They make the "did you mean" of an error. Finding them reads every table of the machine, so it
//! is done only after a lookup has failed.

use pmu_sysfs::family;

use super::registry::{KnownPmu, Registry};
use crate::generic;
use crate::pattern::tracepoints_matching;

const MOST_SUGGESTIONS: usize = 4;
/// Longer than any real name. It bounds the work, which grows with the name's length.
const LONGEST_NAME: usize = 200;

/// The candidates that are a few typing errors from `name`, or that contain it, nearest first.
pub(crate) fn nearest<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Vec<String> {
    if name.len() > LONGEST_NAME {
        return Vec::new();
    }
    let name = name.to_ascii_lowercase();
    let allowed = name.len().div_ceil(4);
    let score = |candidate: S| {
        let lower = candidate.as_ref().to_ascii_lowercase();
        let is_close = lower.len().abs_diff(name.len()) <= allowed;
        let edits =
            is_close.then(|| strsim::osa_distance(&name, &lower)).filter(|&edits| edits <= allowed);
        let distance = edits.or((name.len() > 2 && lower.contains(&name)).then_some(allowed + 1))?;
        Some((distance, lower.len(), candidate.as_ref().to_owned()))
    };
    let mut found: Vec<_> = candidates.into_iter().filter_map(score).collect();
    found.sort_unstable();
    found.dedup();
    let best = found.first().map_or(0, |first| first.0);
    let near = found.into_iter().take_while(|&(distance, ..)| distance <= best + 1);
    near.take(MOST_SUGGESTIONS).map(|(.., name)| name).collect()
}

// Suggestions only decorate another error, so whatever cannot be read is left out of them.
impl<'a> Registry<'a> {
    fn event_names(&self, pmu: &KnownPmu<'a>) -> Vec<&'a str> {
        let tables = self.tables(pmu).unwrap_or_default();
        let vendor = tables.iter().flat_map(|table| table.events().flatten());
        let driver = pmu.sysfs.and_then(|sysfs| sysfs.event_names().ok()).into_iter().flatten();
        let vendor = vendor.filter(|event| pmu.is_compatible(event.compat()));
        vendor.map(|event| event.name()).chain(driver).collect()
    }

    pub(crate) fn nearest_events(&self, name: &str) -> Vec<String> {
        let families =
            self.pmus().unwrap_or_default().chunk_by(|a, b| family(a.name()) == family(b.name()));
        let generic: Vec<_> = generic::all_names().collect();
        let own = families.flat_map(|instances| self.event_names(&instances[0]));
        nearest(name, generic.iter().map(String::as_str).chain(own.map(|name| -> &str { name })))
    }

    pub(crate) fn nearest_pmus(&self, name: &str) -> Vec<String> {
        let names = self.pmus().unwrap_or_default().iter().map(KnownPmu::name);
        let is_numbered = family(name) != name;
        nearest(name, names.map(|known| if is_numbered { known } else { family(known) }))
    }

    pub(crate) fn nearest_pmus_or_events(&self, name: &str) -> Vec<String> {
        let pmus = self.nearest_pmus(name);
        if pmus.is_empty() { self.nearest_events(name) } else { pmus }
    }

    /// If nothing is near, all of the PMU's fields.
    pub(crate) fn nearest_terms(&self, pmu: &KnownPmu<'a>, name: &str) -> Vec<String> {
        let fields = || pmu.sysfs.and_then(|sysfs| sysfs.format_names().ok()).into_iter().flatten();
        let common = ["name", "period", "percore", "cpu", "config", "config1", "config2"];
        let near = nearest(name, fields().chain(common).chain(self.event_names(pmu)));
        if near.is_empty() { fields().map(str::to_owned).collect() } else { near }
    }

    pub(crate) fn nearest_tracepoints(&self, system: &str, name: &str) -> Vec<String> {
        let Ok(tracefs) = self.machine.tracefs() else { return Vec::new() };
        let list = |system| tracepoints_matching(tracefs, system, "*").unwrap_or_default();
        let known =
            Some(list(system)).filter(|found| !found.is_empty()).unwrap_or_else(|| list("*"));
        nearest(name, known)
    }
}
