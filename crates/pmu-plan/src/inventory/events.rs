//! The events that vendors' tables and drivers name.

use pmu_events::{DEFAULT_CORE, PmuTable};
use pmu_format::Value;
use pmu_sysfs::{Pmu, SysfsEvent, family};
use rustc_hash::FxHashSet;

use super::query::Filter;
use super::{Category, EventClass, Inventory, Listing, OfferedEvent};
use crate::error::Fault;
use crate::resolve::generic::Generic;
use crate::resolve::registry::{Definition, Unit};
use crate::{Error, EventErrorKind};

/// The name under which a PMU is listed. The number in a core's name is no instance's.
pub(super) fn folded_name<'a>(unit: &Unit<'a>) -> &'a str {
    if unit.is_core { unit.name() } else { family(unit.name()) }
}

/// A definition's terms, as they stand between the slashes.
pub(super) fn terms_of(definition: Definition<'_>) -> Option<String> {
    let of_table = definition.table.map(|event| event.encoding().to_string());
    of_table.or_else(|| Some(definition.sysfs?.encoding.clone()))
}

fn scale_of(scale: f64, unit: &str) -> Option<(f64, std::borrow::Cow<'_, str>)> {
    (scale != 1.0 || !unit.is_empty()).then_some((scale, unit.into()))
}

/// The entry that describes `event`. Built-in events have no text, so the entry of the same name in
/// an outdated one of `tables` stands in.
fn described<'a>(
    event: pmu_events::Event<'a>,
    tables: &[PmuTable<'a>],
) -> Result<pmu_events::Event<'a>, Error> {
    if event.brief()?.is_none() {
        for table in tables.iter().filter(|table| table.is_outdated()) {
            if let Some(older) = table.event(event.name())? {
                return Ok(older);
            }
        }
    }
    Ok(event)
}

fn from_table<'a>(
    event: pmu_events::Event<'a>,
    tables: &[PmuTable<'a>],
    pmu: &'a str,
    filter: &Filter<'_>,
) -> Result<OfferedEvent<'a>, Error> {
    let described = described(event, tables)?;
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
    let terms = event.terms();
    let open = terms.iter().filter(|term| !matches!(term.value, None | Some(Value::Number(_))));
    let parameters: String = open.flat_map(|term| [",", term.name, "=?"]).collect();
    let qualified = format!("{pmu}/{}{parameters}/", event.name);
    let (name, alias) = match on_core && parameters.is_empty() {
        true => (event.name.as_str().into(), Some(qualified)),
        false => (qualified.into(), None),
    };
    OfferedEvent { name, alias, pmu, class: EventClass::Driver, ..OfferedEvent::default() }
}

impl Listing<'_> {
    /// The value of a lookup, or `None` if the event cannot be used. Only a damaged catalog is fatal.
    pub(super) fn usable<T>(&mut self, result: Result<T, Fault>) -> Result<Option<T>, Error> {
        match result.map_err(|fault| fault.0.0) {
            Ok(value) => Ok(Some(value)),
            Err(EventErrorKind::Catalog(error)) => Err(error.into()),
            Err(EventErrorKind::Machine(error)) => Ok(self.readable(Err(error))),
            Err(_) => Ok(None),
        }
    }
}

impl<'a> Inventory<'_, 'a> {
    pub(super) fn add_pmu_events(
        &self,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        if !filter.reaches(Category::Pmu) {
            return Ok(());
        }
        let sources = &self.planner.sources;
        let (mut seen_tables, mut seen) = (FxHashSet::default(), FxHashSet::default());
        for unit in sources.units()?.iter().filter(|unit| filter.allows_pmu(unit.name())) {
            let Some(pmu) = unit.sysfs else { continue };
            let folded = folded_name(unit);
            for (position, table) in sources.tables(unit)?.iter().enumerate() {
                // The instances of a PMU share tables, whose entries differ only by `Compat`.
                if seen_tables.contains(&(folded, table.pmu(), position)) {
                    continue;
                }
                let mut is_same_for_all = true;
                for name in table.event_names() {
                    let name = name?;
                    if !seen.insert((folded, name)) {
                        continue;
                    }
                    let found = listing.usable(sources.lookup(unit, name))?;
                    if let Some(definition) = found.filter(|found| found.table.is_some()) {
                        self.add_named(unit, folded, (name, definition), filter, listing)?;
                    } else {
                        seen.remove(&(folded, name));
                        is_same_for_all = false;
                    }
                }
                seen_tables.extend(is_same_for_all.then_some((folded, table.pmu(), position)));
            }
            self.add_driver_events(unit, pmu, &mut seen, filter, listing)?;
        }
        Ok(())
    }

    fn add_driver_events(
        &self,
        unit: &Unit<'a>,
        pmu: &'a Pmu,
        seen: &mut FxHashSet<(&'a str, &'a str)>,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        let shown_as = if filter.query.each_instance { unit.name() } else { folded_name(unit) };
        for name in listing.readable(pmu.event_names()).into_iter().flatten() {
            if seen.insert((shown_as, name))
                && let Some(definition) = listing.usable(self.planner.sources.lookup(unit, name))?
                && definition.table.is_none()
            {
                self.add_named(unit, shown_as, (name, definition), filter, listing)?;
            }
        }
        Ok(())
    }

    /// Adds what `name` means on `unit`, if that can be encoded.
    fn add_named(
        &self,
        unit: &Unit<'a>,
        pmu: &'a str,
        (name, definition): (&str, Definition<'a>),
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        let sources = &self.planner.sources;
        let generic = if name.contains('.') { None } else { Generic::named(name) };
        let mut event = match (definition.table, definition.sysfs) {
            _ if unit.is_core && matches!(generic, Some(Generic::Core(..))) => return Ok(()),
            (Some(event), _) => from_table(event, sources.tables(unit)?, pmu, filter)?,
            (None, Some(event)) => from_driver(event, pmu, unit.is_core && generic.is_none()),
            (None, None) => return Ok(()),
        };
        if event.class == EventClass::Vendor {
            listing.lacks_descriptions |= self.lacks_description(&event);
            if generic.is_some() {
                // Alone, the name would mean the generic event.
                event.name = format!("{pmu}/{name}/").into();
            }
        }
        if !filter.takes_event(&event) {
            return Ok(());
        }
        let encoded = sources.encode(unit, Some((definition, None)), &[]);
        let needs_value = |fault: &Fault| matches!(fault.0.0, EventErrorKind::MissingParameter(_));
        if !encoded.as_ref().is_err_and(needs_value) && listing.usable(encoded)?.is_none() {
            return Ok(());
        }
        let of_driver = definition.sysfs.and_then(|event| scale_of(event.scale, &event.unit));
        (event.scale, event.on_core) = (of_driver.or(event.scale), unit.is_core);
        if filter.query.encodings {
            event.encoding = terms_of(definition).map(|terms| format!("{pmu}/{terms}/"));
        }
        listing.events.push(event);
        Ok(())
    }

    /// A packager may have built the descriptions in, and an import leaves a few events without.
    fn lacks_description(&self, event: &OfferedEvent<'_>) -> bool {
        event.brief.is_none() && self.planner.sources.catalogs.imported().is_none()
    }

    pub(super) fn add_model_events(
        &self,
        filter: &Filter<'_>,
        listing: &mut Listing<'a>,
    ) -> Result<(), Error> {
        let mut seen = FxHashSet::default();
        let is_wanted = |pmu| filter.reaches(Category::Pmu) && filter.allows_pmu(pmu);
        let tables = self.model_tables()?;
        for table in tables.iter().filter(|table| is_wanted(table.pmu())) {
            let mut of_pmu = tables.clone();
            of_pmu.retain(|other| other.pmu() == table.pmu());
            let pmu = if table.pmu() == DEFAULT_CORE { "cpu" } else { table.pmu() };
            for entry in table.events() {
                let entry = entry?;
                if table.yields_event(entry.name())? {
                    continue;
                }
                let mut event = from_table(entry, &of_pmu, pmu, filter)?;
                listing.lacks_descriptions |= self.lacks_description(&event);
                if seen.insert((pmu, entry.name())) && filter.takes_event(&event) {
                    event.on_core = pmu.starts_with("cpu");
                    event.encoding =
                        filter.query.encodings.then(|| format!("{pmu}/{}/", entry.encoding()));
                    listing.events.push(event);
                }
            }
        }
        Ok(())
    }
}
