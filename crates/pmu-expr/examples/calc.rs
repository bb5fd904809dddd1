//! Evaluates a formula from counts and literals given as `NAME=VALUE`.
//!
//!     calc 'a / b if #smt_on else c' '#smt_on=1' a=3 b=2

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use pmu_expr::{Compiler, InputKind, Literal, Scratch, StaticEnvironment};

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let formula = arguments.next().ok_or("usage: calc FORMULA [NAME=VALUE]...")?;
    let mut machine = StaticEnvironment::default();
    let mut counts = HashMap::new();
    for argument in arguments {
        let (name, value) = argument.rsplit_once('=').ok_or("expected NAME=VALUE")?;
        let value: f64 = value.parse()?;
        match name.strip_prefix('#').and_then(Literal::from_name) {
            Some(literal) => machine.literals.insert(literal, value),
            None => counts.insert(name.to_owned(), value),
        };
    }
    machine.events.extend(counts.keys().cloned());

    let program = Compiler::new().compile(&mut machine, &formula, 0)?;
    for dropped in program.dropped() {
        println!("{} is not needed: {}", dropped.event, dropped.reason);
    }
    let mut values = Vec::new();
    for input in program.inputs() {
        let count = counts.get(&input.event).ok_or(format!("no count for {}", input.event))?;
        values.push(if input.kind == InputKind::Count { *count } else { 1.0 });
    }
    println!("{}", program.evaluate(&values, &mut Scratch::new()).ok_or("there is no value")?);
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("calc: {error}");
            ExitCode::FAILURE
        }
    }
}
