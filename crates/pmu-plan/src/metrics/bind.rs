//! Compiling the selected metrics, and finding the events that their inputs name.
//!
//! Inputs that encode alike become one series, which is a row that is not yet in a plan, so metrics
//! share counters however they spell an event. A metric whose events the machine lacks is kept,
//! left out or an error, as its [`Role`] says.

use std::sync::Arc;

use pmu_events::Aggregation;
use pmu_expr::{CompileError, Compiler, Literal, Program};
use pmu_format::Modifiers;
use pmu_sysfs::{CpuSet, PmuKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::definition::{FormulaEnv, MetricDef, MetricSet, Role, SelectedMetric};
use crate::error::{MAX_FORMULA_TERMS, check_size};
use crate::generic::Generic;
use crate::plan::Series;
use crate::resolve::Resolver;
use crate::{Attr, Error, Event, EventErrorKind, Node, PmuInfo, Unavailable};

/// Far more than any machine has chips, or cores on a chip.
const MAX_INSTANCES: u32 = 4096;

/// A position in a [`SeriesPool`].
pub(super) type SeriesId = usize;

/// What makes two series count the same thing, however they are spelled.
#[derive(PartialEq, Eq, Hash)]
enum SeriesKey {
    Counters(Vec<(*const PmuInfo, Attr, Option<CpuSet>)>),
    Other(String),
}

/// The distinct series that metrics need.
#[derive(Default)]
pub(super) struct SeriesPool {
    pub(super) series: Vec<Series>,
    positions: FxHashMap<SeriesKey, SeriesId>,
}

impl SeriesPool {
    /// The event that stands for all of a series, whose others are on more instances of its PMU.
    pub(super) fn first_event(&self, id: SeriesId) -> &Event {
        &self.series[id].events[0]
    }

    pub(super) fn intern(&mut self, series: Series) -> SeriesId {
        let counter = |event: &Event| {
            let attr = event.attr().filter(|_| event.probes.is_none())?;
            Some((Arc::as_ptr(&event.pmu), *attr, event.cpus.clone()))
        };
        let counters: Option<_> = series.events.iter().map(counter).collect();
        let key =
            counters.map_or_else(|| SeriesKey::Other(series.name.clone()), SeriesKey::Counters);
        *self.positions.entry(key).or_insert_with(|| {
            self.series.push(series);
            self.series.len() - 1
        })
    }
}

/// A program, and the series whose sum is each of its inputs.
#[derive(Clone)]
pub(super) struct BoundFormula {
    pub(super) program: Arc<Program>,
    pub(super) inputs: Vec<Vec<SeriesId>>,
}

impl BoundFormula {
    pub(super) fn series(&self) -> impl Iterator<Item = SeriesId> + Clone + '_ {
        self.inputs.iter().flatten().copied()
    }
}

/// A compiled metric whose inputs are series of the pool.
#[derive(Clone)]
pub(super) struct BoundMetric<'s> {
    pub(super) name: String,
    pub(super) def: MetricDef<'s>,
    pub(super) role: Role<'s>,
    pub(super) grouped: bool,
    pub(super) node: Option<Arc<Node>>,
    pub(super) formula: BoundFormula,
    pub(super) threshold: Option<BoundFormula>,
    pub(super) core_type: Option<Arc<PmuInfo>>,
}

/// Compiles metrics and resolves their inputs into one pool.
pub(super) struct Binder<'s, 'a> {
    resolver: Resolver<'s, 'a>,
    pub(super) pool: SeriesPool,
    /// Whether a formula was folded for the request's scope, and would be wrong for another.
    pub(super) depends_on_scope: bool,
    /// The series of each input that the current set has named.
    resolved: FxHashMap<Modifiers, FxHashMap<String, Vec<SeriesId>>>,
    lacking: FxHashMap<SeriesId, bool>,
    /// The events resolved and the terms bound so far, which the plan's limits apply to.
    events: usize,
    terms: usize,
}

impl<'s, 'a> Binder<'s, 'a> {
    pub(super) fn new(resolver: Resolver<'s, 'a>) -> Self {
        Self {
            resolver: Resolver { for_metric: true, ..resolver },
            depends_on_scope: false,
            pool: SeriesPool::default(),
            resolved: FxHashMap::default(),
            lacking: FxHashMap::default(),
            events: 0,
            terms: 0,
        }
    }

    pub(super) fn bind(
        &mut self,
        sets: Vec<MetricSet<'s, 'a>>,
    ) -> Result<Vec<BoundMetric<'s>>, Error> {
        let mut all = Vec::new();
        let mut seen = FxHashSet::default();
        let whole_machine = self.resolver;
        for set in sets.iter().filter(|set| !set.selected.is_empty()) {
            self.resolver.core = set.core.or(whole_machine.core);
            self.resolved.clear();
            let mut env = FormulaEnv::new(self.resolver, set);
            let mut compiler = Compiler::new();

            for selected in &set.selected {
                for index in 0..self.instances(selected.def.aggregation) {
                    let metric = self.bind_one(&mut compiler, &mut env, selected, index);
                    env.catalog_error.take().map_or(Ok(()), Err)?;
                    let Some(metric) = metric? else { break };
                    let is_last = !metric.formula.program.uses_runtime_value();
                    // A metric that takes nothing from a core is the same for every core type.
                    let bundle =
                        metric.role.bundle().filter(|_| whole_machine.request.metrics.is_empty());
                    let is_for_tree = matches!(metric.role, Role::Tree(_));
                    let key =
                        (metric.name.clone(), bundle, is_for_tree, metric.formula.inputs.clone());
                    if seen.insert(key) {
                        let node =
                            set.nodes.iter().find(|node| node.name == selected.def.name).cloned();
                        all.extend(self.by_instance(BoundMetric { node, ..metric }));
                    }
                    if is_last {
                        break;
                    }
                }
            }
            // Built-in formulas use `#target_cpu` only to choose between two clocks that count alike.
            let is_builtin = set.tables.is_empty()
                && !set.selected.iter().any(|metric| metric.role.is_user_written());
            self.depends_on_scope |= env.literals.contains(&Literal::CoreWide)
                || env.literals.contains(&Literal::TargetCpu) && !is_builtin;
        }
        self.resolver = whole_machine;
        self.settle_lacking(all)
    }

    /// How many values a formula's `?` takes: POWER's metrics are repeated for each chip or core.
    fn instances(&self, aggregation: Option<Aggregation>) -> u32 {
        let file = match aggregation {
            Some(Aggregation::PerChip) => "devices/hv_24x7/interface/sockets",
            Some(Aggregation::PerCore) => "devices/hv_24x7/interface/coresperchip",
            _ => return 1,
        };
        let count = self.resolver.registry.machine.attribute(file).ok().flatten();
        count.and_then(|count| count.parse().ok()).unwrap_or(1).clamp(1, MAX_INSTANCES)
    }

    fn bind_one(
        &mut self,
        compiler: &mut Compiler,
        env: &mut FormulaEnv<'_, 's, 'a>,
        &SelectedMetric { def, role, modifiers, grouped }: &SelectedMetric<'s>,
        index: u32,
    ) -> Result<Option<BoundMetric<'s>>, Error> {
        let failed = |formula: &str, cause| Error::Formula {
            name: def.name.to_owned(),
            formula: formula.to_owned(),
            cause: Box::new(cause),
        };
        let program = match compiler.compile(env, &self.resolver.adapted(def.formula), index) {
            Err(CompileError::UnavailableLiteral(_)) if role.is_optional() => return Ok(None),
            // The constant becomes an input without a value, so that the metric can say why it has none.
            Err(CompileError::UnavailableLiteral(literal)) => {
                compiler.compile(env, literal.name(), index)
            }
            compiled => compiled,
        };
        let program = program.map_err(|cause| failed(def.formula, cause))?;
        let formula = self.bind_program(program, modifiers)?;
        let threshold = match def.threshold.map(|text| (text, compiler.compile(env, text, index))) {
            None | Some((_, Err(CompileError::UnavailableLiteral(_)))) => None,
            Some((text, Err(cause))) => return Err(failed(text, cause)),
            Some((_, Ok(program))) => Some(self.bind_program(program, modifiers)?),
        };
        let mut name = def.name.to_owned();
        if formula.program.uses_runtime_value() {
            name = format!("{name}_{index}");
        }
        if !modifiers.is_empty() {
            name = format!("{name}:{modifiers}");
        }
        let is_hybrid = |&id: &SeriesId| self.resolver.is_hybrid(self.pool.first_event(id));
        let core_type =
            formula.series().find(is_hybrid).map(|id| self.pool.first_event(id).pmu.clone());
        Ok(Some(BoundMetric {
            name,
            def,
            role,
            grouped,
            node: None,
            formula,
            threshold,
            core_type,
        }))
    }

    fn bind_program(
        &mut self,
        program: Program,
        modifiers: Modifiers,
    ) -> Result<BoundFormula, Error> {
        let inputs = program.inputs().iter().map(|input| self.series_of(&input.event, modifiers));
        let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
        let instances: usize = inputs.iter().map(|ids| ids.len().saturating_sub(1)).sum();
        self.terms += program.steps() + program.dropped().len() + instances;
        if self.terms > MAX_FORMULA_TERMS {
            return Err(Error::TooManyTerms);
        }
        Ok(BoundFormula { inputs, program: Arc::new(program) })
    }

    fn series_of(&mut self, event: &str, modifiers: Modifiers) -> Result<Vec<SeriesId>, Error> {
        if let Some(known) = self.resolved.get(&modifiers).and_then(|by_name| by_name.get(event)) {
            return Ok(known.clone());
        }
        let series = match self.resolver.input_series(event, modifiers) {
            Err(Error::Event(error))
                if !matches!(error.kind, EventErrorKind::Machine(_) | EventErrorKind::Probe(_)) =>
            {
                let has_pmu = self.resolver.registry.has_core_pmu()?;
                let cause = if has_pmu { Unavailable::NoSuchEvent } else { Unavailable::NoCorePmu };
                vec![Series::single(event, self.resolver.constant(None, cause))]
            }
            // Nobody named these events, so one odd file costs only the metrics that need it.
            Err(Error::Event(_) | Error::Machine(_)) if self.resolver.request.is_default() => {
                vec![Series::single(event, self.resolver.constant(None, Unavailable::Unreadable))]
            }
            resolved => resolved?,
        };
        self.events += series.iter().map(|series| series.events.len()).sum::<usize>();
        check_size(self.events)?;
        let ids: Vec<_> = series.into_iter().map(|series| self.pool.intern(series)).collect();
        self.resolved.entry(modifiers).or_default().insert(event.to_owned(), ids.clone());
        Ok(ids)
    }

    /// One copy of `metric` for each instance of an uncore PMU, if the instances have rows of their
    /// own and every input is counted on the same ones. Otherwise just `metric`.
    fn by_instance(&self, metric: BoundMetric<'s>) -> Vec<BoundMetric<'s>> {
        let pmus = |ids: &[SeriesId]| -> Vec<_> {
            ids.iter().map(|&id| &self.pool.first_event(id).pmu).collect()
        };
        let inputs = metric.formula.inputs.iter();
        let mut counted = inputs.filter(|ids| self.pool.first_event(ids[0]).attr().is_some());
        let Some(first) = counted.next().filter(|ids| ids.len() > 1).map(|ids| pmus(ids)) else {
            return vec![metric];
        };
        if first[0].kind == PmuKind::Core || !counted.all(|ids| pmus(ids) == first) {
            return vec![metric];
        }
        let only = |instance: usize| {
            let mut copy = metric.clone();
            let formulas = std::iter::once(&mut copy.formula).chain(&mut copy.threshold);
            let inputs = formulas.flat_map(|formula| &mut formula.inputs);
            inputs
                .filter(|ids| ids.len() == first.len())
                .for_each(|ids| *ids = vec![ids[instance]]);
            copy
        };
        (0..first.len()).map(only).collect()
    }

    /// Whether the machine cannot count a series.
    fn lacks(&mut self, id: SeriesId, role: Role<'_>) -> bool {
        let series = &self.pool.series[id];
        let event = &series.events[0];
        let Some(attr) = event.attr().filter(|_| role.is_optional()) else {
            // An unreadable event keeps its row, which says so.
            return series.unavailable().is_some_and(|why| why != Unavailable::Unreadable);
        };
        let has_no_pmu = || self.resolver.registry.has_core_pmu() == Ok(false);
        match event.generic {
            // Its row is how the default view says that there is no PMU.
            Some(Generic::CYCLES) if matches!(role, Role::Default(_)) => false,
            _ if event.is_doubtful || event.pmu.kind == PmuKind::Core && has_no_pmu() => true,
            _ if attr.is_generic() => *self
                .lacking
                .entry(id)
                .or_insert_with(|| self.resolver.probe.is_some_and(|probe| probe.lacks(attr))),
            _ => false,
        }
    }

    /// Deals with the metrics whose events the machine lacks, each as its role says.
    fn settle_lacking(
        &mut self,
        metrics: Vec<BoundMetric<'s>>,
    ) -> Result<Vec<BoundMetric<'s>>, Error> {
        let lacking: Vec<_> = metrics
            .iter()
            .map(|metric| metric.formula.series().find(|&id| self.lacks(id, metric.role)))
            .collect();
        let whole = metrics.iter().zip(&lacking).filter(|(_, lack)| lack.is_none());
        let works_somewhere: FxHashSet<String> =
            whole.map(|(metric, _)| metric.name.clone()).collect();
        let mut kept = Vec::new();
        for (mut metric, lack) in metrics.into_iter().zip(lacking) {
            if let Some(lacking) = lack {
                if metric.role.is_optional() || works_somewhere.contains(&metric.name) {
                    continue;
                }
                if metric.role.is_user_written() {
                    let written = &self.pool.series[lacking].spec;
                    let is_event =
                        |name: &str| self.resolver.input_series(name, Modifiers::default()).is_ok();
                    if let Some(name) = dashed_name(metric.def.formula, written, is_event) {
                        let event = name.to_owned();
                        return Err(Error::UnescapedDash { metric: metric.name, event });
                    }
                    // Resolving it as an `-e` event fails with suggestions for the name.
                    Resolver { for_metric: false, ..self.resolver }
                        .input_series(written, Modifiers::default())?;
                }
                // Counting its other inputs would only take counters from metrics that can work.
                metric.formula.inputs.iter_mut().for_each(|ids| ids.retain(|&id| id == lacking));
                metric.threshold = None;
            }
            kept.push(metric);
        }
        Ok(kept)
    }
}

/// An event such as `page-faults` that `formula` has without its backslash, so that `part` of it was
/// read as an operand of a subtraction.
fn dashed_name<'f>(
    formula: &'f str,
    part: &str,
    is_event: impl Fn(&str) -> bool,
) -> Option<&'f str> {
    let words = formula.split(|letter: char| !letter.is_alphanumeric() && !"-_.:".contains(letter));
    words
        .filter(|word| word.contains('-') && word.split('-').any(|own| own == part))
        .find(|word| is_event(word))
}
