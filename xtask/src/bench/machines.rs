//! What the cases run on: machines as folders, and a process with many threads.
//!
//! Both programs honour `SYSFS_PATH`, so a snapshot of a server can stand in for the hardware.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use pmu_sysfs::Snapshot;

pub(super) type Environment = Vec<(&'static str, String)>;

const DEVICES: &str = "bus/event_source/devices";

fn sapphire_rapids() -> Result<String> {
    let path = crate::workspace("crates/pmu-sysfs/tests/machines/sapphirerapids.machine");
    Ok(std::fs::read_to_string(path)?)
}

/// Expands a snapshot, with each PMU behind a link as in a real sysfs.
fn expand(text: &str, root: &Path) -> Result<Environment> {
    let snapshot: Snapshot = text.parse()?;
    let machine = snapshot.expand(root)?;
    for name in machine.pmus()?.iter().map(pmu_sysfs::Pmu::name) {
        let link = root.join(DEVICES).join(name);
        std::fs::rename(&link, root.join("devices").join(name))?;
        std::os::unix::fs::symlink(format!("../../../devices/{name}"), link)?;
    }
    Ok(vec![
        ("SYSFS_PATH", root.display().to_string()),
        ("PERF_CPUID", snapshot.cpuid().to_owned()),
    ])
}

pub(super) fn server(root: &Path) -> Result<Environment> {
    expand(&sapphire_rapids()?, root)
}

/// The same server with 512 CPUs in 8 sockets, and enough more cache slices for 1,000 PMUs.
pub(super) fn giant(root: &Path) -> Result<Environment> {
    let small = sapphire_rapids()?;
    let pmus = small.lines().filter(|line| !line.starts_with("devices/"));
    let mut text: String = pmus.flat_map(|line| [line, "\n"]).collect();
    let model = format!("{DEVICES}/uncore_cha_0/");
    for slice in 48..864 {
        let files = small.lines().filter_map(|line| line.strip_prefix(&model));
        for file in files.filter(|file| !file.starts_with("alias")) {
            writeln!(text, "{DEVICES}/uncore_cha_{slice}/{file}")?;
        }
        writeln!(text, "{DEVICES}/uncore_cha_{slice}/type\t{}", 1000 + slice)?;
    }
    text = text.replace("cpumask\t0,8\n", "cpumask\t0,64,128,192,256,320,384,448\n");
    for file in ["online\t0-511", "present\t0-511", "possible\t0-511", "smt/active\t1"] {
        writeln!(text, "devices/system/cpu/{file}")?;
    }
    for cpu in 0..512 {
        let socket = cpu / 64;
        let core = cpu / 2;
        let of_socket = format!("{}-{}", socket * 64, socket * 64 + 63);
        let of_core = format!("{}-{}", core * 2, core * 2 + 1);
        let ids = [("physical_package_id", socket), ("die_id", socket), ("core_id", core % 32)]
            .map(|(file, id)| (file, id.to_string()));
        for (file, content) in ids.iter().map(|(file, id)| (*file, id)).chain([
            ("package_cpus_list", &of_socket),
            ("die_cpus_list", &of_socket),
            ("core_cpus_list", &of_core),
        ]) {
            writeln!(text, "devices/system/cpu/cpu{cpu}/topology/{file}\t{content}")?;
        }
    }
    expand(&text, root)
}

/// Starts threads that wake after each `nap`, for as long as this process lives.
pub(super) fn add_threads(count: usize, nap: std::time::Duration) -> Result<()> {
    for _ in 0..count {
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            loop {
                std::thread::sleep(nap)
            }
        })?;
    }
    Ok(())
}
