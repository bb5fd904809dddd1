//! A PMU's format files, and the config words whose bits they name.
//!
//! A driver describes each term by a line such as `config:0-7,32-35`. The bits need not be
//! adjacent, so a field is kept as a mask. The kernel documents [the
//! syntax](https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-bus-event_source-devices-format).

use std::fmt;

/// One of the 64-bit `config` fields of `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[expect(missing_docs, reason = "the variants are the fields' names")]
#[non_exhaustive]
pub enum ConfigWord {
    Config,
    Config1,
    Config2,
    Config3,
    Config4,
}

impl ConfigWord {
    /// Every word, in the order of [`Config::words`].
    const ALL: [Self; 5] =
        [Self::Config, Self::Config1, Self::Config2, Self::Config3, Self::Config4];

    /// The field's name in `perf_event_attr`.
    fn name(self) -> &'static str {
        ["config", "config1", "config2", "config3", "config4"][self as usize]
    }

    /// The word of that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|word| word.name() == name)
    }
}

/// Where a term's value goes: some bits, not always adjacent, of one config word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Format {
    /// The word that holds the field.
    pub word: ConfigWord,
    /// The field's bits. A value fills them from the lowest up.
    pub mask: u64,
}

impl Format {
    /// The field that is all of `word`.
    pub fn whole(word: ConfigWord) -> Self {
        Self { word, mask: u64::MAX }
    }

    /// The largest value that fits.
    pub fn max(self) -> u64 {
        low_bits(self.mask.count_ones())
    }

    /// The runs of adjacent bits, lowest first, as (first bit, width).
    fn runs(self) -> impl Iterator<Item = (u32, u32)> {
        let mut rest = self.mask;
        std::iter::from_fn(move || {
            let first = rest.trailing_zeros();
            let width = rest.checked_shr(first)?.trailing_ones();
            rest &= !(low_bits(width) << first);
            Some((first, width))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word.name())?;
        for (index, (first, width)) in self.runs().enumerate() {
            write!(f, "{}{first}", if index == 0 { ':' } else { ',' })?;
            if width > 1 {
                write!(f, "-{}", first + width - 1)?;
            }
        }
        Ok(())
    }
}

fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - count).unwrap_or(0)
}

pub(crate) fn bit_range(low: u64, high: u64) -> Option<u64> {
    (low <= high && high < 64).then(|| low_bits((high - low + 1) as u32) << low)
}

/// A value with more bits than its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{value:#x} is too large; the maximum is {max:#x} ({max})")]
#[non_exhaustive]
pub struct TooWide {
    /// The value that was given.
    pub value: u64,
    /// The largest that fits.
    pub max: u64,
}

/// The five config words that tell a PMU what to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Config([u64; 5]);

impl Config {
    /// `config` set to the value, and the other words zero.
    pub const fn new(config: u64) -> Self {
        Self([config, 0, 0, 0, 0])
    }

    /// `config`, then `config1` to `config4`.
    pub fn words(&self) -> [u64; 5] {
        self.0
    }

    /// Replaces a field's bits with `value`.
    ///
    /// # Errors
    ///
    /// If `value` has more bits than the field. The config is then unchanged.
    pub fn set(&mut self, field: Format, value: u64) -> Result<(), TooWide> {
        if value > field.max() {
            return Err(TooWide { value, max: field.max() });
        }
        let word = &mut self.0[field.word as usize];
        *word &= !field.mask;
        let mut rest = value;
        for (first, width) in field.runs() {
            *word |= (rest & low_bits(width)) << first;
            rest = rest.checked_shr(width).unwrap_or(0);
        }
        Ok(())
    }
}

impl From<[u64; 5]> for Config {
    fn from(words: [u64; 5]) -> Self {
        Self(words)
    }
}

impl std::ops::BitOrAssign for Config {
    fn bitor_assign(&mut self, other: Self) {
        for (word, bits) in self.0.iter_mut().zip(other.0) {
            *word |= bits;
        }
    }
}
