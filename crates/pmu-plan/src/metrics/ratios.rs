//! The usual ratios, such as instructions per cycle, wherever the events asked for allow them.

use std::sync::Arc;

use pmu_expr::{Compiler, Program};
use rustc_hash::FxHashMap;

use super::definition::{Answers, Book, Text};
use super::select::builtin_bundle;
use crate::resolve::Resolver;
use crate::resolve::generic::Generic;
use crate::{Error, Exclude, Formula, Metric, Placement, Plan, RowId, Tool, Visibility};

/// Either clock will do as the CPU time.
const CLOCK: Generic = Generic::Software(1);

/// What two rows must share to be compared: cgroup, CPUs and, unless one is a clock, PMU and modes.
type Setting = (Option<Arc<str>>, Option<pmu_sysfs::CpuSet>, Option<(u32, Exclude)>);

fn either_clock(generic: Generic) -> Generic {
    if generic == Generic::Software(0) { CLOCK } else { generic }
}

/// The first row of each generic event in each setting.
struct Asked {
    in_order: Vec<(Generic, Setting, RowId)>,
    rows: FxHashMap<(Generic, Setting), RowId>,
}

impl Asked {
    fn new(plan: &Plan) -> Self {
        let mut asked = Self { in_order: Vec::new(), rows: FxHashMap::default() };
        for row in (0..plan.rows.len()).map(RowId) {
            let event = plan.first_event(row);
            let (Some(generic), Some(attr)) = (event.generic.map(either_clock), event.attr())
            else {
                continue;
            };
            let modes = (generic != CLOCK).then_some((event.pmu.type_id, attr.exclude));
            let setting = (event.cgroup.clone(), event.cpus.clone(), modes);
            if *asked.rows.entry((generic, setting.clone())).or_insert(row) == row {
                asked.in_order.push((generic, setting, row));
            }
        }
        asked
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
        self.rows
            .get(&(generic, (cgroup.clone(), cpus.clone(), modes.filter(|_| generic != CLOCK))))
            .copied()
    }
}

pub(super) fn add(resolver: Resolver<'_, '_>, plan: &mut Plan) -> Result<(), Error> {
    let asked = Asked::new(plan);
    let uses_cache = asked
        .in_order
        .iter()
        .any(|(generic, ..)| matches!(generic, Generic::Core(crate::Attr::CACHE, _)));
    let can_compare =
        asked.in_order.len() > 1 || asked.in_order.iter().any(|(generic, ..)| *generic == CLOCK);
    let mut duration = None;
    for (name, _) in [("default", can_compare), ("detailed", uses_cache)]
        .into_iter()
        .filter(|(_, useful)| *useful)
    {
        let Some(bundle) = builtin_bundle(name)? else { continue };
        let entries = bundle.metrics().collect::<Result<Vec<_>, _>>()?;
        let book = Book {
            own: entries.iter().map(|entry| Text::from(&**entry)).collect(),
            tables: Vec::new(),
        };
        let (mut answers, mut compiler) = (
            Answers { resolver, book: &book, damage: None, literals: Vec::new() },
            Compiler::new(),
        );
        for (text, _) in book.own.iter().zip(&entries).filter(|(text, entry)| {
            entry.groups().next().is_some() && asked.may_allow(text.formula)
        }) {
            let Ok(program) = compiler.compile(&mut answers, text.formula, 0).map(Arc::new) else {
                continue;
            };
            let first = program
                .inputs()
                .first()
                .and_then(|input| Generic::named(&input.event))
                .map(either_clock);
            for (_, setting, row) in
                asked.in_order.iter().filter(|(generic, ..)| Some(*generic) == first)
            {
                let mut bind = |program: Arc<Program>| {
                    let mut partner = |event: &str| match either_clock(Generic::named(event)?) {
                        Generic::Tool(Tool::Duration) => Some(*duration.get_or_insert_with(|| {
                            plan.push_row(resolver.duration(), Visibility::Hidden)
                        })),
                        generic => asked.partner(generic, setting),
                    };
                    let inputs =
                        program.inputs().iter().map(|input| Some(vec![partner(&input.event)?]));
                    Some(Formula { inputs: inputs.collect::<Option<_>>()?, program })
                };
                let Some(formula) = bind(program.clone()) else { continue };
                let threshold = text
                    .threshold
                    .and_then(|text| bind(Arc::new(compiler.compile(&mut answers, text, 0).ok()?)));
                let event = plan.first_event(*row);
                let core_type = (resolver.is_hybrid(event) && plan[*row].events.len() == 1)
                    .then(|| event.pmu.clone());
                plan.metrics.push(Metric {
                    threshold,
                    core_type,
                    ..text.to_metric(formula, *row, Placement::IfCounted)
                });
            }
        }
    }
    Ok(())
}
