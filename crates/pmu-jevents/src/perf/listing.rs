//! The JSON that `perf list -j --details` prints.
//!
//! It is one array. An event has an entry for each PMU, and a metric has one for each of its groups.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::limits::ENTRIES;
use crate::{Error, Limit};

/// An event or a metric.
pub(super) struct Listed(BTreeMap<String, Value>);

pub(super) fn parse(text: &str, source: &str) -> Result<Vec<Listed>, Error> {
    let broken = |cause| Error::program(source, format_args!("its listing is broken: {cause}"));
    let values: Vec<&serde_json::value::RawValue> = serde_json::from_str(text).map_err(broken)?;
    if values.len() > ENTRIES {
        return Err(Error::too_large(source, Limit::Entries));
    }
    let entries = values.iter().map(|value| serde_json::from_str(value.get()).map(Listed));
    entries.collect::<Result<_, _>>().map_err(broken)
}

impl Listed {
    /// The value of `key`, which is empty if it is absent.
    pub(super) fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default().trim()
    }

    /// The short and the long description. perf gives some entries only as the long one.
    pub(super) fn descriptions(&self) -> (&str, &str) {
        match (self.text("BriefDescription"), self.text("PublicDescription")) {
            ("", long) => (long, ""),
            (brief, long) if brief == long => (brief, ""),
            both => both,
        }
    }
}
