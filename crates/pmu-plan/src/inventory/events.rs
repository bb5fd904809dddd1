//! Listing the events that vendors' tables and drivers name.
//!
//! The instances of a PMU have the same events, so they are listed once, under the family's name.
//! An event that cannot be encoded on this kernel is left out.

use pmu_events::{DEFAULT_CORE, PmuTable};
use pmu_format::{Value, parse_terms};
use pmu_sysfs::{SysfsEvent, family};
use rustc_hash::FxHashSet;

use super::query::Filter;
use super::{Category, Listing, OfferedEvent, Search};
use crate::error::SpecError;
use crate::generic::Generic;
use crate::resolve::registry::{Definition, KnownPmu};
use crate::{Error, EventErrorKind};

/// The name under which a PMU is listed. The number in a core's name is no instance's.
pub(super) fn listed_name<'a>(pmu: &KnownPmu<'a>) -> &'a str {
    if pmu.is_core { pmu.name() } else { family(pmu.name()) }
}

/// A definition's terms, as they stand between the slashes.
pub(super) fn terms_of(definition: Definition<'_>) -> Option<String> {
    let of_table = definition.table.map(|event| event.encoding().to_string());
    of_table.or_else(|| Some(definition.sysfs?.encoding.clone()))
}

fn scale_of(scale: f64, unit: &str) -> Option<(f64, std::borrow::Cow<'_, str>)> {
    (scale != 1.0 || !unit.is_empty()).then_some((scale, unit.into()))
}

fn from_table<'a>(
    event: pmu_events::Event<'a>,
    tables: &[PmuTable<'a>],
    pmu: &'a str,
    filter: &Filter<'_>,
) -> Result<OfferedEvent<'a>, Error> {
    // Built-in events have no text, so the entry of the same name in an outdated table stands in.
    let mut older = tables.iter().filter(|table| table.is_outdated());
    let described = match event.brief()? {
        Some(_) => event,
        None => {
            older.find_map(|table| table.event(event.name()).transpose()).unwrap_or(Ok(event))?
        }
    };
    Ok(OfferedEvent {
        name: event.name().into(),
        pmu,
        topic: event.topic(),
        brief: described.brief()?.map(Into::into),
        long: if filter.needs_long() { described.long()?.map(Into::into) } else { None },
        scale: scale_of(event.scale(), event.unit()),
        deprecated: event.deprecated(),
        ..OfferedEvent::default()
    })
}

fn from_driver<'a>(event: &'a SysfsEvent, pmu: &'a str, on_core: bool) -> OfferedEvent<'a> {
    let terms = parse_terms(&event.encoding).unwrap_or_default();
    let open = terms.iter().filter(|term| !matches!(term.value, None | Some(Value::Number(_))));
    let parameters: String = open.flat_map(|term| [",", term.name, "=?"]).collect();
    let qualified = format!("{pmu}/{}{parameters}/", event.name);
    let (name, alias) = match on_core && parameters.is_empty() {
        true => (event.name.as_str().into(), Some(qualified)),
        false => (qualified.into(), None),
    };
    OfferedEvent { name, alias, pmu, ..OfferedEvent::default() }
}

impl Listing<'_> {
    /// The value of a lookup, or `None` if the event cannot be used. Only a damaged catalog is fatal.
    pub(super) fn usable<T>(&mut self, result: Result<T, SpecError>) -> Result<Option<T>, Error> {
        match result.map_err(|error| *error.kind) {
            Ok(value) => Ok(Some(value)),
            Err(EventErrorKind::Catalog(error)) => Err(error.into()),
            Err(EventErrorKind::Machine(error)) => Ok(self.readable(Err(error))),
            Err(_) => Ok(None),
        }
    }
}

impl<'a> Search<'_, 'a> {
    pub(super) fn add_pmu_events(&mut self) -> Result<(), Error> {
        if !self.filter.reaches(Category::Pmu) {
            return Ok(());
        }
        let registry = self.registry;
        let mut seen_tables = FxHashSet::default();
        let mut seen = FxHashSet::default();
        for pmu in registry.pmus()?.iter().filter(|pmu| self.filter.allows_pmu(pmu.name())) {
            let Some(sysfs) = pmu.sysfs else { continue };
            let listed = listed_name(pmu);
            for (position, table) in registry.tables(pmu)?.iter().enumerate() {
                // The instances of a PMU share tables, whose entries differ only by `Compat`.
                if seen_tables.contains(&(listed, table.pmu(), position)) {
                    continue;
                }
                let mut is_same_for_all = true;
                for name in table.event_names() {
                    let name = name?;
                    if !seen.insert((listed, name)) {
                        continue;
                    }
                    let found = self.listing.usable(registry.lookup(pmu, name))?;
                    if let Some(definition) = found.filter(|found| found.table.is_some()) {
                        self.add_named(pmu, listed, (name, definition))?;
                    } else {
                        seen.remove(&(listed, name));
                        is_same_for_all = false;
                    }
                }
                seen_tables.extend(is_same_for_all.then_some((listed, table.pmu(), position)));
            }
            let shown_as = if self.filter.query.each_instance { pmu.name() } else { listed };
            for name in self.listing.readable(sysfs.event_names()).into_iter().flatten() {
                if seen.insert((shown_as, name))
                    && let Some(definition) = self.listing.usable(registry.lookup(pmu, name))?
                    && definition.table.is_none()
                {
                    self.add_named(pmu, shown_as, (name, definition))?;
                }
            }
        }
        Ok(())
    }

    /// Adds what `name` means on `pmu`, if that can be encoded.
    fn add_named(
        &mut self,
        pmu: &KnownPmu<'a>,
        shown_as: &'a str,
        (name, definition): (&str, Definition<'a>),
    ) -> Result<(), Error> {
        let registry = self.registry;
        let generic = if name.contains('.') { None } else { Generic::named(name) };
        let mut event = match (definition.table, definition.sysfs) {
            _ if pmu.is_core && matches!(generic, Some(Generic::Core(..))) => return Ok(()),
            (Some(event), _) => from_table(event, registry.tables(pmu)?, shown_as, self.filter)?,
            (None, Some(event)) => from_driver(event, shown_as, pmu.is_core && generic.is_none()),
            (None, None) => return Ok(()),
        };
        if definition.table.is_some() {
            self.listing.lacks_descriptions |= self.lacks_description(&event);
            if generic.is_some() {
                // Alone, the name would mean the generic event.
                event.name = format!("{shown_as}/{name}/").into();
            }
        }
        if !self.filter.takes_event(&event) {
            return Ok(());
        }
        let encoded = registry.encode(pmu, Some(definition), &[]);
        let needs_value =
            |error: &SpecError| matches!(*error.kind, EventErrorKind::MissingParameter(_));
        if !encoded.as_ref().is_err_and(needs_value) && self.listing.usable(encoded)?.is_none() {
            return Ok(());
        }
        let of_driver = definition.sysfs.and_then(|event| scale_of(event.scale, &event.unit));
        event.scale = of_driver.or(event.scale);
        event.on_core = pmu.is_core;
        if self.filter.query.encodings {
            event.encoding = terms_of(definition).map(|terms| format!("{shown_as}/{terms}/"));
        }
        self.listing.events.push(event);
        Ok(())
    }

    /// A packager may have built the descriptions in, and an import leaves a few events without.
    fn lacks_description(&self, event: &OfferedEvent<'_>) -> bool {
        event.brief.is_none() && self.registry.catalogs.imported().is_none()
    }

    pub(super) fn add_model_events(&mut self) -> Result<(), Error> {
        let mut seen = FxHashSet::default();
        let is_wanted = |pmu| self.filter.reaches(Category::Pmu) && self.filter.allows_pmu(pmu);
        let tables = self.model_tables()?;
        for table in tables.iter().filter(|table| is_wanted(table.pmu())) {
            let mut of_pmu = tables.clone();
            of_pmu.retain(|other| other.pmu() == table.pmu());
            let pmu = if table.pmu() == DEFAULT_CORE { "cpu" } else { table.pmu() };
            for entry in table.events() {
                let entry = entry?;
                if table.is_event_superseded(entry.name())? {
                    continue;
                }
                let mut event = from_table(entry, &of_pmu, pmu, self.filter)?;
                self.listing.lacks_descriptions |= self.lacks_description(&event);
                if seen.insert((pmu, entry.name())) && self.filter.takes_event(&event) {
                    event.on_core = pmu.starts_with("cpu");
                    event.encoding =
                        self.filter.query.encodings.then(|| format!("{pmu}/{}/", entry.encoding()));
                    self.listing.events.push(event);
                }
            }
        }
        Ok(())
    }
}
