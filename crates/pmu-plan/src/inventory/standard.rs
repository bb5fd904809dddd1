//! Listing the events that need no table: generic, software and tool events, and tracepoints.
//!
//! No catalog describes them, so their descriptions are written in this crate. Generic events that
//! the driver is known to lack are left out.

use std::borrow::Cow;

use pmu_expr::Literal;

use super::events::terms_of;
use super::query::Filter;
use super::{Category, EventClass, Inventory, Listing, OfferedEvent};
use crate::resolve::generic::{self, Generic, HARDWARE, Named, SOFTWARE, TOOLS};
use crate::resolve::registry::KnownPmu;
use crate::{Attr, Error, Request, Source};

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

impl<'a> Inventory<'_, 'a> {
    pub(super) fn add_standard(
        &self,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        if filter.reaches(Category::Software) {
            self.add_software(filter, listing);
        }
        if filter.reaches(Category::Hardware) || filter.reaches(Category::Cache) {
            for core in self.planner.registry.cores()? {
                if core.sysfs.is_some() && filter.allows_pmu(core.name()) {
                    self.add_generic(core, filter, listing)?;
                }
            }
        }
        Ok(())
    }

    fn add_software(&self, filter: &Filter<'_>, listing: &mut Listing<'a>) {
        let request = Request::default();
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
                class: EventClass::Software,
                topic: pmu,
                brief: Some(brief),
                encoding: filter.query.encodings.then(|| format!("{pmu}/{terms}/")),
                ..OfferedEvent::default()
            };
            if filter.allows_pmu(pmu)
                && filter.takes_event(&event)
                && let Some(encoded) =
                    generic.and_then(|generic| self.planner.resolver(&request).without_pmu(generic))
                && !matches!(encoded.source, Source::Unavailable(_))
            {
                event.scale =
                    (!encoded.unit.is_empty()).then(|| (encoded.scale, encoded.unit.into()));
                listing.events.push(event);
            }
        }
    }

    fn add_generic(
        &self,
        core: &KnownPmu<'a>,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        let registry = &self.planner.registry;
        let pmu = core.name();
        let hardware =
            HARDWARE.iter().flat_map(spellings).map(|(name, text)| (name.into(), Some(text)));
        let caches =
            generic::cache_names().map(|name| (Cow::from(name.to_ascii_lowercase()), None));
        for (name, brief) in hardware.chain(caches) {
            let Some(generic @ Generic::Core(kind, config)) = Generic::named(&name) else {
                continue;
            };
            let (class, topic, term) = match kind {
                Attr::HARDWARE => {
                    (EventClass::Hardware, "legacy hardware", "legacy-hardware-config")
                }
                _ => (EventClass::Cache, "legacy cache", "legacy-cache-config"),
            };
            let brief = brief.or_else(|| Some(describe_cache(config).into()));
            let mut event = OfferedEvent {
                name,
                pmu,
                class,
                topic,
                brief,
                on_core: true,
                ..OfferedEvent::default()
            };
            if !filter.takes_event(&event)
                || class == EventClass::Hardware && driver_omits(core, config)
            {
                continue;
            }
            let Some(definition) = listing.usable(registry.lookup(core, &event.name))? else {
                continue;
            };
            let encoded =
                listing.usable(registry.encode(core, Some((definition, Some(generic))), &[]))?;
            let is_refused = |attr| {
                !definition.exists() && self.planner.probe.is_some_and(|probe| probe.lacks(attr))
            };
            if encoded.as_ref().and_then(|encoded| encoded.attr()).is_none_or(is_refused) {
                continue;
            }
            event.encoding = filter.query.encodings.then(|| {
                let terms = terms_of(definition).unwrap_or_else(|| format!("{term}={config:#x}"));
                format!("{pmu}/{terms}/")
            });
            listing.events.push(event);
        }
        Ok(())
    }

    pub(super) fn add_tracepoints(&self, filter: &Filter<'_>, listing: &mut Listing<'a>) {
        if !filter.reaches(Category::Tracepoint) || !filter.allows_pmu("tracepoint") {
            return;
        }
        let all =
            (self.planner.machine().tracefs()).and_then(|tracefs| Ok((tracefs, tracefs.all()?)));
        let is_asked_for = filter.takes_all(Category::Tracepoint)
            || filter.query.patterns.iter().any(|pattern| pattern.contains(':'));
        let all = if is_asked_for { listing.readable(all) } else { all.ok() };
        let Some((tracefs, all)) = all else { return };
        listing.events.reserve(all.len());
        for tracepoint in all {
            let mut event = OfferedEvent {
                name: [&tracepoint.system, ":", &tracepoint.event].concat().into(),
                pmu: "tracepoint",
                class: EventClass::Tracepoint,
                ..OfferedEvent::default()
            };
            if !filter.takes_event(&event) {
                continue;
            }
            // Only the tracer's own records lack an id, so the others' files can stay unread.
            if filter.query.encodings || tracepoint.system == "ftrace" {
                let Some(id) = listing.readable(tracefs.id(&tracepoint)).flatten() else {
                    continue;
                };
                event.encoding =
                    filter.query.encodings.then(|| format!("tracepoint/config={id:#x}/"));
            }
            if filter.query.long_descriptions {
                event.long = tracefs.format(&tracepoint).ok().map(Into::into);
            }
            listing.events.push(event);
        }
    }
}

/// A driver that has `cpu-cycles` in sysfs has every generic hardware event there that it can count.
fn driver_omits(core: &KnownPmu<'_>, config: u64) -> bool {
    let has = |name: &&str| core.sysfs.is_some_and(|sysfs| !matches!(sysfs.event(name), Ok(None)));
    has(&"cpu-cycles") && !HARDWARE[config as usize].0.iter().any(has)
}
