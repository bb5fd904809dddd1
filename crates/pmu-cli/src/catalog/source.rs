//! Reading and compiling the source of an import: one that was named, the newest on this machine,
//! or a download.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pmu_counters::{Cancel, Environment, Signals};
use pmu_jevents::{Compiled, Git, LocalSource, Mode, Perf, Progress, Repository, Tree};
use pmu_report::format::printable_lines;

use super::hint::download_command;

pub(super) const KERNEL_SOURCES: &str = "/usr/src";

/// Where to look for perf and git. A privileged program does not let its caller choose them.
pub(super) fn search_path() -> OsString {
    std::env::var_os("PATH").filter(|_| !Environment::is_privileged()).unwrap_or_default()
}

pub(super) fn local_sources() -> Vec<LocalSource> {
    pmu_jevents::find_local_sources(KERNEL_SOURCES.as_ref(), &search_path())
}

/// Compiles the newest source on this machine that can be used. `ids` are the machine's CPU ids.
pub(super) fn newest(ids: &[String]) -> Result<Compiled> {
    for source in local_sources() {
        let (name, compiled) = match &source {
            LocalSource::Kernel(path) => (path.display().to_string(), named(path, ids)),
            LocalSource::Perf(perf) => (perf.to_string(), from_perf(perf, ids)),
            _ => continue,
        };
        match compiled {
            Ok(compiled) => {
                writeln!(io::stdout(), "Source: {}", printable_lines(&name))?;
                return Ok(compiled);
            }
            Err(error) => {
                let cause = format!("{error:#}");
                writeln!(io::stderr(), "pmu-cli: passed over {}", printable_lines(&cause))?;
            }
        }
    }
    bail!(
        "there is no kernel source in {KERNEL_SOURCES}, and no perf on PATH with this CPU's tables\n\
         Name a kernel tree or an archive of one, or run: {}",
        download_command()
    )
}

pub(super) fn named(source: &Path, ids: &[String]) -> Result<Compiled> {
    if Perf::is_named_by(source) {
        ensure!(
            !Environment::is_privileged(),
            "{}: perf is not run when this program has more privileges than its caller",
            source.display()
        );
        return from_perf(&Perf::new(source)?, ids);
    }
    let mut show = progress_bar()?;
    let tree = if source == Path::new("-") {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal, not an archive");
        Tree::from_archive(io::stdin().lock(), "standard input", &mut show)?
    } else {
        Tree::open(source, &mut show)?
    };
    Ok(pmu_jevents::compile(&tree, Mode::Lenient, &mut show)?)
}

fn from_perf(perf: &Perf, ids: &[String]) -> Result<Compiled> {
    match ids {
        [id] => Ok(perf.compile(id)?),
        [] => bail!("{perf}: it lists only this CPU's tables, and this CPU's id is unknown"),
        _ => bail!("{perf}: it does not keep the tables of this machine's CPUs apart"),
    }
}

/// The inner error is the signal that interrupted it.
pub(super) fn download(repository: &Repository) -> Result<Result<Compiled, i32>> {
    ensure!(
        !Environment::is_privileged(),
        "--download does not run git when this program has more privileges than its caller"
    );
    let git = Git::find(&search_path())
        .context("--download needs git, which is not on PATH: install git")?;
    writeln!(io::stdout(), "Source: {}", printable_lines(&repository.to_string()))?;
    // The signals wait until the temporary folder is gone.
    let signals = Signals::catch()?;
    let mut interrupt = None;
    let tree = git.download(repository, io::stderr().is_terminal(), &mut || {
        interrupt = signals.take();
        interrupt.is_some()
    });
    if let Some(interrupt) = interrupt.or_else(|| signals.take()) {
        return Ok(Err(interrupt.signal));
    }
    drop(signals);
    Ok(Ok(pmu_jevents::compile(&tree?, Mode::Lenient, &mut progress_bar()?)?))
}

/// Shows progress on a terminal, until it is dropped.
fn progress_bar() -> Result<impl FnMut(Progress)> {
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}%")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |progress| {
        let (message, done, total) = match progress {
            Progress::Reading { bytes, total } => ("Reading", bytes, total),
            Progress::Compiling { files, total } => ("Compiling", files as u64, Some(total as u64)),
            _ => return,
        };
        if bar.length() != total || bar.message() != message {
            bar.set_message(message);
            total.inspect(|&total| bar.set_length(total));
        }
        bar.set_position(done);
    })
}
