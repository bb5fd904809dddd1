//! A plan: events, the groups that they are opened in, and the rows and metrics made of them.
//!
//! Groups follow what the kernel needs, and rows what the user asked for, so they are two separate
//! views of the events. Everything refers to everything else by position, never by a printed name.

use std::ops::Index;
use std::sync::Arc;

use pmu_expr::Program;

use crate::error::check_size;
use crate::{Error, Event, PmuInfo, Scope, Source, Unavailable};

macro_rules! id {
    ($(#[$doc:meta])* $id:ident => $field:ident: $item:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        pub struct $id(pub usize);

        impl Index<$id> for Plan {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0]
            }
        }
    };
}

id!(
    /// A position in [`Plan::events`].
    EventId => events: Event
);
id!(
    /// A position in [`Plan::rows`].
    RowId => rows: Row
);
id!(
    /// A position in [`Plan::metrics`].
    MetricId => metrics: Metric
);

/// What happens to a group that the kernel finds too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Cohesion {
    /// The members that do not fit are not counted.
    Strict,
    /// Every member is counted on its own.
    Weak,
    /// The members that do not fit start another group.
    Divisible,
}

/// Counters that are scheduled together and read with one call.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Group {
    /// The members, leader first. They share their CPUs and their cgroup.
    pub events: Vec<EventId>,
    /// How many members, from the first, are `slots` and its topdown events, which cannot be parted.
    pub topdown: usize,
    /// What to do if the kernel refuses it.
    pub cohesion: Cohesion,
    /// The part of the time for which it is expected to be on the counters.
    pub share: f64,
    /// It can never run: with SMT, the driver leaves two general counters beside some of its events.
    pub is_blocked_by_erratum: bool,
    /// Under [`Request::no_multiplex`](crate::Request::no_multiplex), the run that counts it. `None` is every run.
    pub pass: Option<usize>,
}

/// When a row is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Visibility {
    /// Always, with or without a value.
    Always,
    /// Unless the machine cannot count it. Nobody asked for it by name.
    IfSupported,
    /// Never: it only feeds metrics.
    Hidden,
}

/// One line of output: an event, summed over the instances of its PMU.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Row {
    /// The name to print.
    pub name: String,
    /// The events that are summed. There is at least one, and no event is in two rows.
    pub events: Vec<EventId>,
    /// When it is printed.
    pub visibility: Visibility,
    /// The event as it was typed.
    pub spec: Arc<str>,
    /// The first of the rows that the same typed event became, such as one for each core type.
    pub origin: RowId,
}

/// A row before it is added to a plan: its name, and the events whose counts it sums.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) spec: Arc<str>,
    pub(crate) events: Vec<Event>,
}

impl Series {
    pub(crate) fn single(name: &str, event: Event) -> Self {
        Self { name: name.to_owned(), spec: name.into(), events: vec![event] }
    }

    pub(crate) fn unavailable(&self) -> Option<Unavailable> {
        match self.events[0].source {
            Source::Unavailable(cause) => Some(cause),
            _ => None,
        }
    }
}

/// A program, and where its inputs come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Formula {
    /// The arithmetic.
    pub program: Arc<Program>,
    /// For each of the program's inputs, the rows whose sum it is. With none, it is not counted.
    pub inputs: Vec<Vec<RowId>>,
}

/// Where a metric is printed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Beside the count of its row, with or without a value.
    Beside,
    /// Beside the count of its row, if its inputs were counted. Nobody asked for it by name.
    IfCounted,
    /// After the counts, under this heading, if the machine can count its inputs.
    Under(String),
    /// Only in the top-down tree, or among the figures that explain it.
    InTree,
}

/// A value computed from rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// The name.
    pub name: String,
    /// What to multiply the formula's result by, if the metric has a unit.
    pub scale: Option<f64>,
    /// The unit of the scaled value.
    pub unit: String,
    /// How it is computed.
    pub formula: Formula,
    /// A formula that is not zero when the value deserves attention.
    pub threshold: Option<Formula>,
    /// The row beside which it is printed. It has a value for each place of that row.
    pub row: RowId,
    /// Where it is printed.
    pub placement: Placement,
    /// The type of core that it describes, on a CPU with several.
    pub core_type: Option<Arc<PmuInfo>>,
    /// The bundle that it came from.
    pub bundle: Option<String>,
    /// Its place in the top-down tree, if it is part of one.
    pub node: Option<Arc<Node>>,
}

/// A category of top-down analysis. Its value is a percentage.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// The built-in name, or else the vendor's without `tma_`.
    pub name: String,
    /// The name of the node above it.
    pub parent: Option<String>,
    /// Its depth, from 1.
    pub level: u8,
    /// The percentage above which it deserves attention, if its parent does too.
    pub limit: Option<f64>,
    /// Whether this CPU has nodes below it, counted or not.
    pub has_children: bool,
    /// What it means: our own words, or else the vendor's.
    pub meaning: String,
    /// The usual cures: its own, or else those of the nearest node above it that has any.
    pub cures: &'static str,
    /// Events whose samples point at the code responsible.
    pub sample_with: Vec<String>,
}

/// Everything that a request needs counted and computed.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(crate) events: Vec<Event>,
    pub(crate) groups: Vec<Group>,
    pub(crate) rows: Vec<Row>,
    pub(crate) metrics: Vec<Metric>,
    pub(crate) core_types: Vec<Arc<PmuInfo>>,
    pub(crate) scope: Option<Scope>,
}

impl Plan {
    /// Every event.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The groups, in the order in which to open them. Each counter is in exactly one.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The rows, in the order in which to print them.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The metrics.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// The core PMUs, if the CPU has several and the plan uses one of them.
    pub fn core_types(&self) -> &[Arc<PmuInfo>] {
        &self.core_types
    }

    /// The only scope for which the metrics are right, if their formulas depend on it.
    pub fn required_scope(&self) -> Option<&Scope> {
        self.scope.as_ref()
    }

    /// The event that counts a function's calls, if the plan's [`Basis`](crate::Basis) is those.
    pub fn calls(&self) -> Option<EventId> {
        self.events
            .iter()
            .position(|event| event.source == Source::Tool(crate::Tool::Calls))
            .map(EventId)
    }

    /// How many runs it takes to count every group.
    pub fn passes(&self) -> usize {
        self.groups.iter().filter_map(|group| group.pass).max().map_or(1, |last| last + 1)
    }

    /// For each event, the row that it is in.
    pub fn rows_by_event(&self) -> Vec<RowId> {
        let mut rows = vec![RowId(0); self.events.len()];
        for (index, row) in self.rows.iter().enumerate() {
            row.events.iter().for_each(|event| rows[event.0] = RowId(index));
        }
        rows
    }

    /// The first event of a row, which has the row's scale, unit and cgroup.
    #[inline]
    pub fn first_event(&self, row: RowId) -> &Event {
        &self[self[row].events[0]]
    }

    /// The PMU whose counters a group takes, or its leader's if it takes none.
    pub fn pmu_of(&self, group: &Group) -> &Arc<PmuInfo> {
        let mut pmus = group.events.iter().map(|&event| &self[event].pmu);
        pmus.find(|pmu| !pmu.is_software()).unwrap_or(&self[group.events[0]].pmu)
    }

    /// The same events, rows and metrics once for each cgroup.
    ///
    /// # Errors
    ///
    /// If the result would have more than 250,000 events.
    pub fn for_each_cgroup(&self, cgroups: &[impl AsRef<str>]) -> Result<Self, Error> {
        check_size(self.events.len().saturating_mul(cgroups.len()))?;
        let core_types = self.core_types.clone();
        let mut all = Self { core_types, scope: self.scope.clone(), ..Self::default() };
        for cgroup in cgroups {
            let cgroup: Option<Arc<str>> = Some(cgroup.as_ref().into());
            let mut copy = self.clone();
            let events = all.events.len();
            let rows = all.rows.len();
            copy.events.iter_mut().for_each(|event| event.cgroup.clone_from(&cgroup));
            let grouped = copy.groups.iter_mut().flat_map(|group| &mut group.events);
            grouped
                .chain(copy.rows.iter_mut().flat_map(|row| &mut row.events))
                .for_each(|id| id.0 += events);
            copy.renumber_rows(|row| RowId(row.0 + rows));
            all.events.append(&mut copy.events);
            all.groups.append(&mut copy.groups);
            all.rows.append(&mut copy.rows);
            all.metrics.append(&mut copy.metrics);
        }
        Ok(all)
    }

    fn renumber_rows(&mut self, new: impl Fn(RowId) -> RowId) {
        self.rows.iter_mut().for_each(|row| row.origin = new(row.origin));
        for metric in &mut self.metrics {
            metric.row = new(metric.row);
            for formula in std::iter::once(&mut metric.formula).chain(&mut metric.threshold) {
                formula.inputs.iter_mut().flatten().for_each(|row| *row = new(*row));
            }
        }
    }

    /// Reorders the rows from `first` on. The sort is stable.
    pub(crate) fn sort_rows<K: Ord>(&mut self, first: usize, key: impl Fn(&Self, RowId) -> K) {
        let mut order: Vec<RowId> = (0..self.rows.len()).map(RowId).collect();
        order[first..].sort_by_cached_key(|&row| key(self, row));
        let mut new = order.clone();
        order.iter().enumerate().for_each(|(to, from)| new[from.0] = RowId(to));
        let mut old: Vec<_> = self.rows.drain(..).map(Some).collect();
        self.rows.extend(order.iter().filter_map(|row| old[row.0].take()));
        self.renumber_rows(|row| new[row.0]);
    }

    /// Adds a row and its events, which are in no group yet.
    pub(crate) fn push_row(&mut self, series: Series, visibility: Visibility) -> RowId {
        let row = RowId(self.rows.len());
        let first = self.events.len();
        let Series { name, spec, events } = series;
        self.events.extend(events);
        let events = (first..self.events.len()).map(EventId).collect();
        self.rows.push(Row { name, events, visibility, spec, origin: row });
        row
    }

    pub(crate) fn push_group(&mut self, events: Vec<EventId>, topdown: usize, cohesion: Cohesion) {
        self.groups.push(Group {
            events,
            topdown,
            cohesion,
            share: 1.0,
            is_blocked_by_erratum: false,
            pass: None,
        });
    }
}
