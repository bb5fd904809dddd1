//! Folding against an interpreter that folds nothing, on random formulas.

use std::collections::BTreeSet;

use pmu_expr::{Compiler, Literal, Scratch, StaticEnvironment, parse};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const EVENTS: usize = 5;

#[derive(Clone, Debug)]
enum Tree {
    Number(f64),
    Event(usize),
    /// The operand, written as a metric of its own.
    Metric(Box<Tree>),
    SmtOn,
    Negate(Box<Tree>),
    Binary(&'static str, Box<[Tree; 2]>),
    If(Box<[Tree; 3]>),
}

impl Tree {
    fn write(&self, machine: &mut StaticEnvironment) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Event(event) => format!("e{event}"),
            Self::SmtOn => "#smt_on".into(),
            Self::Metric(tree) => {
                let formula = tree.write(machine);
                let name = format!("m{}", machine.metrics.len());
                machine.metrics.insert(name.clone(), formula);
                name
            }
            Self::Negate(tree) => format!("-{}", tree.write(machine)),
            Self::Binary(operator, operands) => {
                let [a, b] = operands.each_ref().map(|tree| tree.write(machine));
                match operator.len() {
                    1 => format!("({a} {operator} {b})"),
                    _ => format!("{operator}({a}, {b})"),
                }
            }
            Self::If(operands) => {
                let [a, condition, b] = operands.each_ref().map(|tree| tree.write(machine));
                format!("({a} if {condition} else {b})")
            }
        }
    }

    /// Evaluates every branch, and notes in `named` each event that it meets.
    fn value(&self, counts: &[f64], smt_on: f64, named: &mut BTreeSet<String>) -> f64 {
        let mut value = |tree: &Self| tree.value(counts, smt_on, named);
        match self {
            Self::Number(number) => *number,
            Self::SmtOn => smt_on,
            Self::Metric(tree) => value(tree),
            Self::Negate(tree) => -value(tree),
            Self::Binary(operator, operands) => apply(operator, operands.each_ref().map(value)),
            Self::If(operands) => match operands.each_ref().map(value) {
                [_, 0.0, b] => b,
                [a, ..] => a,
            },
            Self::Event(event) => {
                named.insert(format!("e{event}"));
                counts[*event]
            }
        }
    }
}

fn apply(operator: &str, [a, b]: [f64; 2]) -> f64 {
    let truth = |value: f64| (!value.is_nan()).then_some(value != 0.0);
    match (operator, truth(a), truth(b)) {
        ("+", ..) => a + b,
        ("-", ..) => a - b,
        ("*", ..) => a * b,
        ("d_ratio", _, Some(false)) => 0.0,
        ("/" | "d_ratio", _, Some(true)) => a / b,
        ("min", ..) => [b, a][usize::from(a < b)],
        ("max", ..) => [b, a][usize::from(a > b)],
        ("<", Some(_), Some(_)) => f64::from(a < b),
        (">", Some(_), Some(_)) => f64::from(a > b),
        ("^", Some(a), Some(b)) => f64::from(a != b),
        ("|", Some(true), _) | ("|", _, Some(true)) | ("&", Some(true), Some(true)) => 1.0,
        ("&", Some(false), _) | ("&", _, Some(false)) | ("|", Some(false), Some(false)) => 0.0,
        _ => f64::NAN,
    }
}

fn number() -> impl Strategy<Value = f64> {
    select(&[0.0, 0.0, 1.0, 1.0, 0.5, 3.0, 1e300, f64::NAN])
}

fn tree() -> impl Strategy<Value = Tree> {
    let operators = &["+", "-", "*", "/", "<", ">", "|", "&", "^", "min", "max", "d_ratio"];
    let leaf = prop_oneof![
        2 => number().prop_map(Tree::Number),
        3 => (0..EVENTS).prop_map(Tree::Event),
        1 => Just(Tree::SmtOn),
    ];
    leaf.prop_recursive(6, 48, 2, move |tree| {
        prop_oneof![
            1 => tree.clone().prop_map(|tree| Tree::Metric(tree.into())),
            1 => tree.clone().prop_map(|tree| Tree::Negate(tree.into())),
            5 => (select(operators), [tree.clone(), tree.clone()])
                .prop_map(|(operator, operands)| Tree::Binary(operator, operands.into())),
            2 => [tree.clone(), tree.clone(), tree].prop_map(|operands| Tree::If(operands.into())),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The program sees only its inputs, so equal values also show that no needed event went.
    #[test]
    fn folding_keeps_the_value_and_accounts_for_every_event(
        tree in tree(),
        smt_on in select(&[0.0, 1.0]),
        runs in prop::collection::vec(prop::collection::vec(number(), EVENTS), 8),
    ) {
        let mut machine = StaticEnvironment::default();
        machine.literals.insert(Literal::SmtOn, smt_on);
        let formula = tree.write(&mut machine);
        let program = Compiler::new().compile(&mut machine, &formula, 0).unwrap();
        let kept = program.inputs().iter().map(|input| &input.event);
        let mut named = BTreeSet::new();
        for counts in runs {
            let count = |event: &String| counts[event[1..].parse::<usize>().unwrap()];
            let inputs: Vec<_> = kept.clone().map(count).collect();
            let expected = Some(tree.value(&counts, smt_on, &mut named)).filter(|v| !v.is_nan());
            prop_assert_eq!(program.evaluate(&inputs, &mut Scratch::new()), expected, "{}", formula);
        }
        let mut accounted: Vec<_> = kept.chain(program.dropped().iter().map(|d| &d.event)).collect();
        accounted.sort();
        prop_assert_eq!(accounted, named.iter().collect::<Vec<_>>(), "{}", formula);
    }

    #[test]
    fn any_text_parses_or_has_a_fault_within_it(
        pieces in prop::collection::vec(select(&[
            "a", "1", "e", ".", "@", "\\", "-", "+", "=", ",", "(", ")", "#", "?", " ", "é", ">",
            " if ", " else ", "min", "#slots", "%",
        ]), 0..12),
    ) {
        let text = pieces.concat();
        match parse(&text) {
            Ok(expr) => prop_assert!(expr.names().all(|name| !name.contains(['\\', '@', ' ']))),
            Err(error) => prop_assert!(text.get(error.span).is_some()),
        }
    }
}
