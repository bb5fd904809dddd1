//! From a tree of files to the bytes of a catalog.
//!
//! Files are parsed and sorted by role, each folder becomes a model with a table for each PMU, and
//! the mapfiles tie CPU ids to the models. A user's kernel may be newer than this crate, so an
//! import can skip what it does not understand.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::bundle::{self, Bundles};
use crate::entry::{self, Cause, Entry};
use crate::fields::{Fields, number};
use crate::source::{ByteBudget, MAPFILE};
use crate::write::{CatalogSpec, TableSpec, Tables};
use crate::{Error, Limit, Problem, Progress, Tree, event, limits, mapfile, metric};

/// What to do with an entry that cannot be understood. A broken file is always an error.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Mode<'a> {
    /// Skip it, and list it in [`Compiled::skipped`]. Bundles are left out.
    Lenient,
    /// Fail.
    Strict {
        /// The tree whose `common/bundles` folder to compile in, if any.
        bundles: Option<&'a Tree>,
    },
}

/// A catalog, and what was left out of it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The catalog, for [`write_atomically`](crate::write_atomically).
    pub bytes: Vec<u8>,
    /// The entries and mapfile rows that could not be understood.
    pub skipped: Vec<Problem>,
    /// Keys of events that hold a number and are unknown to this release. They are ignored, as perf
    /// ignores them, but a later kernel may mean them as part of the encoding.
    pub unknown_keys: BTreeSet<String>,
}

/// Compiles a tree. The same tree always gives the same bytes.
///
/// # Errors
///
/// If a file is broken, the tree is over a limit or has no usable table, or, in strict mode, an
/// entry cannot be understood.
pub fn compile(
    tree: &Tree,
    mode: Mode<'_>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Compiled, Error> {
    let mut skipped = Vec::new();
    let mut report = |problem| match mode {
        Mode::Strict { .. } => Err(Error::Invalid(problem)),
        Mode::Lenient => {
            skipped.push(problem);
            Ok(())
        }
    };
    let parsed = Parsed::new(tree, progress)?;
    let bundles = match mode {
        Mode::Strict { bundles: Some(tree) } => Bundles::parse(tree)?,
        _ => Bundles::default(),
    };
    let mut catalog = CatalogSpec {
        source: &tree.name,
        groups: parsed.groups.clone(),
        bundles: bundles.compile()?,
        ..CatalogSpec::default()
    };

    let mut unknown_keys = BTreeSet::new();
    let mut standard = Standard::default();
    let mut inherited_bytes = ByteBudget::default();
    for (&(arch, name), files) in &parsed.folders {
        let mut tables = Tables::default();
        for (topic, entries) in files {
            for entry in entries {
                // An architecture's own files sort before its folders.
                let inherited = (entry.get("ArchStdEvent"))
                    .and_then(|name| standard.get(&(arch, name.to_ascii_lowercase())).copied());
                inherited_bytes.add(arch, inherited.map_or(0, Entry::size))?;
                let fields = Fields { own: entry, standard: inherited };
                let added = match &entry.fault {
                    Some(fault) => Err(fault.clone()),
                    None if name.is_empty() => add_standard(&mut standard, arch, entry),
                    None => add(&mut tables, arch, fields, topic),
                };
                added.or_else(|cause| report(entry.problem(cause)))?;
                if entry.get("EventName").is_some() && arch != COMMON {
                    unknown_keys.extend(event::unknown_numbers(entry).map(str::to_owned));
                }
            }
        }
        let model = tables.into_model(arch, name);
        match name.rsplit('/').next() {
            Some("") => {}
            Some("sys") => catalog.sys_tables.extend(model.tables),
            _ if (arch, name) == (COMMON, COMMON) => catalog.common = Some(model),
            _ => catalog.models.push(model),
        }
    }
    if catalog.models.is_empty() && catalog.sys_tables.is_empty() {
        return Err(Error::NoTables(tree.name.clone()));
    }
    let lines = parsed.mapfiles.iter().flat_map(|(_, _, text)| mapfile::lines(text));
    if lines.count() > limits::MAPFILE_ROWS {
        return Err(Error::too_large(&tree.name, Limit::MapfileRows));
    }
    for &(path, arch, text) in &parsed.mapfiles {
        catalog.rows.extend(mapfile::compile(path, arch, text, &mut catalog.models, &mut report)?);
    }
    if !is_usable(&catalog) {
        let in_mapfile = skipped.iter().find(|problem| problem.file.ends_with(MAPFILE));
        let mut cause = "no mapfile row leads to a usable event or metric".to_owned();
        cause.extend(in_mapfile.or(skipped.first()).map(|problem| format!("; {problem}")));
        return Err(Error::broken(&tree.name, cause));
    }
    let bytes = catalog.to_bytes().map_err(|cause| Error::broken(&tree.name, cause))?;
    Ok(Compiled { bytes, skipped, unknown_keys })
}

/// Whether any machine could get an event or a metric from the catalog. A source with nothing but
/// devices' tables needs no row.
fn is_usable(catalog: &CatalogSpec<'_>) -> bool {
    let has_entries = |tables: &[TableSpec<'_>]| {
        tables.iter().any(|table| !table.events.is_empty() || !table.metrics.is_empty())
    };
    if catalog.models.is_empty() {
        return has_entries(&catalog.sys_tables);
    }
    let mut reachable = catalog.rows.iter().filter_map(|row| row.model);
    reachable.any(|at| has_entries(&catalog.models[at].tables))
}

const COMMON: &str = "common";

/// A JSON file's topic and entries.
type File<'a> = (String, Vec<Entry<'a>>);

/// The files of a tree, by their role.
#[derive(Default)]
struct Parsed<'a> {
    /// By architecture and folder. The files at the top of an architecture have the folder "".
    folders: BTreeMap<(&'a str, &'a str), Vec<File<'a>>>,
    /// The path, architecture and text of each.
    mapfiles: Vec<(&'a str, &'a str, &'a str)>,
    groups: BTreeMap<String, String>,
}

impl<'a> Parsed<'a> {
    fn new(tree: &'a Tree, progress: &mut dyn FnMut(Progress)) -> Result<Self, Error> {
        let mut parsed = Self::default();
        let mut room = limits::ENTRIES;
        let total = tree.files().len();
        for (done, (path, text)) in tree.files().enumerate() {
            let Some((arch, below)) = path.split_once('/') else { continue };
            let (folder, file) = below.rsplit_once('/').unwrap_or(("", below));
            match file.strip_suffix(".json") {
                _ if path.starts_with(bundle::FOLDER) => {}
                None if below == MAPFILE => parsed.mapfiles.push((path, arch, text?)),
                None => {}
                Some("metricgroups") => {
                    for (name, description) in entry::parse_descriptions(path, text?)? {
                        parsed.groups.entry(name.to_ascii_lowercase()).or_insert(description);
                    }
                }
                Some(stem) => {
                    let topic = if stem.ends_with("metrics") { "metrics" } else { stem };
                    let file = (topic.replace('-', " "), entry::parse(path, text?, &mut room)?);
                    parsed.folders.entry((arch, folder)).or_default().push(file);
                }
            }
            progress(Progress::Compiling { files: done + 1, total });
        }
        Ok(parsed)
    }
}

/// The entries that `ArchStdEvent` may name, by architecture and lower-cased name.
type Standard<'a> = FxHashMap<(&'a str, String), &'a Entry<'a>>;

fn add_standard<'a>(
    standard: &mut Standard<'a>,
    arch: &'a str,
    entry: &'a Entry<'a>,
) -> Result<(), Cause> {
    let key = (arch, entry.name().ok_or("no EventName or MetricName")?.to_ascii_lowercase());
    if standard.contains_key(&key) {
        return Err("the architecture already has a standard entry of this name".into());
    }
    standard.insert(key, entry);
    Ok(())
}

/// Adds an entry of the architecture `arch` to the table of its PMU.
fn add<'a>(
    tables: &mut Tables<'a>,
    arch: &str,
    fields: Fields<'a>,
    topic: &'a str,
) -> Result<(), Cause> {
    if let (Some(name), None) = (fields.own.get("ArchStdEvent"), fields.standard) {
        return Err(format!("ArchStdEvent {name:?} is unknown"));
    }
    let event_name = fields.get("EventName");
    let metric_name = fields.get("MetricName");
    if event_name.or(metric_name).is_none() {
        tables.of(fields.pmu()).counters = Some(counter_count(fields)?);
    }
    // The generic, software and tool events are the same everywhere, and need no table.
    if let Some(name) = event_name.filter(|_| arch != COMMON).map(str::to_ascii_lowercase) {
        let event = event::compile(fields, &name, topic)?;
        let table = tables.of(fields.pmu());
        if table.events.contains_key(&name) {
            return Err(format!("{} already has an event of this name", table.pmu));
        }
        table.events.insert(name, event);
    }
    if let Some(name) = metric_name {
        // Linux's own tables repeat a few metrics, and the first one counts.
        let metric = metric::compile(fields)?;
        tables.of(fields.pmu()).metrics.entry(name.to_owned()).or_insert(metric);
    }
    Ok(())
}

/// An entry of `counter.json`.
fn counter_count(fields: Fields<'_>) -> Result<[u8; 2], Cause> {
    let [general, fixed] = ["CountersNumGeneric", "CountersNumFixed"].map(|key| {
        let count =
            |text| u8::try_from(number(key, text)?).map_err(|_| format!("{key} is over 255"));
        fields.get(key).map(count).transpose()
    });
    match (general?, fixed?) {
        (None, None) => Err("no EventName, MetricName or ArchStdEvent".into()),
        (general, fixed) => Ok([general.unwrap_or(0), fixed.unwrap_or(0)]),
    }
}
