//! The values of the constants that formulas may use, such as `#smt_on`.
//!
//! Most are facts of the machine, and two depend on what the request counts. Each is worked out
//! only when a formula or an event names it.

use pmu_expr::Literal;
use pmu_sysfs::Level;

use super::Resolver;
use crate::Scope;

impl Resolver<'_, '_> {
    pub(crate) fn literal(&self, literal: Literal) -> Option<f64> {
        let machine = self.registry.machine;
        let count = |level| machine.cpu_sets(level).ok().map(|sets| sets.len() as u64);
        let value: u64 = match literal {
            Literal::CoreWide => self.is_core_wide()?.into(),
            Literal::HasPmem => machine.has_pmem().into(),
            Literal::NumCores => count(Level::Core)?,
            Literal::NumCpus => u64::from(machine.present_cpus().ok()?.iter().next_back()?) + 1,
            Literal::NumCpusOnline => machine.online_cpus().ok()?.len() as u64,
            Literal::NumDies => count(Level::Die)?,
            Literal::NumPackages => count(Level::Package)?,
            Literal::Slots => {
                let core = self.core.or(self.registry.cores().ok()?.first())?;
                let hex = core.sysfs?.cap("slots").ok()??;
                u64::from_str_radix(hex.trim_start_matches("0x"), 16)
                    .ok()
                    .filter(|&slots| slots > 0)?
            }
            Literal::SmtOn => machine.smt_active().ok()?.into(),
            Literal::SystemTscFreq => machine.tsc_frequency()?,
            Literal::TargetCpu => (self.request.scope != Scope::Tasks).into(),
            _ => return None,
        };
        Some(value as f64)
    }

    fn is_core_wide(&self) -> Option<bool> {
        let Scope::Machine(listed) = &self.request.scope else { return Some(false) };
        let Some(listed) = listed else { return Some(true) };
        let cores = self.registry.machine.cpu_sets(Level::Core).ok()?;
        Some(cores.iter().all(|core| [0, core.len()].contains(&core.intersection(listed).len())))
    }
}
