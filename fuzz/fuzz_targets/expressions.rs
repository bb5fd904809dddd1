//! A formula, compiled and evaluated. Further lines are the metrics `a`, `b` and `c`.
#![no_main]

use pmu_expr::{Compiler, Literal, Scratch, StaticEnvironment};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let formula = lines.next().unwrap_or_default();
    if let Err(error) = pmu_expr::parse(formula) {
        assert!(formula.get(error.span).is_some());
    }
    let mut machine = StaticEnvironment::default();
    machine
        .metrics
        .extend(["a", "b", "c"].map(String::from).into_iter().zip(lines.map(Into::into)));
    machine.literals.extend(Literal::from_name("smt_on").map(|literal| (literal, 1.0)));
    machine.events.insert("cycles".to_owned());
    let Ok(program) = Compiler::new().compile(&mut machine, formula, 1) else { return };
    for count in [0.0, 3.0, -1.0, f64::MAX, f64::NAN] {
        let value = program.evaluate(&vec![count; program.inputs().len()], &mut Scratch::new());
        assert!(!value.is_some_and(f64::is_nan));
    }
});
