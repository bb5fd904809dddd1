//! What a caller asks for.
//!
//! A request is plain data that mirrors the options of `perf stat`. Its text is not parsed until it
//! is planned, and it is tied to no machine.

use pmu_sysfs::CpuSet;

/// One `-e` and the options that belong to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventList {
    /// Events and groups in perf's syntax.
    pub text: String,
    /// Filters for the list's tracepoints. All must hold.
    pub filters: Vec<String>,
    /// Cgroups for the events so far that have none yet, by position. An empty name skips an event,
    /// and a single name serves them all.
    pub cgroups: Vec<String>,
}

impl From<&str> for EventList {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}

/// What will be counted, which some metrics depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Tasks, wherever they run.
    #[default]
    Tasks,
    /// Every CPU, or those listed (`-a`, with or without `-C`).
    Machine(Option<CpuSet>),
    /// The listed CPUs (`-C` alone).
    Cpus(CpuSet),
}

impl Scope {
    /// The CPUs that were listed, if any were.
    pub fn listed_cpus(&self) -> Option<&CpuSet> {
        match self {
            Self::Machine(Some(cpus)) | Self::Cpus(cpus) => Some(cpus),
            _ => None,
        }
    }
}

/// What the values of a plan will rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Basis {
    /// Counters that are read.
    #[default]
    Counts,
    /// Samples of each event by itself. Formulas then use only events that can be sampled.
    Samples,
    /// Counters that are read when functions are called and return. The plan gets rows for the calls and
    /// their durations, and a figure for each call beside each count.
    Calls,
}

/// Which of the events that one name becomes share a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// None: each PMU has its own row.
    Nothing,
    /// The numbered instances of a PMU.
    #[default]
    Instances,
    /// Those, and the core types of a hybrid CPU.
    CoreTypes,
}

/// The privilege levels that events count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Levels {
    /// Whatever each event's modifiers say.
    #[default]
    AsWritten,
    /// User mode only.
    User,
    /// Kernel mode only.
    Kernel,
}

/// Which of the vendor's figures stands for a retire latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the figures' names")]
pub enum Latency {
    #[default]
    Mean,
    Min,
    Max,
}

/// How the events of metrics are chosen and grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MetricOptions {
    /// Keep the inputs of a metric in one group whenever they fit.
    pub group: bool,
    /// Let metrics share events.
    pub merge: bool,
    /// Also count the events that only thresholds need.
    pub thresholds: bool,
    /// What `:R` stands for.
    pub latency: Latency,
}

impl Default for MetricOptions {
    fn default() -> Self {
        Self { group: true, merge: true, thresholds: true, latency: Latency::Mean }
    }
}

/// A part of the top-down tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeRequest {
    /// The levels, from 1.
    pub levels: std::ops::RangeInclusive<u8>,
    /// Only the children of these nodes.
    pub under: Option<Vec<String>>,
    /// Also the cache, TLB and branch figures, which say more where the tree is shallow or absent.
    pub figures: bool,
    /// Modifiers for each event.
    pub(crate) modifiers: pmu_format::Modifiers,
}

impl TreeRequest {
    /// Every node of these levels.
    pub fn new(levels: std::ops::RangeInclusive<u8>) -> Self {
        Self { levels, under: None, figures: false, modifiers: Default::default() }
    }
}

/// Events, metrics and bundles to plan. With none of them, it asks for perf's default events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Events.
    pub events: Vec<EventList>,
    /// Metrics and metric groups by name, each with optional `:modifiers`.
    pub metrics: Vec<String>,
    /// Bundles by name.
    pub bundles: Vec<String>,
    /// Metrics of the caller's own, as `NAME = FORMULA`.
    pub expressions: Vec<String>,
    /// A top-down tree to count besides. It adds no printed row, and does not replace the default events.
    pub tree: Option<TreeRequest>,
    /// How many levels of cache and TLB metrics to add to the default events, up to 3.
    pub detail: u8,
    /// What will be counted.
    pub scope: Scope,
    /// What the values will rest on.
    pub basis: Basis,
    /// Which events share a row.
    pub merge: Merge,
    /// The privilege levels to count.
    pub levels: Levels,
    /// Use only this core type: `core`, `atom`, or a core PMU's name.
    pub core_type: Option<String>,
    /// Of the PMUs that a name or pattern selects, use only those that this one selects too.
    pub pmu_filter: Option<String>,
    /// How metrics are scheduled.
    pub metric_options: MetricOptions,
    /// Put lone software events in groups, so that one call reads many. It never changes a count.
    pub batch_software: bool,
    /// Divide the groups among as many runs as it takes for none to wait for a counter.
    pub no_multiplex: bool,
}

impl Request {
    /// Asks for a list of events in perf's syntax.
    pub fn events(list: &str) -> Self {
        Self { events: vec![list.into()], ..Self::default() }
    }

    /// Asks for a comma-separated list of metrics and metric groups.
    pub fn metrics(list: &str) -> Self {
        Self { metrics: list.split(',').map(str::to_owned).collect(), ..Self::default() }
    }

    /// Asks for one bundle.
    pub fn bundle(name: &str) -> Self {
        Self { bundles: vec![name.to_owned()], ..Self::default() }
    }

    /// Whether nothing is named, so that the default events apply.
    pub fn is_default(&self) -> bool {
        let named = [&self.metrics, &self.bundles, &self.expressions];
        self.events.is_empty() && named.iter().all(|list| list.is_empty())
    }
}
