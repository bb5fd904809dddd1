//! The command that a message gives when a metric needs an import.
//!
//! The libraries' messages name the plain command. Only here is it known whether that would find
//! anything on this machine.

use pmu_counters::Environment;
use pmu_jevents::{Git, LocalSource};

use super::source::{KERNEL_SOURCES, local_sources, search_path};

const IMPORT: &str = "pmu-cli catalog import";

/// The one command that will import the vendor's metrics on this machine. It may run perf, so call
/// it only for a message that will be shown.
pub(crate) fn import_command() -> String {
    let is_usable = |source: &LocalSource| match source {
        LocalSource::Perf(perf) => perf.has_metrics(),
        _ => true,
    };
    command_given(|| local_sources().iter().any(is_usable))
}

/// The same without running perf, for a hint beside output that was asked for. If it is wrong, the
/// import says what to run instead.
pub(crate) fn likely_import_command() -> String {
    command_given(|| pmu_jevents::has_local_candidates(KERNEL_SOURCES.as_ref(), &search_path()))
}

fn command_given(has_local_source: impl FnOnce() -> bool) -> String {
    // A catalog that lacks what is wanted most likely came from this machine's sources.
    let has_catalog = Environment::catalog_location().is_some_and(|place| place.path().exists());
    if !has_catalog && has_local_source() { IMPORT.to_owned() } else { download_command() }
}

pub(super) fn download_command() -> String {
    match Git::find(&search_path()) {
        Some(_) => format!("{IMPORT} --download"),
        None => format!("{IMPORT} --download  # install git first"),
    }
}

/// `message`, with [`import_command`] in the place of a plain one at its end.
pub(crate) fn with_import_command(message: String) -> String {
    match message.strip_suffix(IMPORT) {
        Some(start) => format!("{start}{}", import_command()),
        None => message,
    }
}
