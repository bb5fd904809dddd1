//! An output that a flag names. This adds the path to the errors of [`pmu_file::Destination`].

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pmu_report::format::printable;

pub(crate) struct Destination {
    pub(crate) file: pmu_file::Destination,
    /// What each error starts with.
    failure: String,
}

impl Destination {
    /// Refuses a path that cannot be written, before any time is spent on measuring.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let failure = format!("cannot write {}", printable(&path.to_string_lossy()));
        ensure!(path.as_os_str() != "-", "{failure}: this flag takes a file, such as /dev/stdout");
        let file = pmu_file::Destination::new(path).with_context(|| failure.clone())?;
        Ok(Self { file, failure })
    }

    pub(crate) fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        // Dying in the middle would leave a temporary file behind. A stream may stall, and has none.
        let _held_back = (!self.file.is_stream()).then(pmu_counters::Signals::catch).transpose()?;
        self.file.write(contents).with_context(|| self.failure.clone())
    }
}
