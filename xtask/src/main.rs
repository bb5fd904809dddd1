//! Development tasks: `cargo xtask --help`. Each has a module with its `Args` and a `run`.

mod bench;
mod check_bundles;
mod check_corpus;
mod check_perf;
mod expand;
mod gen_events;
mod import_events;

use std::path::{Path, PathBuf};

use clap::Parser;

/// Development tasks for this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Args),
    CheckBundles(check_bundles::Args),
    CheckPerf(check_perf::Args),
    CheckCorpus(check_corpus::Args),
    Expand(expand::Args),
    GenEvents(gen_events::Args),
    ImportEvents(import_events::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(&args),
        Task::CheckPerf(args) => check_perf::run(&args),
        Task::CheckBundles(args) => check_bundles::run(&args),
        Task::CheckCorpus(args) => check_corpus::run(&args),
        Task::Expand(args) => expand::run(&args),
        Task::GenEvents(args) => gen_events::run(&args),
        Task::ImportEvents(args) => import_events::run(&args),
    }
}

/// A path in the workspace.
fn workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Has the binary `cli` import the kernel tables at `corpus` into the file `catalog`.
fn import_catalog(cli: &Path, corpus: &Path, catalog: &Path) -> anyhow::Result<()> {
    let mut import = std::process::Command::new(cli);
    let ran =
        import.args(["catalog", "import"]).arg(corpus).arg("--output").arg(catalog).output()?;
    anyhow::ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Ok(())
}
