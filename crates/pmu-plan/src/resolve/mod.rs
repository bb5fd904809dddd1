//! From one event as it was typed to the encoded events that it means on this machine.
//!
//! One name may become many events: one for each core type, for each instance of an uncore PMU, or
//! for each tracepoint that a pattern matches. The [`Resolver`] picks the PMUs, `registry` finds
//! the name's definition on each, and `encode` sets the bits.

mod encode;

mod literals;
mod portable;
mod probe;
pub(crate) mod registry;
pub(crate) mod series;
pub(crate) mod suggest;

use std::collections::hash_map::Entry;

use pmu_format::{
    Breakpoint, Config, EventSpec, Modifier, Modifiers, Name, Selector, Subject, Term, Value,
};
use pmu_sysfs::{ErrorKind, PmuKind};

pub use self::probe::Probe;
use self::registry::{Definition, KnownPmu, Registry, TOOL_TYPE};
pub use self::series::with_modifiers;
use crate::EventErrorKind::*;
use crate::error::{SpecError, check_size};
use crate::generic::{CALL_TOOLS, Generic};
use crate::pattern::{NamePattern, tracepoints_matching};
use crate::{
    Attr, Basis, Error, Event, EventErrorKind, Latency, Levels, ProbeKind, ProbeSet, Request,
    Source, Tool, Unavailable,
};

pub(crate) fn parse(text: &str) -> Result<Vec<Selector<'_>>, Error> {
    pmu_format::parse_selectors(text)
        .map_err(|error| Syntax(error.kind).at(error.span).within(text, error.span))
}

/// Resolves events for one request.
#[derive(Clone, Copy)]
pub(crate) struct Resolver<'s, 'a> {
    pub(crate) registry: &'s Registry<'a>,

    pub(crate) request: &'s Request,
    /// The only core PMU that names may mean.
    pub(crate) core: Option<&'s KnownPmu<'a>>,
    /// The names come from a formula. One that a core PMU has is then not looked for on other PMUs,
    /// and no time is spent on suggestions for an unknown one.
    pub(crate) for_metric: bool,
    /// Events get the encodings that work on every kernel, where perf's do not.
    pub(crate) for_counting: bool,
    pub(crate) probe: Option<&'s dyn Probe>,
}

impl<'s, 'a> Resolver<'s, 'a> {
    /// The events of `spec`, which lies in `text`, with `extra` added to its modifiers.
    pub(crate) fn resolve(
        &self,
        text: &str,
        spec: &EventSpec<'_>,
        extra: Modifiers,
    ) -> Result<Vec<Event>, Error> {
        let modifiers = spec.modifiers.plus(extra).unwrap_or(spec.modifiers);
        let mut events =
            self.expand(spec, modifiers).map_err(|error| error.within(text, spec.span))?;
        for event in &mut events {
            if self.for_counting {
                self.make_portable(event);
            }
            let may_exclude = event.pmu.kind == PmuKind::Core
                || event.attr().is_some_and(|attr| attr.kind <= Attr::BREAKPOINT);
            event.needs_kernel =
                modifiers.has(Modifier::Kernel) && self.request.levels != Levels::User;
            let Some(attr) = event.attr_mut() else { continue };
            attr.apply(modifiers);
            if may_exclude && self.request.levels != Levels::AsWritten {
                attr.exclude.kernel = self.request.levels == Levels::User;
                attr.exclude.user = self.request.levels == Levels::Kernel;
            }
        }
        Ok(events)
    }

    /// The events that a list in perf's syntax names, without regard to its groups.
    pub(crate) fn resolve_list(&self, list: &str) -> Result<Vec<Event>, Error> {
        let mut all = Vec::new();
        for selector in &parse(list)? {
            let (specs, modifiers) = match selector {
                Selector::Event(spec) => (std::slice::from_ref(spec), Modifiers::default()),
                Selector::Group { members, modifiers } => (members.as_slice(), *modifiers),
            };
            for spec in specs {
                all.extend(self.resolve(list, spec, modifiers)?);
                check_size(all.len())?;
            }
        }
        Ok(all)
    }

    fn expand(&self, spec: &EventSpec<'_>, modifiers: Modifiers) -> Result<Vec<Event>, SpecError> {
        if modifiers.has(Modifier::Bpf) {
            return Err(BpfModifier.into());
        }
        let terms = spec.terms.as_deref().unwrap_or_default();
        match spec.subject {
            Subject::Name(name) if modifiers.has(Modifier::RetireLatency) => {
                self.retire_latency(name, terms)
            }
            Subject::Name(name) if spec.terms.is_some() => self.pmu_or_event(name, terms),
            Subject::Name(name) => self.named(name, terms)?.ok_or_else(|| self.unknown_event(name)),
            Subject::Raw(config) => self.numeric(Attr::RAW, config, terms),
            Subject::Numeric { kind, config } => self.numeric(kind, config, terms),
            Subject::Tracepoint { system, event } => self.tracepoints(system, event, terms),
            Subject::Breakpoint(breakpoint) => {
                self.with_common(vec![self.breakpoint(breakpoint)], terms)
            }
            Subject::Probe { kind, target } => self.probes(kind, target),
        }
    }

    fn probes(&self, kind: ProbeKind, target: &str) -> Result<Vec<Event>, SpecError> {
        let symbols = self.registry.symbols.ok_or(NoSymbolLookup)?;
        let unknown_id = Source::Kernel(Attr::new(Attr::TRACEPOINT, 0));
        let event = |(target, probes): (String, ProbeSet)| Event {
            tracepoint: Some([kind.prefix(), &target].concat()),
            probes: Some(probes.into()),
            ..self.registry.fixed_event(Attr::TRACEPOINT, unknown_id)
        };
        Ok(symbols
            .probes(kind, target)
            .map_err(EventErrorKind::Probe)?
            .into_iter()
            .map(event)
            .collect())
    }

    fn unknown_event(&self, name: Name<'_>) -> SpecError {
        let nearest =
            if self.for_metric { Vec::new() } else { self.registry.nearest_events(name.text) };
        UnknownEvent { name: name.text.to_owned(), nearest }.at(name.span)
    }

    /// Applies terms to events whose PMU has no fields.
    fn with_common(
        &self,
        mut events: Vec<Event>,
        terms: &[Term<'_>],
    ) -> Result<Vec<Event>, SpecError> {
        for event in &mut events {
            for term in terms {
                if !self.registry.apply_common(event, term)? {
                    let pmu = event.pmu.name.clone();
                    let name = term.name.to_owned();
                    return Err(UnknownTerm { pmu, name, nearest: Vec::new() }.at(term.span));
                }
            }
        }
        Ok(events)
    }

    fn allows(&self, pmu: &KnownPmu<'a>) -> bool {
        let filter = self.request.pmu_filter.as_deref();
        (!pmu.is_core || self.core.is_none_or(|core| std::ptr::eq(core, pmu)))
            && filter.is_none_or(|filter| NamePattern::new(filter).selects_pmu(pmu.name()))
    }

    /// Encodes on each PMU. One that refuses the terms is left out, if another takes them.
    fn on_each(
        &self,
        pmus: impl IntoIterator<Item = &'s KnownPmu<'a>>,
        events: &mut Vec<Event>,
        encode: impl Fn(&KnownPmu<'a>) -> Result<Option<Event>, SpecError>,
    ) -> Result<Option<SpecError>, SpecError> {
        let mut refusal = None;
        for pmu in pmus {
            match encode(pmu) {
                Ok(Some(event)) if self.allows(pmu) => events.push(event),
                Ok(Some(_)) => refusal = refusal.or(Some(FilteredOut.into())),
                Ok(None) => {}
                // Leaving out an instance that cannot be read would give too small a sum.
                Err(error) if matches!(*error.kind, Machine(_) | Catalog(_)) => return Err(error),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Ok(refusal)
    }

    /// An event by name, on every PMU that has it.
    fn named(&self, name: Name<'_>, terms: &[Term<'_>]) -> Result<Option<Vec<Event>>, SpecError> {
        let mut of_calls = CALL_TOOLS.iter().filter(|_| self.request.basis == Basis::Calls);
        let generic = match of_calls.find(|(_, own)| own.eq_ignore_ascii_case(name.text)) {
            Some(&(tool, _)) => Some(Generic::Tool(tool)),
            None if name.text.contains('.') => None,
            None => Generic::named(name.text),
        };
        if let Some(event) = generic.and_then(|generic| self.without_pmu(generic)) {
            return self.with_common(vec![event], terms).map(Some);
        }
        let encode = |pmu: &KnownPmu<'a>| {
            let definition = Definition { generic, ..self.registry.lookup(pmu, name.text)? };
            let known = definition.exists() || generic.is_some();
            known.then(|| self.registry.encode(pmu, Some(definition), terms)).transpose()
        };
        let mut events = Vec::with_capacity(1);
        let mut refusal = self.on_each(self.registry.cores()?, &mut events, encode)?;
        let core_has_it = !events.is_empty() || refusal.is_some();
        if generic.is_none() && !(self.for_metric && core_has_it) {
            let devices = self.registry.devices_with(name.text, core_has_it)?;
            refusal = refusal.or(self.on_each(devices, &mut events, encode)?);
        }
        if events.is_empty() { refusal.map_or(Ok(None), Err) } else { Ok(Some(events)) }
    }

    /// A software or tool event.
    pub(crate) fn without_pmu(&self, generic: Generic) -> Option<Event> {
        let mut event = match generic {
            Generic::Core(..) => return None,
            Generic::Software(config) => self
                .registry
                .fixed_event(Attr::SOFTWARE, Source::Kernel(Attr::new(Attr::SOFTWARE, config))),
            Generic::Tool(tool) => self.tool(tool),
            Generic::Constant(literal) => {
                self.constant(self.literal(literal), Unavailable::UnknownConstant)
            }
        };
        if event.attr().is_some_and(Attr::is_clock) {
            event.scale = 1e-6;
            event.unit = "msec".to_owned();
        }
        event.generic = Some(generic);
        Some(event)
    }

    pub(crate) fn tool(&self, tool: Tool) -> Event {
        let snapshot = matches!(tool, Tool::CallDuration(_));
        let is_time = snapshot || tool == Tool::Duration && self.request.basis == Basis::Calls;
        let unit = if is_time { "ns" } else { "" }.to_owned();
        Event { snapshot, unit, ..self.registry.fixed_event(TOOL_TYPE, Source::Tool(tool)) }
    }

    pub(crate) fn constant(&self, value: Option<f64>, otherwise: Unavailable) -> Event {
        self.registry
            .fixed_event(TOOL_TYPE, value.map_or(Source::Unavailable(otherwise), Source::Constant))
    }

    /// `X/terms/`, where X is a PMU, a pattern for PMUs, or an event.
    fn pmu_or_event(&self, name: Name<'_>, terms: &[Term<'_>]) -> Result<Vec<Event>, SpecError> {
        if let ("software" | "tool", [first, rest @ ..]) = (name.text, terms)
            && let Some(event) =
                Generic::named(first.name).and_then(|generic| self.without_pmu(generic))
            && event.pmu.name == name.text
            && first.value.is_none()
        {
            return self.with_common(vec![event], rest);
        }
        let registry = self.registry;

        // A hybrid CPU with one core type switched off has a plain `cpu`, but the same formulas.
        let plain =
            if self.for_metric && name.text == "cpu_core" { registry.pmu("cpu")? } else { None };
        if let Some(pmu) = registry.pmu(name.text)?.or(plain) {
            return Ok(vec![registry.encode(pmu, None, terms)?]);
        }
        let mut pmus = registry.pmus_matching(name.text, |pmu| Some(pmu.name()))?;
        if name.text == "cpu" {
            pmus.extend(registry.cores()?.iter().filter(|core| core.name().starts_with("cpu_")));
        }
        if pmus.is_empty() {
            if let Some(events) = self.named(name, terms)? {
                return Ok(events);
            }
            pmus = registry.pmus_matching(name.text, |pmu| pmu.alias().ok()?)?;
        }
        let mut events = Vec::new();
        let refusal =
            self.on_each(pmus, &mut events, |pmu| registry.encode(pmu, None, terms).map(Some))?;
        if !events.is_empty() {
            return Ok(events);
        }
        Err(refusal.unwrap_or_else(|| match name.text {
            pmu if pmu.starts_with("hwmon") => HwmonPmu.at(name.span),
            pmu if pmu.starts_with("drm_") => DrmPmu.at(name.span),
            pmu => {
                let nearest =
                    if self.for_metric { Vec::new() } else { registry.nearest_pmus_or_events(pmu) };
                UnknownPmu { name: pmu.to_owned(), nearest }.at(name.span)
            }
        }))
    }

    fn numeric(&self, kind: u32, config: u64, terms: &[Term<'_>]) -> Result<Vec<Event>, SpecError> {
        if matches!(kind, Attr::SOFTWARE | Attr::TRACEPOINT | Attr::BREAKPOINT) {
            let software =
                self.without_pmu(Generic::Software(config)).filter(|_| kind == Attr::SOFTWARE);
            let event = software.unwrap_or_else(|| {
                self.registry.fixed_event(kind, Source::Kernel(Attr::new(kind, config)))
            });
            return self.with_common(vec![event], terms);
        }
        let is_generic = matches!(kind, Attr::HARDWARE | Attr::CACHE);
        let wanted = match config >> 32 {
            0 if is_generic => Attr::RAW,
            pmu_type if is_generic => pmu_type as u32,
            _ => kind,
        };
        let cores = self.registry.cores()?;
        let candidates = if wanted == Attr::RAW { cores } else { self.registry.pmus()? };
        let owner =
            candidates.iter().find(|pmu| pmu.info().is_ok_and(|info| info.type_id == wanted));
        let word =
            Term { name: "config", value: Some(Value::Number(config)), span: Default::default() };
        let mut event =
            self.registry.encode(owner.unwrap_or(&cores[0]), None, &[&[word], terms].concat())?;
        event.attr_mut().into_iter().for_each(|attr| attr.kind = kind);
        Ok(vec![event])
    }

    fn breakpoint(&self, Breakpoint { address, length, access }: Breakpoint) -> Event {
        let instruction = if cfg!(target_arch = "aarch64") { 4 } else { size_of::<usize>() as u64 };
        let only_executes = access.execute && !access.read && !access.write;
        let length = length.unwrap_or(if only_executes { instruction } else { 4 });
        let config = Config::from([0, address, length, 0, 0]);
        let attr = Attr { config, access, ..Attr::new(Attr::BREAKPOINT, 0) };
        self.registry.fixed_event(Attr::BREAKPOINT, Source::Kernel(attr))
    }

    fn tracepoints(
        &self,
        system: Name<'_>,
        event: Name<'_>,
        terms: &[Term<'_>],
    ) -> Result<Vec<Event>, SpecError> {
        // `cycles:z` is far more likely a wrong modifier than a tracepoint.
        if Generic::named(system.text).is_some_and(|_| event.text.len() < 5)
            && let Err(error) = Modifiers::parse(event.text)
        {
            return Err(Syntax(error.kind).at(event.span));
        }
        let typed = format!("{}:{}", system.text, event.text);
        let make = |name, source| Event {
            tracepoint: Some(name),
            ..self.registry.fixed_event(Attr::TRACEPOINT, source)
        };
        let look_up = || {
            let mut ids = self.registry.tracepoint_ids.borrow_mut();
            let tracefs = self.registry.machine.tracefs()?;
            let mut events = Vec::new();
            for name in tracepoints_matching(tracefs, system.text, event.text)? {
                let id = match ids.entry(name.clone()) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(tracefs.id(&name)?),
                };
                let attr = id.map(|id| Attr::new(Attr::TRACEPOINT, id));
                events.extend(attr.map(|attr| make(name, Source::Kernel(attr))));
            }
            Ok::<_, pmu_sysfs::Error>(events)
        };
        let unavailable = |cause| vec![make(typed.clone(), Source::Unavailable(cause))];
        let events = match look_up() {
            Err(error) if error.is_denied() => unavailable(Unavailable::TracefsDenied),
            Err(error) if *error.kind() == ErrorKind::NoTracefs => {
                unavailable(Unavailable::TracefsNotMounted)
            }
            found => found?,
        };
        if events.is_empty() {
            let nearest = self.registry.nearest_tracepoints(system.text, &typed);
            return Err(UnknownEvent { name: typed, nearest }.into());
        }
        self.with_common(events, terms)
    }

    /// `EVENT:R` or `pmu/EVENT/R`: the vendor's figure, since nothing is sampled.
    fn retire_latency(&self, name: Name<'_>, terms: &[Term<'_>]) -> Result<Vec<Event>, SpecError> {
        let named_core = self.registry.cores()?.iter().find(|core| core.name() == name.text);
        let name = match terms.first().filter(|_| named_core.is_some()) {
            Some(term) => Name { text: term.name, span: term.span },
            None => name,
        };
        for core in named_core.or(self.core).map_or(self.registry.cores()?, std::slice::from_ref) {
            if let Some(event) = self.registry.lookup(core, name.text)?.table {
                let cycles = event.retire_latency().map(|latency| {
                    match self.request.metric_options.latency {
                        Latency::Mean => latency.mean.round(),
                        Latency::Min => latency.min.round(),
                        Latency::Max => latency.max.round(),
                    }
                });
                return Ok(vec![self.constant(cycles, Unavailable::UnknownLatency)]);
            }
        }
        Err(self.unknown_event(name))
    }
}
