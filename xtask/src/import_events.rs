//! `cargo xtask import-events`, which refreshes pmu-events-json/ from a kernel.
//!
//! Only names, encodings and constraints are kept, and the vendors' descriptions and metrics are
//! left out. Each event takes one line, so that the diff of an update can be read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pmu_jevents::{Mode, Tree, compile, write_atomically};
use serde_json::Value;

use crate::workspace;

pub(crate) const JSON_FOLDER: &str = "pmu-events-json";

/// Holds the name of what was imported.
pub(crate) const SOURCE_FILE: &str = "SOURCE";

/// Holds the project's bundles here, and only perf's own definitions in a kernel.
const COMMON: &str = "common/";

/// The keys that state facts, in the order in which they are written. The rest is vendors' text.
const FACTS: &str = "EventName ArchStdEvent Unit Compat EventCode ExtSel ConfigCode EventidCode \
    LegacyConfigCode LegacyCacheCode UMask UMaskExt AnyThread PortMask CounterMask EdgeDetect FCMask \
    Invert NodeType RdWrMask EnAllCores EnAllSlices SliceId ThreadMask Filter MSRIndex MSRValue \
    SampleAfterValue Counter ScaleUnit PerPkg Deprecated RetirementLatencyMean \
    RetirementLatencyMin RetirementLatencyMax CountersNumGeneric CountersNumFixed";

type Entry = serde_json::Map<String, Value>;

/// Refresh the facts in pmu-events-json/ from a kernel. Run gen-events afterwards.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A kernel tree, its pmu-events/arch folder, or a tar archive of either.
    source: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let name = source_name(&args.source)?;
    let files = facts(&Tree::open(&args.source, &mut |_| {})?)?;
    // Nothing is touched unless the result compiles.
    let tree = Tree::from_files(&name, files.clone());
    compile(&tree, Mode::Strict { bundles: None }, &mut |_| {})?;

    let folder = workspace(JSON_FOLDER);
    replace_files(&folder, &files)?;
    write_atomically(&folder.join(SOURCE_FILE), format!("{name}\n").as_bytes())?;
    println!("Wrote {} files. Check the kernel version in {JSON_FOLDER}/README.md.", files.len());
    Ok(())
}

/// The last part of the path, so that the output does not depend on where the source is kept.
pub(crate) fn source_name(source: &Path) -> Result<String> {
    let path = source.canonicalize().with_context(|| source.display().to_string())?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

fn replace_files(folder: &Path, files: &BTreeMap<String, String>) -> Result<()> {
    for (path, text) in files {
        let path = folder.join(path);
        if !fs::read_to_string(&path).is_ok_and(|old| old == *text) {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            write_atomically(&path, text.as_bytes())?;
        }
    }
    for (path, _) in Tree::open(folder, &mut |_| {})?.files() {
        if !path.starts_with(COMMON) && !files.contains_key(path) {
            fs::remove_file(folder.join(path)).with_context(|| format!("cannot remove {path}"))?;
        }
    }
    Ok(())
}

/// The files of `tree` with only their facts, by path.
fn facts(tree: &Tree) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    let mut tables: Vec<(&str, Vec<Entry>)> = Vec::new();
    for (path, text) in tree.files() {
        if path.starts_with(COMMON) || path.ends_with("/metricgroups.json") {
            continue;
        } else if path.ends_with(".json") {
            tables.push((path, serde_json::from_str(text?).with_context(|| path.to_owned())?));
        } else {
            files.insert(path.to_owned(), mapfile(text?));
        }
    }
    let key = |path: &str, name: &Value| {
        Some((path.split_once('/')?.0.to_owned(), name.as_str()?.to_ascii_lowercase()))
    };
    let standard_metrics: BTreeSet<_> = (tables.iter())
        .filter(|(path, _)| path.matches('/').count() == 1)
        .flat_map(|(path, entries)| entries.iter().filter_map(|e| key(path, e.get("MetricName")?)))
        .collect();
    for (path, entries) in &tables {
        let is_metric = |entry: &Entry| match entry.get("ArchStdEvent") {
            Some(name) => key(path, name).is_some_and(|key| standard_metrics.contains(&key)),
            None => entry.contains_key("MetricExpr") && !entry.contains_key("EventName"),
        };
        let lines: Vec<_> = entries.iter().filter(|entry| !is_metric(entry)).map(line).collect();
        if !lines.is_empty() {
            files.insert((*path).to_owned(), format!("[\n{}\n]\n", lines.join(",\n")));
        }
    }
    Ok(files)
}

fn line(entry: &Entry) -> String {
    let fields: Vec<_> =
        FACTS.split(' ').filter_map(|key| Some(format!("\"{key}\":{}", entry.get(key)?))).collect();
    format!("{{{}}}", fields.join(","))
}

fn mapfile(text: &str) -> String {
    const HEADING: &str = "Family-model,Version,Filename,EventType";
    let rows = (text.lines().map(str::trim))
        .filter(|line| !line.is_empty() && !line.starts_with('#') && *line != HEADING);
    [HEADING].into_iter().chain(rows).flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_facts_are_kept_and_bundles_are_left_alone() {
        let events = r#"[{"BriefDescription": "Text", "EventCode": "1", "EventName": "A"},
            {"ArchStdEvent": "IPC"}, {"MetricName": "m", "MetricExpr": "A"}]"#;
        let source = [
            ("riscv/mapfile.csv", "# A comment\n\n0x1,v1,core,core\r\n"),
            ("riscv/standard.json", r#"[{"MetricName": "ipc", "MetricExpr": "1"}]"#),
            ("riscv/core/events.json", events),
            ("common/common/software.json", r#"[{"EventName": "cs"}]"#),
        ];
        let folder = tempfile::tempdir().unwrap();
        for old in ["common/bundles/os.json", "riscv/gone/events.json"] {
            let old = folder.path().join(old);
            std::fs::create_dir_all(old.parent().unwrap()).unwrap();
            write_atomically(&old, b"[]").unwrap();
        }
        replace_files(folder.path(), &facts(&Tree::from_files("", source)).unwrap()).unwrap();

        let tree = Tree::open(folder.path(), &mut |_| {}).unwrap();
        let files: Vec<_> = tree.files().map(|(path, text)| (path, text.unwrap())).collect();
        let expected = [
            ("common/bundles/os.json", "[]"),
            ("riscv/core/events.json", "[\n{\"EventName\":\"A\",\"EventCode\":\"1\"}\n]\n"),
            ("riscv/mapfile.csv", "Family-model,Version,Filename,EventType\n0x1,v1,core,core\n"),
        ];
        assert_eq!(files, expected);
    }
}
