//! From a request to open counters, with the tables and bundles that pmu-cli would use.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, LazyLock};

use pmu_events::Catalogs;
use pmu_plan::{Attr, Plan, Planner, Request, Scope, UserBundles};
use pmu_sysfs::Machine;

use super::reader::Reader;
use super::uncounted::Uncounted;
use super::{Meter, MeterError, Regions};
use crate::sys::kernel::{Kernel, Open};
use crate::sys::perf::Linux;
use crate::{Counters, Environment, Setup, Target, Trial};

/// All meters share one view of sysfs, so that each file is read once.
static MACHINE: LazyLock<Machine> = LazyLock::new(Environment::machine);

/// The threads that a [`Meter`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Threads {
    /// The thread that opens it. Only then can counters be read in user space.
    #[default]
    Calling,
    /// That thread, and the threads and processes that it starts once the meter is open.
    CallingAndNew,
    /// Every thread of the process, and the threads and processes that they start.
    All,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub(super) threads: Threads,
    user_space_reads: bool,
    subtract_overhead: bool,
}

/// The choices for a [`Meter`]. See [`Meter::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MeterBuilder {
    request: Request,
    bundles: Option<Arc<UserBundles>>,
    options: Options,
}

impl MeterBuilder {
    pub(super) fn new(mut request: Request) -> Self {
        // A region happens once, so it cannot be divided among runs.
        request.scope = Scope::Tasks;
        request.no_multiplex = false;
        request.batch_software = true;
        let options =
            Options { threads: Threads::Calling, user_space_reads: true, subtract_overhead: true };
        Self { request, bundles: None, options }
    }

    /// Counts more than the calling thread.
    pub fn threads(mut self, threads: Threads) -> Self {
        self.options.threads = threads;
        self
    }

    /// With `false`, every read is a system call.
    pub fn user_space_reads(mut self, allowed: bool) -> Self {
        self.options.user_space_reads = allowed;
        self
    }

    /// With `false`, counts include all that the meter itself does between its two reads.
    pub fn subtract_overhead(mut self, subtract: bool) -> Self {
        self.options.subtract_overhead = subtract;
        self
    }

    /// Uses these bundles instead of those in the user's `bundles.toml`.
    pub fn bundles(self, bundles: impl Into<Arc<UserBundles>>) -> Self {
        Self { bundles: Some(bundles.into()), ..self }
    }

    /// The names of the built-in bundles and the user's, sorted, whether or not they work here.
    ///
    /// # Errors
    /// If the user's bundle file has a mistake.
    pub fn bundle_names(&self) -> Result<Vec<String>, MeterError> {
        let (catalogs, bundles) = (Catalogs::builtin(), self.user_bundles()?);
        let names = Planner::new(&MACHINE, &catalogs).with_bundles(&bundles).bundle_names()?;
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// Opens the counters and starts them.
    ///
    /// # Errors
    /// If a name is unknown, or the counters cannot be opened at all. One that is refused is no error.
    pub fn open(&self) -> Result<Meter, MeterError> {
        self.options.open(self.plan()?)
    }

    /// Prepares named regions, for which each thread opens a meter of its own.
    ///
    /// # Errors
    /// If a name is unknown.
    pub fn regions(&self) -> Result<Regions, MeterError> {
        Regions::new(self.plan()?, self.options)
    }

    /// The bundles that were given, or else those in the user's `bundles.toml`.
    ///
    /// # Errors
    /// If that file has a mistake.
    pub fn user_bundles(&self) -> Result<Arc<UserBundles>, MeterError> {
        let of_user = || Ok(Arc::new(Environment::user_bundles(None)?));
        self.bundles.clone().map_or_else(of_user, Ok)
    }

    fn plan(&self) -> Result<Arc<Plan>, MeterError> {
        let catalogs = Environment::catalogs()?;
        let bundles =
            if self.request.bundles.is_empty() { Arc::default() } else { self.user_bundles()? };
        let planner = Planner::new(&MACHINE, &catalogs).with_probe(&Trial).with_bundles(&bundles);
        Ok(Arc::new(planner.plan(&self.request)?))
    }
}

impl Options {
    pub(super) fn open(self, plan: Arc<Plan>) -> Result<Meter, MeterError> {
        Meter::new(self.open_reader(plan)?, self.subtract_overhead)
    }

    pub(super) fn open_reader(self, plan: Arc<Plan>) -> Result<Reader, MeterError> {
        let target = match self.threads {
            Threads::All => Target::Processes(vec![std::process::id()]),
            _ => Target::CallingThread,
        };
        let inherit = self.threads != Threads::Calling;
        let map = self.user_space_reads && !inherit;
        let kernel: &dyn Kernel = if map { &AskingForAccess } else { &Linux };
        let setup = Setup { inherit, affinity: false, is_guest: true, ..Setup::new(target) };
        let mut counters = Counters::open_through(kernel, &MACHINE, plan, setup)?;
        let uncounted = Uncounted::new(&mut counters, self.threads);
        counters.leave_running()?;
        Ok(Reader::new(counters, uncounted, crate::sys::this::thread_id(), map)?)
    }
}

/// The kernel, asked for user-space access to every counter whose PMU has a term for that, as Arm's has.
struct AskingForAccess;

impl Kernel for AskingForAccess {
    fn open(&self, open: &Open<'_>) -> rustix::io::Result<OwnedFd> {
        let mut attr = *open.attr;
        let is_generic = matches!(attr.kind, Attr::HARDWARE | Attr::CACHE | Attr::RAW);
        let mut cores = MACHINE.core_pmus().into_iter().flatten();
        let term = cores
            .find(|pmu| is_generic || pmu.type_id().is_ok_and(|kind| kind == attr.kind))
            .and_then(|pmu| pmu.format("rdpmc").ok()?);
        // Without the term, the page says to use `read`.
        let _ = term.map(|term| attr.config.set(term, 1));
        Linux.open(&Open { attr: &attr, ..*open })
    }

    fn set_filter(&self, counter: BorrowedFd<'_>, filter: &CStr) -> rustix::io::Result<()> {
        Linux.set_filter(counter, filter)
    }

    fn switch(&self, counter: BorrowedFd<'_>, on: bool) -> rustix::io::Result<()> {
        Linux.switch(counter, on)
    }

    fn read(&self, counter: BorrowedFd<'_>, words: &mut [u64]) -> rustix::io::Result<usize> {
        Linux.read(counter, words)
    }
}
