//! The command lines. They stay clear of the deliberate differences in docs/from-perf.md.

use anyhow::Result;
use pmu_sysfs::Machine;

#[derive(Clone, Copy)]
pub(super) enum Compare {
    /// Every line, in order.
    Lines,
    /// Every line. perf lists the instances of a PMU in no fixed order.
    UnorderedLines,
    /// Each metric's value at each place. The events behind them are scheduled differently on purpose.
    Metrics,
}

pub(super) struct Case {
    pub(super) arguments: String,
    pub(super) compare: Compare,
}

const LAYOUTS: [&str; 3] = ["", "-x;", "-j"];
const PLACES: [&str; 9] = [
    "",
    "-A",
    "--per-core",
    "--per-cluster",
    "--per-cache",
    "--per-cache=L2",
    "--per-die",
    "--per-socket",
    "--per-node",
];
/// Longer than the command, so that there is exactly one interval.
const INTERVAL: &str = "-I 60000";

pub(super) fn for_machine(machine: &Machine) -> Result<Vec<Case>> {
    let is_hybrid = machine.core_pmus()?.len() > 1;
    let core = if is_hybrid { "cpu_core" } else { "cpu" };
    let (uncore, metric, uncore_metric) = match machine.pmu("amd_l3")? {
        Some(_) => (
            "amd_umc/event=1/,l3_lookup_state.l3_miss",
            "branch_misprediction_ratio,macro_ops_retired",
            "umc_cas_cmd_read_ratio",
        ),
        None if is_hybrid => (
            "uncore_cbox/event=1/,uncore_arb/event=2/",
            "tma_info_thread_ipc,tma_info_core_ipc",
            "C6_Pkg_Residency",
        ),
        None => (
            "uncore_imc/cas_count_read/,unc_upi_clockticks",
            "tma_info_thread_ipc,tma_info_thread_cpi",
            "numa_reads_addressed_to_local_dram",
        ),
    };
    let events =
        format!("-e cycles:u,cs -e {{branches,{core}/event=0xc0,name=retired/}}:k,msr/tsc/");
    let some_cpus = "-C 0,1,9,16";
    let us = std::process::id();

    let mut lines = Vec::new();
    for place in PLACES {
        lines.push(format!("{some_cpus} {place} {events}"));
        lines.push(format!("{some_cpus} {place} {INTERVAL} --summary -e faults,instructions:u"));
    }
    lines.extend(
        ["", "--per-socket"].map(|place| format!("-a {place} -e {uncore},power/energy-pkg/")),
    );
    lines.extend(
        [
            "--summary",
            "--all-kernel",
            "--hybrid-merge",
            "-G /",
            "--for-each-cgroup /",
            "-r 2",
            "--no-scale",
            "--no-affinity",
        ]
        .map(|flags| format!("{some_cpus} -e cycles,cs {flags}")),
    );
    // Context switches in user mode alone are a false 0 in perf, and have no value here.
    lines.push(format!("{some_cpus} -e cycles,faults --all-user"));
    lines.extend(
        ["", "--percore-show-thread"]
            .map(|flag| format!("-C 0,1,8,16 -A {flag} -e {core}/event=0x3c,percore=1/")),
    );
    let multiplexed: Vec<_> = (1..=11).map(|n| format!("{core}/event=0xa8,umask={n}/")).collect();
    lines.push(format!("-a -e {}", multiplexed.join(",")));
    let too_many: Vec<_> = (1..=10).map(|code| format!("r{code:x}b1")).collect();
    lines.push(format!("-C 0 -e {{{}}}:W", too_many.join(",")));
    // A task's rows on a hybrid CPU are scaled differently on purpose, so only one core type is compared.
    let on_task = format!("-e {core}/event=0x3c/u,cs,faults:u");
    let targets = [
        String::new(),
        "-i".into(),
        "-r 3".into(),
        format!("-p {us}"),
        format!("-t {us} --per-thread"),
        format!("-p {us} --per-thread {INTERVAL}"),
    ];
    lines.extend(targets.map(|target| format!("{target} {on_task}")));
    lines.extend(is_hybrid.then(|| "-a --cputype atom -e cycles,cs".to_owned()));

    let mut metrics =
        vec![format!("-a -M {uncore_metric}"), format!("-a --per-socket -M {uncore_metric}")];
    metrics.extend(PLACES.map(|place| format!("{some_cpus} {place} -M {metric}")));
    metrics.extend(
        ["-r 2", INTERVAL, "--metric-no-group", "--metric-no-merge"]
            .map(|flags| format!("{some_cpus} {flags} -M {metric}")),
    );

    let case = |layout: &str, flags: &String, compare| Case {
        arguments: format!("{layout} {flags} true"),
        compare,
    };
    let lines = lines.iter().flat_map(|flags| {
        // In text, threads are a table on purpose.
        let layouts = &LAYOUTS[usize::from(flags.contains("--per-thread"))..];
        layouts.iter().map(move |layout| case(layout, flags, Compare::Lines))
    });
    let columns = ["", "-A", "--per-die", INTERVAL].map(|flags| {
        format!("-C 0,1 {flags} --metric-only -M {}", metric.split(',').next().unwrap_or_default())
    });
    let columns = columns
        .iter()
        .flat_map(|flags| ["-x;", "-j"].map(|layout| case(layout, flags, Compare::Lines)));
    let instances =
        LAYOUTS.map(|layout| case(layout, &format!("-a -A -e {uncore}"), Compare::UnorderedLines));
    Ok(lines
        .chain(instances)
        .chain(columns)
        .chain(metrics.iter().map(|flags| case("-j", flags, Compare::Metrics)))
        .collect())
}
