//! Packs sets of named events on a PMU with a number of general counters.
//!
//!     groups 4 a,b,c c,d e,f g

use std::process::ExitCode;

use pmu_pack::{Capacity, Demand, live_shares, pack};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let Some(general) = arguments.first().and_then(|counters| counters.parse().ok()) else {
        eprintln!("usage: groups COUNTERS EVENT[,EVENT]...");
        return ExitCode::FAILURE;
    };
    let sets = &arguments[1..];
    let mut names: Vec<_> = sets.iter().flat_map(|set| set.split(',')).collect();
    names.sort_unstable();
    names.dedup();
    let index = |name| names.partition_point(|&other| other < name);
    let together: Vec<Vec<_>> =
        sets.iter().map(|set| set.split(',').map(index).collect()).collect();

    let (capacity, demands) = (Capacity { general, fixed: 0 }, vec![Demand::ANY; names.len()]);
    let packing = pack(capacity, &demands, &together);
    for (group, share) in
        packing.groups.iter().zip(live_shares(capacity, &demands, &packing.groups))
    {
        let members: Vec<_> = group.iter().map(|&event| names[event]).collect();
        println!("{:5.1}%  {{{}}}", share * 100.0, members.join(","));
    }
    for (set, _) in sets.iter().zip(packing.home).filter(|(_, home)| home.is_none()) {
        println!("{set} does not fit in one group");
    }
    ExitCode::SUCCESS
}
