//! The CPU id, which selects a CPU's event tables, and other facts of the CPU itself.
//!
//! Each architecture has its own source: the CPUID instruction, a register in sysfs, or /proc. The
//! id is spelled as Linux's mapfiles expect it. Asking the CPU bypasses sysfs, so a copy of a
//! machine has to state its id.

use crate::Machine;
use crate::process::field;
use crate::topology::CPUS;

impl Machine {
    /// The id of the first CPU, such as `GenuineIntel-6-8F-8` or `0x00000000410fd490`.
    pub fn cpuid(&self) -> Option<&str> {
        let detect = || match std::env::consts::ARCH {
            "aarch64" => self.midr(self.online_cpus().ok()?.first()?),
            "riscv64" => riscv_id(&self.proc_text("cpuinfo")?),
            "powerpc64" => powerpc_id(&self.proc_text("cpuinfo")?),
            "s390x" => s390_id(&self.proc_text("sysinfo")?, &self.proc_text("service_levels")?),
            _ => x86::id(),
        };
        let known = self.cpuid_override.as_ref().or_else(|| self.cpuid.get());
        known.or_else(|| detect().map(|id| self.cpuid.get_or_init(|| id))).map(String::as_str)
    }

    /// The id of one CPU. It differs from [`Machine::cpuid`] on Arm's big.LITTLE systems.
    pub fn cpuid_of(&self, cpu: u32) -> Option<String> {
        let own = self.cpuid_override.is_none() && cfg!(target_arch = "aarch64");
        own.then(|| self.midr(cpu)).flatten().or_else(|| self.cpuid().map(str::to_owned))
    }

    fn midr(&self, cpu: u32) -> Option<String> {
        self.attribute(&format!("{CPUS}/cpu{cpu}/regs/identification/midr_el1")).ok()?
    }

    pub(crate) fn proc_text(&self, file: &str) -> Option<String> {
        self.proc().ok()?.text(file).ok()
    }

    /// The rate of x86's time-stamp counter in Hz.
    pub fn tsc_frequency(&self) -> Option<u64> {
        // The kernel derives BogoMIPS from the rate that it has calibrated: twice that, in MHz.
        let calibrated = || {
            let bogomips: f64 = field(&self.proc_text("cpuinfo")?, "bogomips")?.parse().ok()?;
            Some((bogomips * 5e5) as u64)
        };
        x86::tsc_frequency().or_else(|| cfg!(target_arch = "x86_64").then(calibrated)?)
    }

    /// Whether this looks like a virtual machine.
    pub fn is_virtual(&self) -> bool {
        let firmware_says = |file| {
            let text = self.attribute(file).ok().flatten().unwrap_or_default();
            ["QEMU", "KVM", "Virtual", "VMware", "Xen", "Google", "dummy-virt"]
                .iter()
                .any(|sign| text.contains(sign))
        };
        let files = [
            "class/dmi/id/sys_vendor",
            "class/dmi/id/product_name",
            "firmware/devicetree/base/compatible",
        ];
        x86::has_hypervisor().unwrap_or_else(|| files.into_iter().any(firmware_says))
    }
}

mod x86 {
    /// `eax`, `ebx`, `ecx` and `edx` of a CPUID leaf.
    #[cfg(target_arch = "x86_64")]
    fn leaf(number: u32) -> Option<[u32; 4]> {
        let result = std::arch::x86_64::__cpuid(number);
        Some([result.eax, result.ebx, result.ecx, result.edx])
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn leaf(_: u32) -> Option<[u32; 4]> {
        None
    }

    pub(super) fn id() -> Option<String> {
        let [_, ebx, ecx, edx] = leaf(0)?;
        let vendor = [ebx, edx, ecx].map(u32::to_le_bytes).concat();
        Some(format_id(&String::from_utf8_lossy(&vendor), leaf(1)?[0]))
    }

    pub(super) fn format_id(vendor: &str, signature: u32) -> String {
        let nibble = |index: u32| signature >> (4 * index) & 0xf;
        let family = nibble(2) + if nibble(2) == 0xf { signature >> 20 & 0xff } else { 0 };
        let model = nibble(1) + if family >= 6 { nibble(4) << 4 } else { 0 };
        format!("{vendor}-{family}-{model:X}-{:X}", nibble(0))
    }

    pub(super) fn tsc_frequency() -> Option<u64> {
        const TSC_LEAF: u32 = 0x15;
        let [denominator, numerator, crystal, _] =
            leaf(0).filter(|top| top[0] >= TSC_LEAF).and_then(|_| leaf(TSC_LEAF))?;
        (u64::from(crystal) * u64::from(numerator))
            .checked_div(denominator.into())
            .filter(|&hz| hz > 0)
    }

    pub(super) fn has_hypervisor() -> Option<bool> {
        Some(leaf(1)?[2] >> 31 == 1)
    }
}

fn riscv_id(cpuinfo: &str) -> Option<String> {
    let [vendor, arch, implementation] =
        ["mvendorid", "marchid", "mimpid"].map(|key| field(cpuinfo, key));
    Some([vendor?, arch?, implementation?].join("-"))
}

fn powerpc_id(cpuinfo: &str) -> Option<String> {
    let (_, pvr) = field(cpuinfo, "revision")?.split_once("(pvr ")?;
    Some(format!("0x{}", pvr.replace([' ', ')'], "")))
}

fn s390_id(sysinfo: &str, service_levels: &str) -> Option<String> {
    let mut parts = vec![field(sysinfo, "Manufacturer")?, field(sysinfo, "Type")?];
    parts.extend(field(sysinfo, "Model")?.split_whitespace());
    let facility = service_levels.lines().find(|line| line.starts_with("CPU-MF: Counter facility"));
    let settings = facility.unwrap_or_default().split_whitespace();
    parts.extend(settings.filter_map(|setting| Some(setting.split_once('=')?.1)));
    Some(parts.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_each_architecture() {
        assert_eq!(x86::format_id("GenuineIntel", 0x806f8), "GenuineIntel-6-8F-8");
        assert_eq!(x86::format_id("AuthenticAMD", 0xa10f11), "AuthenticAMD-25-11-1");
        let riscv = "hart\t: 0\nmvendorid\t: 0x489\nmarchid\t: 0x7\nmimpid\t: 0x1\n";
        assert_eq!(riscv_id(riscv).unwrap(), "0x489-0x7-0x1");
        let power = "cpu\t\t: POWER9\nrevision\t: 2.2 (pvr 004e 1202)\n";
        assert_eq!(powerpc_id(power).unwrap(), "0x004e1202");
        let sysinfo = "Manufacturer:  IBM\nType:  3931\nModel:  704   A01\n";
        let levels = "CPU-MF: Counter facility: version=3.7 authorization=002f\n";
        assert_eq!(s390_id(sysinfo, levels).unwrap(), "IBM,3931,704,A01,3.7,002f");
    }
}
