//! The letters after an event, as in `cycles:uk`.
//!
//! This module only records which letters were given. What they do to a counter is decided when the
//! event is encoded. The letters are those of
//! [perf-list(1)](https://man7.org/linux/man-pages/man1/perf-list.1.html).

use std::fmt::{self, Write};

use crate::{Name, ParseError, ParseErrorKind};

/// A modifier letter other than `p`, which is a level: see [`Modifiers::precise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Modifier {
    /// `u`: count user mode.
    User,
    /// `k`: count kernel mode.
    Kernel,
    /// `h`: count the hypervisor.
    Hypervisor,
    /// `G`: count guests.
    Guest,
    /// `H`: count the host.
    Host,
    /// `I`: do not count while idle.
    NonIdle,
    /// `P`: the highest precise level. It has no effect on counting.
    MostPrecise,
    /// `D`: keep the event on the PMU at all times.
    Pinned,
    /// `e`: have the PMU alone.
    Exclusive,
    /// `W`: a group that is taken apart if the kernel refuses it.
    Weak,
    /// `S`: read the value in samples. It has no effect on counting.
    SampleRead,
    /// `b`: count with BPF.
    Bpf,
    /// `R`: the event's retire latency instead of its count.
    RetireLatency,
    /// `X`: do not move the event to another group.
    NoRegroup,
}

/// The letters, in the order of [`Modifier`]'s variants.
const LETTERS: &str = "ukhGHIPDeWSbRX";
const MOST_PRECISE: u8 = 3;

/// A set of modifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Modifiers {
    letters: u16,
    precise: u8,
}

impl Modifiers {
    /// Parses letters such as `ukpp`.
    ///
    /// # Errors
    ///
    /// If a letter is unknown or repeated, or there are more than three `p`.
    pub fn parse(letters: &str) -> Result<Self, ParseError> {
        Self::parse_at(Name { text: letters, span: (0..letters.len()).into() })
    }

    pub(crate) fn parse_at(letters: Name<'_>) -> Result<Self, ParseError> {
        let mut set = Self::default();
        for (offset, letter) in letters.text.char_indices() {
            let start = letters.span.start + offset;
            let fail = |kind: ParseErrorKind| Err(kind.at(start..start + letter.len_utf8()));
            match LETTERS.find(letter) {
                Some(bit) if set.letters >> bit & 1 == 1 => {
                    return fail(ParseErrorKind::RepeatedLetter(letter));
                }
                Some(bit) => set.letters |= 1 << bit,
                None if letter != 'p' => return fail(ParseErrorKind::UnknownModifier(letter)),
                None if set.precise == MOST_PRECISE => return fail(ParseErrorKind::TooPrecise),
                None => set.precise += 1,
            }
        }
        Ok(set)
    }

    pub(crate) fn is_letter(letter: char) -> bool {
        letter == 'p' || LETTERS.contains(letter)
    }

    /// Whether the set holds `modifier`.
    pub fn has(self, modifier: Modifier) -> bool {
        self.letters >> modifier as u16 & 1 == 1
    }

    /// How many `p` there are, from 0 to 3.
    pub fn precise(self) -> u8 {
        self.precise
    }

    /// Whether there is no modifier at all.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The set with `modifier` taken out.
    #[must_use]
    pub fn without(self, modifier: Modifier) -> Self {
        Self { letters: self.letters & !(1 << modifier as u16), ..self }
    }

    /// Both sets together, or `None` if their precise levels add up to more than 3.
    pub fn plus(self, other: Self) -> Option<Self> {
        let precise = self.precise.saturating_add(other.precise);
        (precise <= MOST_PRECISE).then_some(Self { letters: self.letters | other.letters, precise })
    }
}

impl fmt::Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = LETTERS.char_indices().filter(|(bit, _)| self.letters >> bit & 1 == 1);
        held.map(|(_, letter)| letter)
            .chain(std::iter::repeat_n('p', self.precise.into()))
            .try_for_each(|letter| f.write_char(letter))
    }
}
