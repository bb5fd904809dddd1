//! `list uprobe:PATH` and its like: the probes that a file or the kernel has room for.

use anyhow::{Context, Result, ensure};
use pmu_plan::ProbeKind;
use pmu_profile::Symbols;
use pmu_report::format::{json, printable};

/// The kind of probe that `word` asks for, and what follows its prefix.
pub(super) fn kind_of(word: &str) -> Option<(ProbeKind, &str)> {
    ProbeKind::ALL.into_iter().find_map(|kind| Some((kind, word.strip_prefix(kind.prefix())?)))
}

pub(super) fn listing(words: &[String], is_json: bool, is_one_line: bool) -> Result<String> {
    let mut names = Vec::new();
    for word in words {
        let (kind, target) = kind_of(word)
            .with_context(|| format!("'{word}' cannot be listed together with probes"))?;
        let found = Symbols::default().list(kind, target)?;
        ensure!(!found.is_empty(), "there is nothing to probe for '{word}'");
        names.extend(found);
    }
    let joined = |spell: fn(&str) -> String, gap: &str| {
        Vec::from_iter(names.iter().map(|name| spell(name))).join(gap)
    };
    Ok(match (is_json, is_one_line) {
        (true, _) => format!(
            "[\n{}\n]\n",
            joined(
                |name| format!(r#"{{"EventName": {}, "EventType": "Probe"}}"#, json(name)),
                ",\n"
            )
        ),
        (_, true) => joined(printable, " ") + "\n",
        _ => format!("  {}\n", joined(printable, "\n  ")),
    })
}
