//! What to count.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ArgMatches;
use pmu_plan::{EventList, Latency, Levels, Request, UserBundles};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "What to count")]
pub(crate) struct EventFlags {
    /// Events and {groups}, separated by commas; see `pmu-cli list`
    #[arg(short, long, alias = "e", value_name = "EVENTS")]
    event: Vec<String>,
    /// Count only the tracepoint hits, of the -e before this, that pass the filter
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,
    /// Metrics and metric groups, separated by commas
    #[arg(short = 'M', long, value_name = "METRICS", value_delimiter = ',')]
    pub(crate) metrics: Vec<String>,
    /// A named set of events and metrics; see `pmu-cli list bundle`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) bundle: Vec<String>,
    /// A file of your own bundles [default: ~/.config/pmu-cli/bundles.toml]
    #[arg(long, value_name = "FILE")]
    bundle_file: Option<PathBuf>,
    /// A metric of your own
    #[arg(long, value_name = "'NAME = FORMULA'")]
    expr: Vec<String>,
    #[command(flatten)]
    modes: ModeFlags,
    /// Of the PMUs that an event is on, use only these
    #[arg(long, value_name = "PMU")]
    pmu_filter: Option<String>,
    /// Do not keep the events of a metric in one group
    #[arg(long)]
    metric_no_group: bool,
    /// Do not let metrics share events
    #[arg(long)]
    metric_no_merge: bool,
    /// Do not count the events that only thresholds need
    #[arg(long)]
    metric_no_threshold: bool,
    /// Which of the vendor's retire latencies to use
    #[arg(long, value_name = "MODE", value_parser = ["mean", "min", "max"], ignore_case = true)]
    tpebs_mode: Option<String>,
}

/// In which privilege levels, and on which type of core.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "What to count")]
pub(crate) struct ModeFlags {
    /// Count user mode only
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count kernel mode only
    #[arg(long)]
    all_kernel: bool,
    /// On a hybrid CPU, count on this type of core only: core or atom
    #[arg(long, value_name = "TYPE")]
    cputype: Option<String>,
}

impl ModeFlags {
    pub(crate) fn apply(&self, request: &mut Request) {
        request.core_type.clone_from(&self.cputype);
        request.levels = match (self.all_user, self.all_kernel) {
            (true, _) => Levels::User,
            (_, true) => Levels::Kernel,
            _ => Levels::AsWritten,
        };
    }
}

impl EventFlags {
    /// The request, as far as these flags decide it.
    pub(crate) fn request(&self, matches: &ArgMatches) -> Result<Request> {
        let mut request = Request::default();
        request.events =
            self.event.iter().map(|list| list.trim_end().trim_end_matches(',').into()).collect();
        for (list, filter) in after_events(matches, "filter", &self.filter) {
            request.events[list.context("--filter must follow the -e that it is for")?]
                .filters
                .push(filter.clone());
        }
        request.metrics = names(&self.metrics);
        request.bundles = names(&self.bundle);
        request.expressions = self.expr.clone();
        self.modes.apply(&mut request);
        request.pmu_filter = self.pmu_filter.clone();
        let options = &mut request.metric_options;
        options.group = !self.metric_no_group;
        options.merge = !self.metric_no_merge;
        options.thresholds = !self.metric_no_threshold;
        options.latency = match self.tpebs_mode.as_deref().map(str::to_ascii_lowercase).as_deref() {
            Some("min") => Latency::Min,
            Some("max") => Latency::Max,
            _ => Latency::Mean,
        };
        Ok(request)
    }

    /// The user's own bundles, which are read only if a bundle is asked for.
    pub(crate) fn user_bundles(&self) -> Result<UserBundles> {
        self.all_user_bundles(false)
    }

    /// The same, or with `may_change` in any case.
    pub(crate) fn all_user_bundles(&self, may_change: bool) -> Result<UserBundles> {
        if self.bundle.is_empty() && !may_change {
            Ok(UserBundles::default())
        } else {
            Ok(pmu_counters::Environment::user_bundles(self.bundle_file.as_deref())?)
        }
    }

    /// Gives each `-G` to the `-e` before it.
    pub(crate) fn add_cgroups(
        events: &mut [EventList],
        matches: &ArgMatches,
        cgroups: &[String],
    ) -> Result<()> {
        for (list, names) in after_events(matches, "cgroup", cgroups) {
            events[list.context("-G must follow the events that it is for")?]
                .cgroups
                .extend(names.trim_end().split([',', '\n']).map(str::to_owned));
        }
        Ok(())
    }
}

/// Names without the blanks, line breaks and last comma that a shell pipeline leaves around them.
fn names(list: &[String]) -> Vec<String> {
    let names: Vec<_> =
        list.iter().flat_map(|item| item.split_whitespace()).map(str::to_owned).collect();
    // An empty list is more likely a mistake than a wish for the default events.
    if names.is_empty() { list.to_vec() } else { names }
}

/// The values of a flag, each with the position among the `-e` flags of the last one before it.
fn after_events<'v>(
    matches: &ArgMatches,
    flag: &str,
    values: &'v [String],
) -> Vec<(Option<usize>, &'v String)> {
    if values.is_empty() {
        return Vec::new();
    }
    let positions = |flag| matches.indices_of(flag).into_iter().flatten();
    let events: Vec<_> = positions("event").collect();
    positions(flag)
        .map(|own| events.partition_point(|&event| event < own).checked_sub(1))
        .zip(values)
        .collect()
}
