//! Listing the events that need no table: generic, software and tool events, and tracepoints.
//!
//! No catalog describes them, so their descriptions are written in this crate. Generic events that
//! the driver is known to lack are left out.

use std::borrow::Cow;

use pmu_expr::Literal;

use super::events::terms_of;

use super::{Category, OfferedEvent, Search};
use crate::generic::{self, Generic, HARDWARE, Named, SOFTWARE, TOOLS};
use crate::pattern::tracepoints_matching;
use crate::resolve::registry::{Definition, KnownPmu};
use crate::{Attr, Error, Source};

/// By the lowest byte of a cache event's config.
const CACHES: [&str; 7] = [
    "the level 1 data cache",
    "the level 1 instruction cache",
    "the last-level cache",
    "the data TLB",
    "the instruction TLB",
    "the branch predictor",
    "the local NUMA node's memory",
];
/// By its second byte.
const OPERATIONS: [&str; 3] = ["Reads", "Writes", "Prefetches"];

fn describe_cache(config: u64) -> String {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let outcome = if result == 0 { "went to" } else { "missed" };
    format!("{} that {outcome} {}", OPERATIONS[operation], CACHES[cache])
}

fn describe_constant(literal: Literal) -> &'static str {
    match literal {
        Literal::CoreWide => "1 if every hardware thread of each counted core is counted, else 0",
        Literal::HasPmem => "1 if the machine has persistent memory, else 0",
        Literal::NumCores => "The number of cores that have an online CPU",
        Literal::NumCpus => "The number of CPUs, online or not",
        Literal::NumCpusOnline => "The number of online CPUs",
        Literal::NumDies => "The number of dies that have an online CPU",
        Literal::NumPackages => "The number of packages that have an online CPU",
        Literal::Slots => "The issue slots in each cycle of a core",
        Literal::SmtOn => "1 if simultaneous multithreading is on, else 0",
        Literal::SystemTscFreq => "The rate of the time-stamp counter, in Hz",
        Literal::TargetCpu => "1 if CPUs are counted, and 0 if tasks are",
        _ => "A constant of the machine or the run",
    }
}

/// Each name of an event, with a description that gives its other name.
fn spellings(
    &(names, description): &Named,
) -> impl Iterator<Item = (&'static str, Cow<'static, str>)> {
    names.iter().map(move |&name| match names.iter().find(|&&other| other != name) {
        Some(other) => (name, format!("{description}; the same as {other}").into()),
        None => (name, description.into()),
    })
}

impl<'a> Search<'_, 'a> {
    pub(super) fn add_standard(&mut self) -> Result<(), Error> {
        if self.filter.reaches(Category::Software) {
            self.add_software();
        }
        if self.filter.reaches(Category::Hardware) || self.filter.reaches(Category::Cache) {
            for core in self.registry.cores()? {
                if core.sysfs.is_some() && self.filter.allows_pmu(core.name()) {
                    self.add_generic(core)?;
                }
            }
        }
        Ok(())
    }

    fn add_software(&mut self) {
        let named = SOFTWARE.iter().chain(TOOLS.iter().map(|(_, named)| named)).flat_map(spellings);
        let constants =
            generic::constants().map(|literal| (literal.name(), describe_constant(literal).into()));
        for (name, brief) in named.chain(constants) {
            let generic = Generic::named(name);
            let (pmu, terms) = match generic {
                Some(Generic::Software(config)) => ("software", format!("config={config}")),
                _ => ("tool", name.to_owned()),
            };
            let mut event = OfferedEvent {
                name: name.into(),
                pmu,
                category: Category::Software,
                topic: pmu,
                brief: Some(brief),
                encoding: self.filter.query.encodings.then(|| format!("{pmu}/{terms}/")),
                ..OfferedEvent::default()
            };
            if self.filter.allows_pmu(pmu)
                && self.filter.takes_event(&event)
                && let Some(encoded) =
                    generic.and_then(|generic| self.resolver.without_pmu(generic))
                && !matches!(encoded.source, Source::Unavailable(_))
            {
                event.scale =
                    (!encoded.unit.is_empty()).then(|| (encoded.scale, encoded.unit.into()));
                self.listing.events.push(event);
            }
        }
    }

    fn add_generic(&mut self, core: &KnownPmu<'a>) -> Result<(), Error> {
        let registry = self.registry;
        let pmu = core.name();
        let hardware =
            HARDWARE.iter().flat_map(spellings).map(|(name, text)| (name.into(), Some(text)));
        let caches =
            generic::cache_names().map(|name| (Cow::from(name.to_ascii_lowercase()), None));
        for (name, brief) in hardware.chain(caches) {
            let Some(generic @ Generic::Core(kind, config)) = Generic::named(&name) else {
                continue;
            };
            let (category, topic, term) = match kind {
                Attr::HARDWARE => (Category::Hardware, "legacy hardware", "legacy-hardware-config"),
                _ => (Category::Cache, "legacy cache", "legacy-cache-config"),
            };
            let brief = brief.or_else(|| Some(describe_cache(config).into()));
            let mut event = OfferedEvent {
                name,
                pmu,
                category,
                topic,
                brief,
                on_core: true,
                ..OfferedEvent::default()
            };
            if !self.filter.takes_event(&event)
                || category == Category::Hardware && driver_omits(core, config)
            {
                continue;
            }
            let Some(definition) = self.listing.usable(registry.lookup(core, &event.name))? else {
                continue;
            };
            let definition = Definition { generic: Some(generic), ..definition };
            let encoded = self.listing.usable(registry.encode(core, Some(definition), &[]))?;
            let is_refused = |attr| {
                !definition.exists() && self.resolver.probe.is_some_and(|probe| probe.lacks(attr))
            };
            if encoded.as_ref().and_then(|encoded| encoded.attr()).is_none_or(is_refused) {
                continue;
            }
            event.encoding = self.filter.query.encodings.then(|| {
                let terms = terms_of(definition).unwrap_or_else(|| format!("{term}={config:#x}"));
                format!("{pmu}/{terms}/")
            });
            self.listing.events.push(event);
        }
        Ok(())
    }

    pub(super) fn add_tracepoints(&mut self) {
        if !self.filter.reaches(Category::Tracepoint) || !self.filter.allows_pmu("tracepoint") {
            return;
        }
        let tracefs = self.registry.machine.tracefs();
        let all =
            tracefs.and_then(|tracefs| Ok((tracefs, tracepoints_matching(tracefs, "*", "*")?)));
        let is_asked_for = self.filter.takes_all(Category::Tracepoint)
            || self.filter.query.patterns.iter().any(|pattern| pattern.contains(':'));
        let all = if is_asked_for { self.listing.readable(all) } else { all.ok() };
        let Some((tracefs, mut all)) = all else { return };
        all.sort_unstable();
        self.listing.events.reserve(all.len());
        for name in all {
            let mut event = OfferedEvent {
                name: name.into(),
                pmu: "tracepoint",
                category: Category::Tracepoint,
                ..OfferedEvent::default()
            };
            if !self.filter.takes_event(&event) {
                continue;
            }
            // Only the tracer's own records lack an id, so the others' files can stay unread.
            if self.filter.query.encodings || event.name.starts_with("ftrace:") {
                let Some(id) = self.listing.readable(tracefs.id(&event.name)).flatten() else {
                    continue;
                };
                event.encoding =
                    self.filter.query.encodings.then(|| format!("tracepoint/config={id:#x}/"));
            }
            if self.filter.query.long_descriptions {
                event.long = tracefs.format(&event.name).ok().map(Into::into);
            }
            self.listing.events.push(event);
        }
    }
}

/// A driver that has `cpu-cycles` in sysfs has every generic hardware event there that it can count.
fn driver_omits(core: &KnownPmu<'_>, config: u64) -> bool {
    let has = |name: &&str| core.sysfs.is_some_and(|sysfs| !matches!(sysfs.event(name), Ok(None)));
    has(&"cpu-cycles") && !HARDWARE[config as usize].0.iter().any(has)
}
