//! Vendors' formulas that are wrong on Linux.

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
