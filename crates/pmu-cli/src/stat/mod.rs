//! `pmu-cli stat`.
//!
//! `flags` parses, `job` plans, `runs` measures and `output` prints.

mod flags;
mod job;
mod output;
mod runs;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::ArgMatches;
use pmu_counters::{Environment, FreezeOnSmi, Session, Signals, Target, raise_descriptor_limit};
use pmu_report::PlanView;
use pmu_sysfs::CpuSet;

pub(crate) use self::flags::Flags;
use self::output::Output;
use self::runs::Runs;
use crate::flags::Job;
use crate::subcommand::Subcommand;

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        self.validate(
            std::env::args_os()
                .rev()
                .nth(self.command.words.len())
                .is_some_and(|word| word == "--"),
        )?;
        let (log, control) = (output::log_descriptor(&self)?, self.control()?);
        let environment = Environment::new()?;
        let Job { plan, mut setup, subject, ranking } = self.job(&environment, matches)?;
        if self.output.dry_run {
            io::stdout().write_all(PlanView(&plan).to_string().as_bytes())?;
            return Ok(0);
        }
        let file = output::open_file(&self, log)?;
        let signals = Signals::catch()?.adopt_orphans();
        let mut output = Output::new(&self, file, subject, ranking, &signals)?;
        setup.keep_incomplete = output.shows_caveats_with_values();
        raise_descriptor_limit();
        if self.aim().is_attached() && (self.target.all_cpus || self.places.cpu.is_some()) {
            output.warn("note: -p and -t take the place of -a and -C");
        }
        if let Target::Cpus(Some(listed)) = &setup.target {
            let online = environment.machine.online_cpus()?;
            let offline: CpuSet = listed.iter().filter(|&cpu| !online.contains(cpu)).collect();
            if !offline.is_empty() && offline != *listed {
                output.warn(&format!("note: these CPUs are not online: {offline}"));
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
        let freeze_on_smi =
            self.presets.smi_cost.then(|| FreezeOnSmi::enable(&environment.machine)).transpose()?;
        let mut session = Session::new(&environment.machine, Arc::new(plan), setup);
        session.command = self.command.command()?;
        session.timing = self.timing();
        session.control = control;
        let status =
            Runs::new(&self, &environment.machine, &signals, &mut output, passes).all(&mut session);
        let (page, stop_request) = (
            output.finish(!status.as_ref().is_err_and(|error| error.is::<io::Error>())),
            signals.stop_request(),
        );
        drop(freeze_on_smi);
        drop(signals);
        // The page is written even if the printed results could not be.
        let page = page.map_or(Ok(()), |(page, file)| {
            file.write(page.to_html(&environment.machine.identity()))
        });
        let has_stalled = |error: &anyhow::Error| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
        };
        match (status, stop_request) {
            (Err(error), Some(signal)) if has_stalled(&error) => Ok(128 + signal as u8),
            (status, _) => page.and(status),
        }
    }
}
