//! What can go wrong in parsing and compiling.
//!
//! A parse error is about the text alone, and has a span in it. A compile error also depends on the
//! environment: on the metrics referred to, and the literals that the machine has.

use std::ops::Range;

use crate::Literal;
use crate::limits::{MAX_LENGTH, MAX_NESTING, MAX_REFERENCE_DEPTH};

/// A formula that is not in the language.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} (at column {})", span.start + 1)]
#[non_exhaustive]
pub struct ParseError {
    /// What is wrong.
    pub kind: ParseErrorKind,
    /// The bytes of the formula that are at fault. Empty at the end of the formula.
    pub span: Range<usize>,
}

/// The cause of a [`ParseError`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseErrorKind {
    /// A character that starts no token.
    #[error("stray character {0:?}")]
    StrayCharacter(char),
    /// An operator of other languages, such as `>=`.
    #[error(
        "there is no operator `{0}`: compare with `<` or `>`, and combine with `&`, `|` or `^`"
    )]
    UnknownOperator(String),
    /// A `#name` that is no [`Literal`].
    #[error("unknown literal `{0}`; the literals are {all}", all = all_literals())]
    UnknownLiteral(String),
    /// A number beyond the range of `f64`.
    #[error("the number is too large")]
    NumberTooLarge,
    /// A token that cannot stand where it does.
    #[error("unexpected `{0}`")]
    UnexpectedToken(String),
    /// The formula stops short.
    #[error("the formula ends where {0} should follow")]
    UnexpectedEnd(&'static str),
    /// More than 65,536 bytes.
    #[error("the formula is longer than {MAX_LENGTH} bytes")]
    TooLong,
    /// More than 256 open parentheses.
    #[error("parentheses nest more than {MAX_NESTING} deep")]
    TooDeep,
}

fn all_literals() -> String {
    Literal::ALL.map(|literal| literal.to_string()).join(", ")
}

/// A formula that cannot become a [`Program`](crate::Program).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// The formula given does not parse.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// The formula of a named metric does not parse.
    #[error("in metric {metric}: {error}")]
    BadMetric {
        /// The metric's name.
        metric: String,
        /// The fault, with a span in that metric's formula.
        error: ParseError,
    },

    /// The value depends on a literal that the environment does not have.
    #[error("{0} is not available on this machine")]
    UnavailableLiteral(Literal),
    /// A metric refers to itself. The path starts and ends with that metric.
    #[error("metrics refer to each other in a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// A chain of more than 64 metrics starts at the one named.
    #[error("references from metric {0} go more than {MAX_REFERENCE_DEPTH} deep")]
    ReferencesTooDeep(String),
}
