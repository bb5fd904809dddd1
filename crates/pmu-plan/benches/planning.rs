//! Encoding and planning on a Sapphire Rapids server, with what has been read already cached.

use std::hint::black_box;

use criterion::Criterion;
use pmu_events::Catalogs;
use pmu_plan::{Planner, Request};
use pmu_sysfs::Snapshot;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = tempfile::tempdir()?;
    let snapshot: Snapshot =
        std::fs::read_to_string("../pmu-sysfs/tests/machines/sapphirerapids.machine")?.parse()?;
    let (machine, catalogs) = (snapshot.expand(root.path())?, Catalogs::builtin());
    let planner = Planner::new(&machine, &catalogs);
    let mut criterion = Criterion::default().configure_from_args();
    for spec in [
        "cycles",
        "l2_rqsts.all_demand_miss",
        "cpu/event=0xa8,umask=1,cmask=1,inv/u",
        "unc_cha_clockticks",
    ] {
        criterion.bench_function(&format!("encode/{spec}"), |b| {
            b.iter(|| planner.encode(black_box(spec)))
        });
    }
    let many = (0..10_000).map(|code| format!("r{code:x}")).collect::<Vec<_>>().join(",");
    let requests = [
        ("default", Request::default()),
        ("topdown", Request::bundle("topdown")),
        ("10000 events", Request::events(&many)),
    ];
    for (name, request) in requests {
        criterion.bench_function(&format!("plan/{name}"), |b| {
            b.iter(|| planner.plan(black_box(&request)))
        });
    }
    criterion.final_summary();
    Ok(())
}
