//! `pmu-cli stat`.

mod flags;
mod job;
mod output;

mod runs;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::ArgMatches;
use pmu_counters::{Command, FreezeOnSmi, Observer, Session, Signals, Target};
use pmu_report::PlanView;
use pmu_sysfs::CpuSet;

pub(crate) use self::flags::Flags;
use self::job::Job;
use self::output::Output;
use self::runs::Runs;
use crate::cli::Subcommand;
use crate::host::Host;

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        self.validate(
            std::env::args_os()
                .rev()
                .nth(self.command.words.len())
                .is_some_and(|word| word == "--"),
        )?;
        let (log, control) = (output::log_descriptor(&self)?, self.control()?);
        let host = Host::new()?;
        let Job { plan, setup, subject } = self.job(&host, matches)?;
        if self.output.dry_run {
            io::stdout().write_all(PlanView(&plan).to_string().as_bytes())?;
            return Ok(0);
        }
        let mut output = Output::open(&self, log, subject)?;
        if self.is_attached() && (self.target.all_cpus || self.places.cpu.is_some()) {
            output.warn("note: -p and -t take the place of -a and -C");
        }
        if let Target::Cpus(Some(listed)) = &setup.target {
            let online = host.machine.online_cpus()?;
            let offline: CpuSet = listed.iter().filter(|&cpu| !online.contains(cpu)).collect();
            if !offline.is_empty() && offline != *listed {
                output
                    .warn(&format!("note: these CPUs are not online, and are left out: {offline}"));
            }
        }
        if self.output.verbose > 1 {
            output.announce(PlanView(&plan).to_string().trim_end());
        }
        if plan.passes() > 1 {
            output.warn(&format!(
                "note: counting without multiplexing takes {} runs of the command",
                plan.passes()
            ));
        }
        let passes = plan.passes() as u64;
        let signals = Signals::catch()?;
        let _restored_at_the_end =
            self.presets.smi_cost.then(|| FreezeOnSmi::enable(&host.machine)).transpose()?;
        let mut session = Session::new(&host.machine, Arc::new(plan), setup);
        session.command = (!self.command.words.is_empty())
            .then(|| Command::new(&self.command.words))
            .transpose()?
            .map(Command::inherit_sigpipe);
        (session.timing, session.control, session.quick_start) = (self.timing(), control, true);
        let status =
            Runs::new(&self, &host.machine, &signals, &mut output).all(&mut session, passes)?;
        output.finish(&host.machine)?;
        Ok(status)
    }
}
