//! Prints this machine's PMUs with their terms, and any file that the driver got wrong.

fn main() -> Result<(), pmu_sysfs::Error> {
    let machine = pmu_sysfs::Machine::from_env();
    println!("CPU {}, online {}", machine.cpuid().unwrap_or("unknown"), machine.online_cpus()?);
    for pmu in machine.pmus()? {
        let terms: Vec<_> = pmu.format_names()?.collect();
        println!(
            "{} ({:?}, type {}): {}",
            pmu.name(),
            pmu.kind()?,
            pmu.type_id()?,
            terms.join(" ")
        );
        pmu.validate().iter().for_each(|fault| println!("  {fault}"));
    }
    Ok(())
}
