//! Plans, shown without counting anything.

use std::fmt;

use pmu_plan::{Event, EventId, Plan, Source};
use rustc_hash::FxHashSet;

use crate::format::escape;

/// What one spec became on one PMU. It displays as a line of `pmu-cli encode`.
#[derive(Clone, Copy, Debug)]
pub struct EncodedEvent<'a> {
    /// The text that was encoded.
    pub spec: &'a str,
    /// The event.
    pub event: &'a Event,
}

impl EncodedEvent<'_> {
    /// The same as one JSON object. Configs are strings, since they need all 64 bits.
    pub fn to_json(&self) -> String {
        let (event, attr) = (self.event, self.event.attr().copied().unwrap_or_default());
        let kind = self.event.attr().map_or(event.pmu.type_id, |attr| attr.kind);
        let [config, config1, config2, config3, config4] = attr.config.words();
        let [spec, pmu, unit] = [self.spec, &event.pmu.name, &event.unit].map(escape::json);
        let (flags, scale) =
            (serde_json::Value::from_iter(attr.flags()), serde_json::Value::from(event.scale));
        format!(
            r#"{{"spec":{spec},"pmu":{pmu},"type":{kind},"config":"{config:#x}","config1":"{config1:#x}","config2":"{config2:#x}","config3":"{config3:#x}","config4":"{config4:#x}","flags":{flags},"scale":{scale},"unit":{unit}}}"#
        )
    }

    /// The JSON object for a spec that was refused.
    pub fn refusal_json(spec: &str, error: &dyn fmt::Display) -> String {
        format!(r#"{{"spec":{},"error":{}}}"#, escape::json(spec), escape::json(&error.to_string()))
    }
}

impl fmt::Display for EncodedEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let event = self.event;
        write!(f, "{:<32} {}", escape::printable(self.spec), escape::printable(&event.pmu.name))?;
        match event.source {
            Source::Kernel(attr) => {
                write!(f, " type={} config={:#x}", attr.kind, attr.code())?;
                let mut others = attr
                    .config
                    .words()
                    .into_iter()
                    .enumerate()
                    .skip(1)
                    .filter(|(_, word)| *word != 0);
                others.try_for_each(|(index, word)| write!(f, " config{index}={word:#x}"))?;
                attr.flags().try_for_each(|flag| write!(f, " {flag}"))?;
            }
            Source::Constant(value) => write!(f, " (constant {value})")?,
            Source::Unavailable(why) => write!(f, " ({why})")?,
            _ => f.write_str(" (needs no counter)")?,
        }
        if event.scale != 1.0 {
            write!(f, " scale={:e}", event.scale)?;
        }
        if event.unit.is_empty() {
            Ok(())
        } else {
            write!(f, " unit={}", escape::printable(&event.unit))
        }
    }
}

/// A plan's groups, their expected live share, and the events that folding dropped.
#[derive(Clone, Copy, Debug)]
pub struct PlanView<'a>(pub &'a Plan);

impl fmt::Display for PlanView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.0;
        let (rows, passes) = (plan.rows_by_event(), plan.passes());
        let line = |f: &mut fmt::Formatter<'_>, id: EventId| {
            writeln!(f, "  {}", EncodedEvent { spec: &plan[rows[id.0]].name, event: &plan[id] })
        };
        for (group, number) in plan.groups().iter().zip(1..) {
            let cgroup = plan[group.events[0]]
                .cgroup
                .as_ref()
                .map(|name| format!(" in {}", escape::printable(name)));
            let (pmu, cgroup) = (&plan.pmu_of(group).name, cgroup.unwrap_or_default());
            match group.pass {
                Some(pass) => {
                    writeln!(f, "group {number} on {pmu}{cgroup}, in run {} of {passes}", pass + 1)?
                }
                None => writeln!(
                    f,
                    "group {number} on {pmu}{cgroup}, live {:.1}% of the time",
                    100.0 * group.share
                )?,
            }
            group.events.iter().try_for_each(|&id| line(f, id))?;
        }
        let mut others = (0..plan.events().len())
            .map(EventId)
            .filter(|&id| plan[id].attr().is_none())
            .peekable();
        if others.peek().is_some() {
            writeln!(f, "not opened")?;
            others.try_for_each(|id| line(f, id))?;
        }
        let mut seen = FxHashSet::default();
        for metric in plan.metrics() {
            for dropped in metric.formula.program.dropped() {
                if seen.is_empty() {
                    writeln!(f, "dropped by folding")?;
                }
                if seen.insert((&metric.name, &dropped.event)) {
                    writeln!(
                        f,
                        "  {:<32} from {}, because {}",
                        escape::printable(&dropped.event),
                        escape::printable(&metric.name),
                        escape::printable(&dropped.reason.to_string())
                    )?;
                }
            }
        }
        Ok(())
    }
}
