//! `pmu-cli encode`.

use std::io::{self, BufRead, BufWriter, Write};

use anyhow::{Result, anyhow, ensure};
use pmu_counters::Environment;
use pmu_plan::{Plan, Planner, Request, Source};
use pmu_report::EncodedEvent;
use pmu_report::format::printable_lines;

use crate::subcommand::{FAILED, Subcommand};

/// Show what events become on this machine, without opening them
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Print one JSON object for each event
    #[arg(short, long)]
    json: bool,
    /// Events in perf's syntax, or - to read one a line from standard input
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<String>,
}

fn plan(planner: &Planner<'_>, spec: &str) -> Result<Plan> {
    let plan = planner.plan_events(&Request::events(spec))?;
    ensure!(
        plan.events().iter().all(|event| event.probes.is_none()),
        "{spec}: a probe gets its encoding only when it is made, for a run that counts it"
    );
    let unavailable = plan.events().iter().find_map(|event| {
        if let Source::Unavailable(why) = event.source { Some(why) } else { None }
    });
    unavailable.map_or(Ok(plan), |why| Err(anyhow!("{spec}: {why}")))
}

impl Flags {
    /// Prints what `spec` becomes, or why it cannot be encoded, and says whether it could.
    fn encode(&self, planner: &Planner<'_>, spec: &str, out: &mut impl Write) -> io::Result<bool> {
        let planned = plan(planner, spec);
        match &planned {
            Ok(plan) => {
                for row in plan.rows() {
                    for event in row.events.iter().map(|&id| &plan[id]) {
                        match self.json {
                            true => writeln!(out, "{}", EncodedEvent { spec, event }.to_json())?,
                            false => writeln!(out, "{}", EncodedEvent { spec: &row.name, event })?,
                        }
                    }
                }
            }
            Err(error) if self.json => {
                writeln!(out, "{}", EncodedEvent::refusal_json(spec, error))?
            }
            Err(error) => {
                out.flush()?;
                writeln!(io::stderr(), "pmu-cli: {}", printable_lines(&error.to_string()))?;
            }
        }
        Ok(planned.is_ok())
    }
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let environment = Environment::new()?;
        let symbols = pmu_profile::Symbols::default();
        let planner = environment.planner().with_symbols(&symbols);
        let mut out = BufWriter::new(io::stdout().lock());
        let mut all_encoded = true;
        for spec in &self.specs {
            if spec != "-" {
                all_encoded &= self.encode(&planner, spec, &mut out)?;
                continue;
            }
            for line in io::stdin().lock().split(b'\n') {
                match String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim() {
                    "" => {}
                    spec => all_encoded &= self.encode(&planner, spec, &mut out)?,
                }
            }
        }
        out.flush()?;
        Ok(if all_encoded { 0 } else { FAILED })
    }
}
