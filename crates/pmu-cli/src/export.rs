//! `pmu-cli export`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use pmu_counters::{Aggregation, Environment, Setup, Signals, Target, Trial};
use pmu_export::{Exporter, Notice, Server, Service};
use pmu_plan::Scope;

use crate::flags::{EventFlags, OrderFlags, PlaceFlags};
use crate::subcommand::Subcommand;

const DEFAULT_PORT: u16 = 9858;
const DEFAULT_NAMES: u32 = 20;

/// Serve the whole machine's counters to Prometheus
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Serve /metrics at HOST:PORT, or at a PORT on loopback [default: 127.0.0.1:9858]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Write this file for node_exporter after each window, and listen only if --listen is given too
    #[arg(long, value_name = "FILE")]
    textfile: Option<PathBuf>,
    /// The window over which metrics are computed, in milliseconds [default: 5000]
    #[arg(short = 'I', long, visible_alias = "interval", value_name = "MS", value_parser = window)]
    window: Option<Duration>,
    /// Count on all CPUs, which is the default
    #[arg(short, long)]
    all_cpus: bool,
    /// Serve the counts of the largest process names, and of the rest together
    #[arg(long, conflicts_with = "for_each_cgroup")]
    per_name: bool,
    #[command(flatten)]
    order: OrderFlags,
    #[command(flatten)]
    events: EventFlags,
    #[command(flatten)]
    places: PlaceFlags,
}

fn address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    text.to_socket_addrs()?.next().context("the name has no address")
}

fn window(text: &str) -> Result<Duration> {
    let (window, [least, most]) = (Duration::from_millis(text.parse()?), Service::WINDOWS);
    ensure!(
        (least..=most).contains(&window),
        "expected {} to {}",
        least.as_millis(),
        most.as_millis()
    );
    Ok(window)
}

/// Counting goes on even if the log cannot be written.
fn log(signals: &Signals, notice: &Notice) {
    let cure = notice.cure().map(|cure| format!("  cure: {cure}\n")).unwrap_or_default();
    let _ = signals.write_all(io::stderr(), format!("note: {notice}\n{cure}").as_bytes());
}

impl Flags {
    fn exporter<'h>(
        &self,
        environment: &'h Environment,
        matches: &ArgMatches,
    ) -> Result<Exporter<'h>> {
        let (bundles, cpus) = (self.events.user_bundles()?, self.places.cpus()?);
        let mut request = self.events.request(matches)?;
        ensure!(self.per_name || !self.order.is_given(), "--sort and --top need --per-name");
        ensure!(
            !self.per_name || self.places.aggregation() == Aggregation::Global,
            "--per-name does not go with -A, or --per-core to --per-node"
        );
        request.scope = if self.per_name { Scope::Tasks } else { Scope::Machine(cpus.clone()) };
        request.merge = self.places.merge();
        request.batch_software = true;
        request.metric_options.thresholds = false;
        let symbols = pmu_profile::Symbols::default();
        let plan = environment
            .planner()
            .with_bundles(&bundles)
            .with_symbols(&symbols)
            .with_probe(&Trial)
            .plan(&request)?;
        let mut setup = Setup::new(Target::Cpus(cpus));
        setup.aggregation =
            if self.per_name { Aggregation::Name } else { self.places.aggregation() };
        setup.each_cgroup =
            self.places.for_each_cgroup.clone().filter(|_| self.places.bpf_counters);
        let machine = &environment.machine;
        Ok(match &self.places.for_each_cgroup {
            Some(list) if setup.each_cgroup.is_none() => {
                Exporter::for_each_cgroup(machine, plan, setup, list)?
            }
            _ if self.per_name => {
                let (ranking, most) =
                    (self.order.ranking(&request, &plan)?, self.order.top.unwrap_or(DEFAULT_NAMES));
                Exporter::for_largest(machine, plan, setup, ranking, most as usize)?
            }
            _ => Exporter::new(machine, plan, setup)?,
        })
    }
}

impl Subcommand for Flags {
    fn run(self, matches: &ArgMatches) -> Result<u8> {
        let (environment, signals, mut service) =
            (Environment::new()?, Signals::catch()?, Service::default());
        let default = self.textfile.is_none().then(|| (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        service.server = self.listen.or(default).map(Server::bind).transpose()?;
        service.window = self.window.unwrap_or(service.window);
        service.textfile.clone_from(&self.textfile);

        pmu_counters::raise_descriptor_limit();
        let mut exporter = self.exporter(&environment, matches)?;
        let log = |notice| log(&signals, &notice);
        exporter.take_notices().into_iter().for_each(log);
        ensure!(!exporter.counts_nothing(), "none of the events can be counted");
        if exporter.awaits_cgroups() {
            writeln!(io::stderr(), "note: no cgroup matches yet")?;
        }
        if let Some(server) = &service.server {
            io::stderr()
                .write_all(format!("Serving http://{}/metrics\n", server.address()).as_bytes())?;
        }
        service.run(&mut exporter, &signals, log)?;
        Ok(0)
    }
}
