//! What stops an exporter, and what it only reports.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fmt, io};

use pmu_counters::{Caveat, Missing};

/// A failure that stops an exporter.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The counters cannot be opened.
    #[error(transparent)]
    Counters(#[from] pmu_counters::Error),
    /// The cgroups cannot be listed.
    #[error(transparent)]
    Machine(#[from] pmu_sysfs::Error),
    /// Two series would have the same labels.
    #[error("two different events are called '{0}'; give each its own name")]
    SameName(String),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The system's answer.
        cause: io::Error,
    },
    /// The text file cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Textfile {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// Waiting for requests failed.
    #[error("cannot wait for requests: {0}")]
    Wait(io::Error),
}

/// Something to log. Each is given once.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Notice {
    /// These events have no series, for this reason.
    Missing(Vec<String>, Missing),
    /// The values need a second look.
    Caveat(Caveat),
    /// Something failed that will be tried again.
    Retrying(String),
}

impl Notice {
    /// What to do about it, if anything can be done.
    pub fn cure(&self) -> Option<String> {
        match self {
            Self::Missing(_, why) => why.cure(),
            Self::Caveat(caveat) => caveat.cure(),
            Self::Retrying(_) => None,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(events, why) => write!(f, "{}: {why}", events.join(", ").escape_debug()),
            Self::Caveat(caveat) => caveat.fmt(f),
            Self::Retrying(failure) => {
                write!(f, "{}; this will be tried again", failure.escape_debug())
            }
        }
    }
}
