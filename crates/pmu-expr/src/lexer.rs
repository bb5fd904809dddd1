//! Splits a formula into tokens.
//!
//! Event names may start with a digit and hold escaped punctuation, so a word is matched first and
//! found to be a number afterwards. The limit on nesting is checked here too, before the parser's
//! stack can grow.

use std::borrow::Cow;

use logos::Logos;

use crate::limits::MAX_NESTING;
use crate::{Literal, ParseError, ParseErrorKind};

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n]+")]
#[logos(subpattern word = r"[A-Za-z0-9_.:?]|\\[-,=/*+]")]
pub(crate) enum Token {
    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("min")]
    Min,
    #[token("max")]
    Max,
    #[token("d_ratio")]
    Ratio,
    #[token("source_count")]
    SourceCount,
    #[token("aggr_nr")]
    AggrNr,
    #[token("has_event")]
    HasEvent,
    #[token("strcmp_cpuid_str")]
    CpuidMatches,
    #[token("|")]
    Or,
    #[token("^")]
    Xor,
    #[token("&")]
    And,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token(",")]
    Comma,
    #[regex(r"[<>=!]=|&&|\|\|")]
    ForeignOperator,
    #[regex(r"#[A-Za-z0-9_]+", |lexer| Literal::from_name(&lexer.slice()[1..]))]
    Literal(Literal),
    /// Only a signed exponent is matched here. Other numbers are told from names in [`tokens`].
    #[regex(r"([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+][0-9]+", |lexer| lexer.slice().parse().ok())]
    Number(f64),
    /// Intel's tables leave some `=` unescaped between the `@`s, where it is unambiguous.
    #[regex(r"(?&word)+(@((?&word)|=)*(@(?&word)*)?)?")]
    Name,
}

/// The tokens of `text` with their offsets, as the parser takes them.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Result<(u32, Token, u32), ParseError>> {
    let mut depth = 0usize;
    Token::lexer(text).spanned().map(move |(token, span)| {
        let rest = text.get(span.start..).unwrap_or_default();
        let spelling = text.get(span.clone()).unwrap_or_default();
        let fail = |kind| Err(ParseError { kind, span: span.clone() });
        let token = match token {
            Ok(Token::Name) => number(spelling).map_or(Token::Name, Token::Number),
            Ok(token) => token,
            Err(()) if spelling.starts_with('#') => {
                return fail(ParseErrorKind::UnknownLiteral(spelling.to_owned()));
            }
            Err(()) => return Err(stray(rest, span.start)),
        };
        match token {
            Token::ForeignOperator => {
                return fail(ParseErrorKind::UnknownOperator(spelling.to_owned()));
            }
            Token::Number(value) if value.is_infinite() => {
                return fail(ParseErrorKind::NumberTooLarge);
            }
            Token::Open if depth == MAX_NESTING => return fail(ParseErrorKind::TooDeep),
            Token::Open => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        Ok((span.start as u32, token, span.end as u32))
    })
}

/// Names may start with a digit, so a word is a number only if all of it is one.
fn number(word: &str) -> Option<f64> {
    let numeric = word == "NaN" || word.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    numeric.then(|| word.parse().ok()).flatten()
}

/// The error for the first character of `rest`, which lies at `offset`.
fn stray(rest: &str, offset: usize) -> ParseError {
    let character = rest.chars().next().unwrap_or_default();
    let span = offset..offset + character.len_utf8();
    ParseError { kind: ParseErrorKind::StrayCharacter(character), span }
}

/// `spelling` without its escapes, and with `/` for `@`.
pub(crate) fn unescape(spelling: &str) -> Cow<'_, str> {
    if !spelling.bytes().any(|byte| matches!(byte, b'\\' | b'@')) {
        return spelling.into();
    }
    spelling.chars().filter(|&c| c != '\\').map(|c| if c == '@' { '/' } else { c }).collect()
}
