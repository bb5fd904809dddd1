//! `cargo xtask gen-events`, which compiles the built-in catalog.
//!
//! The catalog is committed, so that building needs neither the JSON nor its compiler. A test runs
//! the same code to check that the file is fresh.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pmu_jevents::{Mode, Tree, compile, write_atomically};

use crate::import_events::{JSON_FOLDER, SOURCE_FILE, source_name};
use crate::workspace;

const OUTPUT: &str = "crates/pmu-events/src/builtin.catalog";

/// Compile pmu-events-json/ into the catalog that pmu-events embeds.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing, and fail if the catalog is stale.
    #[arg(long)]
    check: bool,
    /// Embed this kernel tree or archive whole instead, with the project's bundles.
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    update(&workspace(OUTPUT), &generate(args.from.as_deref())?, args.check)
}

fn generate(from: Option<&Path>) -> Result<Vec<u8>> {
    let folder = workspace(JSON_FOLDER);
    let source = fs::read_to_string(folder.join(SOURCE_FILE))
        .with_context(|| format!("cannot read {JSON_FOLDER}/{SOURCE_FILE}"))?;
    let own = Tree::open(&folder, &mut |_| {})?.named(source.trim());
    let other = match from {
        Some(path) => Some(Tree::open(path, &mut |_| {})?.named(source_name(path)?)),
        None => None,
    };
    let mode = Mode::Strict { bundles: Some(&own) };
    Ok(compile(other.as_ref().unwrap_or(&own), mode, &mut |_| {})?.bytes)
}

fn update(path: &Path, bytes: &[u8], check: bool) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    ensure!(!check, "{} is stale: run `cargo xtask gen-events`", path.display());
    Ok(write_atomically(path, bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_catalog_is_fresh() {
        run(&Args { check: true, from: None }).unwrap();
    }

    #[test]
    fn check_fails_on_a_stale_file_and_leaves_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("catalog");
        update(&path, b"old", false).unwrap();
        assert!(update(&path, b"new", true).unwrap_err().to_string().contains("is stale"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
}
