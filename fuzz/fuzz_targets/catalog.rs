//! The body of a catalog, given its right length and checksums so that the reader looks at it.
#![no_main]

use pmu_plan::{Planner, Request};

const BODY_LENGTH: std::ops::Range<usize> = 12..16;
const BLOCK: usize = 4096;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut bytes = body.to_vec();
    let Some(length) = bytes.get_mut(BODY_LENGTH) else { return };
    length.copy_from_slice(&(body.len() as u32).to_le_bytes());
    let checksums: Vec<_> = bytes.chunks(BLOCK).map(crc32fast::hash).collect();
    bytes.extend(checksums.into_iter().flat_map(u32::to_le_bytes));
    let Ok(catalogs) = pmu_fuzz::open(&bytes) else { return };
    pmu_fuzz::read_all(catalogs.imported().unwrap());
    pmu_fuzz::ACME.with(|machine| {
        let planner = Planner::new(machine, &catalogs);
        pmu_fuzz::plan(&planner, &Request::events("fp.a"));
        pmu_fuzz::plan(&planner, &Request::metrics("Flops"));
    });
});
