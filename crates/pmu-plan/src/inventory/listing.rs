//! What an inventory finds.
//!
//! A listing is plain data that borrows from the catalogs and the machine, and leaves formatting to
//! others. Files that cannot be read are noted in it, so that one bad file does not hide the rest.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::Category;

/// An event, on one core PMU or on all instances of another PMU.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct OfferedEvent<'a> {
    /// What to type. A `?` in it stands for a value that the user must give.
    pub name: Cow<'a, str>,
    /// Another spelling, with the PMU in it.
    pub alias: Option<String>,
    /// The PMU, without an instance number.
    pub pmu: &'a str,
    /// What kind of event it is.
    pub category: Category,
    /// The heading to show it under. Tracepoints and the events that only a driver names have none.
    pub topic: &'a str,
    /// What it counts.
    pub brief: Option<Cow<'a, str>>,
    /// The same at length or a tracepoint's fields, if the query asks for long descriptions.
    pub long: Option<Cow<'a, str>>,
    /// What a count is multiplied by, and the unit that gives, unless it is a plain count.
    pub scale: Option<(f64, Cow<'a, str>)>,
    /// Whether the vendor discourages its use.
    pub deprecated: bool,
    /// The same event as terms, if [`Query::encodings`](crate::Query::encodings) asks for that.
    pub encoding: Option<String>,
    pub(super) on_core: bool,
}

/// The terms that a PMU takes, for events that have no name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum RawSyntax<'a> {
    /// `rNNN`, a code of the core PMU.
    Code,
    /// `pmu/term=value,.../`.
    Terms {
        /// The PMU, without an instance number.
        pmu: &'a str,
        /// Each term and its greatest value.
        terms: Vec<(&'a str, u64)>,
    },
    /// `mem:ADDRESS`.
    Breakpoint,
}

/// A metric as a member of one group. One that is in no group is a group of its own.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct OfferedMetric<'a> {
    /// The group.
    pub group: &'a str,
    /// What the group is about.
    pub group_description: Option<&'a str>,
    /// The name.
    pub name: &'a str,
    /// The PMU that it is for, as the tables spell it.
    pub pmu: &'a str,
    /// The formula.
    pub formula: &'a str,
    /// A formula that is true when the value deserves attention.
    pub threshold: Option<&'a str>,
    /// What the value is multiplied by, and the unit that gives.
    pub scale: Option<(f64, &'a str)>,
    /// What it shows.
    pub brief: Option<&'a str>,
    /// The same at length, if the query asks for long descriptions.
    pub long: Option<&'a str>,
}

/// A bundle, whether or not it works here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct OfferedBundle<'a> {
    /// The name.
    pub name: &'a str,
    /// What it shows.
    pub description: &'a str,
    /// Whether it is one of the user's own.
    pub is_own: bool,
    /// Whether there is anything for it to count.
    pub is_available: bool,
    /// The events and metrics that it shows here.
    pub members: Vec<String>,
}

/// What a [`Query`](crate::Query) selected.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing<'a> {
    /// By topic, then the core's first, then by PMU and name.
    pub events: Vec<OfferedEvent<'a>>,
    /// How to write events that have no name.
    pub syntax: Vec<RawSyntax<'a>>,
    /// By group, name and PMU.
    pub metrics: Vec<OfferedMetric<'a>>,
    /// By name.
    pub bundles: Vec<OfferedBundle<'a>>,
    /// The files that could not be read, whose events are left out.
    pub unreadable: Vec<pmu_sysfs::Error>,
    /// Whether the query reached a vendor's table that came without descriptions and metrics.
    pub lacks_descriptions: bool,
}

impl Listing<'_> {
    /// The names of the events, the metrics and the bundles that work here, each once.
    pub fn names(&self) -> Vec<&str> {
        let events = self.events.iter().map(|event| event.alias.as_deref().unwrap_or(&event.name));
        let bundles = self.bundles.iter().filter(|bundle| bundle.is_available);
        distinct(
            events
                .chain(self.metrics.iter().map(|metric| metric.name))
                .chain(bundles.map(|bundle| bundle.name)),
        )
    }

    /// The names of the metrics' groups, each once.
    pub fn group_names(&self) -> Vec<&str> {
        distinct(self.metrics.iter().map(|metric| metric.group))
    }

    /// Whether nothing was selected.
    pub fn is_empty(&self) -> bool {
        self.events.len() + self.syntax.len() + self.metrics.len() + self.bundles.len() == 0
    }

    /// Sorts by heading first, after which a table's events are already in order.
    pub(super) fn sort_events(&mut self) {
        self.events.sort_by_cached_key(|event| (event.topic, !event.on_core, event.pmu));
        for events in self.events.chunk_by_mut(|a, b| (a.topic, a.pmu) == (b.topic, b.pmu)) {
            events.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        }
    }

    /// The value, or `None` after taking note of why there is none.
    pub(super) fn readable<T>(&mut self, result: Result<T, pmu_sysfs::Error>) -> Option<T> {
        let note = |error| {
            if !self.unreadable.contains(&error) {
                self.unreadable.push(error);
            }
        };
        result.map_err(note).ok()
    }
}

pub(super) fn distinct<'s>(names: impl Iterator<Item = &'s str>) -> Vec<&'s str> {
    let mut seen = FxHashSet::default();
    names.filter(|&name| seen.insert(name)).collect()
}
