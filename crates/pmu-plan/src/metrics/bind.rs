//! Compiles wanted metrics, and finds the events that their inputs name.

use std::sync::Arc;

use pmu_events::Aggregation;
use pmu_expr::{CompileError, Compiler, Literal, Program};
use pmu_format::Modifiers;
use pmu_sysfs::{CpuSet, PmuKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::definition::{Answers, Chapter, Role, Text, Wanted};
use crate::plan::Series;
use crate::resolve::Resolver;
use crate::resolve::generic::Generic;
use crate::{Attr, Error, EventErrorKind, Plan, PmuInfo, Unavailable};

/// Far more than any machine has chips, or cores on a chip.
const MAX_INSTANCES: u32 = 4096;

/// A position in a [`Pool`].
pub(super) type SeriesId = usize;

/// What makes two series count the same thing, however they are spelled.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Counters(Vec<(*const PmuInfo, Attr, Option<CpuSet>)>),
    Other(String),
}

/// The distinct series that metrics need.
#[derive(Default)]
pub(super) struct Pool {
    pub(super) series: Vec<Series>,
    positions: FxHashMap<Identity, SeriesId>,
}

impl Pool {
    pub(super) fn intern(&mut self, series: Series) -> SeriesId {
        let counters = series
            .events
            .iter()
            .map(|event| Some((Arc::as_ptr(&event.pmu), *event.attr()?, event.cpus.clone())));
        let identity = counters
            .collect::<Option<_>>()
            .map_or_else(|| Identity::Other(series.name.clone()), Identity::Counters);
        *self.positions.entry(identity).or_insert_with(|| {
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

#[derive(Clone)]
pub(super) struct Bound<'s> {
    pub(super) name: String,
    pub(super) text: Text<'s>,
    pub(super) role: Role<'s>,
    pub(super) grouped: bool,
    pub(super) in_tree: bool,
    pub(super) formula: BoundFormula,
    pub(super) threshold: Option<BoundFormula>,
    pub(super) core_type: Option<Arc<PmuInfo>>,
}

pub(super) struct Binder<'s, 'a> {
    resolver: Resolver<'s, 'a>,
    pub(super) pool: Pool,
    /// Whether a formula was folded for the request's scope, and would be wrong for another.
    pub(super) depends_on_scope: bool,
    /// For the chapter at hand.
    resolved: FxHashMap<Modifiers, FxHashMap<String, Vec<SeriesId>>>,
    lacking: FxHashMap<SeriesId, bool>,
    /// The events resolved and the terms bound so far, which the plan's limits apply to.
    events: usize,
    terms: usize,
}

impl<'s, 'a> Binder<'s, 'a> {
    pub(super) fn new(resolver: Resolver<'s, 'a>) -> Self {
        let (pool, resolved, lacking, events, terms) = Default::default();
        let resolver = Resolver { for_metric: true, ..resolver };
        Self { resolver, depends_on_scope: false, pool, resolved, lacking, events, terms }
    }

    pub(super) fn bind(&mut self, chapters: Vec<Chapter<'s, 'a>>) -> Result<Vec<Bound<'s>>, Error> {
        let (mut all, mut seen) = (Vec::new(), FxHashSet::default());
        let whole_machine = self.resolver;
        for chapter in chapters.iter().filter(|chapter| !chapter.wanted.is_empty()) {
            self.resolver.core = chapter.core.or(whole_machine.core);
            self.resolved.clear();
            let mut answers = Answers {
                resolver: self.resolver,
                book: &chapter.book,
                damage: None,
                literals: Vec::new(),
            };
            let mut compiler = Compiler::new();
            let in_tree = chapter.book.own.iter().any(|text| text.parent.is_some());
            for wanted in &chapter.wanted {
                for index in 0..self.instances(wanted.text.aggregation) {
                    let metric = self.bind_one(&mut compiler, &mut answers, wanted, index);
                    answers.damage.take().map_or(Ok(()), Err)?;
                    let Some(metric) = metric? else { break };
                    let is_last = !metric.formula.program.uses_runtime_value();
                    // A metric that takes nothing from a core is the same for every core type.
                    let bundle =
                        metric.role.bundle().filter(|_| whole_machine.request.metrics.is_empty());
                    if seen.insert((metric.name.clone(), bundle, metric.formula.inputs.clone())) {
                        all.extend(self.by_instance(Bound { in_tree, ..metric }));
                    }
                    if is_last {
                        break;
                    }
                }
            }
            // Built-in formulas use `#target_cpu` only to choose between two clocks that count alike.
            let is_builtin = chapter.book.tables.is_empty()
                && chapter
                    .wanted
                    .iter()
                    .all(|wanted| !matches!(wanted.role, Role::Written | Role::Own(_)));
            self.depends_on_scope |= answers.literals.contains(&Literal::CoreWide)
                || answers.literals.contains(&Literal::TargetCpu) && !is_builtin;
        }
        self.resolver = whole_machine;
        self.settle_lacking(all)
    }

    /// How many values `?` takes.
    fn instances(&self, aggregation: Option<Aggregation>) -> u32 {
        let file = match aggregation {
            None => return 1,
            Some(Aggregation::PerChip) => "devices/hv_24x7/interface/sockets",
            Some(Aggregation::PerCore) => "devices/hv_24x7/interface/coresperchip",
        };
        let count = self.resolver.sources.machine.attribute(file).ok().flatten();
        count.and_then(|count| count.parse().ok()).unwrap_or(1).clamp(1, MAX_INSTANCES)
    }

    fn bind_one(
        &mut self,
        compiler: &mut Compiler,
        answers: &mut Answers<'_, 's, 'a>,
        &Wanted { text, role, modifiers, grouped }: &Wanted<'s>,
        index: u32,
    ) -> Result<Option<Bound<'s>>, Error> {
        let failed = |formula: &str, cause| Error::Formula {
            name: text.name.to_owned(),
            formula: formula.to_owned(),
            cause: Box::new(cause),
        };
        let program = match compiler.compile(answers, &self.resolver.adapted(text.formula), index) {
            Err(CompileError::UnavailableLiteral(_)) if role.is_optional() => return Ok(None),
            // The constant becomes an input without a value, so that the metric can say why it has none.
            Err(CompileError::UnavailableLiteral(literal)) => {
                compiler.compile(answers, literal.name(), index)
            }
            compiled => compiled,
        };
        let formula =
            self.bind_program(program.map_err(|cause| failed(text.formula, cause))?, modifiers)?;
        let threshold = match text
            .threshold
            .map(|threshold| (threshold, compiler.compile(answers, threshold, index)))
        {
            None | Some((_, Err(CompileError::UnavailableLiteral(_)))) => None,
            Some((threshold, compiled)) => Some(
                self.bind_program(compiled.map_err(|cause| failed(threshold, cause))?, modifiers)?,
            ),
        };
        let mut name = text.name.to_owned();
        if formula.program.uses_runtime_value() {
            name = format!("{name}_{index}");
        }
        if !modifiers.is_empty() {
            name = format!("{name}:{modifiers}");
        }
        let first_event = |id: SeriesId| &self.pool.series[id].events[0];
        let on_core_type =
            formula.series().map(first_event).find(|event| self.resolver.is_hybrid(event));
        let core_type = on_core_type.map(|event| event.pmu.clone());
        Ok(Some(Bound { name, text, role, grouped, in_tree: false, formula, threshold, core_type }))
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
        if self.terms > Plan::MAX_FORMULA_TERMS {
            return Err(Error::TooManyTerms);
        }
        Ok(BoundFormula { inputs, program: Arc::new(program) })
    }

    fn series_of(&mut self, event: &str, modifiers: Modifiers) -> Result<Vec<SeriesId>, Error> {
        if let Some(known) = self.resolved.get(&modifiers).and_then(|by_name| by_name.get(event)) {
            return Ok(known.clone());
        }
        let series = match self.resolver.input_series(event, modifiers) {
            Err(Error::Event(error)) if !matches!(error.kind, EventErrorKind::Machine(_)) => {
                let has_no_pmu = self.resolver.sources.cores()?[0].sysfs.is_none();
                let cause =
                    if has_no_pmu { Unavailable::NoCorePmu } else { Unavailable::NoSuchEvent };
                vec![Series::single(event, self.resolver.constant(None, cause))]
            }
            // Nobody named these events, so one odd file costs only the metrics that need it.
            Err(Error::Event(_) | Error::Machine(_)) if self.resolver.request.is_default() => {
                vec![Series::single(event, self.resolver.constant(None, Unavailable::Unreadable))]
            }
            resolved => resolved?,
        };
        self.events += series.iter().map(|series| series.events.len()).sum::<usize>();
        Plan::check_size(self.events)?;
        let ids: Vec<_> = series.into_iter().map(|series| self.pool.intern(series)).collect();
        self.resolved.entry(modifiers).or_default().insert(event.to_owned(), ids.clone());
        Ok(ids)
    }

    /// When instances have their own rows and all inputs have the same ones, a metric for each.
    fn by_instance(&self, metric: Bound<'s>) -> Vec<Bound<'s>> {
        let pmus = |ids: &[SeriesId]| -> Vec<_> {
            ids.iter().map(|&id| &self.pool.series[id].events[0].pmu).collect()
        };
        let mut counted = metric
            .formula
            .inputs
            .iter()
            .filter(|ids| self.pool.series[ids[0]].events[0].attr().is_some());
        let Some(first) = counted.next().filter(|ids| ids.len() > 1).map(|ids| pmus(ids)) else {
            return vec![metric];
        };
        if first[0].kind == PmuKind::Core || !counted.all(|ids| pmus(ids) == first) {
            return vec![metric];
        }
        let only = |instance: usize| {
            let mut copy = metric.clone();
            let formulas = std::iter::once(&mut copy.formula).chain(&mut copy.threshold);
            let inputs = formulas
                .flat_map(|formula| &mut formula.inputs)
                .filter(|ids| ids.len() == first.len());
            inputs.for_each(|ids| *ids = vec![ids[instance]]);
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
        let has_no_pmu =
            || self.resolver.sources.cores().is_ok_and(|cores| cores[0].sysfs.is_none());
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
    fn settle_lacking(&mut self, metrics: Vec<Bound<'s>>) -> Result<Vec<Bound<'s>>, Error> {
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
                if matches!(metric.role, Role::Written | Role::Own(_)) {
                    let written = &self.pool.series[lacking].spec;
                    if let Some(name) = dashed_name(metric.text.formula, written, |name| {
                        self.resolver.input_series(name, Modifiers::default()).is_ok()
                    }) {
                        return Err(Error::UnescapedDash {
                            metric: metric.name,
                            event: name.to_owned(),
                        });
                    }
                    // Again as if typed, for the error with its suggestions.
                    Resolver { for_metric: false, ..self.resolver }
                        .input_series(&self.pool.series[lacking].spec, Modifiers::default())?;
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
