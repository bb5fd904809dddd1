//! One event of a table.
//!
//! Loading an event checks everything that encoding it needs, so those accessors cannot fail.
//! Descriptions lie in other blocks, and are read only when they are asked for.

use std::fmt;

use crate::Result;
use crate::layout::{EventCommon, EventRecord, TermRecord, UPPER_CASE};
use crate::reader::{Reader, non_empty};

/// The counters that can count an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Counters {
    /// General counter `n` can if bit `n` is set.
    General(u64),
    /// This fixed counter, by the hardware's numbering on every model: on Intel cores 0 counts
    /// instructions, 1 cycles, 2 reference cycles and 3 slots. An uncore PMU's only one is 0.
    Fixed(u8),
}

/// The vendor's figures for an event's retire latency, in cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RetireLatency {
    /// The mean.
    pub mean: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

/// A named event and its encoding.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    reader: Reader<'a>,
    record: &'a EventRecord,
    common: &'a EventCommon,
    name: &'a str,
    terms: &'a [TermRecord],
    term_names: &'a str,
    unit: &'a str,
    topic: &'a str,
    compat: &'a str,
}

impl<'a> Event<'a> {
    #[inline]
    pub(crate) fn load(
        reader: Reader<'a>,
        record: &'a EventRecord,
        term_names: &'a str,
    ) -> Result<Self> {
        let common: &EventCommon = reader.record(record.common)?;
        let terms: &[TermRecord] = reader.list(record.terms)?;
        if terms.iter().any(|term| term_name(term_names, term).is_none()) {
            return Err(reader.malformed(record.terms.offset));
        }
        Ok(Self {
            reader,
            record,
            common,
            name: reader.text(record.name)?,
            terms,
            term_names,
            unit: reader.text(common.unit)?,
            topic: reader.text(common.topic)?,
            compat: reader.text(common.compat)?,
        })
    }

    /// The name, in lower case.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The encoding as names and values, in perf's order. A name is one of the PMU's format fields,
    /// `config` to `config4`, or `period`. If a field comes twice, its values are ORed together.
    #[inline]
    pub fn terms(&self) -> impl Iterator<Item = (&'a str, u64)> + Clone + use<'a> {
        let names = self.term_names;
        self.terms.iter().filter_map(move |term| Some((term_name(names, term)?, term.value.get())))
    }

    /// The terms as `perf list` spells them between the slashes: `event=0x24,umask=1`.
    pub fn encoding(&self) -> impl fmt::Display + use<'a> {
        let event = *self;
        fmt::from_fn(move |f| {
            let mut separator = "";
            for ((name, value), term) in event.terms().zip(event.terms) {
                write!(f, "{separator}{name}=")?;
                match usize::from(term.spelling & !UPPER_CASE) {
                    0 => write!(f, "{value}")?,
                    width if term.spelling & UPPER_CASE != 0 => write!(f, "0x{value:0width$X}")?,
                    width => write!(f, "0x{value:0width$x}")?,
                }
                separator = ",";
            }
            Ok(())
        })
    }

    /// What to multiply a count by to get [`unit`](Self::unit)s; 1 if the table gives none.
    pub fn scale(&self) -> f64 {
        self.common.scale.get()
    }

    /// The unit of the scaled count; empty if it has none.
    pub fn unit(&self) -> &'a str {
        self.unit
    }

    /// Whether the event counts for a whole package, and so must be read on only one of its CPUs.
    pub fn per_pkg(&self) -> bool {
        self.common.per_pkg != 0
    }

    /// Whether the vendor discourages its use.
    pub fn deprecated(&self) -> bool {
        self.common.deprecated != 0
    }

    /// The heading to list it under: `cache`, `floating point`.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// In a sys table, the pattern for [`compat_matches`](crate::compat_matches).
    pub fn compat(&self) -> Option<&'a str> {
        non_empty(self.compat)
    }

    /// The counters that can count it, where the vendor says.
    pub fn counters(&self) -> Option<Counters> {
        match (self.common.fixed_counter.checked_sub(1), self.common.general_counters.get()) {
            (Some(number), _) => Some(Counters::Fixed(number)),
            (None, 0) => None,
            (None, mask) => Some(Counters::General(mask)),
        }
    }

    /// What `:R` stands for when the latency is not measured.
    pub fn retire_latency(&self) -> Option<RetireLatency> {
        let [mean, min, max] = self.common.latency.map(f64::from);
        (self.common.has_latency != 0).then_some(RetireLatency { mean, min, max })
    }

    /// The short description. It lies apart from the encoding, so reading it can fail on its own.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn brief(&self) -> Result<Option<&'a str>> {
        self.reader.text(self.reader.descriptions(self.record.descriptions)?.brief).map(non_empty)
    }

    /// The long description, if it says more than the short one.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn long(&self) -> Result<Option<&'a str>> {
        self.reader.text(self.reader.descriptions(self.record.descriptions)?.long).map(non_empty)
    }
}

#[inline]
fn term_name<'a>(names: &'a str, term: &TermRecord) -> Option<&'a str> {
    let start = usize::from(term.name_start);
    names.get(start..start + usize::from(term.name_len))
}
