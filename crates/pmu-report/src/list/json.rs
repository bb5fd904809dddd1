//! perf's JSON layout: one key a line, and each closing brace in column 0.
//!
//! Scripts pick perf's output apart with line tools, so the layout is kept as well as the keys.

use std::io::{self, Write};

use pmu_plan::{Listing, RawSyntax};

use super::{FEW_TERMS, ListView, event_type, pattern};

struct Array<W> {
    out: W,
    is_empty: bool,
}

impl<W: Write> Array<W> {
    /// Writes an object of the fields that have a value.
    fn object(&mut self, fields: &[(&str, Option<&str>)]) -> io::Result<()> {
        let mut before: &[u8] = if self.is_empty { b"\n{\n\t\"" } else { b",\n{\n\t\"" };
        for (key, value) in fields {
            let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
            [before, key.as_bytes(), b"\": "]
                .iter()
                .try_for_each(|part| self.out.write_all(part))?;
            if value.bytes().all(|byte| byte < 0x7f) {
                serde_json::to_writer(&mut self.out, value)?;
            } else {
                self.out.write_all(crate::format::escape::json(value).as_bytes())?;
            }
            before = b",\n\t\"";
        }
        self.is_empty = false;
        self.out.write_all(b"\n}")
    }
}

fn scale_unit(scale: f64, unit: &str) -> String {
    if (1e-4..1e15).contains(&scale) {
        format!("{scale}{unit}")
    } else {
        format!("{scale:e}{unit}")
    }
}

impl ListView {
    /// Writes one JSON array. A metric has an object for each of its groups.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn json(&self, listing: &Listing<'_>, mut out: impl Write) -> io::Result<()> {
        out.write_all(b"[")?;
        let mut array = Array { out, is_empty: true };
        for event in &listing.events {
            let scale = event.scale.as_ref().map(|(scale, unit)| scale_unit(*scale, unit));
            array.object(&[
                ("Unit", Some(event.pmu)),
                ("Topic", Some(event.topic)),
                ("EventName", Some(&event.name)),
                ("EventAlias", event.alias.as_deref()),
                ("ScaleUnit", scale.as_deref()),
                ("EventType", Some(event_type(event.category))),
                ("Deprecated", event.deprecated.then_some("1")),
                ("BriefDescription", event.brief.as_deref()),
                ("PublicDescription", event.long.as_deref()),
                ("Encoding", event.encoding.as_deref()),
            ])?;
        }
        for syntax in &listing.syntax {
            let ((name, kind), (whole, _)) =
                (pattern(syntax, FEW_TERMS), pattern(syntax, usize::MAX));
            array.object(&[
                ("EventName", Some(&name)),
                ("EventType", Some(kind)),
                ("Encoding", matches!(syntax, RawSyntax::Terms { .. }).then_some(&whole)),
            ])?;
        }
        for metric in &listing.metrics {
            array.object(&[
                ("MetricGroup", Some(metric.group)),
                ("MetricName", Some(metric.name)),
                ("MetricExpr", Some(metric.formula)),
                ("MetricThreshold", metric.threshold),
                ("ScaleUnit", metric.scale.map(|(scale, unit)| scale_unit(scale, unit)).as_deref()),
                ("BriefDescription", metric.brief),
                ("PublicDescription", metric.long),
                ("Unit", Some(metric.pmu)),
            ])?;
        }
        for bundle in &listing.bundles {
            array.object(&[
                ("BundleName", Some(bundle.name)),
                ("BundleType", Some(if bundle.is_own { "User bundle" } else { "Built-in bundle" })),
                ("Available", Some(if bundle.is_available { "1" } else { "0" })),
                ("BriefDescription", Some(bundle.description)),
                ("Members", Some(&bundle.members.join(";"))),
            ])?;
        }
        array.out.write_all(b"\n]\n")
    }
}
