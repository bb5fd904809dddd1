//! The language by example: values, inputs, dropped events, errors and limits.

use pmu_expr::*;

fn machine(metrics: &[(&str, &str)]) -> StaticEnvironment {
    StaticEnvironment {
        literals: [(Literal::SmtOn, 1.0), (Literal::HasPmem, 0.0)].into(),
        events: ["msr/tsc/".to_owned(), "chip7".to_owned()].into(),
        cpuids: ["0x410fd493".to_owned()].into(),
        metrics: metrics.iter().map(|&(name, formula)| (name.into(), formula.into())).collect(),
    }
}

fn compile(formula: &str, metrics: &[(&str, &str)]) -> Result<Program, CompileError> {
    Compiler::new().compile(&mut machine(metrics), formula, 7)
}

fn events(program: &Program) -> Vec<&str> {
    program.inputs().iter().map(|input| input.event.as_str()).collect()
}

#[test]
fn arithmetic_is_perfs() {
    for (formula, expected) in [
        ("1 + 2 * 3 - 8 / 4 / 2", Some(6.0)),
        ("1e3 + 1e-1 * 10 + 1e+2 + 1E1 + .5 + 2.", Some(1113.5)),
        ("- -2 * -3", Some(-6.0)),
        ("2 > 1 & 3 > 2", Some(1.0)),
        ("1 | 1 ^ 1", Some(1.0)),
        ("1 ^ 1 & 0", Some(1.0)),
        ("2 & 4", Some(1.0)),
        ("1 if 0 else 2 if 0 else 3", Some(3.0)),
        ("1 if NaN else 2", Some(1.0)),
        ("1 / 0", None),
        ("d_ratio(NaN, 0)", Some(0.0)),
        ("NaN < 1", None),
        ("NaN | 1", Some(1.0)),
        ("NaN | 0", None),
        ("NaN & 0", Some(0.0)),
        ("NaN ^ 1", None),
        ("max(NaN, 0)", Some(0.0)),
        ("max(0, NaN)", None),
        ("min(2, 3)", Some(2.0)),
        ("-7.9 % 4.9", Some(-3.0)),
        ("-1e30 % -1", Some(0.0)),
        ("max(5 % 0.5, 1)", None),
        ("#SMT_on-1\r\n", Some(0.0)),
        ("has_event(msr@tsc@) + has_event(other) + has_event(chip?)", Some(2.0)),
        ("strcmp_cpuid_str(0x410fd493) - strcmp_cpuid_str(0x410fd490)", Some(1.0)),
    ] {
        let program = compile(formula, &[]).unwrap();
        assert_eq!(program.evaluate(&[], &mut Scratch::new()), expected, "{formula}");
    }
}

#[test]
fn names_become_event_syntax() {
    for (formula, expected) in [
        (r"cpu@event\=0x3c\,cmask\=1@k", &["cpu/event=0x3c,cmask=1/k"][..]),
        (r"msr@tsc\,cpu=cpu_atom@", &["msr/tsc,cpu=cpu_atom/"]),
        (r"task\-clock-INST.ANY:u", &["task-clock", "INST.ANY:u"]),
        (r"hv@PM\,chip\=?@", &["hv/PM,chip=7/"]),
        ("minor + iffy + 4k + 1e + inf + NaNa", &["minor", "iffy", "4k", "1e", "inf", "NaNa"]),
        ("b / a if c else b + 0 * d", &["b", "a", "c", "d"]),
    ] {
        assert_eq!(events(&compile(formula, &[]).unwrap()), expected);
    }
}

#[test]
fn an_event_is_one_input_for_each_way_it_is_read() {
    let formula = "e / source_count(e) / aggr_nr(e) * e * source_count(m)";
    let program = compile(formula, &[("m", "other")]).unwrap();
    let kinds: Vec<_> = program.inputs().iter().map(|input| input.kind).collect();
    assert_eq!(kinds, [InputKind::Count, InputKind::SourceCount, InputKind::AggrNr]);
    assert_eq!(program.evaluate(&[12.0, 2.0, 3.0], &mut Scratch::new()), Some(24.0));
    assert_eq!(program.evaluate(&[12.0], &mut Scratch::new()), None);
}

#[test]
fn folding_says_what_it_dropped() {
    let metrics = [("off", "1 - #smt_on"), ("m", "x + y? + m"), ("n", "a if off else b")];
    for (formula, kept, dropped) in [
        ("a if #smt_on else b + a", &["a"][..], &["b: `#smt_on` is true"][..]),
        ("1 if e > 2 else 1", &[], &["e: both branches of `if e > 2` are the same"]),
        ("m if off else c", &["c"], &["x: `off` is false", "y7: `off` is false"]),
        ("2 * n", &["b"], &["a: `off` is false"]),
        ("c + d_ratio(a, #has_pmem)", &["c"], &["a: the divisor `#has_pmem` is 0"]),
        ("(a | 1) + (0 & b)", &[], &["a: `1` is true", "b: `0` is false"]),
        ("(#slots & 0) + (#slots if off else a)", &["a"], &[]),
    ] {
        let program = compile(formula, &metrics).unwrap();
        let notes = program.dropped().iter().map(|d| format!("{}: {}", d.event, d.reason));
        assert_eq!(events(&program), kept, "{formula}");
        assert_eq!(notes.collect::<Vec<_>>(), dropped, "{formula}");
    }
}

#[test]
fn the_runtime_value_reaches_references() {
    let mut machine = machine(&[("outer", "2 * inner"), ("inner", "chip?"), ("plain", "a")]);
    let mut compiler = Compiler::new();
    for value in [0, 1, 0] {
        let program = compiler.compile(&mut machine, "outer", value).unwrap();
        assert_eq!(events(&program), [format!("chip{value}")]);
        assert!(program.uses_runtime_value());
    }
    assert!(!compiler.compile(&mut machine, "plain", 0).unwrap().uses_runtime_value());
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let metrics = [("a", "b"), ("b", "1 + c"), ("c", "b"), ("bad", "1 +")];
    for (formula, expected) in [
        ("x >= y", "there is no operator `>=`"),
        ("!x", "stray character '!' (at column 1)"),
        ("x = y", "stray character '=' (at column 3)"),
        ("x × y", "stray character '×' (at column 3)"),
        (r"x\y", r"stray character '\\' (at column 2)"),
        ("x y", "unexpected `y` (at column 3)"),
        ("x)", "unexpected `)` (at column 2)"),
        ("", "the formula ends where a value should follow (at column 1)"),
        ("(x", "the formula ends where `)` should follow (at column 3)"),
        ("x if y", "the formula ends where `else` should follow"),
        ("1e999", "the number is too large"),
        ("#smt", "unknown literal `#smt`; the literals are #core_wide, "),
        ("x / #slots", "#slots is not available on this machine"),
        ("a", "metrics refer to each other in a cycle: b -> c -> b"),
        ("bad", "in metric bad: the formula ends"),
    ] {
        let message = compile(formula, &metrics).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{formula}: {message}");
    }
}

#[test]
fn the_longest_formulas_need_no_deep_stack() {
    for (link, expected) in [("x+", 32_768.0), ("--", 1.0), ("2 if x<0 else ", 1.0), ("x&0|", 1.0)]
    {
        let formula = link.repeat(65_535 / link.len()) + "x";
        let program = compile(&formula, &[]).unwrap();
        assert_eq!(program.evaluate(&[1.0], &mut Scratch::new()), Some(expected), "{link}");
    }
    assert_eq!(parse(&"x".repeat(65_537)).unwrap_err().kind, ParseErrorKind::TooLong);
    let nested = |depth| "(".repeat(depth) + "x" + &")".repeat(depth);
    assert!(parse(&nested(256)).is_ok());
    assert_eq!(parse(&nested(257)).unwrap_err().kind, ParseErrorKind::TooDeep);
}

#[test]
fn references_are_shared_and_limited_in_any_order() {
    let mut machine = machine(&[("m1", "x if #smt_on else y")]);
    for n in 2..=65 {
        machine.metrics.insert(format!("m{n}"), format!("m{0} + m{0}", n - 1));
    }
    let mut compiler = Compiler::new();
    for _ in 0..2 {
        let error = compiler.compile(&mut machine, "m65", 0).unwrap_err();
        assert_eq!(error, CompileError::ReferencesTooDeep("m65".into()));
        let program = compiler.compile(&mut machine, "m64", 0).unwrap();
        assert_eq!(program.evaluate(&[1.0], &mut Scratch::new()), Some(2f64.powi(63)));
        assert_eq!(program.dropped().len(), 1);
    }
}
