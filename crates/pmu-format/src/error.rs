//! Syntax errors, and the places that they point at.
//!
//! Event lists are typed by people, so every error has a span that can be underlined. lalrpop's own
//! errors are reworded here, which keeps its types out of the API.

use std::ops::Range;

/// A range of bytes in the parsed text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

impl Span {
    /// Characters of context that [`Span::underline`] shows on each side.
    const CONTEXT: usize = 40;

    /// Two lines: the part of `source` around the span, and carets under the span.
    ///
    /// ```
    /// let span = pmu_format::parse_selectors("cs$").unwrap_err().span;
    /// assert_eq!(span.underline("cs$"), "  cs$\n    ^");
    /// ```
    pub fn underline(self, source: &str) -> String {
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let part = |range: Range<usize>| source.get(range).unwrap_or_default().chars().map(visible);
        let hidden = part(0..self.start).count().saturating_sub(Self::CONTEXT);
        let before: String = part(0..self.start).skip(hidden).collect();
        let marked: String = part(self.start..self.end).take(2 * Self::CONTEXT).collect();
        let after: String = part(self.end..source.len()).take(Self::CONTEXT).collect();
        let indent = " ".repeat(before.chars().count());
        let carets = "^".repeat(marked.chars().count().max(1));
        format!("  {before}{marked}{after}\n  {indent}{carets}")
    }
}

impl From<Range<usize>> for Span {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end }
    }
}

/// Text that does not follow a grammar.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
#[non_exhaustive]
pub struct ParseError {
    /// What is wrong.
    pub kind: ParseErrorKind,
    /// Where it is wrong.
    pub span: Span,
}

/// The cause of a [`ParseError`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseErrorKind {
    /// A character that belongs to no token.
    #[error("stray character {0:?}")]
    StrayCharacter(char),
    /// A token, or the end of the text, where something else had to come.
    #[error("expected {expected}, found {found}")]
    Unexpected {
        /// What is there.
        found: String,
        /// What could have been there.
        expected: String,
    },
    /// A number of more than 64 bits.
    #[error("the number does not fit in 64 bits")]
    NumberTooLarge,
    /// A letter that is not a modifier.
    #[error("{0:?} is not a modifier; the modifiers are u k h G H I p P D e W S b R X")]
    UnknownModifier(char),
    /// A modifier or breakpoint access letter that was given twice.
    #[error("{0:?} is given twice")]
    RepeatedLetter(char),
    /// More than three `p` modifiers.
    #[error("the highest precise level is ppp")]
    TooPrecise,
    /// `W` on an event that is not a group.
    #[error("the W modifier is for groups, as in {{a,b}}:W")]
    WeakEvent,
    /// A breakpoint's access that is not made of `r`, `w` and `x`.
    #[error("a breakpoint's access is made of r, w and x")]
    BadAccess,
    /// A format that names a field other than `config` to `config4`.
    #[error("the field must be config, or config1 to config4")]
    UnknownConfigWord,
    /// A format's bit range that is backwards or beyond bit 63.
    #[error("bits must run upwards from 0 to at most 63")]
    BadBitRange,
}

impl ParseErrorKind {
    pub(crate) fn at(self, span: impl Into<Span>) -> ParseError {
        ParseError { kind: self, span: span.into() }
    }
}

impl ParseError {
    pub(crate) fn from_parser<T>(
        error: lalrpop_util::ParseError<usize, T, Self>,
        source: &str,
    ) -> Self {
        use lalrpop_util::ParseError::*;
        let (range, expected) = match error {
            User { error } => return error,
            InvalidToken { location } => (location..location, Vec::new()),
            UnrecognizedEof { expected, .. } => (source.len()..source.len(), expected),
            UnrecognizedToken { token: (start, _, end), expected } => (start..end, expected),
            ExtraToken { token: (start, _, end) } => (start..end, Vec::new()),
        };
        let found = match source.get(range.clone()) {
            Some("") | None => "the end".to_owned(),
            Some(text) => format!("'{text}'"),
        };
        let mut choices: Vec<_> = expected.iter().filter_map(|token| describe(token)).collect();
        let last = choices.pop().unwrap_or_else(|| "the end".to_owned());
        let expected = match choices.as_slice() {
            [] => last,
            others => format!("{} or {last}", others.join(", ")),
        };
        ParseErrorKind::Unexpected { found, expected }.at(range)
    }
}

/// A grammar's terminal in the user's words, or `None` if "a name" covers it.
fn describe(terminal: &str) -> Option<String> {
    match terminal.trim_matches('"') {
        "word" => Some("a name".to_owned()),
        "number" => Some("a number".to_owned()),
        "quoted" | "mem:" | "probe" => None,
        punctuation => Some(format!("'{punctuation}'")),
    }
}
