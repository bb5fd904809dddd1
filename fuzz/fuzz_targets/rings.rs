//! The records of ring buffers, merged by time and given to tasks and cgroups.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pmu_counters::fuzz_rings(bytes));
