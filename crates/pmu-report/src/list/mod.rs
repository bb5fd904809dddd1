//! An inventory's listing as `perf list` shows it: text, JSON or bare names.

mod json;
mod text;

use std::borrow::Cow;

use pmu_plan::{Category, Listing, RawSyntax};
use rustc_hash::FxHashSet;

/// How much is said of each entry in the text view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Descriptions {
    /// Nothing.
    None,
    /// The short description.
    #[default]
    Brief,
    /// The long one, where there is one.
    Long,
}

/// How metrics are arranged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MetricLayout {
    /// Each group with its metrics.
    #[default]
    Grouped,
    /// The groups alone.
    Groups,
    /// The metrics alone, each once.
    Flat,
}

/// The views of a [`Listing`]. Encodings are shown if the listing has them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ListView {
    /// How much is said of each entry.
    pub descriptions: Descriptions,
    /// How metrics are arranged.
    pub metrics: MetricLayout,
    /// Show each metric's formula and threshold.
    pub formulas: bool,
    /// Use ANSI colours.
    pub color: bool,
    /// The column at which descriptions are wrapped.
    pub width: usize,
}

impl Default for ListView {
    fn default() -> Self {
        Self {
            descriptions: Descriptions::Brief,
            metrics: MetricLayout::Grouped,
            formulas: false,
            color: false,
            width: 80,
        }
    }
}

impl ListView {
    /// The names on one line, with a space after each, as `perf list --raw-dump` has them.
    pub fn names(&self, listing: &Listing<'_>) -> String {
        let (mut names, groups) = (listing.names(), listing.group_names());
        let metrics: FxHashSet<_> = listing.metrics.iter().map(|metric| metric.name).collect();
        let is_metric = |name: &str| metrics.contains(name);
        if self.metrics == MetricLayout::Groups {
            names.retain(|name| !is_metric(name));
        }
        if self.metrics != MetricLayout::Flat {
            let is_listed = |group: &str| self.metrics == MetricLayout::Grouped && is_metric(group);
            names.extend(groups.into_iter().filter(|group| !is_listed(group)));
        }
        names.into_iter().map(|name| crate::format::escape::printable(name) + " ").collect()
    }
}

fn event_type(category: Category) -> &'static str {
    if category == Category::Tracepoint { "Tracepoint event" } else { "Kernel PMU event" }
}

/// The pattern, with at most `most` terms, and its kind.
fn pattern(syntax: &RawSyntax<'_>, most: usize) -> (Cow<'static, str>, &'static str) {
    const RAW: &str = "Raw event descriptor";
    let term = |&(name, max): &(&str, u64)| match max {
        1 => name.to_owned(),
        ..=255 => format!("{name}=0..{max}"),
        _ => format!("{name}=0..{max:#x}"),
    };
    match syntax {
        RawSyntax::Code => ("rNNN".into(), RAW),
        RawSyntax::Breakpoint => ("mem:<addr>[/len][:access]".into(), "Hardware breakpoint"),
        RawSyntax::Terms { pmu, terms } => {
            let mut terms: Vec<_> = terms.iter().collect();
            terms.sort_by_key(|(name, _)| (*name != "event", *name != "umask"));
            let more = (terms.len() > most).then(|| "...".to_owned());
            let shown: Vec<_> = terms.into_iter().take(most).map(term).chain(more).collect();
            (format!("{pmu}/{}/modifier", shown.join(",")).into(), RAW)
        }
    }
}

/// How many terms a pattern's short form has.
const FEW_TERMS: usize = 3;
