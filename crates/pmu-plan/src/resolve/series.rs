//! Which of the events that one name became share a row, and what the row is called.
//!
//! The instances of an uncore PMU are normally summed, while core types are not. Scripts read the
//! names, so they are spelled as perf spells them.

use std::sync::Arc;

use pmu_format::{EventSpec, Modifiers, Selector, Subject, Value};
use pmu_sysfs::{PmuKind, family};

use super::{Resolver, parse};
use crate::generic::Generic;
use crate::plan::Series;
use crate::{Error, Event, Merge, Plan, Row};

impl Resolver<'_, '_> {
    pub(crate) fn is_hybrid(&self, event: &Event) -> bool {
        event.pmu.kind == PmuKind::Core && self.registry.cores().is_ok_and(|cores| cores.len() > 1)
    }

    /// The rows of an event that a formula names.
    pub(crate) fn input_series(&self, text: &str, extra: Modifiers) -> Result<Vec<Series>, Error> {
        let merge =
            if self.request.merge == Merge::Nothing { Merge::Nothing } else { Merge::Instances };
        let mut all = Vec::new();
        for selector in &parse(text)? {
            let Selector::Event(spec) = selector else { continue };
            all.extend(self.series(spec, self.resolve(text, spec, extra)?, merge));
        }
        for series in
            all.iter_mut().filter(|series| !extra.is_empty() && series.events[0].attr().is_some())
        {
            series.name = with_modifiers(&series.name, &extra.to_string());
        }
        Ok(all)
    }

    /// Divides the events of `spec` into rows.
    pub(crate) fn series(
        &self,
        spec: &EventSpec<'_>,
        events: Vec<Event>,
        merge: Merge,
    ) -> Vec<Series> {
        let share_a_row = |a: &Event, b: &Event| match (merge, a.pmu.kind, b.pmu.kind) {
            _ if a.tracepoint.is_some() || (a.scale, &a.unit) != (b.scale, &b.unit) => false,
            (Merge::Nothing, ..) => false,
            (_, PmuKind::Core, PmuKind::Core) => merge == Merge::CoreTypes,
            _ => family(&a.pmu.name) == family(&b.pmu.name),
        };
        let mut rows: Vec<Vec<Event>> = Vec::new();
        for event in events {
            match rows.last_mut() {
                Some(row) if share_a_row(&row[0], &event) => row.push(event),
                _ => rows.push(vec![event]),
            }
        }
        let given =
            spec.terms.iter().flatten().rev().find_map(|term| match (term.name, term.value) {
                ("name", Some(Value::Text(name))) => Some(name),
                _ => None,
            });
        let several = rows.len() > 1;
        let typed = Arc::<str>::from(given.unwrap_or(spec.text));
        let name = |events: &[Event]| {
            let first = &events[0];
            let pmu = if events.len() > 1 { family(&first.pmu.name) } else { &first.pmu.name };
            let is_generic =
                matches!(first.generic, Some(Generic::Core(..) | Generic::Software(_)));
            let needs_pmu = several
                || self.is_hybrid(first) && merge != Merge::CoreTypes
                || merge == Merge::Nothing && !is_generic;
            match (spec.subject, &first.tracepoint) {
                _ if given.is_some() => typed.to_string(),
                (Subject::Probe { .. }, Some(name)) => name.clone(),
                (Subject::Tracepoint { event, .. }, Some(name)) => {
                    [name, &spec.text[event.span.end - spec.span.start..]].concat()
                }
                (Subject::Name(_) | Subject::Raw(_), _) if needs_pmu => qualified(pmu, spec.text),
                _ => spec.text.to_owned(),
            }
        };
        rows.into_iter()
            .map(|events| Series { name: name(&events), spec: typed.clone(), events })
            .collect()
    }
}

/// When every event is on the one core PMU, perf does not put its name in theirs.
pub(crate) fn keep_typed_names(plan: &mut Plan) {
    let Some(pmu) = plan.events.first().map(|event| event.pmu.clone()) else { return };
    let is_only_pmu = pmu.kind == PmuKind::Core
        && !pmu.name.starts_with("cpu_")
        && plan.events.iter().all(|event| event.pmu == pmu);
    let was_qualified = |row: &&mut Row| row.name == qualified(&pmu.name, &row.spec);
    for row in plan.rows.iter_mut().filter(|_| is_only_pmu).filter(was_qualified) {
        row.name = row.spec.to_string();
    }
}

/// The name with its PMU in it, as perf spells that.
fn qualified(pmu: &str, typed: &str) -> String {
    match typed.split_once('/') {
        Some((head, rest)) if pmu.starts_with(head.trim_end_matches('*')) => {
            format!("{pmu}/{rest}")
        }
        Some((head, rest)) => format!("{pmu}/{head},{rest}"),
        None => {
            let (name, modifiers) = typed.split_once(':').unwrap_or((typed, ""));
            format!("{pmu}/{name}/{modifiers}")
        }
    }
}

/// An event's name with more modifier letters: `cycles:u`, `cycles:pu`, `cpu/event=1/u`.
pub fn with_modifiers(name: &str, letters: &str) -> String {
    let has_letters =
        name.rsplit_once([':', '/']).is_some_and(|(_, last)| Modifiers::parse(last).is_ok());
    [name, if has_letters { "" } else { ":" }, letters].concat()
}
