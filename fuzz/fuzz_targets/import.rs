//! A mapfile and JSON files, separated by form feeds. What is imported must be readable.
#![no_main]

use pmu_jevents::{Mode, Tree, compile};

const PATHS: [&str; 6] = [
    "x86/mapfile.csv",
    "x86/acme/events.json",
    "x86/standard.json",
    "x86/acme/metricgroups.json",
    "arm64/mapfile.csv",
    "arm64/acme/sys/events.json",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let files = PATHS.into_iter().zip(data.split(|&byte| byte == b'\x0c'));
    if let Ok(compiled) = compile(&Tree::from_files("fuzz", files), Mode::Lenient, &mut |_| {}) {
        let catalogs = pmu_fuzz::open(&compiled.bytes).unwrap();
        let errors = pmu_fuzz::read_all(catalogs.imported().unwrap());
        assert!(errors.is_empty(), "{errors:?}");
    }
});
