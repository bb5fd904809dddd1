//! Which CPUs and cgroups to count on, and how to sum them.

use anyhow::{Context, Result, ensure};
use pmu_counters::Aggregation;
use pmu_plan::Merge;
use pmu_sysfs::CpuSet;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Where to count")]
pub(crate) struct PlaceFlags {
    /// Count on these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "CPUS")]
    pub(crate) cpu: Option<String>,
    /// Count everything once for each of these cgroups, given by names or regular expressions
    #[arg(long, value_name = "CGROUPS")]
    pub(crate) for_each_cgroup: Option<String>,
    /// With --for-each-cgroup, follow the CPUs' switches even for a few cgroups; this takes no BPF
    #[arg(long)]
    pub(crate) bpf_counters: bool,
    /// Show each CPU and each instance of a PMU on its own
    #[arg(short = 'A', long, visible_alias = "no-merge")]
    no_aggr: bool,
    /// Sum by core
    #[arg(long)]
    per_core: bool,
    /// Sum by the CPUs that share a cache: the last level, or L1 to L9
    #[arg(long, value_name = "LEVEL", require_equals = true, value_parser = cache_level)]
    per_cache: Option<Option<u8>>,
    /// Sum by cluster
    #[arg(long)]
    per_cluster: bool,
    /// Sum by die
    #[arg(long)]
    per_die: bool,
    /// Sum by socket
    #[arg(long)]
    per_socket: bool,
    /// Sum by NUMA node
    #[arg(long)]
    per_node: bool,
    /// Sum the core types of a hybrid CPU into one row
    #[arg(long)]
    hybrid_merge: bool,
}

/// The CPUs of `-C`, unless those are all.
pub(crate) fn cpu_list(text: Option<&str>) -> Result<Option<CpuSet>> {
    let cpus =
        text.filter(|&list| list != "all").map(str::parse::<CpuSet>).transpose().context("-C")?;
    ensure!(cpus.as_ref().is_none_or(|cpus| !cpus.is_empty()), "-C needs at least one CPU");
    Ok(cpus)
}

fn cache_level(text: &str) -> Result<u8, &'static str> {
    let level = text.strip_prefix(['L', 'l']).and_then(|digit| digit.parse().ok());
    level.filter(|level| (1..=9).contains(level)).ok_or("expected L1, L2 and so on")
}

impl PlaceFlags {
    pub(crate) fn cpus(&self) -> Result<Option<CpuSet>> {
        cpu_list(self.cpu.as_deref())
    }

    /// Of several, the finest wins, as in perf.
    pub(crate) fn aggregation(&self) -> Aggregation {
        let choices = [
            (self.no_aggr, Aggregation::Cpu),
            (self.per_core, Aggregation::Core),
            (self.per_cache.is_some(), Aggregation::Cache(self.per_cache.flatten())),
            (self.per_cluster, Aggregation::Cluster),
            (self.per_die, Aggregation::Die),
            (self.per_socket, Aggregation::Socket),
            (self.per_node, Aggregation::Node),
        ];
        choices
            .into_iter()
            .find(|&(is_chosen, _)| is_chosen)
            .map_or(Aggregation::Global, |(_, choice)| choice)
    }

    pub(crate) fn merge(&self) -> Merge {
        match (self.no_aggr, self.hybrid_merge) {
            (true, _) => Merge::Nothing,
            (_, true) => Merge::CoreTypes,
            _ => Merge::Instances,
        }
    }
}
