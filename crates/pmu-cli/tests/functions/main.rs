//! `profile`, probes and `--function`, on programs whose faults and calls are known.

#[path = "../common/mod.rs"]
mod common;
mod inside;
mod probes;
mod profile;

use common::{Ran, shell};
use serde_json::Value;

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// Runs a script in which `build NAME [FLAGS]` compiles one of the programs, after `build known`.
fn with_programs(script: &str) -> Ran {
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
    shell(&format!(
        r#"chmod 755 .; build() {{ cc -O1 -g -pthread -o $1 "{programs}/$1.c" "${{@:2}}" -ldl; }}
        rust() {{ rustc -O --edition 2021 "{programs}/$1.rs"; }}
        build known; {script}"#
    ))
}

fn objects(text: &str) -> Vec<Value> {
    text.lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
