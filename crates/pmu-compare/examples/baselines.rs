//! Compares two stored baselines without running anything: `baselines OLD.json NEW.json [LIMIT]...`

use std::process::ExitCode;

use pmu_compare::{Comparison, Limit, Record};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [old, new, limits @ ..] = &arguments[..] else {
        return Err("usage: baselines OLD.json NEW.json [NAME=PERCENT%]...".into());
    };
    let (old, new) = (Record::read(old.as_ref())?, Record::read(new.as_ref())?);
    old.check_cpu(&new)?;
    let limits = limits.iter().map(|limit| limit.parse()).collect::<Result<Vec<Limit>, _>>()?;
    let mut results = Comparison::new(&new, Some(&old))?;
    results.apply(&limits)?;
    print!("{}", results.to_text(false));
    Ok(match (results.exceeds_a_limit(), results.is_within_limits()) {
        (true, _) => ExitCode::FAILURE,
        (false, false) => ExitCode::from(2),
        (false, true) => ExitCode::SUCCESS,
    })
}
