//! The metrics that make up the top-down tree, and those that explain it.

mod advice;
mod outline;

pub(super) use self::outline::Outline;

pub(super) const BUNDLE: &str = "topdown";
/// The bundles whose columns explain a shallow tree, each with those columns unless it is all.
pub(super) const FIGURES: [(&str, &[&str]); 4] = [
    (
        "default",
        &["CPUs_utilized", "insn_per_cycle", "frontend_cycles_idle", "backend_cycles_idle"],
    ),
    ("cache", &[]),
    ("tlb", &[]),
    ("branch", &["branch_miss_rate", "branch_mpki"]),
];
/// The built-in part of level 3. It is not called `TopdownL3`, which is the vendor's whole level.
pub(crate) const BUILT_IN_LEVEL_3: &str = "topdown_level3";

/// The level that a metric group such as `TopdownL2` or `PipelineL1` stands for.
pub(crate) fn level_of(group: &str) -> Option<u8> {
    let (name, level) = group.split_at_checked(group.len().checked_sub(1)?)?;
    let is_level = ["TopdownL", "PipelineL"].iter().any(|known| known.eq_ignore_ascii_case(name));
    level.parse().ok().filter(|_| is_level).or((group == BUILT_IN_LEVEL_3).then_some(3))
}
