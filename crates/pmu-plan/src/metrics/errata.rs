//! Vendors' formulas that are wrong on Linux, or that ask for more than they need.
//!
//! They are corrected when they are used, so a catalog holds what the vendor wrote. A correction
//! matches exact text, and so stops applying once the vendor changes the formula.

use std::borrow::Cow;

use crate::attr::ANY_THREAD;
use crate::resolve::Resolver;
use crate::{Attr, Scope};

/// The part of a core that a thread had, doubled. Without SMT the two events are equal.
const THREAD_SHARE: &str = "1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / CPU_CLK_UNHALTED.REF_XCLK";
/// The mean of a core's two threads, which stands for one thread's own recovery cycles.
const MEAN_RECOVERY: &str = "INT_MISC.RECOVERY_CYCLES_ANY / 2";

const BOTH: &str = r"(power@energy\-pkg@ + power@energy\-ram@) / 4294967296 / duration_time";
const PACKAGE: &str = r"power@energy\-pkg@ / 4294967296 / duration_time";

/// Intel's `tma_info_system_power` takes a RAPL count to be in the hardware's unit of 61 or 15.6
/// microjoules. The kernel has already converted it to 2^-32 joules.
const ERRATA: [(&str, &str); 4] = [
    (r"(power@energy\-pkg@ * 61 + 15.6 * power@energy\-ram@) / (duration_time * 1e6)", BOTH),
    (r"(power@energy\-pkg@ + power@energy\-ram@) * 15.6 / (duration_time * 1e6)", BOTH),
    (r"power@energy\-pkg@ * 15.6 / (tma_info_system_time * 1e6)", PACKAGE),
    (r"power@energy\-pkg@ * 61 / (tma_info_system_time * 1e6)", PACKAGE),
];

/// The formula to use in place of a vendor's. One that a later kernel has changed is left alone.
pub(super) fn corrected(formula: &str) -> &str {
    ERRATA.iter().find(|(wrong, _)| *wrong == formula).map_or(formula, |(_, right)| right)
}

impl Resolver<'_, '_> {
    /// `formula` without the SMT corrections that are needless here, or that may not be counted.
    pub(super) fn adapted<'f>(&self, formula: &'f str) -> Cow<'f, str> {
        let mut formula = Cow::from(formula);
        if formula.contains(THREAD_SHARE) && self.registry.machine.smt_active() == Ok(false) {
            formula = formula.replace(THREAD_SHARE, "2").into();
        }
        let core_cycles = Attr::new(Attr::RAW, ANY_THREAD | 0x3c);
        if formula.contains(MEAN_RECOVERY)
            && self.request.scope == Scope::Tasks
            && self.probe.is_some_and(|probe| probe.forbids(&core_cycles))
        {
            formula = formula.replace(MEAN_RECOVERY, "INT_MISC.RECOVERY_CYCLES").into();
        }
        formula
    }
}

#[test]
fn a_joule_in_half_a_second_is_two_watts() {
    for (wrong, _) in ERRATA {
        let program = pmu_expr::Compiler::new()
            .compile(&mut pmu_expr::StaticEnvironment::default(), corrected(wrong), 0)
            .unwrap();
        let value = |input: &pmu_expr::Input| match input.event.as_str() {
            "power/energy-pkg/" => 2f64.powi(32),
            "duration_time" => 0.5,
            _ => 0.0,
        };
        let inputs: Vec<_> = program.inputs().iter().map(value).collect();
        assert_eq!(program.evaluate(&inputs, &mut pmu_expr::Scratch::new()), Some(2.0));
    }
}
