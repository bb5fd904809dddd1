//! From a JSON entry to an event and its encoding.
//!
//! Keys such as `UMask` become terms such as `umask`. Which bits a term sets is up to the driver,
//! so that is left until the event is used. Terms keep the order and spelling that `perf list`
//! shows.

use std::borrow::Cow;

use pmu_events::{Counters, RetireLatency};
use pmu_format::Value;

use crate::entry::{Cause, Entry};
use crate::fields::{Fields, hex_digits, number, scale_unit};
use crate::write::{EventSpec, TermSpec};

/// Keys that take the place of `EventCode`, by priority.
const CODES: [(&str, &str); 4] = [
    ("ConfigCode", "config"),
    ("EventidCode", "eventid"),
    ("LegacyConfigCode", "legacy-hardware-config"),
    ("LegacyCacheCode", "legacy-cache-config"),
];

/// Keys that add a term unless they are zero, in perf's order.
const QUALIFIERS: [(&str, &str); 14] = [
    ("AnyThread", "any"),
    ("PortMask", "ch_mask"),
    ("CounterMask", "cmask"),
    ("EdgeDetect", "edge"),
    ("FCMask", "fc_mask"),
    ("Invert", "inv"),
    ("SampleAfterValue", "period"),
    ("UMask", "umask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// The other keys of an event that may hold a number.
const OTHER_NUMERIC_KEYS: &str = "EventCode ExtSel MSRIndex MSRValue Counter PerPkg Deprecated \
    Experimental PEBS Data_LA Errata ScaleUnit Compat RetirementLatencyMean RetirementLatencyMin \
    RetirementLatencyMax UMaskExt";

/// Keys in Intel's files, and so in older kernels', that describe an event without encoding it.
const DESCRIPTIVE_KEYS: &str = "CollectPEBSRecord CounterHTOff ELLC L1_Hit_Indication Offcore \
    PDIR_COUNTER PDISTCounter PEBScounters Precise PRECISE_STORE Speculative TakenAlone";

/// The event of an entry. `name` is in lower case.
pub(crate) fn compile<'a>(
    fields: Fields<'a>,
    name: &str,
    topic: &'a str,
) -> Result<EventSpec<'a>, Cause> {
    let encoded = fields.standard.unwrap_or(fields.own);
    let (scale, unit) = scale_unit(fields.text("ScaleUnit"))?;
    let (brief, long) = fields.descriptions();
    let terms = terms(encoded)?;
    let counters = fields.get("Counter").map(|text| counters(text, name, &terms)).transpose()?;
    Ok(EventSpec {
        terms: architectural(name).map_or(Ok(terms), |(_, encoding)| parse_terms(encoding))?,
        scale,
        unit,
        topic,
        compat: fields.compat()?,
        per_pkg: fields.flag("PerPkg")?,
        deprecated: fields.flag("Deprecated")?,
        counters,
        retire_latency: retire_latency(fields)?,
        brief,
        long,
    })
}

/// The keys of an event that are unknown and hold a number, and so may be meant for its encoding.
pub(crate) fn unknown_numbers<'a>(entry: &'a Entry<'a>) -> impl Iterator<Item = &'a str> {
    let is_known = |key: &str| {
        let encoding = CODES.iter().chain(&QUALIFIERS).map(|&(key, _)| key);
        let others = OTHER_NUMERIC_KEYS.split(' ').chain(DESCRIPTIVE_KEYS.split(' '));
        encoding.chain(others).any(|known| known.eq_ignore_ascii_case(key))
    };
    let is_set = |value: &str| {
        value.starts_with(|c: char| c.is_ascii_digit()) && number("", value).is_ok_and(|n| n != 0)
    };
    entry.fields().filter(move |(key, value)| is_set(value) && !is_known(key)).map(|(key, _)| key)
}

/// The fixed counter and the real encoding of the events that Intel lists with a made-up one.
fn architectural(name: &str) -> Option<(u8, &'static str)> {
    Some(match name {
        "inst_retired.any" | "inst_retired.any_p" => (0, "event=0xc0,period=2000003"),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" => (1, "event=0x3c,period=2000003"),
        "cpu_clk_unhalted.thread_any" => (1, "event=0x3c,any=1,period=2000003"),
        "cpu_clk_unhalted.ref" => (2, "event=0x0,umask=0x03,period=2000003"),
        _ => return None,
    })
}

fn terms<'a>(entry: &'a Entry<'a>) -> Result<Vec<TermSpec<'a>>, Cause> {
    // Of several codes or registers, any will do.
    let first_of = |key| match entry.get(key) {
        Some(list) => number(key, list.split(',').next().unwrap_or(list).trim()),
        None => Ok(0),
    };
    let code = match CODES.iter().find(|(key, _)| entry.get(key).is_some()) {
        Some(&(key, name)) => term(name, first_of(key)?, true),
        None => {
            let extension = first_of("ExtSel")?.checked_mul(0x100).ok_or("ExtSel is too large")?;
            term("event", first_of("EventCode")? | extension, true)
        }
    };
    let mut terms = vec![code];
    for (key, name) in QUALIFIERS {
        let text = entry.get(key).unwrap_or("0");
        let mut value = number(key, text)?;
        let mut in_hex = hex_digits(text).is_some();
        if key == "UMask" && value <= 0xff {
            let upper = upper_umask(entry)?;
            value |= upper;
            in_hex |= upper != 0;
        }
        terms.extend((value != 0).then(|| term(name, value, in_hex)));
    }
    if let Some(filter) = entry.get("Filter") {
        terms.extend(parse_terms(filter).map_err(|cause| format!("Filter {filter:?}: {cause}"))?);
    }
    let register = match first_of("MSRIndex")? {
        0 => return Ok(terms),
        0x3f6 => "ldlat",
        0x3f7 => "frontend",
        0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => "offcore_rsp",
        other => return Err(format!("MSRIndex {other:#x} is not a known register")),
    };
    let text = entry.get("MSRValue").unwrap_or("0");
    terms.push(term_as_written(register, number("MSRValue", text)?, text));
    Ok(terms)
}

/// The bits of the umask above its low byte, which older kernels may give only as `UMaskExt`.
fn upper_umask(entry: &Entry<'_>) -> Result<u64, Cause> {
    let value = |key| entry.get(key).map_or(Ok(0), |text| number(key, text));
    // On an IIO PMU those bits are the port and function masks, which have terms of their own.
    if value("PortMask")? != 0 || value("FCMask")? != 0 {
        return Ok(0);
    }
    value("UMaskExt")?.checked_mul(0x100).ok_or_else(|| "UMaskExt is too large".into())
}

fn term(name: &str, value: u64, in_hex: bool) -> TermSpec<'_> {
    let hex_digits = (in_hex && value > 9).into();
    TermSpec { name: Cow::Borrowed(name), value, hex_digits, upper_case: false }
}

fn term_as_written<'a>(name: &'a str, value: u64, text: &str) -> TermSpec<'a> {
    let digits = hex_digits(text).unwrap_or_default();
    TermSpec {
        hex_digits: digits.len().min(32) as u8,
        upper_case: digits.bytes().any(|digit| digit.is_ascii_uppercase()),
        ..term(name, value, false)
    }
}

pub(crate) fn parse_terms(text: &str) -> Result<Vec<TermSpec<'_>>, Cause> {
    let terms = pmu_format::parse_terms(text).map_err(|error| error.to_string())?;
    let written = text.split(',').map(|term| term.rsplit('=').next().unwrap_or(term).trim());
    let specs = terms.iter().zip(written).map(|(parsed, written)| match parsed.value {
        None => Ok(term(parsed.name, 1, false)),
        Some(Value::Number(value)) => Ok(term_as_written(parsed.name, value, written)),
        Some(_) => Err(format!("the value of {} is not a number", parsed.name)),
    });
    specs.collect()
}

fn counters(text: &str, name: &str, terms: &[TermSpec<'_>]) -> Result<Counters, Cause> {
    let invalid = || format!("Counter {text:?} is neither a list of counters nor a fixed one");
    let lower = text.to_ascii_lowercase();
    let Some(fixed) = lower.strip_prefix("fixed") else {
        let bit = |counter: &str| 1u64.checked_shl(counter.trim().parse().ok()?);
        let mut list = text.trim_end_matches(',').split(',');
        let mask = list.try_fold(0, |mask, counter| Some(mask | bit(counter)?));
        return mask.map(Counters::General).ok_or_else(invalid);
    };
    let stated = match fixed.trim_start().trim_start_matches("counter").trim_start() {
        "" => return Ok(Counters::Fixed(0)),
        digits => digits.parse().ok().filter(|&number| number < 64).ok_or_else(invalid)?,
    };
    // Old files count from 1, and some are just wrong, so the name and the made-up encoding (event
    // 0, with the counter's number plus 1 as its umask) are trusted first.
    let value = |name| terms.iter().find(|term| term.name == name).map(|term| term.value);
    Ok(Counters::Fixed(match (architectural(name), value("event"), value("umask")) {
        (Some((number, _)), ..) => number,
        (None, Some(0), Some(umask @ 1..=64)) => umask as u8 - 1,
        _ => stated,
    }))
}

fn retire_latency(fields: Fields<'_>) -> Result<Option<RetireLatency>, Cause> {
    let cycles = |key| {
        let parse = |text: &str| {
            let cycles = text.parse().ok().filter(|cycles: &f64| cycles.is_finite());
            cycles.ok_or_else(|| format!("{key} {text:?} is not a number"))
        };
        fields.get(key).map(parse).transpose()
    };
    let Some(mean) = cycles("RetirementLatencyMean")? else { return Ok(None) };
    let min = cycles("RetirementLatencyMin")?;
    let max = cycles("RetirementLatencyMax")?;
    Ok(Some(RetireLatency { mean, min: min.unwrap_or(mean), max: max.unwrap_or(mean) }))
}
