//! From terms to config bits, on one PMU.
//!
//! A named event's own terms are applied first, and the user's then replace the fields that they
//! name. The PMU's format files say where each term's bits go.

use pmu_format::{Config, ConfigWord, Format, Term, Value, parse_terms, raw_config};
use pmu_sysfs::{CpuSet, Pmu};

use super::registry::{Definition, KnownPmu, Registry};
use crate::EventErrorKind::{self, *};
use crate::attr::ANY_THREAD;
use crate::error::SpecError;
use crate::generic::Generic;
use crate::{Attr, Event, PmuInfo, Source, Unavailable};

const SAMPLING_TERMS: [&str; 15] = [
    "freq",
    "time",
    "branch_type",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "ratio-to-prev",
];

fn bad_value(term: &Term<'_>, expected: &'static str) -> SpecError {
    BadValue { term: term.name.to_owned(), expected }.at(term.span)
}

fn number(term: &Term<'_>) -> Result<u64, SpecError> {
    match term.value {
        Some(Value::Number(value)) => Ok(value),
        _ => Err(bad_value(term, "a number")),
    }
}

/// Sets a field's bits in an otherwise empty config.
fn deposit(name: &str, field: Format, value: u64) -> Result<Config, EventErrorKind> {
    let mut bits = Config::default();
    bits.set(field, value).map_err(|cause| TooWide { term: name.to_owned(), cause })?;
    Ok(bits)
}

/// The user's terms, sorted by how they are applied.
#[derive(Default)]
struct UserTerms<'t> {
    words: Vec<(ConfigWord, u64)>,
    /// The last value of each field.
    fields: Vec<(&'t str, Format, Config)>,
    legacy: Option<Generic>,
}

impl<'a> Registry<'a> {
    /// Applies a term that means the same on every PMU, and says whether it was one.
    pub(crate) fn apply_common(
        &self,
        event: &mut Event,
        term: &Term<'_>,
    ) -> Result<bool, SpecError> {
        match (term.name, term.value) {
            ("name" | "metric-id", Some(Value::Text(_))) => {}
            ("name" | "metric-id", _) => return Err(bad_value(term, "a name")),
            ("period", _) => drop(number(term)?),
            ("percore", None | Some(Value::Number(0 | 1))) => {
                event.percore = term.value != Some(Value::Number(0));
            }
            ("percore", _) => return Err(bad_value(term, "0 or 1")),
            ("cpu", value) => {
                let expected = || bad_value(term, "a CPU, a range of CPUs or a PMU's name");
                let cpus: CpuSet = match value {
                    Some(Value::Number(cpu)) => cpu.to_string().parse().map_err(|_| expected())?,
                    Some(Value::Text(text)) => match self.pmu(text)? {
                        Some(pmu) => {
                            let own = pmu.info()?.cpus.as_ref();
                            own.unwrap_or(self.machine.online_cpus()?).clone()
                        }
                        None => text.parse().map_err(|_| expected())?,
                    },
                    _ => return Err(expected()),
                };
                let earlier = event.cpus.take().unwrap_or_default();
                event.cpus = Some(earlier.union(&cpus));
            }
            (name, _) if SAMPLING_TERMS.contains(&name) => {
                return Err(SamplingTerm(name.to_owned()).at(term.span));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A hardware or cache event on one core PMU.
    pub(crate) fn generic_attr(&self, pmu: &PmuInfo, kind: u32, config: u64) -> Attr {
        // The upper half of the config names the PMU, unless that is the kernel's default one.
        let is_ambiguous = self.cores().is_ok_and(|cores| cores.len() > 1)
            || pmu.name.starts_with("cpu_") && pmu.type_id != Attr::RAW;
        Attr::new(kind, u64::from(if is_ambiguous { pmu.type_id } else { 0 }) << 32 | config)
    }

    /// Encodes the event `named`, or the one among `terms`, or none, and then `terms` over it.
    pub(crate) fn encode(
        &self,
        pmu: &KnownPmu<'a>,
        mut named: Option<Definition<'a>>,
        terms: &[Term<'_>],
    ) -> Result<Event, SpecError> {
        let info = pmu.info()?;
        let mut event = Event::new(info.clone(), Source::Unavailable(Unavailable::NoCorePmu));
        let mut user = UserTerms::default();
        let mut needs_formats = false;
        for term in terms {
            if self.apply_common(&mut event, term)? || user.take(pmu, term)? {
                continue;
            }
            let name = match (term.name, term.value) {
                ("event", Some(Value::Text(text))) | (text, None | Some(Value::Number(1))) => {
                    Some(text)
                }
                _ => None,
            };
            let is_core = |generic: &Generic| pmu.is_core && matches!(generic, Generic::Core(..));
            let generic = name.and_then(Generic::named).filter(is_core);
            let own = name.map(|name| self.lookup(pmu, name)).transpose()?.unwrap_or_default();
            let found =
                (own.exists() || generic.is_some()).then_some(Definition { generic, ..own });
            match (found, name.and_then(raw_config)) {
                (Some(_), _) if named.is_some() => return Err(TwoEvents.at(term.span)),
                (Some(found), _) => named = Some(found),
                (None, Some(config)) => user.words.push((ConfigWord::Config, config)),
                (None, None) if pmu.sysfs.is_none() => needs_formats = true,
                (None, None) => {
                    let name = name.unwrap_or(term.name);
                    let nearest = self.nearest_terms(pmu, name);
                    let pmu = pmu.name().to_owned();
                    return Err(UnknownTerm { pmu, name: name.to_owned(), nearest }.at(term.span));
                }
            }
        }

        let definition = named.unwrap_or_default();
        let generic = named.map_or(user.legacy, |named| named.generic);
        let mut attr = Attr::new(info.type_id, 0);
        match (pmu.sysfs, generic) {
            (None, _) if needs_formats || definition.exists() && generic.is_none() => {
                return Ok(event);
            }
            (Some(sysfs), _) if definition.exists() => {
                attr.config = defined_config(sysfs, definition, &user)?
            }
            (_, Some(Generic::Core(kind, config))) => {
                attr = self.generic_attr(info, kind, config);
                // Fields are bits of the PMU's own code, and would turn this into another event.
                if let Some((name, ..)) =
                    user.fields.iter().find(|(_, field, _)| field.word == ConfigWord::Config)
                {
                    let expected = "an event of the PMU's own, not a generic one";
                    return Err(BadValue { term: (*name).to_owned(), expected }.into());
                }
            }
            _ => {}
        }
        user.apply(&mut attr.config);
        event.source = Source::Kernel(attr);
        event.generic = generic.filter(|_| user.words.is_empty() && user.fields.is_empty());
        let is_unnamed = definition.table.is_some() && definition.sysfs.is_none();
        event.is_doubtful =
            is_unnamed && pmu.name().starts_with("armv") && is_arm_common(attr.code());
        event.any_thread =
            pmu.name() == "cpu" && attr.kind == Attr::RAW && attr.code() & ANY_THREAD != 0;
        describe(&mut event, definition);
        Ok(event)
    }
}

impl<'t> UserTerms<'t> {
    /// Takes a term that sets config bits, and says whether it was one.
    fn take(&mut self, pmu: &KnownPmu<'_>, term: &Term<'t>) -> Result<bool, SpecError> {
        let legacy =
            [("legacy-hardware-config", Attr::HARDWARE), ("legacy-cache-config", Attr::CACHE)];
        if let Some(word) = ConfigWord::from_name(term.name) {
            self.words.push((word, if term.value.is_none() { 1 } else { number(term)? }));
        } else if let Some(&(_, kind)) =
            legacy.iter().find(|(name, _)| pmu.is_core && *name == term.name)
        {
            let config =
                u32::try_from(number(term)?).map_err(|_| bad_value(term, "at most 32 bits"))?;
            self.legacy = Some(Generic::Core(kind, config.into()));
        } else if let Some(field) =
            pmu.sysfs.map(|sysfs| sysfs.format(term.name)).transpose()?.flatten()
        {
            let value = match term.value {
                Some(Value::Text(_)) if term.name == "event" => return Ok(false),
                None if field.max() == 1 => 1,
                _ => number(term)?,
            };
            let bits = deposit(term.name, field, value).map_err(|kind| kind.at(term.span))?;
            self.fields.retain(|(name, ..)| *name != term.name);
            self.fields.push((term.name, field, bits));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Among the user's own terms, those that overlap add up.
    fn apply(&self, config: &mut Config) {
        let cleared = self.fields.iter().map(|&(_, field, _)| (field, 0));
        for (field, value) in
            cleared.chain(self.words.iter().map(|&(word, value)| (Format::whole(word), value)))
        {
            // Zero fits any field, and any value a whole word.
            let _ = config.set(field, value);
        }
        self.fields.iter().for_each(|&(.., bits)| *config |= bits);
    }
}

/// The bits that a table or the driver gives an event.
fn defined_config(
    pmu: &Pmu,
    definition: Definition<'_>,
    user: &UserTerms<'_>,
) -> Result<Config, SpecError> {
    let mut config = Config::default();
    let mut add = |name: &str, value: u64| {
        if name == "period" {
            return Ok(());
        }
        let field = pmu.format(name)?.or_else(|| ConfigWord::from_name(name).map(Format::whole));
        let unknown = || UnknownTerm {
            pmu: pmu.name().to_owned(),
            name: name.to_owned(),
            nearest: Vec::new(),
        };
        config |= deposit(name, field.ok_or_else(unknown)?, value)?;
        Ok::<(), SpecError>(())
    };
    if let Some(event) = definition.table {
        event.terms().try_for_each(|(name, value)| add(name, value))?;
    } else {
        for term in definition.sysfs.iter().flat_map(|event| parse_terms(&event.encoding)).flatten()
        {
            match term.value {
                None => add(term.name, 1)?,
                Some(Value::Number(value)) => add(term.name, value)?,
                Some(_) if user.fields.iter().any(|(name, ..)| *name == term.name) => {}
                Some(_) => return Err(MissingParameter(term.name.to_owned()).into()),
            }
        }
    }
    Ok(config)
}

/// Whether Arm's driver names the event with this code on every CPU that implements it.
fn is_arm_common(code: u64) -> bool {
    const CHAIN: u64 = 0x1e;
    (1..0x40).contains(&code) && code != CHAIN
}

fn describe(event: &mut Event, definition: Definition<'_>) {
    if let Some(table) = definition.table {
        event.scale = table.scale();
        event.unit = table.unit().to_owned();
        event.per_pkg = table.per_pkg();
        event.counters = table.counters();
    }
    if let Some(sysfs) = definition.sysfs {
        if sysfs.scale != 1.0 || !sysfs.unit.is_empty() {
            event.scale = sysfs.scale;
            event.unit = sysfs.unit.clone();
        }
        event.per_pkg |= sysfs.per_pkg;
        event.snapshot = sysfs.snapshot;
    }
}
