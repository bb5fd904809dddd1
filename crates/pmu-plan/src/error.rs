//! Requests that cannot be planned, and the limits on a plan's size.
//!
//! These are mistakes in the request, or files that cannot be read. An event that is valid but
//! cannot be counted here is no error: it keeps its row, as [`Unavailable`](crate::Unavailable).

use std::path::PathBuf;

use pmu_events::CatalogError;
use pmu_expr::CompileError;
use pmu_format::{ParseErrorKind, Span, TooWide};

/// The most events that a plan may hold, after every pattern is expanded.
pub(crate) const MAX_EVENTS: usize = 250_000;

/// The most operands and operations in all of a plan's formulas, after every reference to a
/// metric is expanded.
pub(crate) const MAX_FORMULA_TERMS: usize = 1_000_000;

pub(crate) fn check_size(events: usize) -> Result<(), Error> {
    if events > MAX_EVENTS { Err(Error::TooManyEvents) } else { Ok(()) }
}

/// A request that cannot be planned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An event is misspelled or does not exist here.
    #[error(transparent)]
    Event(#[from] Box<EventError>),
    /// The machine cannot be read.
    #[error(transparent)]
    Machine(#[from] pmu_sysfs::Error),
    /// The event tables cannot be read.
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    /// No metric or metric group has this name.
    #[error("there is no metric or metric group '{name}' for this CPU{}{}", did_you_mean(nearest), import_hint(*imported))]
    UnknownMetric {
        /// The name asked for.
        name: String,
        /// Similar names.
        nearest: Vec<String>,
        /// Whether the vendor's metrics have been imported.
        imported: bool,
    },
    /// No table is for the CPU that was named.
    #[error("there is no table for the CPU '{name}'; try one of these: {}", candidates.join(", ").escape_debug())]
    UnknownModel {
        /// The name asked for.
        name: String,
        /// The similar names or, if there are none, all of them.
        candidates: Vec<String>,
    },
    /// A formula cannot be compiled.
    #[error("metric '{name}': {cause}{}", point_into(formula, cause))]
    Formula {
        /// The metric.
        name: String,
        /// Its formula.
        formula: String,
        /// What is wrong.
        cause: Box<CompileError>,
    },
    /// A formula has an event's name with a bare dash, which subtracts.
    #[error("metric '{metric}': in a formula, - subtracts; write {event} as {}", event.replace('-', r"\-"))]
    UnescapedDash {
        /// The metric.
        metric: String,
        /// The event that was meant.
        event: String,
    },
    /// A metric of an older perf has another name now.
    #[error("the metric '{old}' of older perf is now called {new}{}", import_hint(*is_known))]
    RenamedMetric {
        /// The name asked for.
        old: String,
        /// Today's name.
        new: String,
        /// Whether the new name works without an import.
        is_known: bool,
    },
    /// An expression is not of the form `NAME = FORMULA`.
    #[error("'{0}' is not of the form NAME = FORMULA")]
    BadExpression(String),
    /// No bundle has this name, or this machine has none of its events.
    #[error("{} '{name}'; these work here: {}", if *exists { "this machine cannot count the bundle" } else { "there is no bundle" }, available.join(", "))]
    Bundle {
        /// The name asked for.
        name: String,
        /// Whether the bundle exists for other machines.
        exists: bool,
        /// The bundles that work here.
        available: Vec<String>,
    },
    /// A file of bundles cannot be read.
    #[error("{}: {cause}", path.display())]
    BundleFile {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        cause: String,
    },
    /// A filter was given for an event that is no tracepoint.
    #[error("a filter needs tracepoints, and '{0}' is not one")]
    FilterWithoutTracepoint(String),
    /// There are more cgroups than events to pair them with.
    #[error("the cgroup '{0}' has no event: events come first, one for each cgroup")]
    CgroupWithoutEvent(String),
    /// The core type or PMU filter selects no PMU.
    #[error("there is no PMU '{name}'{}", did_you_mean(nearest))]
    UnknownPmu {
        /// The name asked for.
        name: String,
        /// Similar names.
        nearest: Vec<String>,
    },
    /// The request expands to more than 250,000 events.
    #[error("the request expands to more than {MAX_EVENTS} events")]
    TooManyEvents,
    /// The request's formulas expand to more than a million terms.
    #[error("the formulas expand to more than {MAX_FORMULA_TERMS} terms")]
    TooManyTerms,
    /// The CPU has top-down metrics, but not of this level.
    #[error("this CPU has no top-down level {0} here; deeper ones need: pmu-cli catalog import")]
    NoTopdownLevel(u8),
    /// The CPU has no top-down metrics.
    #[error("this CPU has no top-down metrics; these bundles work here: {}", bundles.join(", "))]
    NoTopdown {
        /// The bundles that can be counted.
        bundles: Vec<String>,
    },
}

/// An event that is misspelled or does not exist here.
#[derive(Debug, thiserror::Error)]
#[error("{kind}\n{}", span.underline(text))]
#[non_exhaustive]
pub struct EventError {
    /// What is wrong.
    pub kind: EventErrorKind,
    /// The event list.
    pub text: String,
    /// The part of `text` that is wrong.
    pub span: Span,
}

/// The cause of an [`EventError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum EventErrorKind {
    #[error(transparent)]
    Syntax(ParseErrorKind),
    #[error("unknown event '{name}'{}", did_you_mean(nearest))]
    UnknownEvent { name: String, nearest: Vec<String> },
    #[error("there is no PMU or event '{name}'{}", did_you_mean(nearest))]
    UnknownPmu { name: String, nearest: Vec<String> },
    #[error("{pmu} has no term or event '{name}'{}", did_you_mean(nearest))]
    UnknownTerm { pmu: String, name: String, nearest: Vec<String> },
    #[error("'{name}' is an event of {pmu}, and this machine has no such PMU")]
    PmuAbsent { name: String, pmu: String },
    #[error("the PMU filter leaves no PMU that has this event")]
    FilteredOut,
    #[error("{term}: {cause}")]
    TooWide { term: String, cause: TooWide },
    #[error("'{term}' takes {expected}")]
    BadValue { term: String, expected: &'static str },
    #[error("the event needs a value for '{0}'")]
    MissingParameter(String),
    #[error("the terms name two events")]
    TwoEvents,
    #[error("'{0}' is for sampling, and has no meaning when counting")]
    SamplingTerm(String),
    #[error("counting with BPF (the b modifier) is not supported")]
    BpfModifier,
    #[error("probes need a planner that can look symbols up; see Planner::with_symbols")]
    NoSymbolLookup,
    #[error(transparent)]
    Probe(Box<dyn std::error::Error + Send + Sync>),
    #[error("the hwmon PMU is not supported")]
    HwmonPmu,
    #[error("the drm PMU is not supported")]
    DrmPmu,
    #[error(transparent)]
    Machine(#[from] pmu_sysfs::Error),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

/// An [`EventError`] raised where the event list is not at hand. [`SpecError::within`] adds it.
#[derive(Debug)]
pub(crate) struct SpecError {
    pub(crate) kind: Box<EventErrorKind>,
    span: Option<Span>,
}

impl EventErrorKind {
    pub(crate) fn at(self, span: Span) -> SpecError {
        SpecError { kind: Box::new(self), span: Some(span) }
    }
}

impl<E: Into<EventErrorKind>> From<E> for SpecError {
    fn from(error: E) -> Self {
        Self { kind: Box::new(error.into()), span: None }
    }
}

impl SpecError {
    /// The error for the event at `whole` in `text`.
    pub(crate) fn within(self, text: &str, whole: Span) -> Error {
        let span = self.span.unwrap_or(whole);
        match *self.kind {
            EventErrorKind::Catalog(error) => Error::Catalog(error),
            kind => Box::new(EventError { kind, text: text.to_owned(), span }).into(),
        }
    }
}

fn did_you_mean(nearest: &[String]) -> String {
    match nearest {
        [] => String::new(),
        [only] => format!("; did you mean {only}?"),
        [others @ .., last] => format!("; did you mean {} or {last}?", others.join(", ")),
    }
}

fn import_hint(imported: bool) -> &'static str {
    match imported {
        true => "",
        false => "\nVendors' metrics are not built in. Add them with: pmu-cli catalog import",
    }
}

fn point_into(formula: &str, cause: &CompileError) -> String {
    match cause {
        CompileError::Parse(error) => {
            format!("\n{}", Span::from(error.span.clone()).underline(formula))
        }
        _ => String::new(),
    }
}
