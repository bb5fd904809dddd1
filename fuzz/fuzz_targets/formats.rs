//! The small grammars of sysfs: formats, term lists and CPU lists.
#![no_main]

use pmu_format::{Config, Format, parse_terms};
use pmu_sysfs::CpuSet;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Format::parse(text) {
        Ok(format) => {
            let (mut config, value) = (Config::default(), format.max() & 0x9e37_79b9_7f4a_7c15);
            config.set(format, value).unwrap();
            assert_eq!(config.words().map(u64::count_ones).iter().sum::<u32>(), value.count_ones());
        }
        Err(error) => _ = error.span.underline(text),
    }
    if let Err(error) = parse_terms(text) {
        error.span.underline(text);
    }
    if let Ok(cpus) = text.parse::<CpuSet>() {
        assert_eq!(cpus.to_string().parse::<CpuSet>().unwrap(), cpus);
    }
});
