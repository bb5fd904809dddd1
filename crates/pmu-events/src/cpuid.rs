//! Matching CPU ids and PMU identifiers against the tables' patterns.
//!
//! A mapfile's patterns are stored as automata, so finding a CPU's model compiles no regular
//! expression. Patterns in formulas and in `Compat` are rare, and are compiled when they are met.

use zerocopy::TryFromBytes;

use crate::Result;
use crate::layout::{END_OF_ID, Edge, IdRule, Row};
use crate::reader::Reader;

/// Whether `cpuid` matches `pattern` as it would in a mapfile: the metric function
/// `strcmp_cpuid_str`. The shape of `cpuid` tells the architecture. An invalid pattern matches nothing.
///
/// ```
/// use pmu_events::cpuid_matches;
///
/// assert!(cpuid_matches("GenuineIntel-6-(8F|CF)", "GenuineIntel-6-8F-8"));
/// assert!(cpuid_matches("0x410fd493", "0x00000000411fd490")); // r1p0 is later than r0p3
/// assert!(!cpuid_matches("0x410fd493", "0x00000000410fd492"));
/// ```
pub fn cpuid_matches(pattern: &str, cpuid: &str) -> bool {
    let id = CpuId::new(cpuid);
    let is_x86 = cpuid.starts_with(char::is_alphabetic) && !cpuid.contains(',');
    match id.midr {
        Some(midr) => parse_midr(pattern).is_some_and(|wanted| midr_matches(wanted, midr)),
        None if is_x86 => compat_matches(pattern, id.text(IdRule::new("x86", pattern))),
        None => compat_matches(pattern, cpuid),
    }
}

/// Whether the `Compat` regular expression `pattern` covers the whole of a PMU's sysfs `identifier`.
/// An invalid pattern matches nothing.
///
/// ```
/// assert!(pmu_events::compat_matches("(434|436).*", "43602"));
/// assert!(!pmu_events::compat_matches("imx9", "imx93"));
/// ```
pub fn compat_matches(pattern: &str, identifier: &str) -> bool {
    if pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return pattern == identifier;
    }
    regex_lite::Regex::new(&format!("^(?:{pattern})$"))
        .is_ok_and(|regex| regex.is_match(identifier))
}

/// A CPU id in each form that a rule may ask for.
pub(crate) struct CpuId<'a> {
    whole: &'a str,
    without_stepping: &'a str,
    midr: Option<u64>,
}

impl<'a> CpuId<'a> {
    pub(crate) fn new(id: &'a str) -> Self {
        let without_stepping = id.match_indices('-').nth(2).map_or(id, |(dash, _)| &id[..dash]);
        // A powerpc PVR is a bare hexadecimal number too, but it has no implementer in bits 24-31.
        let midr = parse_midr(id).filter(|midr| midr >> 24 != 0 || id.len() > "0x00000000".len());
        Self { whole: id, without_stepping, midr }
    }

    fn text(&self, rule: IdRule) -> &'a str {
        if rule == IdRule::WithoutStepping { self.without_stepping } else { self.whole }
    }

    pub(crate) fn matches(&self, reader: Reader<'_>, row: &Row) -> Result<bool> {
        let malformed = || reader.malformed(row.edges.offset);
        match IdRule::try_read_from_bytes(&[row.rule]).map_err(|_| malformed())? {
            IdRule::Midr => Ok(self.midr.is_some_and(|midr| midr_matches(row.midr.get(), midr))),
            rule => accepts(reader.list(row.edges)?, row.start_len.get(), self.text(rule))
                .ok_or_else(malformed),
        }
    }
}

/// Runs an automaton. Gives `None` if an edge points outside it.
fn accepts(edges: &[Edge], start_len: u16, id: &str) -> Option<bool> {
    let mut state = edges.get(..start_len.into())?;
    for symbol in id.bytes().map(u16::from).chain([END_OF_ID]) {
        let Some(edge) = state.iter().find(|edge| edge.low <= symbol && edge.high >= symbol) else {
            return Some(false);
        };
        state = edges.get(edge.first.into()..)?.get(..edge.len.into())?;
    }
    Some(true)
}

fn parse_midr(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X"))?, 16).ok()
}

fn midr_matches(wanted: u64, actual: u64) -> bool {
    const VARIANT_AND_REVISION: u64 = 0x00f0_000f;
    wanted & !VARIANT_AND_REVISION == actual & !VARIANT_AND_REVISION && actual >= wanted
}
