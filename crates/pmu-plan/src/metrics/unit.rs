//! A metric's unit for reports that do not follow perf's layouts.
//!
//! perf writes `cs/sec` for switches in a second of CPU time, which readers take for elapsed time.

use pmu_expr::{Input, Scratch};

use crate::Metric;
use crate::generic::Generic;

impl Metric {
    /// The unit, with `CPU-second` for the second of a rate that divides by `task-clock` or
    /// `cpu-clock`: `cs/sec` becomes `cs/CPU-second`. Any other unit is as it was.
    pub fn explicit_unit(&self) -> String {
        let spellings = ["/s", "/sec", "/second", "per sec", "per second"];
        let counted = spellings.iter().find_map(|second| self.unit.strip_suffix(second));
        let is_named_a_rate = self.unit.is_empty() && self.name.contains("per_sec");
        if counted.is_none() && !is_named_a_rate || !self.divides_by_cpu_time() {
            return self.unit.clone();
        }
        match counted.unwrap_or_default().trim_end() {
            "" => "per CPU-second".to_owned(),
            counted => format!("{counted}/CPU-second"),
        }
    }

    /// Whether the value halves when the CPU time doubles.
    fn divides_by_cpu_time(&self) -> bool {
        let program = &self.formula.program;
        let value_with = |cpu_time: f64| {
            // The counts differ, so that a difference of two is not zero.
            let value = |(input, position): (&Input, u32)| {
                let name = input.event.split(':').next().unwrap_or_default();
                match Generic::named(name) {
                    Some(Generic::Software(0 | 1)) => cpu_time,
                    _ => 1e6 / f64::from(position),
                }
            };
            let inputs: Vec<_> = program.inputs().iter().zip(1..).map(value).collect();
            program.evaluate(&inputs, &mut Scratch::new())
        };
        let values = value_with(1e9).zip(value_with(2e9));
        values.is_some_and(|(once, twice)| (once / twice - 2.0).abs() < 1e-6)
    }
}

#[test]
fn only_a_rate_over_cpu_time_is_per_cpu_second() {
    let machine = pmu_sysfs::Machine::host();
    let catalogs = pmu_events::Catalogs::builtin();
    let mut request = crate::Request::bundle("os");
    request.expressions.push(r"own_per_second = cs * 1e9 / task\-clock".into());
    request.expressions.push("wall_per_second = cs / duration_time".into());
    let plan = crate::Planner::new(&machine, &catalogs).plan(&request).unwrap();
    let unit = |name| plan.metrics().iter().find(|m| m.name == name).unwrap().explicit_unit();
    assert_eq!(
        ["cs_per_second", "CPUs_utilized", "own_per_second", "wall_per_second"].map(unit),
        ["cs/CPU-second", "CPUs", "per CPU-second", ""]
    );
}
