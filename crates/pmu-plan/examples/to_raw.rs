//! Translates event names into the `TYPE:CONFIG` form that tools without event tables take.
//!
//! `cargo run --example to_raw -- cycles page-faults`

use pmu_events::Catalogs;
use pmu_plan::Planner;
use pmu_sysfs::Machine;

fn main() -> Result<(), pmu_plan::Error> {
    let (machine, catalogs) = (Machine::from_env(), Catalogs::builtin());
    let planner = Planner::new(&machine, &catalogs);
    for name in std::env::args().skip(1) {
        for event in planner.encode(&name)? {
            match event.attr() {
                Some(attr) => {
                    println!("{name} on {} is {}:{:#x}", event.pmu.name, attr.kind, attr.code())
                }
                None => println!("{name} is not a counter here"),
            }
        }
    }
    Ok(())
}
