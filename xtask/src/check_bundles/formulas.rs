//! Comparing formulas on made-up counts.
//!
//! Equal formulas may be written very differently, so both are evaluated on many sets of counts,
//! with and without SMT and for tasks and whole machines.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use pmu_events::{Metric, PmuTable, cpuid_matches};
use pmu_expr::{Compiler, Environment, Literal, Program, Scratch};

const TRIALS: u32 = 50;

/// Events that no CPU's table lists: perf's generic names, and those that drivers put in sysfs.
const WITHOUT_TABLE: &str = "
    duration_time cpu-clock task-clock context-switches cpu-migrations page-faults major-faults
    cpu-cycles instructions branches branch-misses stalled-cycles-frontend stalled-cycles-backend
    l1-dcache-loads l1-dcache-load-misses l1-dcache-prefetches l1-dcache-prefetch-misses
    l1-icache-loads l1-icache-load-misses llc-loads llc-load-misses
    dtlb-loads dtlb-load-misses itlb-loads itlb-load-misses
    slots topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound
    topdown-heavy-ops topdown-br-mispredict topdown-fetch-lat topdown-mem-bound
    power/energy-pkg/ power/energy-cores/ power/energy-ram/ power/energy-gpu/ power/energy-psys/
    power_core/energy-core/ uncore_imc/data_reads/ uncore_imc/data_writes/
    uncore_imc_free_running/data_read/ uncore_imc_free_running/data_write/";

/// The ids that formulas tell apart: Neoverse N2 before and after its erratum was fixed, and V2.
const CPUIDS: [&str; 3] = ["0x00000000410fd490", "0x00000000410fd493", "0x00000000410fd4f0"];

/// The metrics that can refer to each other on one PMU of one model.
pub(super) struct Formulas<'a> {
    model: &'a str,
    metrics: HashMap<&'a str, Metric<'a>>,
}

impl<'a> Formulas<'a> {
    /// Of several metrics with one name, the first counts.
    pub(super) fn of(model: &'a str, metrics: impl DoubleEndedIterator<Item = Metric<'a>>) -> Self {
        Self { model, metrics: metrics.rev().map(|metric| (metric.name(), metric)).collect() }
    }

    pub(super) fn of_tables(model: &'a str, tables: &[PmuTable<'a>]) -> Result<Self> {
        let metrics = tables.iter().flat_map(|table| table.metrics());
        Ok(Self::of(model, metrics.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    pub(super) fn metric(&self, name: &str) -> Option<&Metric<'a>> {
        self.metrics.get(name)
    }

    /// Fails if `column` or its threshold can need an event that is neither known nor in `tables`.
    pub(super) fn check_events(&self, column: &str, tables: &[PmuTable<'_>]) -> Result<()> {
        let threshold = self.metric(column).and_then(Metric::threshold);
        for formula in [column].into_iter().chain(threshold) {
            for situation in Situation::all() {
                for input in self.compile(formula, situation)?.inputs() {
                    let event = without_core_pmu(&input.event);
                    let name = event.split(',').next().unwrap_or_default();
                    let mut known = WITHOUT_TABLE.split_whitespace().any(|known| known == name);
                    for table in tables {
                        known |= table.event(name)?.is_some();
                    }
                    ensure!(known, "there is no event {}", input.event);
                }
            }
        }
        Ok(())
    }

    /// Fails unless `column` has the value of the vendor's `formula` wherever that has one.
    pub(super) fn check_equal(
        &self,
        column: &str,
        vendor: &Formulas<'_>,
        formula: &str,
    ) -> Result<()> {
        let mut compared = false;
        for situation in Situation::all() {
            let programs = [self.compile(column, situation)?, vendor.compile(formula, situation)?];
            for trial in 0..TRIALS {
                let [ours, theirs] =
                    programs.each_ref().map(|program| value(program, situation, trial));
                let Some(theirs) = theirs else { continue };
                let close = |ours: f64| (ours - theirs).abs() <= 1e-9 * theirs.abs() + 1e-13;
                ensure!(
                    ours.is_some_and(close),
                    "{ours:?}, but {formula} is {theirs} in {situation:?}"
                );
                compared = true;
            }
        }
        ensure!(compared, "{formula} never has a value");
        Ok(())
    }

    fn compile(&self, formula: &str, situation: Situation) -> Result<Program> {
        Ok(Compiler::new().compile(&mut Machine { formulas: self, situation }, formula, 0)?)
    }
}

#[derive(Clone, Copy, Debug)]
struct Situation {
    smt_on: bool,
    whole_machine: bool,
    cpuid: &'static str,
}

impl Situation {
    fn all() -> impl Iterator<Item = Self> {
        let modes = [(false, false), (false, true), (true, false), (true, true)].into_iter();
        modes.flat_map(|(smt_on, whole_machine)| {
            CPUIDS.map(|cpuid| Self { smt_on, whole_machine, cpuid })
        })
    }
}

struct Machine<'a> {
    formulas: &'a Formulas<'a>,
    situation: Situation,
}

impl Environment for Machine<'_> {
    fn literal(&mut self, literal: Literal) -> Option<f64> {
        match literal {
            Literal::SmtOn => Some(self.situation.smt_on.into()),
            Literal::CoreWide | Literal::TargetCpu => Some(self.situation.whole_machine.into()),
            // Vendors take persistent memory out of `dram_bound`, and the bundle leaves it in.
            Literal::HasPmem => Some(0.0),
            // What the hardware reports. Arm's formulas mix the literal with these numbers.
            Literal::Slots => Some(match self.formulas.model {
                "arm/neoverse-v1" => 8.0,
                "arm/neoverse-v3" => 10.0,
                _ => 5.0,
            }),
            _ => None,
        }
    }

    fn has_event(&mut self, _event: &str) -> bool {
        true
    }

    fn cpuid_matches(&mut self, id: &str) -> bool {
        cpuid_matches(id, self.situation.cpuid)
    }

    fn metric(&mut self, name: &str) -> Option<Cow<'_, str>> {
        self.formulas.metric(name).map(|metric| metric.expr().into())
    }
}

/// The value of `program` when each event has a count that depends only on it and on `trial`.
fn value(program: &Program, situation: Situation, trial: u32) -> Option<f64> {
    let count = |event: &str| {
        let event = identity(event);
        let (event, factor) = match event.as_str() {
            "cpu_clk_unhalted.one_thread_active" if !situation.smt_on => {
                ("cpu_clk_unhalted.ref_xclk", 1.0)
            }
            // For a task, Intel takes half of the core's count as an estimate of the thread's own.
            "int_misc.recovery_cycles_any" if !situation.whole_machine => {
                ("int_misc.recovery_cycles", 2.0)
            }
            other => (other, 1.0),
        };
        let mut hasher = DefaultHasher::new();
        (event, trial).hash(&mut hasher);
        // Spread over two orders of magnitude, so that both sides of each condition are reached.
        let fraction = hasher.finish() as f64 / u64::MAX as f64;
        factor * 100f64.powf(fraction) * if event == "duration_time" { 0.1 } else { 1e8 }
    };
    let counts: Vec<_> = program.inputs().iter().map(|input| count(&input.event)).collect();
    program.evaluate(&counts, &mut Scratch::new())
}

/// One spelling for all the names of an event.
fn identity(event: &str) -> String {
    let event = without_core_pmu(event);
    match event.split(",name=").next().unwrap_or_default() {
        "inst_retired.any" | "inst_retired" => "instructions",
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" | "cpu_cycles" => "cpu-cycles",
        "topdown.slots" => "slots",
        "topdown_retiring.all_p" => "topdown_retiring.all",
        "topdown_fe_bound.all_p" => "topdown_fe_bound.all",
        other => other,
    }
    .to_owned()
}

/// `event` in lower case, and without `PMU/` and `/` around it if that is a core or software PMU.
fn without_core_pmu(event: &str) -> String {
    let terms =
        event.split_once('/').filter(|(pmu, _)| pmu.starts_with("cpu") || *pmu == "software");
    terms.and_then(|(_, terms)| terms.strip_suffix('/')).unwrap_or(event).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use pmu_events::Catalog;

    use super::*;

    fn bundle(name: &str) -> Formulas<'static> {
        let mut bundles = Catalog::builtin().bundles().map(Result::unwrap);
        let bundle = bundles.find(|bundle| bundle.name() == name).unwrap();
        Formulas::of(
            "any",
            bundle.metrics().map(|entry| *entry.unwrap()).collect::<Vec<_>>().into_iter(),
        )
    }

    #[test]
    fn a_formula_that_differs_in_any_situation_fails() {
        let default = bundle("default");
        let check = |formula| default.check_equal("insn_per_cycle", &default, formula);
        check("1 / (CPU_CLK_UNHALTED.THREAD / cpu_core@INST_RETIRED.ANY@)").unwrap();
        check(r"branches / cpu\-cycles").unwrap_err();
        check("insn_per_cycle * (1.001 if #smt_on else 1)").unwrap_err();
        check("NaN").unwrap_err();
    }

    #[test]
    fn a_vendor_event_needs_its_table() {
        bundle("default").check_events("insn_per_cycle", &[]).unwrap();
        let fault = bundle("core-power").check_events("license0", &[]).unwrap_err();
        assert_eq!(fault.to_string(), "there is no event CORE_POWER.LVL0_TURBO_LICENSE");
    }
}
