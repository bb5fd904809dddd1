//! The sums of named regions.

use std::collections::BTreeMap;
use std::fmt;

use super::Counts;

/// The summed counts of each named region, sorted by name.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Report(BTreeMap<String, Counts>);

impl Report {
    /// The sum for one name. [`Counts::regions`] says how often it was entered.
    pub fn get(&self, name: &str) -> Option<&Counts> {
        self.0.get(name)
    }

    /// Each name and its sum.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Counts)> {
        self.0.iter().map(|(name, counts)| (name.as_str(), counts))
    }

    pub(super) fn add(&mut self, name: &str, counts: &Counts) {
        match self.0.get_mut(name) {
            Some(sum) => *sum += counts,
            None => drop(self.0.insert(name.to_owned(), counts.clone())),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, counts)) in self.iter().enumerate() {
            let (gap, calls) = (if index == 0 { "" } else { "\n\n" }, counts.regions());
            let plural = if calls == 1 { "" } else { "s" };
            write!(f, "{gap}{} ({calls} call{plural})\n{counts}", name.escape_debug())?;
        }
        Ok(())
    }
}
