//! Serves the whole machine's count of some events on a free loopback port: `serve cs,page-faults`.

use pmu_counters::{Setup, Signals, Target};
use pmu_export::{Exporter, Server, Service};
use pmu_plan::{Planner, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let events = std::env::args().nth(1).ok_or("usage: serve EVENTS")?;
    let (machine, catalogs) = (pmu_sysfs::Machine::host(), pmu_events::Catalogs::builtin());
    let plan = Planner::new(&machine, &catalogs).plan(&Request::events(&events))?;
    pmu_counters::raise_descriptor_limit();
    let mut exporter = Exporter::new(&machine, plan, Setup::new(Target::Cpus(None)))?;

    let server = Server::bind(([127, 0, 0, 1], 0).into())?;
    println!("http://{}/metrics", server.address());
    let mut service = Service::default();
    service.server = Some(server);
    Ok(service.run(&mut exporter, &Signals::catch()?, |notice| eprintln!("{notice}"))?)
}
