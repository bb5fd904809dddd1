//! The usual ratios, such as instructions per cycle, wherever the events asked for allow them.
//!
//! perf prints these beside the counts without being asked. They add no counter: a ratio appears
//! only if all its inputs already have rows that count in the same modes and places.

use std::sync::Arc;

use pmu_expr::{Compiler, Program};
use rustc_hash::FxHashMap;

use super::definition::{FormulaEnv, MetricDef, MetricSet, builtin_bundle};

use crate::generic::Generic;
use crate::resolve::Resolver;
use crate::{Attr, Error, Exclude, Formula, Metric, Placement, Plan, RowId, Tool, Visibility};

/// `task-clock`. `cpu-clock` is taken for it too, since either will do as the CPU time.
const CLOCK: Generic = Generic::Software(1);

/// What two rows must share to be compared: cgroup, CPUs and, unless one is a clock, PMU and modes.
type Setting = (Option<Arc<str>>, Option<pmu_sysfs::CpuSet>, Option<(u32, Exclude)>);

fn either_clock(generic: Generic) -> Generic {
    if generic == Generic::Software(0) { CLOCK } else { generic }
}

/// The first row of each generic event in each setting.
struct GenericRows {
    in_order: Vec<(Generic, Setting, RowId)>,
    rows: FxHashMap<(Generic, Setting), RowId>,
}

impl GenericRows {
    fn new(plan: &Plan) -> Self {
        let mut rows = Self { in_order: Vec::new(), rows: FxHashMap::default() };
        for row in (0..plan.rows.len()).map(RowId) {
            let event = plan.first_event(row);
            let (Some(generic), Some(attr)) = (event.generic.map(either_clock), event.attr())
            else {
                continue;
            };
            let modes = (generic != CLOCK).then_some((event.pmu.type_id, attr.exclude));
            let setting = (event.cgroup.clone(), event.cpus.clone(), modes);
            if *rows.rows.entry((generic, setting.clone())).or_insert(row) == row {
                rows.in_order.push((generic, setting, row));
            }
        }
        rows
    }

    /// False if `formula` starts with an event that was not asked for. It spares compiling most of them.
    fn may_allow(&self, formula: &str) -> bool {
        let first =
            formula.split(' ').next().and_then(|word| Generic::named(&word.replace('\\', "")));
        first.is_none_or(|first| {
            self.in_order.iter().any(|(generic, ..)| *generic == either_clock(first))
        })
    }

    fn partner(&self, generic: Generic, (cgroup, cpus, modes): &Setting) -> Option<RowId> {
        let setting = (cgroup.clone(), cpus.clone(), modes.filter(|_| generic != CLOCK));
        self.rows.get(&(generic, setting)).copied()
    }
}

pub(super) fn add(resolver: Resolver<'_, '_>, plan: &mut Plan) -> Result<(), Error> {
    let rows = GenericRows::new(plan);
    let events = || rows.in_order.iter().map(|(generic, ..)| *generic);
    let uses_cache = events().any(|event| matches!(event, Generic::Core(Attr::CACHE, _)));
    let can_compare = events().len() > 1 || events().any(|event| event == CLOCK);
    let mut duration = None;
    for name in
        [can_compare.then_some("default"), uses_cache.then_some("detailed")].iter().flatten()
    {
        let Some(bundle) = builtin_bundle(name)? else { continue };
        let entries = bundle.metrics().collect::<Result<Vec<_>, _>>()?;
        let own = entries.iter().map(|entry| MetricDef::from(&**entry)).collect();
        let namespace = MetricSet { own, ..MetricSet::default() };
        let mut env = FormulaEnv::new(resolver, &namespace);
        let mut compiler = Compiler::new();
        for (def, entry) in namespace.own.iter().zip(&entries) {
            if entry.groups().next().is_none() || !rows.may_allow(def.formula) {
                continue;
            }
            let Ok(program) = compiler.compile(&mut env, def.formula, 0).map(Arc::new) else {
                continue;
            };
            let first = program.inputs().first().and_then(|input| Generic::named(&input.event));
            let first = first.map(either_clock);
            for (_, setting, row) in
                rows.in_order.iter().filter(|(generic, ..)| Some(*generic) == first)
            {
                let mut bind = |program: Arc<Program>| {
                    let mut partner = |event: &str| match either_clock(Generic::named(event)?) {
                        Generic::Tool(Tool::Duration) => Some(*duration.get_or_insert_with(|| {
                            plan.push_row(resolver.duration(), Visibility::Hidden)
                        })),
                        generic => rows.partner(generic, setting),
                    };
                    let inputs =
                        program.inputs().iter().map(|input| Some(vec![partner(&input.event)?]));
                    Some(Formula { inputs: inputs.collect::<Option<_>>()?, program })
                };
                let Some(formula) = bind(program.clone()) else { continue };
                let threshold = def
                    .threshold
                    .and_then(|text| bind(Arc::new(compiler.compile(&mut env, text, 0).ok()?)));
                let event = plan.first_event(*row);
                let core_type = (resolver.is_hybrid(event) && plan[*row].events.len() == 1)
                    .then(|| event.pmu.clone());
                let metric = def.to_metric(formula, *row, Placement::IfCounted);
                plan.metrics.push(Metric { threshold, core_type, ..metric });
            }
        }
    }
    Ok(())
}
