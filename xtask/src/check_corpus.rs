//! `cargo xtask check-corpus`, which imports a kernel's tables and expects no complaint.
//!
//! A user's import skips what it does not understand. Running this on a new kernel shows whether
//! the importer has to learn something.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use pmu_jevents::{Mode, Tree, compile};

/// Fail unless a kernel's tables import with nothing skipped or ignored.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A kernel tree, its pmu-events/arch folder, or a tar archive of either.
    source: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let tree = Tree::open(&args.source, &mut |_| {})?;
    let compiled = compile(&tree, Mode::Lenient, &mut |_| {})?;
    for problem in &compiled.skipped {
        eprintln!("{problem}");
    }
    ensure!(compiled.skipped.is_empty(), "{} entries were skipped", compiled.skipped.len());
    ensure!(compiled.unknown_keys.is_empty(), "unknown keys: {:?}", compiled.unknown_keys);
    println!("{} files imported with nothing skipped", tree.files().len());
    Ok(())
}
