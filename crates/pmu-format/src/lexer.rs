//! The tokens of the event grammar and of the format grammar.
//!
//! They come from logos, because lalrpop's own lexer would compile regular expressions each time
//! the program starts. There are two sets, since `-` is part of an event's name but marks a range
//! in a format.

use logos::Logos;

use crate::{ParseError, ParseErrorKind, ProbeKind};

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n]+")]
pub(crate) enum EventToken<'a> {
    #[regex(r"[A-Za-z0-9_*?\[\]][A-Za-z0-9_*?\[\].!-]*", priority = 1)]
    Word(&'a str),
    #[regex(r"[0-9]+|0[xX][0-9a-fA-F]+", priority = 3)]
    Number(&'a str),
    #[regex(r"'[^'\x00-\x1f]+'", |lexer| lexer.slice().trim_matches('\''))]
    Quoted(&'a str),
    #[token("mem:")]
    Mem,
    #[token("uprobe:", |lexer| probe(lexer, ProbeKind::Entry))]
    #[token("uretprobe:", |lexer| probe(lexer, ProbeKind::Return))]
    #[token("usdt:", |lexer| probe(lexer, ProbeKind::Marker))]
    #[token("kprobe:", |lexer| probe(lexer, ProbeKind::Kernel))]
    Probe((ProbeKind, &'a str)),
    #[token(",")]
    Comma,
    #[token("/")]
    Slash,
    #[token(":")]
    Colon,
    #[token("=")]
    Equals,
    #[token("{")]
    Open,
    #[token("}")]
    Close,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n]+")]
pub(crate) enum FormatToken<'a> {
    #[regex(r"[a-z][a-z0-9_]*")]
    Word(&'a str),
    #[regex(r"[0-9]+")]
    Number(&'a str),
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("-")]
    Dash,
}

/// Takes a probe's target, which runs to the end of the event. The name of a C++ or Rust function may
/// have commas and braces inside its own brackets.
fn probe<'a>(
    lexer: &mut logos::Lexer<'a, EventToken<'a>>,
    kind: ProbeKind,
) -> (ProbeKind, &'a str) {
    let (rest, mut depth) = (lexer.remainder(), 0usize);
    let end = rest.find(|letter: char| {
        let is_end = depth == 0 && matches!(letter, ',' | '}') || letter.is_control();
        match letter {
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_end
    });
    let target = rest[..end.unwrap_or(rest.len())].trim_end();
    lexer.bump(target.len());
    (kind, target)
}

/// The tokens of `source`, in the form that lalrpop takes.
pub(crate) fn tokens<'a, T>(
    source: &'a str,
) -> impl Iterator<Item = Result<(usize, T, usize), ParseError>>
where
    T: Logos<'a, Source = str, Extras = ()>,
{
    T::lexer(source).spanned().map(move |(token, range)| match token {
        Ok(token) => Ok((range.start, token, range.end)),
        Err(_) => {
            let rest = source.get(range.start..).unwrap_or_default();
            let stray = rest.chars().next().unwrap_or_default();
            Err(ParseErrorKind::StrayCharacter(stray)
                .at(range.start..range.start + stray.len_utf8()))
        }
    })
}

/// The value of a `Number` token that starts at byte `start`. A leading zero does not mean octal.
pub(crate) fn number(text: &str, start: usize) -> Result<u64, ParseError> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    }
    .map_err(|_| ParseErrorKind::NumberTooLarge.at(start..start + text.len()))
}
