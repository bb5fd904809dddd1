//! `pmu-cli encode`.

use std::io::{self, BufRead, BufWriter, Write};

use anyhow::{Result, anyhow};
use pmu_counters::Environment;
use pmu_plan::{Plan, Planner, Request, Source};
use pmu_report::EncodedEvent;

use crate::subcommand::Subcommand;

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
    let unavailable = plan.events().iter().find_map(|event| {
        if let Source::Unavailable(why) = event.source { Some(why) } else { None }
    });
    unavailable.map_or(Ok(plan), |why| Err(anyhow!("{spec}: {why}")))
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let environment = Environment::new()?;
        let (planner, mut out, mut status) =
            (environment.planner(), BufWriter::new(io::stdout().lock()), 0);
        let mut encode = |spec: &str| match plan(&planner, spec) {
            Ok(plan) => plan
                .rows()
                .iter()
                .flat_map(|row| row.events.iter().map(move |&id| (row, id)))
                .try_for_each(|(row, id)| match self.json {
                    true => writeln!(out, "{}", EncodedEvent { spec, event: &plan[id] }.to_json()),
                    false => {
                        writeln!(out, "{}", EncodedEvent { spec: &row.name, event: &plan[id] })
                    }
                }),
            Err(error) => {
                status = crate::subcommand::FAILED;
                match self.json {
                    true => writeln!(out, "{}", EncodedEvent::refusal_json(spec, &error)),
                    false => out.flush().and_then(|()| {
                        writeln!(
                            io::stderr(),
                            "pmu-cli: {}",
                            pmu_report::format::printable_lines(&error.to_string())
                        )
                    }),
                }
            }
        };
        for spec in &self.specs {
            if spec != "-" {
                encode(spec)?;
                continue;
            }
            for line in io::stdin().lock().split(b'\n') {
                match String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim() {
                    "" => {}
                    spec => encode(spec)?,
                }
            }
        }
        out.flush()?;
        Ok(status)
    }
}
