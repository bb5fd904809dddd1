//! Checks the syntax of event lists, as a script's pre-flight step might.
//!
//! `cargo run --example lint_events -- 'cycles:u,{cs,faults'`

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for list in std::env::args().skip(1) {
        match pmu_format::parse_selectors(&list) {
            Ok(selectors) => println!("{list}: {} events and groups", selectors.len()),
            Err(error) => {
                println!("{error}\n{}", error.span.underline(&list));
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
