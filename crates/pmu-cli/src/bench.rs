//! `pmu-cli bench`.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use pmu_counters::Spread;
use pmu_sysfs::{Machine, Pmu};

use crate::subcommand::Subcommand;

/// Time parts of pmu-cli itself
#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Scan the name, type, CPUs and format names of every PMU, from nothing each time
    PmuScan {
        /// How many scans to time
        #[arg(short, long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        iterations: u32,
    },
}

type Scan = fn(&Machine) -> Result<Vec<&Pmu>, pmu_sysfs::Error>;

/// The PMUs, with the numbers of their formats, events and capabilities.
fn census(pmus: &[&Pmu]) -> Result<Vec<(String, [usize; 3])>> {
    let entry = |pmu: &&Pmu| {
        Ok((
            pmu.name().to_owned(),
            [pmu.format_names()?.len(), pmu.event_names()?.len(), pmu.cap_names()?.len()],
        ))
    };
    pmus.iter().map(entry).collect()
}

fn time(scan: Scan, iterations: u32) -> Result<Spread> {
    let (expected, mut microseconds) =
        (census(&scan(&pmu_counters::Environment::machine())?)?, Spread::default());
    for _ in 0..iterations {
        let start = Instant::now();
        let machine = pmu_counters::Environment::machine();
        let pmus = scan(&machine)?;
        pmus.iter()
            .try_for_each(|pmu| pmu.type_id().and(pmu.cpus()).and(pmu.format_names()).map(drop))?;
        microseconds.add(start.elapsed().as_secs_f64() * 1e6);
        ensure!(census(&pmus)? == expected, "two scans found different PMUs");
    }
    Ok(microseconds)
}

impl Subcommand for Flags {
    fn run(self, _: &clap::ArgMatches) -> Result<u8> {
        let Benchmark::PmuScan { iterations } = self.benchmark;
        let scans: [(&str, Scan); 2] = [
            ("core PMU", |machine| Ok(machine.core_pmus()?.collect())),
            ("PMU", |machine| Ok(machine.pmus()?.iter().collect())),
        ];
        writeln!(io::stdout(), "Scanning the PMUs in sysfs {iterations} times")?;
        for (what, scan) in scans {
            let took = time(scan, iterations)?;
            writeln!(
                io::stdout(),
                "  Average {what} scanning took: {:.3} usec (+- {:.3} usec)",
                took.mean(),
                took.standard_error()
            )?;
        }
        Ok(0)
    }
}
