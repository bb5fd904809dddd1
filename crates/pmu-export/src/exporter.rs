//! Open counters, on the machine or in each cgroup, and what they have counted.
//!
//! Metrics are computed over fixed windows and not between scrapes, so they do not depend on how many
//! servers scrape, or when.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use pmu_counters::{Counters, Missing, Ranking, Readings, Setup};
use pmu_plan::Source::{Constant, Tool};
use pmu_plan::Tool::Duration;
use pmu_plan::{Plan, Visibility};
use pmu_sysfs::{Cgroups, Machine};

use crate::leaders::Leaders;
use crate::table::{Table, distinct_rows};
use crate::{Error, Notice, exposition};

/// How many notices are remembered so as not to repeat them.
const MOST_NOTICES: usize = 1000;

#[derive(Debug)]
struct Source<'m> {
    counters: Counters<'m>,
    /// Shared only while a scrape is written.
    table: Arc<Table>,
    /// Readings of the shape that the table is for.
    model: Readings,
    /// Tells a cgroup from a later one of the same name.
    inode: u64,
}

/// The table for `readings`, whose places may be others than those of the `model`.
fn table_for<'t>(
    readings: &Readings,
    table: &'t mut Arc<Table>,
    model: &mut Readings,
) -> &'t mut Table {
    // Its events have had a table before, so their names are distinct.
    if !model.is_shaped_like(readings)
        && let Ok(mut new) = Table::new(readings)
    {
        new.inherit(std::iter::once(&**table));
        *table = Arc::new(new);
        model.clone_from(readings);
    }
    Arc::make_mut(table)
}

/// A plan's counters, open from now on, and their values in Prometheus's text format.
#[derive(Debug)]
pub struct Exporter<'m> {
    machine: &'m Machine,
    plan: Plan,
    setup: Setup,
    /// The hierarchy, and the list that selects from it.
    cgroups: Option<(Cgroups, String)>,
    /// By cgroup. Without cgroups there is one, with an empty name.
    sources: BTreeMap<String, Source<'m>>,
    /// If counts are by task, which have series.
    leaders: Option<Leaders>,
    notices: Notices,
    text: String,
}

#[derive(Debug, Default)]
struct Notices {
    new: Vec<Notice>,
    given: HashSet<String>,
    has_seen_counting: bool,
    has_seen_refusal: bool,
}

impl Notices {
    fn add(&mut self, notice: Notice) {
        if self.given.len() == MOST_NOTICES {
            self.given.clear();
        }
        if self.new.len() < MOST_NOTICES && self.given.insert(notice.to_string()) {
            self.new.push(notice);
        }
    }

    /// A counter that is still waiting for its turn is worth a notice only once a window has passed.
    fn observe(&mut self, readings: &Readings, is_whole_window: bool) {
        let mut causes: Vec<(Missing, Vec<String>)> = Vec::new();
        for count in readings.counts() {
            let why = match count.value {
                Err(Missing::NeverScheduled { .. }) if !is_whole_window => None,
                value => value.err().filter(|&why| !why.is_quiet()),
            };
            let Some(why) = why else {
                let source = readings.plan().first_event(count.row).source;
                self.has_seen_counting |= !matches!(source, Tool(Duration) | Constant(_));
                continue;
            };
            self.has_seen_refusal = true;
            let is_optional = readings.plan()[count.row].visibility == Visibility::IfSupported;
            if why == Missing::NoCpu || is_optional && why == Missing::UnknownToPmu {
                continue;
            }
            let name = readings.name(count.row);
            match causes.iter_mut().find(|(known, _)| *known == why) {
                Some((_, names)) if names.last().is_some_and(|last| last == name) => {}
                Some((_, names)) => names.push(name.to_owned()),
                None => causes.push((why, vec![name.to_owned()])),
            }
        }
        causes.into_iter().for_each(|(why, names)| self.add(Notice::Missing(names, why)));
        readings.caveats().iter().for_each(|&(caveat, _)| self.add(Notice::Caveat(caveat)));
    }
}

impl<'m> Exporter<'m> {
    /// Opens `plan` as `setup` says, and starts counting.
    ///
    /// # Errors
    /// If the counters cannot be opened at all, or two different events have one name.
    pub fn new(machine: &'m Machine, plan: Plan, setup: Setup) -> Result<Self, Error> {
        let mut exporter = Self::idle(machine, plan.clone(), setup)?;
        exporter.open(String::new(), plan, 0)?;
        Ok(exporter)
    }

    /// The same with series for the `most` largest tasks by `ranking`, and for the rest together. `setup`
    /// must be by task. Totals then grow only at the end of each window.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn for_largest(
        machine: &'m Machine,
        plan: Plan,
        setup: Setup,
        ranking: Ranking,
        most: usize,
    ) -> Result<Self, Error> {
        Ok(Self { leaders: Some(Leaders::new(ranking, most)), ..Self::new(machine, plan, setup)? })
    }

    /// The same in each cgroup that `list` selects, as [`Cgroups::select`] reads it. There need be
    /// none yet: see [`follow_cgroups`](Self::follow_cgroups). Each has counters of its own until that is
    /// [costly](Setup::has_costly_cgroups), and from then on all share [one set](Setup::each_cgroup).
    ///
    /// # Errors
    /// As [`new`](Self::new), or if there is no cgroup hierarchy.
    pub fn for_each_cgroup(
        machine: &'m Machine,
        plan: Plan,
        setup: Setup,
        list: &str,
    ) -> Result<Self, Error> {
        let mut exporter = Self::idle(machine, plan, setup)?;
        exporter.cgroups = Some((machine.cgroups()?, list.to_owned()));
        exporter.update_cgroups()?;
        Ok(exporter)
    }

    fn idle(machine: &'m Machine, plan: Plan, mut setup: Setup) -> Result<Self, Error> {
        distinct_rows(&plan)?;
        setup.keep_totals = false;
        Ok(Self {
            machine,
            plan,
            setup,
            cgroups: None,
            sources: BTreeMap::new(),
            leaders: None,
            notices: Notices::default(),
            text: String::new(),
        })
    }

    fn open(&mut self, name: String, plan: Plan, inode: u64) -> Result<(), Error> {
        let mut counters = Counters::open(self.machine, Arc::new(plan), self.setup.clone())?;
        counters.enable();
        let readings = counters.peek();
        self.notices.observe(readings, false);
        let table = Arc::new(Table::new(readings)?);
        let model = readings.clone();
        self.sources.insert(name, Source { counters, table, model, inode });
        Ok(())
    }

    /// Starts counting in the cgroups that have appeared, and drops those that have gone.
    pub fn follow_cgroups(&mut self) {
        if let Err(error) = self.update_cgroups() {
            self.report_retry(&error);
        }
    }

    /// Counts the CPUs that have just come online: see [`Counters::follow_cpus`].
    pub fn follow_cpus(&mut self) {
        self.sources.values_mut().for_each(|source| source.counters.follow_cpus());
    }

    fn update_cgroups(&mut self) -> Result<(), Error> {
        let Some((cgroups, list)) = &self.cgroups else { return Ok(()) };
        let mut present = BTreeMap::new();
        let names = cgroups.select(list)?;
        if self.setup.has_costly_cgroups(self.machine, &self.plan, names.len()) {
            return self.share_counters(list.clone());
        }
        for name in names {
            match cgroups.open(&name) {
                Ok(Some(folder)) => {
                    present.extend(rustix::fs::fstat(folder).map(|status| (name, status.st_ino)))
                }
                Ok(None) => self.notices.add(Notice::Missing(vec![name], Missing::NoSuchCgroup)),
                // It may well be there, so its counters stay.
                Err(error) => {
                    present.extend(self.sources.get(&name).map(|source| (name, source.inode)));
                    self.notices.add(Notice::Retrying(error.to_string()));
                }
            }
        }
        self.sources.retain(|name, source| present.get(name) == Some(&source.inode));
        present.retain(|name, _| !self.sources.contains_key(name));
        for (name, inode) in present {
            let plan = self.plan.for_each_cgroup(&[&name]).map_err(pmu_counters::Error::from)?;
            match self.open(name, plan, inode) {
                Err(Error::Counters(pmu_counters::Error::NoSuchCgroup(_))) => {}
                Err(error) => self.report_retry(&error),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Moves from counters for each cgroup to one set for all, and keeps the totals.
    fn share_counters(&mut self, list: String) -> Result<(), Error> {
        let mut setup = self.setup.clone();
        setup.each_cgroup = Some(list);
        let mut counters = Counters::open(self.machine, Arc::new(self.plan.clone()), setup)?;
        let model = counters.peek().clone();
        let mut table = Table::new(&model)?;
        self.end_window();
        counters.enable();
        table.inherit(self.sources.values().map(|source| &*source.table));
        self.notices.observe(counters.peek(), false);
        self.sources = BTreeMap::from([(
            String::new(),
            Source { counters, table: Arc::new(table), model, inode: 0 },
        )]);
        self.cgroups = None;
        Ok(())
    }

    /// Whether it follows cgroups, and none matches yet.
    pub fn awaits_cgroups(&self) -> bool {
        self.sources.values().all(|source| source.model.plan().rows().is_empty())
    }

    /// Whether events were refused, and at most elapsed time and constants are left. The notices
    /// say why.
    pub fn counts_nothing(&self) -> bool {
        self.notices.has_seen_refusal && !self.notices.has_seen_counting
    }

    /// Adds the window that ends now to the totals, computes the metrics over it, and starts the next.
    pub fn end_window(&mut self) {
        for source in self.sources.values_mut() {
            let readings = source.counters.read();
            self.notices.observe(readings, true);
            let served = self.leaders.as_mut().map(|leaders| leaders.regroup(readings));
            let readings = served.as_ref().unwrap_or(readings);
            table_for(readings, &mut source.table, &mut source.model).end_window(readings);
        }
    }

    /// Reads the counters, and returns every series. The metrics stay those of the last whole
    /// window, and the windows do not depend on when or how often this is called.
    pub fn scrape(&mut self) -> &str {
        // Which tasks are the largest is not known before the window ends.
        for source in self.sources.values_mut().filter(|_| self.leaders.is_none()) {
            let readings = source.counters.peek();
            table_for(readings, &mut source.table, &mut source.model).observe(readings);
        }
        self.text.clear();
        exposition::write(
            &mut self.text,
            self.sources.values().map(|source| source.table.clone()).collect(),
        );
        &self.text
    }

    /// What has come up since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.new)
    }

    pub(crate) fn report_retry(&mut self, error: &Error) {
        self.notices.add(Notice::Retrying(error.to_string()));
    }

    pub(crate) fn forget_metrics(&mut self) {
        self.sources
            .values_mut()
            .for_each(|source| Arc::make_mut(&mut source.table).forget_metrics());
    }
}
