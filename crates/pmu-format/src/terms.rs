//! Term lists, such as `event=0x3c,umask=1,inv`.
//!
//! Users write them between the slashes of an event, and drivers write them in [their event
//! files](https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-bus-event_source-devices-events),
//! so one grammar reads both.

use crate::Span;

/// A word and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Name<'a> {
    /// The word, without quotes.
    pub text: &'a str,
    /// Where it is.
    pub span: Span,
}

/// One item of a term list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Term<'a> {
    /// A format's name, an event's name, or one of perf's own words such as `period`.
    pub name: &'a str,
    /// What follows `=`, if anything does.
    pub value: Option<Value<'a>>,
    /// The whole term.
    pub span: Span,
}

/// The right-hand side of a [`Term`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Value<'a> {
    /// A decimal or `0x` number.
    Number(u64),
    /// A name, without its quotes.
    Text(&'a str),
    /// `?`: the user must supply the value.
    Parameter,
}

/// The config that a word such as `r1a8` or `r0x1a8` spells, if it is one and fits in 64 bits.
pub fn raw_config(word: &str) -> Option<u64> {
    u64::from_str_radix(raw_digits(word)?, 16).ok()
}

pub(crate) fn raw_digits(word: &str) -> Option<&str> {
    let rest = word.strip_prefix('r')?;
    let digits = rest.strip_prefix("0x").or_else(|| rest.strip_prefix("0X")).unwrap_or(rest);
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}
