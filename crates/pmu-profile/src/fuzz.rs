//! The entry point for the fuzzer.

use std::path::Path;

use crate::symbols::binary::{Binary, in_memory};
use crate::symbols::root::Root;
use crate::symbols::{Detail, locate};

/// Reads `bytes` as a program, in every way that a profile or a probe does.
pub fn fuzz_binary(bytes: &[u8]) {
    let Some(binary) = in_memory(bytes).ok().and_then(|file| Binary::read(file).ok()) else {
        return;
    };
    let offsets: Vec<_> = (0..bytes.len() as u64).step_by(13).collect();
    let detail = Detail { inlines: true, lines: true };
    locate(&binary, &Root::default(), Path::new("/none"), &offsets, detail);
    crate::probes::fuzz(binary);
}
