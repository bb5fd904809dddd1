//! `pmu-cli catalog`.
//!
//! An import compiles a source, checks that it is no step back from the catalog in use, and only
//! then replaces that catalog.

mod hint;
mod source;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use pmu_counters::Environment;
use pmu_events::{Catalog, Catalogs, ErrorKind, Location, Model};
use pmu_jevents::{Compiled, Repository};
use pmu_sysfs::Machine;

pub(crate) use self::hint::{import_command, likely_import_command, with_import_command};

use crate::destination::Destination;
use crate::subcommand::Subcommand;

/// Import a kernel's event tables, with the vendors' descriptions and metrics
#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Compile a kernel's tables into a catalog, which is then used with the built-in tables
    Import {
        /// A kernel tree, its pmu-events/arch folder, one architecture's folder, a tar archive of any
        /// of them (plain, gz, xz, bz2 or zst), - for an archive on standard input, or a perf
        /// program [default: the newest kernel source in /usr/src or perf on PATH]
        source: Option<PathBuf>,
        /// Fetch the tables with git, from Linux's repository or from this one
        #[arg(long, value_name = "GIT_URL[#REF]", conflicts_with = "source")]
        #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
        download: Option<String>,
        /// Write the catalog here, for use through PMU_CATALOG
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Say which catalogs are in use, and which of their tables this CPU matches
    Info,
    /// Delete the imported catalog, which leaves the built-in tables
    Remove,
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        match self.action {
            Action::Import { source, download, output } => {
                import(source.as_deref(), download.as_deref(), output)
            }
            Action::Info => info().map(|()| 0),
            Action::Remove => remove().map(|()| 0),
        }
    }
}

fn location() -> Result<Location> {
    Environment::catalog_location().context(
        "there is no place for a catalog: PMU_CATALOG, XDG_DATA_HOME and HOME are unset, \
         or are ignored because this program has more privileges than its caller",
    )
}

fn import(source: Option<&Path>, download: Option<&str>, output: Option<PathBuf>) -> Result<u8> {
    let is_named = output.is_some();
    let output = output.map_or_else(|| location().map(|place| place.path().to_owned()), Ok)?;
    ensure!(
        !source.is_some_and(|source| is_same_file(source, &output)),
        "{}: the catalog would replace its own source",
        output.display()
    );

    // An import needs no sysfs, so one that cannot be read only leaves out what concerns this CPU.
    let ids = cpuids(&Environment::machine()).unwrap_or_default();
    let compiled = match (source, download) {
        (Some(source), _) => source::named(source, &ids)?,
        (None, Some(repository)) => match source::download(&Repository::new(repository))? {
            Ok(compiled) => compiled,
            Err(signal) => return Ok(128 + signal as u8),
        },
        (None, None) => source::newest(&ids)?,
    };
    let catalogs = Catalogs::with_bytes(&output, &compiled.bytes)?;
    let catalog = catalogs.imported().context("nothing was compiled")?;
    let is_in_use = Environment::catalog_location()
        .is_some_and(|place| place.path() == output || is_same_file(place.path(), &output));
    // A catalog that is missing or damaged has nothing to lose.
    let old = Catalogs::with_file(&output).unwrap_or_default();
    if is_in_use && let Some(loss) = loss(&old, &catalogs, &compiled, &ids)? {
        bail!(
            "{}: {loss}, so that catalog was kept\n\
             To replace it all the same, first run: pmu-cli catalog remove",
            catalog.info()?.source.escape_debug()
        );
    }
    let replaced = old.imported().and_then(|catalog| catalog.info().ok());

    // Only the folder of pmu-cli's own data is made. Another that is missing is more likely a slip.
    if let Some(folder) = output.parent().filter(|_| !is_named) {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let destination = Destination::new(&output)?;
    ensure!(!destination.file.is_stream(), "cannot write {}: not a regular file", output.display());
    destination.write(&compiled.bytes)?;
    let mut notes = io::BufWriter::new(io::stderr());
    for problem in &compiled.skipped {
        writeln!(notes, "pmu-cli: skipped {problem}")?;
    }
    for key in &compiled.unknown_keys {
        writeln!(
            notes,
            "pmu-cli: ignored the unknown key {key:?}; events with it may be misencoded"
        )?;
    }
    notes.flush()?;

    let (mut out, skipped) = (io::stdout(), compiled.skipped.len());
    writeln!(out, "Imported {} into {} ({skipped} skipped)", contents(catalog)?, output.display())?;
    for id in &ids {
        if is_limited(&catalogs, id)? {
            writeln!(out, "This CPU: {}", matched(&catalogs, catalog, id)?)?;
        }
    }
    if catalog.is_from_perf()? {
        writeln!(out, "perf describes only this CPU")?;
        if let Some(info) = replaced.filter(|info| info.models > 1) {
            let source = info.source.escape_debug();
            writeln!(out, "It replaced the catalog from {source}, which described other CPUs too")?;
        }
    }
    if !is_in_use {
        writeln!(out, "To use it, set PMU_CATALOG to that path")?;
    }
    Ok(0)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Why replacing `old` with `new` would be a step back, if it would.
fn loss(
    old: &Catalogs,
    new: &Catalogs,
    compiled: &Compiled,
    ids: &[String],
) -> Result<Option<String>> {
    let intact = old.imported().filter(|catalog| catalog.verify().is_ok());
    let Some((before, after)) = intact.zip(new.imported()) else { return Ok(None) };
    let in_use = format!("the catalog in use, from {}", before.info()?.source.escape_debug());
    if after.is_older_than(before)? {
        return Ok(Some(format!("its tables are older than those of {in_use}")));
    }
    if after.is_from_perf()? && !before.is_from_perf()? && !before.is_older_than(after)? {
        let is_fuller = before.info()?.models > 1;
        let mut has_this_cpu = false;
        for id in ids {
            has_this_cpu |= imported_model(old, id)?.is_some();
        }
        if is_fuller || has_this_cpu {
            return Ok(Some(format!("it describes only this CPU, and is no newer than {in_use}")));
        }
    }
    // A source that is only for other CPUs was chosen as such. One that fails this CPU was not.
    let bad_row = compiled.skipped.iter().find(|problem| problem.file.ends_with("mapfile.csv"));
    for id in ids {
        if imported_model(old, id)?.is_some()
            && imported_model(new, id)?.is_none()
            && (bad_row.is_some() || after.model_for(id)?.is_some())
        {
            let cause = bad_row.map(|problem| format!(" ({problem})")).unwrap_or_default();
            return Ok(Some(format!("it has no table for this CPU{cause}, unlike {in_use}")));
        }
    }
    Ok(None)
}

/// The imported model that is used for a CPU.
fn imported_model<'a>(catalogs: &'a Catalogs, cpuid: &str) -> Result<Option<Model<'a>>> {
    Ok(catalogs.models_for(cpuid)?.into_iter().find(|model| model.is_imported()))
}

/// Whether the imported catalog has a table for a CPU that is outdated, or is another CPU's.
fn is_limited(catalogs: &Catalogs, cpuid: &str) -> Result<bool> {
    Ok(match (imported_model(catalogs, cpuid)?, catalogs.imported()) {
        (Some(model), _) => model.is_outdated(),
        (None, Some(catalog)) => catalog.model_for(cpuid)?.is_some(),
        (None, None) => false,
    })
}

fn contents(catalog: Catalog<'_>) -> Result<String> {
    let info = catalog.info()?;
    Ok(format!("{} events and {} metrics for {} CPUs", info.events, info.metrics, info.models))
}

/// The machine's CPU ids: several on Arm's big.LITTLE systems.
fn cpuids(machine: &Machine) -> Result<Vec<String>> {
    let of_cores =
        machine.core_pmus()?.filter_map(|pmu| machine.cpuid_of(pmu.cpus().ok()??.first()?));
    let mut ids: Vec<_> = of_cores.chain(machine.cpuid().map(str::to_owned)).collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn info() -> Result<()> {
    let (Environment { machine, catalogs, .. }, mut out) = (Environment::new()?, io::stdout());
    catalogs.imported().map(Catalog::verify).transpose()?;
    let ids = cpuids(&machine)?;
    writeln!(
        out,
        "CPU id: {}",
        if ids.is_empty() { "unknown".to_owned() } else { ids.join(", ") }
    )?;
    if catalogs.imported().is_none() {
        writeln!(out, "\nImported catalog: none; to add one, run: {}", import_command())?;
    }
    for catalog in catalogs.layers() {
        match catalog.path() {
            Some(path) => writeln!(out, "\nImported catalog: {}", path.display())?,
            None => writeln!(out, "\nBuilt-in tables")?,
        }
        let info = catalog.info()?;
        writeln!(out, "  Source:   {}", info.source.escape_debug())?;
        writeln!(out, "  Holds:    {}", contents(catalog)?)?;
        let size = HumanBytes(info.bytes.into());
        writeln!(out, "  Format:   version {}, {size}", info.format_version)?;
        for id in &ids {
            writeln!(out, "  This CPU: {}", matched(&catalogs, catalog, id)?)?;
        }
    }
    Ok(())
}

/// What one of `catalogs` gives a CPU.
fn matched(catalogs: &Catalogs, catalog: Catalog<'_>, cpuid: &str) -> Result<String> {
    let name = |model: Model<'_>| {
        format!("{}/{}", model.arch().escape_debug(), model.name().escape_debug())
    };
    let in_mapfile = catalog.model_for(cpuid)?;
    let used = if catalog.path().is_some() { imported_model(catalogs, cpuid)? } else { in_mapfile };
    let Some(model) = used else {
        return Ok(match in_mapfile {
            Some(other) => format!(
                "the source does not know it, and its {} is for other CPUs; \
                 the built-in table is used",
                name(other)
            ),
            None => format!("no table matches {cpuid}"),
        });
    };
    let (mut events, mut metrics) = (0, 0);
    for table in model.tables() {
        let table = table?;
        events += table.event_names().count();
        metrics += table.metrics().count();
    }
    let age =
        if model.is_outdated() { "; older than the built-in table, which comes first" } else { "" };
    Ok(format!("{}, with {events} events and {metrics} metrics{age}", name(model)))
}

fn remove() -> Result<()> {
    let location = location()?;
    let path = location.path();
    match (&location, Catalogs::with_file(path)) {
        (_, Err(error)) if error.is_not_found() => {
            return Ok(writeln!(io::stdout(), "There is no catalog at {}", path.display())?);
        }
        // PMU_CATALOG may name any file by mistake.
        (Location::Chosen(_), Err(error))
            if matches!(error.kind(), ErrorKind::NotACatalog | ErrorKind::Io(_)) =>
        {
            bail!("{error}, so it was not removed")
        }
        _ => {}
    }
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    writeln!(io::stdout(), "Removed {}", path.display())?;
    if matches!(location, Location::Chosen(_)) {
        writeln!(io::stdout(), "Unset PMU_CATALOG, which still names it")?;
    }
    Ok(())
}
