//! The meaning of the keys that events and metrics share.
//!
//! An entry may name one of its architecture's standard entries with `ArchStdEvent`, and then
//! inherits the keys that it lacks. Lookups here go through both.

use std::borrow::Cow;

use pmu_events::DEFAULT_CORE;

use crate::entry::{Cause, Entry};
use crate::pattern;

/// Units whose PMU is not `uncore_` and the unit.
const RENAMED_UNITS: [(&str, &str); 13] = [
    ("core", DEFAULT_CORE),
    ("cbo", "uncore_cbox"),
    ("sbo", "uncore_sbox"),
    ("qpi ll", "uncore_qpi"),
    ("upi ll", "uncore_upi"),
    ("imph-u", "uncore_arb"),
    ("l3pmc", "amd_l3"),
    ("dfpmc", "amd_df"),
    ("umcpmc", "amd_umc"),
    ("cpu-m-cf", "cpum_cf"),
    ("cpu-m-sf", "cpum_sf"),
    ("pai-crypto", "pai_crypto"),
    ("pai-ext", "pai_ext"),
];

/// Units that are the name of their PMU, as are those that start with `cpu_` or have a comma.
const VERBATIM_UNITS: [&str; 7] =
    [DEFAULT_CORE, "software", "tool", "arm_cmn", "ali_drw", "imx8_ddr", "imx9_ddr"];

/// An entry, with the architecture's standard entry that it refers to.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) own: &'a Entry<'a>,
    pub(crate) standard: Option<&'a Entry<'a>>,
}

impl<'a> Fields<'a> {
    pub(crate) fn get(self, key: &str) -> Option<&'a str> {
        self.own.get(key).or_else(|| self.standard?.get(key))
    }

    pub(crate) fn text(self, key: &str) -> &'a str {
        self.get(key).unwrap_or_default()
    }

    pub(crate) fn flag(self, key: &str) -> Result<bool, Cause> {
        match self.get(key) {
            None | Some("false") => Ok(false),
            Some("true") => Ok(true),
            Some(text) => Ok(number(key, text)? != 0),
        }
    }

    pub(crate) fn pmu(self) -> Cow<'static, str> {
        let Some(unit) = self.own.get("Unit").map(str::to_ascii_lowercase) else {
            return DEFAULT_CORE.into();
        };
        match RENAMED_UNITS.iter().find(|(name, _)| *name == unit) {
            Some(&(_, pmu)) => pmu.into(),
            None if VERBATIM_UNITS.contains(&&*unit) => unit.into(),
            None if unit.starts_with("cpu_") || unit.contains(',') => unit.into(),
            None => format!("uncore_{unit}").into(),
        }
    }

    pub(crate) fn compat(self) -> Result<&'a str, Cause> {
        let compat = self.text("Compat");
        if !compat.is_empty() {
            pattern::check(compat).map_err(|cause| format!("Compat {cause}"))?;
        }
        Ok(compat)
    }

    /// The short and long descriptions, with the notes that `perf list` adds to them.
    pub(crate) fn descriptions(self) -> (Cow<'a, str>, Cow<'a, str>) {
        let [brief, long] = ["BriefDescription", "PublicDescription"]
            .map(|key| self.text(key))
            .map(|text| text.strip_suffix('.').unwrap_or(text));
        let is_set = |key| self.get(key).filter(|&value| value != "0");
        let mut notes = String::new();
        if is_set("Data_LA").is_some() {
            notes += "  Supports address when precise";
        }
        if let Some(errata) = is_set("Errata") {
            notes += if notes.is_empty() { "  Spec update: " } else { ".  Spec update: " };
            notes += errata;
        }
        notes += match is_set("PEBS") {
            Some(_) if brief.contains("(Precise Event)") => "",
            Some("2") => " (Must be precise)",
            Some(_) => " (Precise event)",
            None => "",
        };
        let with_notes = |text: &'a str| match text.is_empty() || notes.is_empty() {
            true => Cow::Borrowed(text),
            false => Cow::Owned(format!("{text}{notes}")),
        };
        (with_notes(brief), with_notes(if long == brief { "" } else { long }))
    }
}

/// A `ScaleUnit`, split after the longest prefix that is a number.
pub(crate) fn scale_unit(text: &str) -> Result<(Option<f64>, &str), Cause> {
    if text.is_empty() {
        return Ok((None, ""));
    }
    let numeric = text.bytes().take(64).take_while(|b| b"0123456789.eE+-".contains(b)).count();
    (1..=numeric)
        .rev()
        .find_map(|end| Some((text[..end].parse::<f64>().ok()?, &text[end..])))
        .filter(|(scale, _)| scale.is_finite())
        .map(|(scale, unit)| (Some(scale), unit.trim_start()))
        .ok_or_else(|| format!("ScaleUnit {text:?} does not start with a number"))
}

pub(crate) fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// The decimal or hexadecimal `text`, which is the value of `key`.
pub(crate) fn number(key: &str, text: &str) -> Result<u64, Cause> {
    hex_digits(text)
        .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
        .map_err(|_| format!("{key} {text:?} is not a 64-bit number"))
}
