//! The names that Intel's metrics had until perf 6.3, which scripts still use.
//!
//! An old name is not accepted, but its error gives the name to use now.

/// Old names whose successors do not simply end in them, or are built in.
const SUCCESSORS: [(&str, &str); 22] = [
    ("IPC", "insn_per_cycle"),
    ("Average_Frequency", "cycles_frequency"),
    ("CPU_Utilization", "CPUs_utilized"),
    ("GFLOPs", "gflops"),
    ("L1MPKI", "l1d_mpki"),
    ("L2MPKI", "l2_mpki"),
    ("L3MPKI", "llc_mpki"),
    ("DRAM_BW_Use", "memory_total"),
    ("CPI", "tma_info_thread_cpi"),
    ("UPI", "tma_info_thread_uoppi"),
    ("CLKS", "tma_info_thread_clks"),
    ("SLOTS", "tma_info_thread_slots"),
    ("CoreIPC", "tma_info_core_coreipc"),
    ("ILP", "tma_info_core_ilp"),
    ("MLP", "tma_info_memory_mlp"),
    ("Instructions", "tma_info_inst_mix_instructions"),
    ("Kernel_Utilization", "tma_info_system_kernel_utilization"),
    ("Turbo_Utilization", "tma_info_system_turbo_utilization"),
    ("Mispredictions", "tma_bottleneck_mispredictions"),
    ("Memory_Bandwidth", "tma_bottleneck_data_cache_memory_bandwidth"),
    ("Memory_Latency", "tma_bottleneck_data_cache_memory_latency"),
    ("Cache_Misses", "CacheHits"),
];

/// Today's name for `old`. `known` are the metrics that this machine has.
pub(super) fn successor<'a>(old: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    // Each metric once had a twin for SMT, which its formula now covers.
    let lower = old.to_ascii_lowercase();
    let stem = lower.strip_suffix("_smt").unwrap_or(&lower);
    if let Some((_, new)) = SUCCESSORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(stem)) {
        return Some((*new).to_owned());
    }
    // Most have only gained a prefix, or a longer one.
    let ending = format!(
        "_{}",
        stem.strip_prefix("tma_info_").or(stem.strip_prefix("tma_")).unwrap_or(stem)
    );
    let is_it =
        |name: &&str| ending[1..] == **name || name.starts_with("tma_") && name.ends_with(&ending);
    known.filter(is_it).min_by_key(|name| name.len()).map(str::to_owned)
}
