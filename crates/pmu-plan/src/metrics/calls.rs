//! What a plan gains when it is counted only inside functions: the calls, the spread of their
//! durations, and each count for one call.

use std::sync::Arc;

use pmu_expr::{Compiler, StaticEnvironment};

use super::definition::MetricDef;
use crate::generic::CALL_TOOLS;
use crate::plan::Series;
use crate::resolve::Resolver;
use crate::{Attr, Formula, Placement, Plan, RowId, Source, Tool, Visibility};

pub(super) fn add(resolver: Resolver<'_, '_>, plan: &mut Plan) {
    let mut row_of = |name: &str, tool: Tool| {
        let is_it = |&row: &RowId| plan.first_event(row).source == Source::Tool(tool);
        let known = (0..plan.rows.len()).map(RowId).find(is_it);
        let new = || Series::single(name, resolver.tool(tool));
        let row = known.unwrap_or_else(|| plan.push_row(new(), Visibility::Always));
        plan.rows[row.0].visibility = Visibility::Always;
        row
    };
    row_of("duration_time", Tool::Duration);
    let [calls, ..] = CALL_TOOLS.map(|(tool, name)| row_of(name, tool));

    let quotient = Compiler::new().compile(&mut StaticEnvironment::default(), "total / calls", 0);
    let Ok(program) = quotient.map(Arc::new) else { return };
    let mut per_call = Vec::new();
    for row in (0..plan.rows.len()).map(RowId) {
        let event = plan.first_event(row);
        // Formulas read the duration in seconds, and the clocks in nanoseconds.
        let (scale, unit) = match event.source {
            _ if plan[row].visibility == Visibility::Hidden => continue,
            Source::Tool(Tool::Duration) => (1e9, "ns"),
            Source::Kernel(attr) if Attr::is_clock(&attr) => (1.0, "ns"),
            Source::Kernel(_) => (event.scale, event.unit.as_str()),
            _ => continue,
        };
        let name = format!("{}_per_call", plan[row].name);
        let scale = (scale != 1.0 || !unit.is_empty()).then_some(scale);
        let def = MetricDef { name: &name, scale, unit, ..MetricDef::default() };
        let formula = Formula { program: program.clone(), inputs: vec![vec![row], vec![calls]] };
        per_call.push(def.to_metric(formula, row, Placement::IfCounted));
    }
    plan.metrics.splice(..0, per_call);
    plan.sort_rows(0, |plan, row| match plan.first_event(row).source {
        Source::Tool(Tool::Calls | Tool::AbandonedCalls) => 0,
        Source::Tool(Tool::Duration) => 2,
        Source::Tool(Tool::UserTime | Tool::SystemTime) => 1,
        Source::Tool(_) => 3,
        _ => 1,
    });
}
