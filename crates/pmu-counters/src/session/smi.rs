//! Stopping the counters during system management interrupts, which is how their cost shows.

use std::fs;
use std::path::PathBuf;

use pmu_sysfs::Machine;

use crate::Error;

/// Keeps Intel's `freeze_on_smi` switched on, and puts it back when dropped.
#[derive(Debug)]
pub struct FreezeOnSmi(Vec<PathBuf>);

impl FreezeOnSmi {
    /// Switches it on for every core PMU. That takes root, unless it is on already.
    ///
    /// # Errors
    /// If the PMU has no such switch, or this user may not set it.
    pub fn enable(machine: &Machine) -> Result<Self, Error> {
        let (mut changed, mut exists) = (Self(Vec::new()), false);
        for core in machine.core_pmus()? {
            let file = format!("bus/event_source/devices/{}/freeze_on_smi", core.name());
            let setting = machine.attribute(&file)?;
            exists |= setting.is_some();
            if setting.is_some_and(|setting| setting == "0") {
                let path = machine.sysfs_path().join(file);
                fs::write(&path, "1\n").map_err(Error::during("set freeze_on_smi"))?;
                changed.0.push(path);
            }
        }
        if exists { Ok(changed) } else { Err(crate::SetupError::NoFreezeOnSmi.into()) }
    }
}

impl Drop for FreezeOnSmi {
    fn drop(&mut self) {
        for path in &self.0 {
            // The same write has just worked, and there is nobody to tell if it no longer does.
            let _ = fs::write(path, "0\n");
        }
    }
}
