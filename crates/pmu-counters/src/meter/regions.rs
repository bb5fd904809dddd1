//! Named regions, summed over any number of threads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pmu_plan::{Plan, Request};

use super::builder::Options;
use super::{Counts, Meter, MeterError, Started};

/// Sums the counts of named regions from any number of threads, each of which gets its own [`Meter`].
///
/// ```
/// let regions = pmu_counters::Regions::events("task-clock,page-faults")?;
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| {
///             let _region = regions.enter("fill");
///             std::hint::black_box(vec![1u8; 1 << 20]);
///         });
///     }
/// });
/// let report = regions.report();
/// assert_eq!(report.get("fill").map(|counts| counts.regions()), Some(4));
/// println!("{report}");
/// # Ok::<(), pmu_counters::MeterError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Regions(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    plan: Arc<Plan>,
    options: Options,
    /// Each thread adds to its own, so that none waits for another.
    reports: Mutex<Vec<Arc<Mutex<Report>>>>,
}

/// One thread's part of some [`Regions`].
#[derive(Debug)]
struct Local {
    owner: Weak<Shared>,
    meter: RefCell<Meter>,
    report: Arc<Mutex<Report>>,
}

thread_local! {
    static LOCALS: RefCell<Vec<Rc<Local>>> = const { RefCell::new(Vec::new()) };
}

/// A sum is whole between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Regions {
    /// Counts a list of events. For anything else, see [`MeterBuilder::regions`](crate::MeterBuilder::regions).
    pub fn events(list: &str) -> Result<Self, MeterError> {
        Meter::builder(Request::events(list)).regions()
    }

    /// Counts a bundle.
    pub fn bundle(name: &str) -> Result<Self, MeterError> {
        Meter::builder(Request::bundle(name)).regions()
    }

    pub(super) fn new(plan: Arc<Plan>, options: Options) -> Self {
        Self(Arc::new(Shared { plan, options, reports: Mutex::default() }))
    }

    /// Starts a region, which ends when the result is dropped. A region includes those inside it.
    pub fn enter<'n>(&self, name: &'n str) -> Result<Region<'n>, MeterError> {
        let local = self.local()?;
        let started = Some(local.meter.borrow_mut().start()?);
        Ok(Region { name, local, started })
    }

    /// Runs `work` as a region.
    pub fn measure<T>(&self, name: &str, work: impl FnOnce() -> T) -> Result<T, MeterError> {
        let _region = self.enter(name)?;
        Ok(work())
    }

    /// The sums of all the regions that have ended, on every thread.
    pub fn report(&self) -> Report {
        let mut total = Report::default();
        for report in lock(&self.0.reports).iter() {
            lock(report).iter().for_each(|(name, counts)| total.add(name, counts));
        }
        total
    }

    fn local(&self) -> Result<Rc<Local>, MeterError> {
        let find_or_open = |locals: &RefCell<Vec<Rc<Local>>>| {
            let mut locals = locals.borrow_mut();
            let is_ours = |local: &&Rc<Local>| local.owner.as_ptr() == Arc::as_ptr(&self.0);
            if let Some(local) = locals.iter().find(is_ours) {
                return Ok(local.clone());
            }
            locals.retain(|local| local.owner.strong_count() > 0);
            self.open_local().inspect(|local| locals.push(local.clone()))
        };
        // A thread that is exiting has nowhere to keep its meter.
        LOCALS.try_with(find_or_open).unwrap_or_else(|_| self.open_local())
    }

    fn open_local(&self) -> Result<Rc<Local>, MeterError> {
        let meter = RefCell::new(self.0.options.open(self.0.plan.clone())?);
        let mut reports = lock(&self.0.reports);
        // Taking over from a thread that has exited keeps short-lived threads from using up memory.
        let left = reports.iter().find(|report| Arc::strong_count(report) == 1).cloned();
        let report = left.unwrap_or_else(|| {
            let new = Arc::default();
            reports.push(Arc::clone(&new));
            new
        });
        Ok(Rc::new(Local { owner: Arc::downgrade(&self.0), meter, report }))
    }
}

/// Closes this thread's counters with the last handle. Other threads close theirs when they exit.
impl Drop for Shared {
    fn drop(&mut self) {
        let _ = LOCALS
            .try_with(|locals| locals.borrow_mut().retain(|local| local.owner.strong_count() > 0));
    }
}

/// A named region that has been entered. It ends when it is dropped, on the same thread.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region<'n> {
    name: &'n str,
    local: Rc<Local>,
    started: Option<Started>,
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        let stop = |started| self.local.meter.borrow_mut().stop(started);
        // It fails only in a forked child, which has no part in the report.
        if let Some(Ok(counts)) = self.started.take().map(stop) {
            lock(&self.local.report).add(self.name, &counts);
        }
    }
}

/// The summed counts of each named region, sorted by name.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Report(BTreeMap<String, Counts>);

impl Report {
    /// The sum for one name. [`Counts::regions`] says how often it was entered.
    pub fn get(&self, name: &str) -> Option<&Counts> {
        self.0.get(name)
    }

    /// Each name and its sum.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Counts)> {
        self.0.iter().map(|(name, counts)| (name.as_str(), counts))
    }

    fn add(&mut self, name: &str, counts: &Counts) {
        match self.0.get_mut(name) {
            Some(sum) => *sum += counts,
            None => drop(self.0.insert(name.to_owned(), counts.clone())),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, counts)) in self.iter().enumerate() {
            let (gap, calls) = (if index == 0 { "" } else { "\n\n" }, counts.regions());
            let plural = if calls == 1 { "" } else { "s" };
            write!(f, "{gap}{} ({calls} call{plural})\n{counts}", name.escape_debug())?;
        }
        Ok(())
    }
}
