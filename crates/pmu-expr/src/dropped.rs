//! The events that folding removed, and why.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::ast::Span;
use crate::compile::Session;
use crate::fold::Folded;
use crate::names::Symbol;

/// An event that a formula names but that need not be counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Dropped {
    /// The event, spelled as [`Input::event`](crate::Input::event) is.
    pub event: String,
    /// Why the result does not depend on it.
    pub reason: DropReason,
}

/// Why an event was dropped. It displays as a clause, such as `` `#smt_on` is false``.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DropReason {
    pub(crate) cause: Cause,
    pub(crate) formula: Arc<str>,
    /// The part of the formula that the cause is about.
    pub(crate) subject: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    True,
    False,
    ZeroDivisor,
    EqualBranches,
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.formula[self.subject.range()];
        match self.cause {
            Cause::True => write!(f, "`{subject}` is true"),
            Cause::False => write!(f, "`{subject}` is false"),
            Cause::ZeroDivisor => write!(f, "the divisor `{subject}` is 0"),
            Cause::EqualBranches => write!(f, "both branches of `if {subject}` are the same"),
        }
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for DropReason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Session<'_> {
    /// The events cut from `root` and from the metrics it refers to, less those in `kept`.
    pub(crate) fn dropped(&mut self, root: Arc<Folded>, kept: Vec<Symbol>) -> Vec<Dropped> {
        let mut dropped = Vec::new();
        if !root.has_cuts {
            return dropped;
        }
        let mut seen: FxHashSet<Symbol> = kept.into_iter().collect();
        let mut visited = FxHashSet::default();
        let mut pending = vec![root];
        while let Some(folded) = pending.pop() {
            for (name, reason) in &folded.cuts {
                self.for_each_new_event(*name, &mut seen, |event| {
                    dropped.push(Dropped { event: event.to_owned(), reason: reason.clone() });
                });
            }
            let references = folded.references.iter().rev();
            let fresh =
                references.filter(|(name, metric)| metric.has_cuts && visited.insert(*name));
            pending.extend(fresh.map(|(_, metric)| Arc::clone(metric)));
        }
        dropped
    }

    /// Reports `name` if it is an event, or else every event that the metric could reach.
    fn for_each_new_event(
        &mut self,
        name: Symbol,
        seen: &mut FxHashSet<Symbol>,
        mut report: impl FnMut(&str),
    ) {
        let names = &mut self.compiler.names;
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let name = names.instantiate(self.env, name, self.runtime_value).unwrap_or(name);
            if !seen.insert(name) {
                continue;
            }
            match names.definition(name).cloned() {
                None => report(names.text(name)),
                Some(Ok(expr)) => {
                    let first = pending.len();
                    let spellings = expr.spellings_under(expr.root);
                    pending.extend(spellings.map(|spelling| names.resolve(self.env, spelling)));
                    pending[first..].reverse();
                }
                // A fault in a metric that is not used does no harm.
                Some(Err(_)) => {}
            }
        }
    }
}
