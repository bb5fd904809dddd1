//! The entries of a JSON file, as keys and text.
//!
//! Linux's files vary in the case of keys and in whether numbers are quoted, so entries are not
//! read into a struct. Each keeps its file and line for messages.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{Error, Limit, Problem};

/// Why an entry cannot be understood.
pub(crate) type Cause = String;

const MOST_KEYS: usize = 100;

pub(crate) struct Entry<'a> {
    file: &'a str,
    line: usize,
    /// Keys and their trimmed values, less the empty ones. A value that is no string keeps its JSON.
    fields: Vec<(&'a str, Cow<'a, str>)>,
    pub(crate) fault: Option<Cause>,
}

/// The entries of the file at `path`. At most `room` more are allowed, and it is reduced.
pub(crate) fn parse<'a>(
    path: &'a str,
    text: &'a str,
    room: &mut usize,
) -> Result<Vec<Entry<'a>>, Error> {
    let values: Vec<&RawValue> =
        serde_json::from_str(text).map_err(|cause| Error::broken(path, cause))?;
    *room =
        (room.checked_sub(values.len())).ok_or_else(|| Error::too_large(path, Limit::Entries))?;
    let mut line = 1;
    let mut counted = 0;
    let entries = values.into_iter().map(|value| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].bytes().filter(|&byte| byte == b'\n').count();
        counted = start;
        match parse_fields(value) {
            Ok(fields) => Entry { file: path, line, fields, fault: None },
            Err(cause) => Entry { file: path, line, fields: Vec::new(), fault: Some(cause) },
        }
    });
    Ok(entries.collect())
}

/// A `metricgroups.json`: descriptions by name.
pub(crate) fn parse_descriptions(
    path: &str,
    text: &str,
) -> Result<BTreeMap<String, String>, Error> {
    serde_json::from_str(text).map_err(|cause| Error::broken(path, cause))
}

fn parse_fields(entry: &RawValue) -> Result<Vec<(&str, Cow<'_, str>)>, Cause> {
    let object: BTreeMap<&str, &RawValue> =
        serde_json::from_str(entry.get()).map_err(|_| "not an object with plain keys")?;
    if object.len() > MOST_KEYS {
        return Err(format!("more than {MOST_KEYS} keys"));
    }
    let mut fields = Vec::with_capacity(object.len());
    for (key, value) in object {
        let json = value.get();
        let text = match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain.trim()),
            Some(_) => serde_json::from_str::<String>(json)
                .map(|text| text.trim().to_owned().into())
                .map_err(|_| format!("{key:?} has an invalid escape"))?,
            None if json == "null" => continue,
            None => Cow::Borrowed(json),
        };
        if !text.is_empty() {
            fields.push((key.trim(), text));
        }
    }
    Ok(fields)
}

impl Entry<'_> {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.fields().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(key, value)| (*key, &**value))
    }

    pub(crate) fn size(&self) -> u64 {
        self.fields().map(|(key, value)| (key.len() + value.len()) as u64).sum()
    }

    pub(crate) fn name(&self) -> Option<&str> {
        ["EventName", "MetricName", "ArchStdEvent"].into_iter().find_map(|key| self.get(key))
    }

    pub(crate) fn problem(&self, cause: Cause) -> Problem {
        let entry = self.name().map(str::to_owned);
        Problem { file: self.file.to_owned(), line: Some(self.line), entry, cause }
    }
}
