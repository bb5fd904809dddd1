//! The layouts for programs. They have every column, and no line for the total.

use pmu_report::format::{csv, printable_json};
use serde_json::{Map, Value, json};

use crate::{By, Profile, Row};

/// Six digits are more than any estimate has, but a count is kept whole.
fn number(value: f64) -> Value {
    match value {
        _ if value.fract() == 0.0 && value.abs() < 9e15 => (value as i64).into(),
        _ if value.abs() >= 1.0 => ((value * 1e6).round() / 1e6).into(),
        _ => format!("{value:.5e}").parse::<f64>().unwrap_or(value).into(),
    }
}

impl Profile {
    /// With what the row is first, for whoever reads it without a tool.
    fn object(&self, row: &Row) -> String {
        let location = &row.location;
        let mut members = Vec::new();
        let mut put = |key: &str, value: Option<Value>| {
            members.extend(value.map(|value| format!(r#""{key}":{value}"#)))
        };
        let text = |text: Option<&str>| text.map(Value::from);
        put(self.by.name(), Some(location.label(self.by).into()));
        if self.by == By::Line {
            put("function", Some(location.label(By::Function).into()));
            put("file", text(location.file.as_deref()));
            put("line", Some(location.line.into()));
        }
        if !matches!(self.by, By::Object | By::Thread) {
            put("object", text(location.object.as_deref().or(location.other)));
        }
        put("path", location.path.as_ref().map(|path| path.to_string_lossy().into()));
        put("samples", Some(row.samples.into()));
        put("share", row.values[0].ok().map(|share| number(share.value)));

        let [mut counts, mut metrics, mut errors, mut missing] = [(); 4].map(|()| Map::new());
        let mut rough = Vec::new();
        for (column, value) in self.columns.iter().zip(&row.values).skip(1) {
            let name = column.name.clone();
            match value {
                Ok(estimate) => {
                    rough.extend(column.is_rough(estimate).then(|| name.clone()));
                    errors.insert(name.clone(), number(estimate.error));
                    (if column.is_count() { &mut counts } else { &mut metrics })
                        .insert(name, number(estimate.value))
                }
                Err(why) => missing.insert(name, why.to_string().into()),
            };
        }
        put("counts", Some(counts.into()));
        put("metrics", Some(metrics.into()));
        put("errors", Some(errors.into()));
        put("rough", Some(json!(rough)));
        put("missing", Some(missing.into()));
        format!("{{{}}}", members.join(","))
    }

    /// One JSON object for each row, each on a line.
    pub fn to_json(&self) -> String {
        self.rows.iter().map(|row| printable_json(self.object(row)) + "\n").collect()
    }

    /// A line of headings, and one for each row. Each value is followed by its standard error.
    pub fn to_csv(&self, separator: &str) -> String {
        let columns = self
            .columns
            .iter()
            .flat_map(|column| [column.name.clone(), format!("{} error", column.name)]);
        let headings =
            self.headings().into_iter().rev().chain(["samples"]).map(str::to_owned).chain(columns);
        let mut out =
            Vec::from_iter(headings.map(|heading| csv(&heading, separator))).join(separator) + "\n";
        for row in &self.rows {
            let mut fields: Vec<_> =
                self.names(&row.location).iter().rev().map(|name| csv(name, separator)).collect();
            fields.push(row.samples.to_string());
            fields.extend(row.values.iter().flat_map(|value| match value {
                Ok(estimate) => {
                    [estimate.value, estimate.error].map(|value| number(value).to_string())
                }
                Err(why) => [csv(why.marker(), separator), String::new()],
            }));
            out.extend([&fields.join(separator), "\n"]);
        }
        out
    }
}
