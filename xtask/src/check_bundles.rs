//! `cargo xtask check-bundles`, which checks the built-in bundles against a kernel's tables.
//!
//! The bundles cover more CPUs than can be tested on. So for each model, every event must exist in
//! its tables, and every formula must equal the vendor's metric if there is one.

mod equivalents;
mod formulas;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pmu_events::{BundleMetric, Catalog, Catalogs, DEFAULT_CORE, Model, PmuTable};
use pmu_jevents::{Mode, Tree, compile};

use formulas::Formulas;

const HYBRID_CORES: [&str; 3] = ["cpu_core", "cpu_atom", "cpu_lowpower"];

/// Check the built-in bundles against the vendors' events and metrics in a kernel's tables.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A kernel tree, its pmu-events/arch folder, or a tar archive of either.
    source: PathBuf,
}

#[derive(Default)]
struct Findings {
    equal: usize,
    /// Where each column has no equivalent.
    unmatched: BTreeMap<String, Vec<String>>,
    faults: Vec<String>,
}

impl Findings {
    fn record(&mut self, column: String, place: &str, compared: Result<bool>) {
        match compared {
            Ok(true) => self.equal += 1,
            Ok(false) => self.unmatched.entry(column).or_default().push(place.to_owned()),
            Err(fault) => self.faults.push(format!("{column} on {place}: {fault:#}")),
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let tree = Tree::open(&args.source, &mut |_| {})?;
    let compiled = compile(&tree, Mode::Lenient, &mut |_| {})?;
    let catalogs = Catalogs::with_bytes(&args.source, &compiled.bytes)?;
    let vendors = catalogs.imported().context("nothing was imported")?;

    let mut findings = Findings::default();
    for bundle in Catalog::builtin().bundles() {
        let bundle = bundle?;
        let entries = bundle.metrics().collect::<Result<Vec<_>, _>>()?;
        check_generic(bundle.name(), &entries, vendors, &mut findings)?;
        for name in entries.iter().flat_map(BundleMetric::models).collect::<BTreeSet<_>>() {
            let model = vendors.model_named(name)?.with_context(|| format!("no model {name}"))?;
            check_model(bundle.name(), &entries, model, &mut findings)?;
        }
    }

    for (column, places) in &findings.unmatched {
        println!("no equivalent for {column}: {}", places.join(" "));
    }
    for fault in &findings.faults {
        eprintln!("{fault}");
    }
    let unmatched: usize = findings.unmatched.values().map(Vec::len).sum();
    println!("{} formulas equal the vendor's; {unmatched} have no equivalent", findings.equal);
    ensure!(findings.faults.is_empty(), "{} formulas are wrong", findings.faults.len());
    Ok(())
}

/// Entries for any CPU may use no table's events, and must equal perf's metric of their name.
fn check_generic(
    bundle: &str,
    entries: &[BundleMetric<'_>],
    vendors: Catalog<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let common = vendors.common()?.context("the source has no common metrics")?;
    let tables = common.tables().collect::<Result<Vec<_>, _>>()?;
    let theirs = Formulas::of_tables(common.name(), &tables)?;
    let generic = || entries.iter().filter(|entry| entry.applies_to(None));
    let ours = Formulas::of(common.name(), generic().map(|entry| **entry));
    for entry in generic().filter(|entry| is_column(entry)) {
        let name = entry.name();
        let compared = ours.check_events(name, &[]).and_then(|()| {
            let Some(perfs) = theirs.metric(name) else { return Ok(false) };
            ensure!(
                (entry.scale(), entry.unit(), entry.threshold())
                    == (perfs.scale(), perfs.unit(), perfs.threshold()),
                "the scale, unit or threshold is not perf's"
            );
            ours.check_equal(name, &theirs, name).map(|()| true)
        });
        findings.record(format!("{bundle}/{name}"), "any", compared);
    }
    Ok(())
}

fn check_model(
    bundle: &str,
    entries: &[BundleMetric<'_>],
    model: Model<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let all = model.tables().collect::<Result<Vec<_>, _>>()?;
    let mut cores = HYBRID_CORES.to_vec();
    cores.retain(|&core| all.iter().any(|table| table.pmu() == core));
    if cores.is_empty() {
        cores.push(DEFAULT_CORE);
    }
    let path = format!("{}/{}", model.arch(), model.name());
    for &core in &cores {
        // Uncore entries are checked once, with the first core PMU.
        let serves = |pmu: &str| {
            pmu == core || pmu == DEFAULT_CORE || core == cores[0] && !HYBRID_CORES.contains(&pmu)
        };
        let tables: Vec<PmuTable<'_>> = all.iter().copied().filter(|t| serves(t.pmu())).collect();
        let theirs = Formulas::of_tables(model.name(), &tables)?;
        let matching = entries.iter().filter(|e| e.applies_to(Some(model)) && serves(e.pmu()));
        let ours = Formulas::of(model.name(), matching.clone().map(|entry| **entry));
        let place = match core {
            DEFAULT_CORE => model.name().to_owned(),
            core => format!("{}:{core}", model.name()),
        };
        let mut seen = BTreeSet::new();
        for entry in
            matching.filter(|e| seen.insert(e.name()) && is_column(e) && !e.applies_to(None))
        {
            let name = entry.name();
            let compared = ours.check_events(name, &tables).and_then(|()| {
                let mut compared = false;
                for formula in equivalents::of(name, &path, &theirs) {
                    ours.check_equal(name, &theirs, formula)?;
                    compared = true;
                }
                Ok(compared)
            });
            findings.record(format!("{bundle}/{name}"), &place, compared);
        }
    }
    Ok(())
}

fn is_column(entry: &BundleMetric<'_>) -> bool {
    entry.groups().next().is_some()
}
