//! The events that folding removed from a formula, and why.
//!
//! An event in a branch that this machine never takes need not be counted. Users would wonder where
//! it went, so each keeps a reason that quotes the formula.

use std::fmt;
use std::sync::Arc;

use crate::ast::Span;

/// An event that a formula names but that need not be counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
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
