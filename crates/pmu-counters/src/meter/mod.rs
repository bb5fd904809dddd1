//! Counting regions of the calling program.
//!
//! Counters run for as long as a meter lives, and a region is the difference of two reads. Nothing is
//! switched or reset, so regions are cheap, and may nest.

mod builder;
mod counts;
mod error;
mod overhead;
mod reader;
mod regions;
mod report;
mod uncounted;
mod view;

use std::fmt;
use std::hint::black_box;
use std::rc::Rc;

use pmu_plan::{Plan, Request};

pub use self::builder::{MeterBuilder, Threads};
pub use self::counts::Counts;
pub use self::error::{MeterError, NoValue};
use self::overhead::{Overheads, Style, TRIALS};
use self::reader::{Reader, Route, Span};
pub use self::regions::{Region, Regions};
pub use self::report::Report;
pub use self::view::{Entry, EntryKind};

/// Counts events, metrics and bundles over regions of the calling program.
///
/// The counters run for as long as the meter lives, and a region is the difference of two reads.
///
/// ```
/// let mut meter = pmu_counters::Meter::events("instructions:u,page-faults")?;
/// let (pages, counts) = meter.measure(|| vec![1u8; 1 << 20])?;
/// match counts.try_get("instructions:u") {
///     Ok(count) => println!("{} instructions a byte", count / pages.len() as f64),
///     Err(why) => println!("no instructions: {why}"),
/// }
/// # Ok::<(), pmu_counters::MeterError>(())
/// ```
///
/// A meter belongs to the thread that opened it. For many threads, see [`Regions`] and [`Threads`].
///
/// ```compile_fail,E0277
/// let mut meter = pmu_counters::Meter::events("page-faults").unwrap();
/// std::thread::spawn(move || meter.measure(|| ()).is_ok());
/// ```
pub struct Meter {
    reader: Reader,
    /// `None` if nothing is subtracted.
    overheads: Option<Overheads>,
    /// Each of this meter's buffers holds a clone.
    identity: Rc<()>,
    spare: Vec<Started>,
    /// The latest results, whose memory is used again once the caller has dropped them.
    recent: [Counts; 2],
    was_in_user_space: bool,
}

/// A region that has been started. Give it to [`Meter::stop`], or drop it to abandon the region.
#[must_use = "a region is counted only when it is stopped"]
pub struct Started(Box<(Span, Rc<()>)>);

impl Meter {
    /// Counts a list of events in perf's syntax, such as `cycles:u,{branches,branch-misses}`.
    ///
    /// # Errors
    /// If a name is unknown, or the counters cannot be opened at all. One that is refused is no error.
    pub fn events(list: &str) -> Result<Self, MeterError> {
        Self::builder(Request::events(list)).open()
    }

    /// Counts a comma-separated list of metrics and metric groups.
    ///
    /// # Errors
    /// As [`events`](Self::events).
    pub fn metrics(list: &str) -> Result<Self, MeterError> {
        Self::builder(Request::metrics(list)).open()
    }

    /// Counts a built-in bundle, or one from the user's `bundles.toml`.
    ///
    /// # Errors
    /// As [`events`](Self::events).
    pub fn bundle(name: &str) -> Result<Self, MeterError> {
        Self::builder(Request::bundle(name)).open()
    }

    /// Counts any request, with more choices.
    ///
    /// ```
    /// use pmu_counters::{Meter, Request, Threads};
    ///
    /// let mut meter = Meter::builder(Request::bundle("os")).threads(Threads::All).open()?;
    /// let (_, counts) = meter.measure(|| std::thread::spawn(|| ()).join())?;
    /// println!("{counts}");
    /// # Ok::<(), pmu_counters::MeterError>(())
    /// ```
    pub fn builder(request: Request) -> MeterBuilder {
        MeterBuilder::new(request)
    }

    fn new(reader: Reader, subtract_overhead: bool) -> Result<Self, MeterError> {
        let blank =
            || Counts::missing(reader.counters().layout().clone(), crate::Missing::Disabled);
        let mut meter = Self {
            recent: [blank(), blank()],
            reader,
            overheads: subtract_overhead.then(Overheads::default),
            identity: Rc::new(()),
            spare: Vec::new(),
            was_in_user_space: false,
        };
        // The first regions take the meter's page faults, and teach it its cost.
        meter.measure(|| ())?;
        meter.start().and_then(|started| meter.stop(started))?;
        Ok(meter)
    }

    /// Runs `work`, and returns its result and what it counted. It is run even if that fails.
    ///
    /// Nothing is allocated unless the caller still holds the last two results.
    ///
    /// # Errors
    /// In a forked child of the process that opened the meter.
    #[inline]
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Counts), MeterError> {
        let mut region = self.buffer();
        let output = self.enclose(&mut region, work)?;
        Ok((output, self.finish(region, Style::Closure)?))
    }

    /// Starts a region. Regions may nest and overlap.
    ///
    /// ```
    /// let mut meter = pmu_counters::Meter::events("task-clock")?;
    /// let started = meter.start()?;
    /// let squares: Vec<u64> = (0..1000).map(|n| n * n).collect();
    /// println!("{}", meter.stop(started)?.per(squares.len() as u64));
    /// # Ok::<(), pmu_counters::MeterError>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child of the process that opened the meter.
    #[inline(never)]
    pub fn start(&mut self) -> Result<Started, MeterError> {
        // With nothing but tail calls, this needs no stack frame.
        let Some(mut region) = self.spare.pop() else { return self.start_with_new_buffer() };
        if self.reader.try_start(&mut region.span().start) {
            Ok(region)
        } else {
            self.start_with_calls(region)
        }
    }

    /// Starts over, so that the region counts the same code as any other.
    #[cold]
    #[inline(never)]
    fn start_with_new_buffer(&mut self) -> Result<Started, MeterError> {
        self.spare.push(self.new_buffer());
        self.start()
    }

    #[inline(never)]
    fn start_with_calls(&mut self, mut region: Started) -> Result<Started, MeterError> {
        self.reader.read_start(&mut region.span().start)?;
        Ok(region)
    }

    /// Ends a region, and returns what it counted.
    ///
    /// # Errors
    /// In a forked child, or if another meter started the region.
    #[inline]
    pub fn stop(&mut self, mut started: Started) -> Result<Counts, MeterError> {
        self.end(&mut started)?;
        self.finish(started, Style::StartAndStop)
    }

    /// What an empty region counts before anything is subtracted: the meter's own cost.
    ///
    /// # Errors
    /// In a forked child of the process that opened the meter.
    pub fn overhead(&mut self) -> Result<Counts, MeterError> {
        let overheads = self.overheads.take();
        let counts = self.measure(|| ());
        self.overheads = overheads;
        Ok(counts?.1)
    }

    /// Whether the last region's hardware counters were read without the kernel.
    pub fn read_in_user_space(&self) -> bool {
        self.was_in_user_space
    }

    /// Whether a counter was refused for want of a descriptor, so that a later meter may do better.
    fn lacks_descriptors(&self) -> bool {
        self.reader.counters().lacks_descriptors()
    }

    /// What is being counted.
    pub fn plan(&self) -> &Plan {
        self.reader.counters().layout().plan()
    }

    #[inline(always)]
    fn buffer(&mut self) -> Started {
        self.spare.pop().unwrap_or_else(|| self.new_buffer())
    }

    #[cold]
    #[inline(never)]
    fn new_buffer(&self) -> Started {
        Started(Box::new((self.reader.blank_span(), self.identity.clone())))
    }

    #[inline(always)]
    fn enclose<T>(
        &mut self,
        region: &mut Started,
        work: impl FnOnce() -> T,
    ) -> Result<T, MeterError> {
        // Through a pointer, the work cannot be merged with the code around it, which would change
        // what that code costs.
        let call = black_box(call as fn(_) -> T);
        let (mut work, mut output) = (Some(work), None);
        self.read_around(region.span(), &mut || output = work.take().map(call))?;
        Ok(output.expect("the work was called once"))
    }

    /// There is one copy of this code, so that it costs the same around any work as around none.
    #[inline(never)]
    fn read_around(&mut self, span: &mut Span, work: &mut dyn FnMut()) -> Result<(), MeterError> {
        let work = black_box(work);
        // The work is done even if it cannot be measured. Whatever fails at the start fails at the end too.
        let _ = self.reader.read_start(&mut span.start);
        work();
        self.reader.read_end(&mut span.end)
    }

    #[inline(never)]
    fn end(&mut self, region: &mut Started) -> Result<(), MeterError> {
        if !Rc::ptr_eq(&region.0.1, &self.identity) {
            return Err(MeterError::OtherMeter);
        }
        self.reader.read_end(&mut region.span().end)
    }

    fn finish(&mut self, mut region: Started, style: Style) -> Result<Counts, MeterError> {
        let key = self.reader.decode(region.span()).map(|route| (style, route));
        self.was_in_user_space = self.reader.was_in_user_space(region.span());
        // A region that is still open would count the trials.
        let is_alone = Rc::strong_count(&self.identity) == self.spare.len() + 2;
        if let Some((key, overheads)) = key.zip(self.overheads.as_ref())
            && is_alone
            && overheads.wants(key)
        {
            self.learn_overhead(key)?;
        }
        if is_alone {
            self.reader.revive_evicted(region.span());
        }
        let overhead = key.and_then(|key| self.overheads.as_ref()?.get(key));
        self.recent.swap(0, 1);
        self.reader.tally(region.span(), overhead.unwrap_or_default(), self.recent[0].table_mut());
        self.spare.push(region);
        Ok(self.recent[0].clone())
    }

    #[cold]
    fn learn_overhead(&mut self, (style, route): (Style, Route)) -> Result<(), MeterError> {
        let mut trials = Vec::with_capacity(TRIALS);
        for _ in 0..TRIALS {
            let mut region = self.empty_region(style)?;
            if self.reader.decode(region.span()) == Some(route) {
                trials.push(self.reader.own_counts(region.span()));
            }
            self.spare.push(region);
        }
        // If the route has changed again meanwhile, it is learned when it is next met.
        if let Some(overheads) = self.overheads.as_mut().filter(|_| trials.len() > TRIALS / 2) {
            overheads.learn((style, route), &trials);
        }
        Ok(())
    }

    fn empty_region(&mut self, style: Style) -> Result<Started, MeterError> {
        if style == Style::Closure {
            let mut region = self.buffer();
            return self.enclose(&mut region, || ()).map(|()| region);
        }
        let mut region = self.start()?;
        self.end(&mut region).map(|()| region)
    }
}

fn call<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl Started {
    #[inline(always)]
    fn span(&mut self) -> &mut Span {
        &mut self.0.0
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter")
            .field("rows", &self.reader.counters().names())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Started").finish_non_exhaustive()
    }
}
