//! Which part of an inventory is wanted.
//!
//! The query is applied while the inventory is made, not afterwards. So the files and descriptions
//! that it cannot select are never read.

use pmu_events::DEFAULT_CORE;

use super::OfferedEvent;
use crate::pattern::{NamePattern, glob};

/// A kind of thing to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Category {
    /// The generic hardware events.
    Hardware,
    /// The generic cache events.
    Cache,
    /// The kernel's software events, the times and the constants.
    Software,
    /// Tracepoints.
    Tracepoint,
    /// The events that vendors' tables and drivers name.
    #[default]
    Pmu,
    /// How to write events that have no name.
    Syntax,
    /// Metrics and their groups.
    Metric,
    /// Bundles.
    Bundle,
}

impl Category {
    /// The categories whose names are events.
    pub const EVENTS: [Self; 5] =
        [Self::Hardware, Self::Cache, Self::Software, Self::Tracepoint, Self::Pmu];
}

/// What to list: everything in `categories`, and the events and metrics that `patterns` match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// The kinds of thing to list whole.
    pub categories: Vec<Category>,
    /// Words or shell patterns, each to be found anywhere in a name, topic or group, in any case.
    pub patterns: Vec<String>,
    /// Look for the plain words among `patterns` in descriptions too.
    pub search_descriptions: bool,
    /// Keep to the PMUs that this name or pattern selects.
    pub pmu: Option<String>,
    /// Include the events that the vendor discourages.
    pub deprecated: bool,
    /// List a driver's events once for each numbered instance of its PMU.
    pub each_instance: bool,
    /// Give each event's encoding, which takes a file for each tracepoint.
    pub encodings: bool,
    /// Give long descriptions, and each tracepoint's fields, which takes another.
    pub long_descriptions: bool,
}

impl Query {
    /// Asks for everything in `categories`.
    pub fn of(categories: impl IntoIterator<Item = Category>) -> Self {
        Self { categories: categories.into_iter().collect(), ..Self::default() }
    }
}

/// A query, ready to be asked about many entries.
pub(super) struct Filter<'q> {
    pub(super) query: &'q Query,
    /// The patterns without wildcards, in lower case.
    words: Vec<String>,
    /// The others, in lower case and with a `*` at each end.
    globs: Vec<glob::Pattern>,
    pmu: Option<NamePattern<'q>>,
}

impl<'q> Filter<'q> {
    pub(super) fn new(query: &'q Query) -> Self {
        let (globs, words): (Vec<_>, _) =
            query.patterns.iter().partition(|text| glob(text).is_some());
        let anywhere = |text: &String| glob(&format!("*{}*", text.to_ascii_lowercase()));
        Self {
            query,
            words: words.iter().map(|word| word.to_ascii_lowercase()).collect(),
            globs: globs.into_iter().filter_map(anywhere).collect(),
            pmu: query.pmu.as_deref().map(NamePattern::new),
        }
    }

    pub(super) fn takes_all(&self, category: Category) -> bool {
        self.query.categories.contains(&category)
    }

    /// Whether anything in `category` could be selected.
    pub(super) fn reaches(&self, category: Category) -> bool {
        self.takes_all(category) || !self.query.patterns.is_empty()
    }

    /// Long descriptions are most of a catalog, so they are read only if they are shown or searched.
    pub(super) fn needs_long(&self) -> bool {
        self.query.long_descriptions || self.query.search_descriptions && !self.words.is_empty()
    }

    pub(super) fn allows_pmu(&self, name: &str) -> bool {
        self.pmu.as_ref().is_none_or(|pattern| {
            let short = if name == DEFAULT_CORE { Some("cpu") } else { name.strip_prefix("cpu_") };
            pattern.selects_pmu(name) || short.is_some_and(|short| pattern.matches(short))
        })
    }

    /// Whether an entry with these names and descriptions is selected.
    pub(super) fn takes(&self, category: Category, names: &[&str], texts: &[Option<&str>]) -> bool {
        let has_word = |lower: &str| self.words.iter().any(|word| lower.contains(word));
        let in_name = |name: &&str| {
            let lower = name.to_ascii_lowercase();
            has_word(&lower) || self.globs.iter().any(|glob| glob.matches(&lower))
        };
        self.takes_all(category)
            || names.iter().any(in_name)
            || self.query.search_descriptions
                && !self.words.is_empty()
                && texts.iter().flatten().any(|text| has_word(&text.to_ascii_lowercase()))
    }

    pub(super) fn takes_event(&self, event: &OfferedEvent<'_>) -> bool {
        let names = [&event.name, event.alias.as_deref().unwrap_or_default(), event.topic];
        (self.query.deprecated || !event.deprecated)
            && self.takes(event.category, &names, &[event.brief.as_deref(), event.long.as_deref()])
    }
}
