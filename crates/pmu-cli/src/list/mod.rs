//! `pmu-cli list`.

mod pager;
mod probes;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use pmu_counters::{Environment, Trial};
use pmu_plan::{Category, Listing, Query, UserBundles};
use pmu_report::{Descriptions, ListView, MetricLayout};

use crate::subcommand::Subcommand;

/// List the events, metrics and bundles that this machine offers
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// hw, sw, cache, tracepoint, pmu, metric, metricgroup or bundle; uprobe:PATH, usdt:PATH or kprobe:PATTERN; or else a word or a shell
    /// pattern to look for [default: all events and metrics]
    #[arg(value_name = "WHAT")]
    words: Vec<String>,
    /// Print a JSON array, in perf's layout
    #[arg(short, long)]
    json: bool,
    /// Print only the names, on one line
    #[arg(long, conflicts_with = "json")]
    raw_dump: bool,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print short descriptions, which is the default
    #[arg(short, long, overrides_with = "no_desc")]
    desc: bool,
    /// Print no descriptions
    #[arg(long)]
    no_desc: bool,
    /// Print long descriptions, the fields of tracepoints, and each instance of a PMU
    #[arg(short = 'v', long)]
    long_desc: bool,
    /// Print the encodings of events and the formulas of metrics
    #[arg(long)]
    details: bool,
    /// Include the events that the vendor discourages
    #[arg(long)]
    deprecated: bool,
    /// Keep to this PMU, such as cpu_atom or uncore_imc
    #[arg(long, alias = "cputype", value_name = "PMU")]
    unit: Option<String>,
    /// List another CPU's table, by model (icelakex, neoverse-n1) or id (GenuineIntel-6-8F)
    #[arg(long, value_name = "MODEL")]
    cpu: Option<String>,
    /// A file of your own bundles [default: ~/.config/pmu-cli/bundles.toml]
    #[arg(long, value_name = "FILE")]
    bundle_file: Option<PathBuf>,
    /// Do not use a pager on a terminal
    #[arg(long)]
    no_pager: bool,
    #[arg(long, hide = true)]
    debug: bool,
}

/// perf's categories for what only sampling uses, or only libpfm4 has.
const UNSUPPORTED: [&str; 2] = ["sdt", "pfm"];

fn category(word: &str) -> Option<Category> {
    Some(match word {
        "hw" | "hardware" => Category::Hardware,
        "sw" | "software" => Category::Software,
        "cache" | "hwcache" => Category::Cache,
        "tracepoint" | "tracepoints" => Category::Tracepoint,
        "pmu" => Category::Pmu,
        "metric" | "metrics" | "metricgroup" | "metricgroups" => Category::Metric,
        "bundle" | "bundles" => Category::Bundle,
        _ => return None,
    })
}

impl Flags {
    fn query(&self) -> Query {
        let mut query = match self.words.is_empty() {
            true => {
                Query::of(Category::EVENTS.into_iter().chain([Category::Syntax, Category::Metric]))
            }
            false => Query::of(self.words.iter().filter_map(|word| category(word))),
        };
        let is_pattern =
            |word: &&String| category(word).is_none() && !UNSUPPORTED.contains(&word.as_str());
        query.patterns = self.words.iter().filter(is_pattern).cloned().collect();
        query.search_descriptions = !self.raw_dump;
        query.pmu = self.unit.clone();
        query.deprecated = self.deprecated;
        query.each_instance = self.long_desc;
        query.encodings = self.json || self.details;
        query.long_descriptions = self.json || self.long_desc;
        query
    }

    fn view(&self, query: &Query) -> ListView {
        let has = |wanted: &str| self.words.iter().any(|word| word.trim_end_matches('s') == wanted);
        let mut view = ListView::default();
        view.formulas = self.details;
        view.descriptions = match (self.long_desc, self.no_desc) {
            (true, _) => Descriptions::Long,
            (_, true) => Descriptions::None,
            _ => Descriptions::Brief,
        };
        view.metrics = match (has("metric"), has("metricgroup")) {
            (true, false) => MetricLayout::Flat,
            (false, true) if query.patterns.is_empty() => MetricLayout::Groups,
            _ => MetricLayout::Grouped,
        };
        if self.output.is_none() {
            view.color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
            view.width = pager::columns().unwrap_or(view.width);
        }
        view
    }

    fn write(&self, view: &ListView, listing: &Listing<'_>, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(32 << 10, out);
        match (self.json, self.raw_dump) {
            (true, _) => view.json(listing, &mut out),
            (_, true) => out.write_all(view.names(listing).as_bytes()),
            _ => view.text(listing, &mut out),
        }?;
        out.flush()
    }

    fn notes(&self, listing: &Listing<'_>) -> Vec<String> {
        let unreadable = listing.unreadable.iter();
        let mut notes: Vec<_> =
            unreadable.map(|error| format!("some events are left out: {error}")).collect();
        for word in self.words.iter().filter(|word| UNSUPPORTED.contains(&word.as_str())) {
            let instead = if word == "sdt" {
                " of its own; list a program's with: pmu-cli list usdt:PATH"
            } else {
                ""
            };
            notes.push(format!("pmu-cli has no {word} events{instead}"));
        }
        if listing.is_empty() && notes.is_empty() {
            notes.push("nothing that is offered here matches".to_owned());
        }
        if listing.lacks_descriptions && !self.no_desc {
            let command = crate::catalog::likely_import_command();
            notes.push(format!("to add the vendor's descriptions and metrics, run: {command}"));
        }
        notes
    }
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        if self.words.iter().any(|word| probes::kind_of(word).is_some()) {
            let text = probes::listing(&self.words, self.json, self.raw_dump)?;
            match &self.output {
                Some(path) => pmu_file::open_stream(path, false)
                    .and_then(|mut file| file.write_all(text.as_bytes()))
                    .with_context(|| format!("cannot write {}", path.display()))?,
                None => io::stdout().write_all(text.as_bytes())?,
            }
            return Ok(0);
        }
        let (environment, query) = (Environment::new()?, self.query());
        let bundles = match query.categories.contains(&Category::Bundle) {
            true => Environment::user_bundles(self.bundle_file.as_deref())?,
            false => UserBundles::default(),
        };
        let mut planner = environment.planner().with_bundles(&bundles);
        // What this kernel refuses says nothing of another machine's snapshot.
        let is_host = environment.machine.sysfs_path() == Path::new("/sys");
        if is_host {
            planner = planner.with_probe(&Trial);
        }
        let inventory = match &self.cpu {
            Some(cpu) => planner.inventory_of(cpu)?,
            None => planner.inventory(),
        };
        let (listing, view) = (inventory.list(&query)?, self.view(&query));
        let is_text = !self.json && !self.raw_dump;
        // `perf --no-pager list` has the flag before the subcommand.
        let may_page = !self.no_pager && std::env::args_os().all(|word| word != "--no-pager");
        if let Some(path) = &self.output {
            (pmu_file::open_stream(path, false).and_then(|file| self.write(&view, &listing, file)))
                .with_context(|| format!("cannot write {}", path.display()))?;
        } else if !(is_text
            && !listing.is_empty()
            && may_page
            && io::stdout().is_terminal()
            && pager::show(|input| view.text(&listing, input))?)
        {
            self.write(&view, &listing, io::stdout().lock())?;
        }
        if is_text || io::stderr().is_terminal() {
            let mut notes = self.notes(&listing);
            if is_host
                && self.cpu.is_none()
                && let Some(why) = Trial.obstacle(&environment.machine)
            {
                let cure = why.cure().map(|cure| format!("\n  cure: {cure}")).unwrap_or_default();
                notes.push(format!("none of these can be counted here: {why}{cure}"));
            }
            for note in &notes {
                writeln!(io::stderr(), "note: {}", pmu_report::format::printable_lines(note))?;
            }
        }
        // The process is about to end, so freeing these would be wasted time.
        std::mem::forget(listing);
        std::mem::forget(planner);
        std::mem::forget(environment);
        Ok(0)
    }
}
