//! Named regions, summed over any number of threads.
//!
//! Whatever happens while a name is open is counted once for it, however often it has been entered:
//! by recursion on one thread or, when the meter counts all threads, by several at a time.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pmu_plan::{Plan, Request};
use rustc_hash::FxHashMap;

use super::builder::Options;
use super::reader::{Reader, Span};
use super::{Counts, Meter, MeterError, Report, Started, Threads};
use crate::Missing;
use pmu_readings::Layout;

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
#[derive(Clone)]
pub struct Regions(Arc<Shared>);

struct Shared {
    plan: Arc<Plan>,
    options: Options,
    /// What a region that could not be measured adds, which leaves its sum without values.
    unmeasured: Counts,
    /// With [`Threads::All`], the one meter that all threads use.
    process: Option<Mutex<ProcessMeter>>,
    /// Each thread adds to its own, so that none waits for another.
    reports: Mutex<Vec<Arc<Mutex<Report>>>>,
    /// For what belongs to no thread's meter.
    common_report: Mutex<Report>,
}

struct ProcessMeter {
    pid: u32,
    reader: Reader<()>,
    names: FxHashMap<String, Entries<Span>>,
}

/// One thread's part of some [`Regions`].
struct Local {
    owner: Weak<Shared>,
    meter: RefCell<Meter>,
    /// The meter lacked descriptors.
    is_short: bool,
    names: RefCell<FxHashMap<String, Rc<RefCell<Entries<Started>>>>>,
    report: Arc<Mutex<Report>>,
}

/// The regions of one name that overlap, which are measured as one.
struct Entries<S> {
    open: u64,
    calls: u64,
    start: Option<S>,
}

impl<S> Entries<S> {
    const NONE: Self = Self { open: 0, calls: 0, start: None };

    /// Says whether this is the first.
    fn enter(&mut self) -> bool {
        self.calls += 1;
        self.open += 1;
        self.open == 1
    }

    /// If this was the last, returns the start of the first, and how many there were.
    fn leave(&mut self) -> Option<(S, u64)> {
        self.open -= 1;
        (self.open == 0).then(|| Some((self.start.take()?, std::mem::take(&mut self.calls))))?
    }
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
    ///
    /// # Errors
    /// If a name is unknown.
    pub fn events(list: &str) -> Result<Self, MeterError> {
        Meter::builder(Request::events(list)).regions()
    }

    /// Counts a bundle.
    ///
    /// # Errors
    /// If the name is unknown.
    pub fn bundle(name: &str) -> Result<Self, MeterError> {
        Meter::builder(Request::bundle(name)).regions()
    }

    pub(super) fn new(plan: Arc<Plan>, options: Options) -> Result<Self, MeterError> {
        let open_process = || -> Result<_, MeterError> {
            let reader = options.open_reader(plan.clone())?.for_any_thread();
            Ok(Mutex::new(ProcessMeter {
                pid: std::process::id(),
                reader,
                names: FxHashMap::default(),
            }))
        };
        let process = (options.threads == Threads::All).then(open_process).transpose()?;
        let layout = Layout::new(plan.clone(), Default::default(), &Default::default(), &[])
            .map_err(crate::Error::from)?;
        let unmeasured = Counts::missing(Arc::new(layout), Missing::Unmeasured);
        let (reports, common_report) = (Mutex::default(), Mutex::default());
        Ok(Self(Arc::new(Shared { plan, options, unmeasured, process, reports, common_report })))
    }

    /// Starts a region, which ends when the result is dropped. A region includes those inside it.
    ///
    /// # Errors
    ///
    /// If this thread's meter cannot be opened, or this is a forked child. The sum for `name` then
    /// has no values.
    pub fn enter<'n>(&self, name: &'n str) -> Result<Region<'n>, MeterError> {
        let entered = match &self.0.process {
            Some(process) => self.enter_process(&mut lock(process), name),
            None => self.enter_thread(name),
        };
        let meter =
            entered.inspect_err(|_| lock(&self.0.common_report).add(name, &self.0.unmeasured))?;
        Ok(Region { name, meter })
    }

    /// Runs `work` as a region. If that cannot be measured, `work` is run all the same and the sum for
    /// `name` has no values, so this does not fail.
    ///
    /// # Errors
    /// If this thread's meter cannot be opened.
    pub fn measure<T>(&self, name: &str, work: impl FnOnce() -> T) -> Result<T, MeterError> {
        let _region = self.enter(name);
        Ok(work())
    }

    /// The sums of all the regions that have ended, on every thread.
    pub fn report(&self) -> Report {
        let mut total = Report::default();
        let mut add = |report: &Mutex<Report>| {
            lock(report).iter().for_each(|(name, counts)| total.add(name, counts))
        };
        lock(&self.0.reports).iter().for_each(|report| add(report));
        add(&self.0.common_report);
        total
    }

    fn enter_thread(&self, name: &str) -> Result<RegionMeter, MeterError> {
        let local = self.local()?;
        let known = local.names.borrow().get(name).cloned();
        let entries = known.unwrap_or_else(|| {
            let new = Rc::new(RefCell::new(Entries::NONE));
            local.names.borrow_mut().insert(name.to_owned(), new.clone());
            new
        });
        if entries.borrow().open == 0 {
            entries.borrow_mut().start = Some(local.meter.borrow_mut().start()?);
        }
        entries.borrow_mut().enter();
        Ok(RegionMeter::Thread(local, entries))
    }

    fn enter_process(
        &self,
        process: &mut ProcessMeter,
        name: &str,
    ) -> Result<RegionMeter, MeterError> {
        if process.pid != std::process::id() {
            return Err(MeterError::Forked);
        }
        let entries = process.names.entry(name.to_owned()).or_insert(Entries::NONE);
        if entries.enter() {
            let span = entries.start.insert(process.reader.blank_span());
            process.reader.call_at_start(&mut span.start);
        }
        Ok(RegionMeter::Process(self.0.clone()))
    }

    fn local(&self) -> Result<Rc<Local>, MeterError> {
        let find_or_open = |locals: &RefCell<Vec<Rc<Local>>>| {
            let mut locals = locals.borrow_mut();
            let is_ours = |local: &&Rc<Local>| local.owner.as_ptr() == Arc::as_ptr(&self.0);
            // A meter that was short of descriptors gets another try, once no region is using it.
            let is_spent = |local: &Rc<Local>| local.is_short && Rc::strong_count(local) == 1;
            locals.retain(|local| !is_spent(local));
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
        let meter = self.0.options.open(self.0.plan.clone())?;
        let mut reports = lock(&self.0.reports);
        // Taking over from a thread that has exited keeps short-lived threads from using up memory.
        let left = reports.iter().find(|report| Arc::strong_count(report) == 1).cloned();
        let report = left.unwrap_or_else(|| {
            let new = Arc::default();
            reports.push(Arc::clone(&new));
            new
        });
        Ok(Rc::new(Local {
            owner: Arc::downgrade(&self.0),
            is_short: meter.lacks_descriptors(),
            meter: RefCell::new(meter),
            names: RefCell::default(),
            report,
        }))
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
#[must_use = "the region ends when this is dropped"]
pub struct Region<'n> {
    name: &'n str,
    meter: RegionMeter,
}

enum RegionMeter {
    Thread(Rc<Local>, Rc<RefCell<Entries<Started>>>),
    Process(Arc<Shared>),
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        match &self.meter {
            RegionMeter::Thread(local, entries) => {
                let Some((started, calls)) = entries.borrow_mut().leave() else { return };
                // It fails only in a forked child, which has no part in the report.
                if let Ok(counts) = local.meter.borrow_mut().stop(started) {
                    lock(&local.report).add(self.name, &counts.of_regions(calls));
                }
            }
            RegionMeter::Process(shared) => {
                let Some(mut process) = shared.process.as_ref().map(lock) else { return };
                let Some((mut span, calls)) =
                    process.names.get_mut(self.name).and_then(Entries::leave)
                else {
                    return;
                };
                process.reader.call_at_end(&mut span.end);
                let mut counts =
                    Counts::missing(process.reader.counters().layout().clone(), Missing::Disabled);
                process.reader.tally(&span, &[], counts.table_mut());
                lock(&shared.common_report).add(self.name, &counts.of_regions(calls));
            }
        }
    }
}

impl std::fmt::Debug for Regions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Regions").field("options", &self.0.options).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Region").field("name", &self.name).finish_non_exhaustive()
    }
}
