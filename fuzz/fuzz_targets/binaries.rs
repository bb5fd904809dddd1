//! A program's symbols, DWARF, USDT notes and code, as a profile and a probe read them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pmu_profile::fuzz_binary(bytes));
