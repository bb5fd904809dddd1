//! The records of a catalog, shared by the reader and the writer.
//!
//! A catalog is a body that starts with [`Header`], then one CRC-32 for each block of the body.
//! Numbers are little-endian, nothing is aligned, and offsets count from the start of the file.
//!
//! This is public only for the writer in pmu-jevents, and may change in any release.
#![allow(missing_debug_implementations, reason = "zerocopy derives a marker type for each field")]

use zerocopy::little_endian::{F64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The version of the catalog format that this release writes.
pub const FORMAT_VERSION: u32 = 1;

pub const MAGIC: [u8; 8] = *b"PMUCATLG";

/// Not UTF-8, so that the description that starts here in a catalog without an [`Extension`] is
/// never taken for it.
pub const EXTENSION_MAGIC: [u8; 8] = *b"\xffPMUEXT1";

/// The numbers of a mapfile's version: `v1.39` is `[1, 39, 0]`. All are 0 if it is unknown.
pub type MapfileVersion = [U16; 3];

/// The bytes under one checksum: a page, so that checking touches no page that reading would not.
pub const BLOCK: usize = 4096;

macro_rules! records {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
        #[repr(C)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }
    )*};
}

records! {
    /// `len` records in a row, or `len` bytes of UTF-8. An absent string is empty.
    Span {
        offset: U32,
        len: U32,
    }

    Header {
        magic: [u8; 8],
        version: U32,
        body_len: U32,
        source: Span,
        event_count: U32,
        metric_count: U32,
        /// [`Row`]s, in mapfile order.
        rows: Span,
        /// [`ModelRecord`]s.
        models: Span,
        /// One [`ModelRecord`] or none.
        common: Span,
        /// [`TableRecord`]s.
        sys_tables: Span,
        /// [`GroupRecord`]s, sorted by lower-cased name.
        groups: Span,
        /// [`BundleRecord`]s.
        bundles: Span,
    }

    /// Follows the header, except in the first catalogs of version 1. Nothing points to it, so a
    /// reader that does not know it passes over it.
    Extension {
        /// [`EXTENSION_MAGIC`].
        magic: [u8; 8],
        /// A [`MapfileVersion`] for each of `Header::models`.
        versions: Span,
    }

    /// A row of a mapfile.
    Row {
        rule: u8,
        /// A position in `Header::models`, or [`NO_MODEL`].
        model: U32,
        midr: U64,
        /// The [`Edge`]s of the pattern's automaton. The start state's come first.
        edges: Span,
        start_len: U16,
    }

    /// A step on the symbols `low..=high`, to the state that has the edges `first..first + len`.
    Edge {
        low: U16,
        high: U16,
        first: U16,
        len: U16,
    }

    ModelRecord {
        arch: Span,
        name: Span,
        /// [`TableRecord`]s, sorted by PMU.
        tables: Span,
    }

    TableRecord {
        pmu: Span,
        has_counters: u8,
        general_counters: u8,
        fixed_counters: u8,
        /// The names of all the table's terms in one string, which is quicker to validate than many.
        term_names: Span,
        /// [`EventRecord`]s, sorted by name.
        events: Span,
        event_index: Span,
        /// [`MetricRecord`]s, sorted by name.
        metrics: Span,
        metric_index: Span,
    }

    /// An entry of an index, which is sorted by [`name_hash`]. Searching it reads no name but the
    /// one that is wanted.
    Slot {
        hash: U32,
        position: U32,
    }

    EventRecord {
        name: Span,
        /// [`TermRecord`]s.
        terms: Span,
        /// The offset of an [`EventCommon`].
        common: U32,
        /// The offset of a [`Descriptions`], or 0.
        descriptions: U32,
    }

    TermRecord {
        value: U64,
        name_start: U16,
        name_len: u8,
        /// The least number of hexadecimal digits to print, or 0 for decimal; and [`UPPER_CASE`].
        spelling: u8,
    }

    /// What many events have in common, and so is stored once.
    EventCommon {
        scale: F64,
        unit: Span,
        topic: Span,
        compat: Span,
        per_pkg: u8,
        deprecated: u8,
        /// A fixed counter's number plus 1, or 0.
        fixed_counter: u8,
        general_counters: U64,
        has_latency: u8,
        /// Mean, minimum and maximum.
        latency: [F64; 3],
    }

    Descriptions {
        brief: Span,
        long: Span,
    }

    MetricRecord {
        name: Span,
        pmu: Span,
        expr: Span,
        threshold: Span,
        groups: Span,
        no_group_in: Span,
        default_group: Span,
        compat: Span,
        unit: Span,
        scale: F64,
        has_scale: u8,
        constraint: u8,
        aggregation: u8,
        default_show_events: u8,
        /// The offset of a [`Descriptions`], or 0.
        descriptions: U32,
    }

    GroupRecord {
        name: Span,
        description: Span,
    }

    BundleRecord {
        name: Span,
        description: Span,
        /// [`BundleMetricRecord`]s, in file order.
        metrics: Span,
    }

    BundleMetricRecord {
        metric: MetricRecord,
        parent: Span,
        /// `arch/name` of each model, joined by `;`.
        models: Span,
    }
}

/// The model of a row whose folder is missing. The row still hides the rows after it.
pub const NO_MODEL: u32 = u32::MAX;

/// The symbol after an id's last byte. A state has an edge on it if it accepts.
pub const END_OF_ID: u16 = 256;

pub const UPPER_CASE: u8 = 0x80;

/// A hash that ignores ASCII case. It is part of the format.
pub fn name_hash(name: &str) -> u32 {
    let mix = |hash: u64, word: u64| {
        (hash.rotate_left(23) ^ (word | 0x2020_2020_2020_2020)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let (words, rest) = name.as_bytes().as_chunks();
    let hash = words.iter().fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    (mix(hash, last) >> 32) as u32
}

/// How a mapfile's pattern is compared with a CPU id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum IdRule {
    /// A regular expression that covers the whole id.
    Whole = 0,
    /// A regular expression that covers an x86 id less its `-STEPPING`.
    WithoutStepping = 1,
    /// An arm64 MIDR: the same part, at this variant and revision or a later one.
    Midr = 2,
}

impl IdRule {
    /// The rule for `pattern` in the mapfile of the architecture folder `arch`.
    pub fn new(arch: &str, pattern: &str) -> Self {
        match arch {
            "arm64" => Self::Midr,
            // Linux counts the dashes inside brackets too, and its AMD rows rely on that.
            "x86" if pattern.matches('-').count() != 3 => Self::WithoutStepping,
            _ => Self::Whole,
        }
    }
}
