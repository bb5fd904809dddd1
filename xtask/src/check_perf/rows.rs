//! Comparing the outputs of perf and pmu-cli.
//!
//! Scripts depend on the layout, so spaces, punctuation and the number of decimals must agree. Only
//! times and rounding may differ.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

/// A line as runs of number characters and of others, so that spaces and punctuation must agree too.
fn pieces(line: &str) -> Vec<&str> {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let runs = line.as_bytes().chunk_by(|a, b| is_numeric(a) == is_numeric(b));
    runs.map(|run| std::str::from_utf8(run).unwrap_or_default()).collect()
}

fn agree(theirs: &str, ours: &str) -> bool {
    let decimals = |text: &str| text.split_once('.').map(|(_, fraction)| fraction.len());
    let (Ok(a), Ok(b)) = (theirs.parse::<f64>(), ours.parse::<f64>()) else {
        return theirs == ours;
    };
    let is_time = decimals(theirs) == Some(9);
    // perf cuts the running percentage to a whole number in CSV and JSON.
    let is_cut_percentage = decimals(theirs) == Some(2) && b <= 100.0 && a == b.floor();
    decimals(theirs) == decimals(ours)
        && (is_time || is_cut_percentage || (a - b).abs() <= 1e-7 * a.abs())
}

pub(super) fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}

pub(super) fn same_lines(theirs: &str, ours: &str) -> Result<()> {
    for (theirs, ours) in theirs.lines().zip(ours.lines()) {
        // The spread of the elapsed time is measured, not simulated, so it is not compared.
        let timed = |line| {
            let before_noise = str::split(line, "  ( +-").next();
            pieces(before_noise.filter(|start| start.ends_with("elapsed")).unwrap_or(line))
        };
        let a = timed(theirs);
        let b = timed(ours);
        ensure!(
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| agree(a, b)),
            "perf:    {theirs:?}\n    pmu-cli: {ours:?}"
        );
    }
    let expected = theirs.lines().count();
    let found = ours.lines().count();
    ensure!(expected == found && found > 0, "perf printed {expected} lines, and pmu-cli {found}");
    Ok(())
}

fn metrics(text: &str) -> Result<BTreeMap<String, f64>> {
    let mut values = BTreeMap::new();
    for line in text.lines() {
        let row: Value = serde_json::from_str(line)?;
        let key = ["metric-unit", "cpu", "core", "cluster", "cache", "die", "socket", "node"]
            .map(|key| row[key].as_str().unwrap_or_default());
        let value = row["metric-value"]
            .as_str()
            .and_then(|value| value.parse::<f64>().ok())
            .filter(|value| value.is_finite());
        values.extend(value.map(|value| (key.join(" "), value)));
    }
    Ok(values)
}

pub(super) fn same_metrics(theirs: &str, ours: &str) -> Result<()> {
    let theirs = metrics(theirs)?;
    let ours = metrics(ours)?;
    ensure!(
        !theirs.is_empty() && theirs.keys().eq(ours.keys()),
        "perf has {theirs:?}, and pmu-cli {ours:?}"
    );
    for ((key, a), b) in theirs.iter().zip(ours.values()) {
        ensure!((a - b).abs() <= 1e-5 * a.abs().max(1.0), "{key}: perf has {a}, and pmu-cli {b}");
    }
    Ok(())
}
