//! The entry to the parser.
//!
//! The grammar is in `grammar.lalrpop`. This module checks the length of the text, and turns
//! lalrpop's errors into messages that say what is missing.

use lalrpop_util::ParseError as Failure;

use crate::ast::{Builder, Span};
use crate::grammar::FormulaParser;
use crate::limits::MAX_LENGTH;
use crate::{Expr, ParseError, ParseErrorKind, lexer};

/// Parses a `MetricExpr` or a `MetricThreshold`.
///
/// ```
/// assert!(pmu_expr::parse("instructions / cycles > 1").is_ok());
/// assert_eq!(pmu_expr::parse("a >= b").unwrap_err().span, 2..4);
/// ```
///
/// # Errors
///
/// If the text breaks the syntax, names an unknown literal, or is too long or too deeply nested.
pub fn parse(text: &str) -> Result<Expr, ParseError> {
    if text.len() > MAX_LENGTH {
        let span = text.floor_char_boundary(MAX_LENGTH)..text.len();
        return Err(ParseError { kind: ParseErrorKind::TooLong, span });
    }
    let mut nodes = Builder::default();
    match FormulaParser::new().parse(&mut nodes, lexer::tokens(text)) {
        Ok(root) => Ok(Expr { text: text.into(), nodes: nodes.0, root }),
        Err(Failure::User { error }) => Err(error),
        Err(Failure::UnrecognizedEof { expected, .. }) => Err(ParseError {
            kind: ParseErrorKind::UnexpectedEnd(most_telling(&expected)),
            span: text.len()..text.len(),
        }),
        Err(Failure::UnrecognizedToken { token, .. } | Failure::ExtraToken { token }) => {
            Err(unexpected(text, Span(token.0, token.2)))
        }
        Err(Failure::InvalidToken { location }) => Err(unexpected(text, Span(location, location))),
    }
}

fn unexpected(text: &str, span: Span) -> ParseError {
    let kind = ParseErrorKind::UnexpectedToken(text[span.range()].to_owned());
    ParseError { kind, span: span.range() }
}

/// Of the grammar's terminals that could come next, the one that would help to finish the formula.
fn most_telling(expected: &[String]) -> &'static str {
    [
        ("number", "a value"),
        ("name", "a name"),
        ("else", "`else`"),
        (",", "`,`"),
        (")", "`)`"),
        ("(", "`(`"),
    ]
    .into_iter()
    .find(|(terminal, _)| expected.iter().any(|quoted| quoted.trim_matches('"') == *terminal))
    .map_or("more", |(_, description)| description)
}
