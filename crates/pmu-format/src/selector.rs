//! Event selectors, which are what `perf stat -e` takes.
//!
//! The types here borrow from the text and say only how an event was written: whether a name exists
//! depends on the machine. The private functions are the grammar's actions, kept here so that the
//! grammar stays short.

use crate::terms::{raw_config, raw_digits};
use crate::{Modifier, Modifiers, Name, ParseError, ParseErrorKind, Span, Term};

/// One item of an event list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Selector<'a> {
    /// An event on its own.
    Event(EventSpec<'a>),
    /// `{a,b}:mods`: events that count at the same time.
    Group {
        /// The members, each with its own modifiers only.
        members: Vec<EventSpec<'a>>,
        /// The modifiers after the brace, which add to every member's.
        modifiers: Modifiers,
    },
}

/// One event as it was written, before any machine gives it a meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct EventSpec<'a> {
    /// The text as typed, modifiers included.
    pub text: &'a str,
    /// Where `text` is.
    pub span: Span,
    /// What comes before the terms and modifiers.
    pub subject: Subject<'a>,
    /// What is between the slashes, if there are slashes.
    pub terms: Option<Vec<Term<'a>>>,
    /// The event's own modifiers.
    pub modifiers: Modifiers,
}

/// What an [`EventSpec`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Subject<'a> {
    /// An event's name. Before slashes it may also be a PMU's name or pattern.
    Name(Name<'a>),
    /// `r1a8`: a config for the CPU's own PMU.
    Raw(u64),
    /// `TYPE:CONFIG`.
    Numeric {
        /// `perf_event_attr.type`.
        kind: u32,
        /// `perf_event_attr.config`.
        config: u64,
    },
    /// `system:event`, where either may be a glob.
    Tracepoint {
        /// The subsystem, such as `sched`.
        system: Name<'a>,
        /// The event, such as `sched_switch`.
        event: Name<'a>,
    },
    /// `mem:ADDRESS[/LENGTH][:ACCESS]`.
    Breakpoint(Breakpoint),
    /// `uprobe:PATH:SYMBOL` and its like. It takes no terms or modifiers.
    Probe {
        /// The word before the first colon.
        kind: ProbeKind,
        /// All that follows that colon.
        target: &'a str,
    },
}

/// What a probe is hit by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum ProbeKind {
    /// `uprobe`: a call of a function of a program.
    Entry,
    /// `uretprobe`: its return.
    Return,
    /// `usdt`: a marker that the program's author has put in.
    Marker,
    /// `kprobe`: a call of a function of the kernel.
    Kernel,
}

impl ProbeKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Entry, Self::Return, Self::Marker, Self::Kernel];

    /// What its events start with, such as `uprobe:`.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Entry => "uprobe:",
            Self::Return => "uretprobe:",
            Self::Marker => "usdt:",
            Self::Kernel => "kprobe:",
        }
    }
}

/// A hardware breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Breakpoint {
    /// The address to watch.
    pub address: u64,
    /// How many bytes, if given.
    pub length: Option<u64>,
    /// Which accesses count. Reads and writes, unless given.
    pub access: Access,
}

/// The accesses that hit a [`Breakpoint`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Access {
    /// `r`.
    pub read: bool,
    /// `w`.
    pub write: bool,
    /// `x`.
    pub execute: bool,
}

pub(crate) fn single(event: EventSpec<'_>) -> Result<Selector<'_>, ParseError> {
    if event.modifiers.has(Modifier::Weak) {
        return Err(ParseErrorKind::WeakEvent.at(event.span));
    }
    Ok(Selector::Event(event))
}

pub(crate) fn group(
    members: Vec<EventSpec<'_>>,
    modifiers: Modifiers,
) -> Result<Selector<'_>, ParseError> {
    match members.iter().find(|member| member.modifiers.plus(modifiers).is_none()) {
        Some(member) => Err(ParseErrorKind::TooPrecise.at(member.span)),
        None => Ok(Selector::Group { members, modifiers }),
    }
}

pub(crate) fn named(name: Name<'_>) -> Result<Subject<'_>, ParseError> {
    if raw_digits(name.text).is_none() {
        return Ok(Subject::Name(name));
    }
    raw_config(name.text).map(Subject::Raw).ok_or(ParseErrorKind::NumberTooLarge.at(name.span))
}

pub(crate) fn are_modifiers(word: Name<'_>) -> bool {
    word.text.chars().all(Modifiers::is_letter)
}

/// `a:b` is an event and its modifiers if `b` could be modifiers, and otherwise a tracepoint.
pub(crate) fn pair<'a>(
    first: Name<'a>,
    second: Name<'a>,
) -> Result<(Subject<'a>, Modifiers), ParseError> {
    if are_modifiers(second) {
        Ok((named(first)?, Modifiers::parse_at(second)?))
    } else {
        Ok((Subject::Tracepoint { system: first, event: second }, Modifiers::default()))
    }
}

pub(crate) fn numeric<'a>(kind: u64, config: u64, span: Span) -> Result<Subject<'a>, ParseError> {
    let too_large = |_| {
        let found = kind.to_string();
        let expected = "a type of at most 32 bits".to_owned();
        ParseErrorKind::Unexpected { found, expected }.at(span)
    };
    Ok(Subject::Numeric { kind: kind.try_into().map_err(too_large)?, config })
}

pub(crate) fn breakpoint<'a>(
    (address, length): (u64, Option<u64>),
    letters: Option<Name<'_>>,
) -> Result<Subject<'a>, ParseError> {
    let letters = letters.unwrap_or(Name { text: "rw", span: Span::default() });
    let mut access = Access::default();
    for letter in letters.text.chars() {
        let wanted = match letter {
            'r' => &mut access.read,
            'w' => &mut access.write,
            'x' => &mut access.execute,
            _ => return Err(ParseErrorKind::BadAccess.at(letters.span)),
        };
        if std::mem::replace(wanted, true) {
            return Err(ParseErrorKind::RepeatedLetter(letter).at(letters.span));
        }
    }
    Ok(Subject::Breakpoint(Breakpoint { address, length, access }))
}
