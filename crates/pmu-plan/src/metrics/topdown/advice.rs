//! What each built-in node means, what usually cures it, and which events find the code behind it.

#[derive(Clone, Copy)]
pub(super) struct Advice {
    pub(super) meaning: &'static str,
    pub(super) cures: &'static str,
    /// The first of these that the CPU has is the one to sample. With none, the parent's is.
    pub(super) events: &'static [&'static str],
}

pub(super) fn of(node: &str) -> Option<Advice> {
    let (meaning, cures, events): (_, _, &[&str]) = match node {
        "retiring" => (
            "The core is doing work that is kept.",
            "Do less work: a better algorithm, or vector instructions.",
            &["instructions"],
        ),
        "light_operations" => (
            "The core is running simple instructions at a good rate.",
            "Do less work: a better algorithm, or vector instructions.",
            &["instructions"],
        ),
        "heavy_operations" => (
            "Much of the work is instructions that turn into several operations or need microcode.",
            "Look for short rep movs, gathers, and denormal floating-point numbers, which flush-to-zero avoids.",
            &["UOPS_RETIRED.HEAVY", "IDQ.MS_UOPS", "ex_ret_ucode_ops", "cycles"],
        ),
        "bad_speculation" => (
            "The core does work on a guess, throws it away, and has to start again.",
            "Make branches predictable, or replace them with arithmetic or conditional moves.",
            &[
                "BR_MISP_RETIRED.ALL_BRANCHES",
                "ex_ret_brn_misp",
                "BR_MIS_PRED_RETIRED",
                "branch-misses",
            ],
        ),
        "branch_mispredicts" => (
            "The core guesses wrongly which way branches go.",
            "Sort or group the data that decides them, use conditional moves or tables, and try profile-guided optimisation.",
            &["BR_MISP_RETIRED.ALL_BRANCHES", "ex_ret_brn_misp", "branch-misses"],
        ),
        "machine_clears" => (
            "The pipeline is emptied for reasons other than a branch, usually because another core wrote data that this one had read ahead.",
            "Keep data that different threads write on separate cache lines, and do not write to pages of code.",
            &[
                "MACHINE_CLEARS.COUNT",
                "MACHINE_CLEARS.MEMORY_ORDERING",
                "resyncs_or_nc_redirects",
                "bp_redirects.resync",
                "cycles",
            ],
        ),
        "frontend_bound" => (
            "The core could do more, but instructions are not fetched and decoded fast enough.",
            "Make the hot code smaller and more contiguous: profile-guided optimisation, link-time optimisation, less inlining.",
            &[
                "FRONTEND_RETIRED.LATENCY_GE_4",
                "TOPDOWN_FE_BOUND.ALL",
                "STALL_FRONTEND",
                "de_no_dispatch_per_slot.no_ops_from_frontend",
                "cycles",
            ],
        ),
        "fetch_latency" => (
            "Fetching stops altogether while it waits for code to arrive.",
            "Put hot code together with profile-guided optimisation, and map large programs on huge pages.",
            &[
                "FRONTEND_RETIRED.LATENCY_GE_16",
                "TOPDOWN_FE_BOUND.FRONTEND_LATENCY",
                "ic_tag_hit_miss.instruction_cache_miss",
                "cycles",
            ],
        ),
        "fetch_bandwidth" => (
            "Code arrives, but too few operations are decoded in each cycle.",
            "Keep hot loops small enough for the cache of decoded operations, align them, and take fewer branches.",
            &[
                "FRONTEND_RETIRED.DSB_MISS",
                "TOPDOWN_FE_BOUND.FRONTEND_BANDWIDTH",
                "op_cache_hit_miss.op_cache_miss",
                "cycles",
            ],
        ),
        "backend_bound" => (
            "Operations are ready, but wait for data or for a unit to run on.",
            "Look first at cache misses, and then at long chains of dependent operations.",
            &[
                "TOPDOWN.BACKEND_BOUND_SLOTS",
                "TOPDOWN_BE_BOUND.ALL",
                "STALL_BACKEND",
                "de_no_dispatch_per_slot.backend_stalls",
                "cycles",
            ],
        ),
        "memory_bound" => (
            "The core waits for loads and stores.",
            "Make the data smaller, keep what is used together close together, and walk it in order.",
            &[
                "MEM_LOAD_RETIRED.L1_MISS",
                "MEM_LOAD_UOPS_RETIRED.L1_MISS",
                "ex_no_retire.load_not_complete",
                "STALL_BACKEND_MEMBOUND",
                "cache-misses",
            ],
        ),
        "core_bound" => (
            "The core waits for its own units, or for the result of an earlier operation.",
            "Break long dependency chains with several accumulators, avoid division, and use vector instructions.",
            &["cycles"],
        ),
        "smt_contention" => (
            "The core's other thread is using the slots.",
            "Give the program whole cores, as with taskset.",
            &["cycles"],
        ),
        "l1_bound" => (
            "Loads stall although they do not miss the level 1 cache: on TLB misses, locks, earlier stores, or each other.",
            "Use huge pages, avoid atomics in hot loops, and load data with the size that it was stored with.",
            &["MEM_LOAD_RETIRED.L1_HIT", "MEM_LOAD_UOPS_RETIRED.L1_HIT"],
        ),
        "l2_bound" => (
            "Loads miss the level 1 cache, and wait for level 2.",
            "Work on blocks of data that fit the level 1 cache.",
            &["MEM_LOAD_RETIRED.L2_HIT", "MEM_LOAD_UOPS_RETIRED.L2_HIT"],
        ),
        "l3_bound" => (
            "Loads wait for the level 3 cache, or for a line that another core holds.",
            "Work on blocks that fit the level 2 cache, and let threads share less data that is written.",
            &["MEM_LOAD_RETIRED.L3_HIT", "MEM_LOAD_UOPS_RETIRED.L3_HIT"],
        ),
        "dram_bound" | "l3_miss_bound" => (
            "Loads miss every cache, and wait for main memory.",
            "Make the data smaller, walk it in order or prefetch it, use huge pages, and keep it on the thread's own NUMA node.",
            &["MEM_LOAD_RETIRED.L3_MISS", "MEM_LOAD_UOPS_RETIRED.L3_MISS"],
        ),
        "mem_latency" => (
            "Loads wait for main memory one or a few at a time, so each miss costs its whole delay.",
            "Chase fewer pointers, prefetch, or interleave independent lookups so that their misses overlap.",
            &[],
        ),
        "mem_bandwidth" => (
            "So many loads wait for main memory at once that its throughput is the limit.",
            "Move fewer bytes: smaller types, fewer passes over the data, and blocks that stay in the caches.",
            &[],
        ),
        "store_bound" => (
            "Stores cannot leave the core fast enough, so its store buffer is full.",
            "Write less, write in order, avoid false sharing, and use non-temporal stores for output that is not read soon.",
            &["MEM_INST_RETIRED.ALL_STORES", "MEM_UOPS_RETIRED.ALL_STORES"],
        ),
        "icache_misses" => (
            "The code that is needed next is not in the instruction cache.",
            "Put hot code together with profile-guided optimisation, and inline and unroll less.",
            &["FRONTEND_RETIRED.L1I_MISS", "ICACHE.MISSES"],
        ),
        "itlb_misses" => (
            "The code is spread over more pages than the instruction TLB holds.",
            "Map the program's code on huge pages, and order its functions by how hot they are.",
            &["FRONTEND_RETIRED.ITLB_MISS", "ITLB_MISSES.WALK_COMPLETED"],
        ),
        "branch_resteers" => (
            "Fetching starts again elsewhere, after a branch that was mispredicted or never seen before.",
            "Mispredict less, and have fewer taken branches in the hot code, as profile-guided optimisation does.",
            &["BR_MISP_RETIRED.ALL_BRANCHES"],
        ),
        "ms_switches" => (
            "The front end keeps switching to microcode.",
            "Find the instructions that need it, such as short rep movs, cpuid or operations on denormal numbers, and replace them.",
            &["FRONTEND_RETIRED.MS_FLOWS", "IDQ.MS_SWITCHES"],
        ),
        "lcp" => (
            "Decoding stalls on prefixes that change an instruction's length.",
            "Use 32-bit operands in place of 16-bit ones with immediate values.",
            &["DECODE.LCP", "ILD_STALL.LCP"],
        ),
        "dsb_switches" => (
            "Execution keeps leaving the cache of decoded operations for the slower decoders.",
            "Make hot loops smaller, so that they stay in that cache.",
            &["FRONTEND_RETIRED.DSB_MISS", "DSB2MITE_SWITCHES.PENALTY_CYCLES"],
        ),
        _ => return None,
    };
    Some(Advice { meaning, cures, events })
}
