//! Registering functions, warming them up and measuring them.
//!
//! A function is called often enough that the meter's two reads vanish beside it, and its counts are
//! divided by the operations.

use std::hint::black_box;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use pmu_counters::{Counts, Meter, Spread};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::bundle::{Bundle, DURATION};
use crate::{Error, Options, Row, Table, options};

/// A function that the compiler has removed takes no time, however often it is called.
const MOST_CALLS: u64 = 1 << 32;

struct Function<'a> {
    name: String,
    operations: u64,
    /// Calls it this many times.
    call: Box<dyn FnMut(u64) + 'a>,
}

/// Functions to measure.
///
/// ```
/// let mut options = pmu_bench::Options::default();
/// options.time = std::time::Duration::from_millis(1);
///
/// let mut bytes = [0u8; 256];
/// let table = pmu_bench::Suite::new()
///     .add("reverse", 256, || std::hint::black_box(&mut bytes).reverse())
///     .run(&options)?;
/// assert_eq!(table.rows[0].name, "reverse");
/// println!("{table}");
/// # Ok::<(), pmu_bench::Error>(())
/// ```
#[derive(Default)]
pub struct Suite<'a> {
    functions: Vec<Function<'a>>,
}

impl std::fmt::Debug for Suite<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.functions.iter().map(|function| &function.name)).finish()
    }
}

impl<'a> Suite<'a> {
    /// A suite with no functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a function, one call of which performs this many operations.
    ///
    /// Its result is kept from the optimiser. Pass its inputs through [`black_box`] too.
    pub fn add<T>(
        &mut self,
        name: impl Into<String>,
        operations: u64,
        mut function: impl FnMut() -> T + 'a,
    ) -> &mut Self {
        let call = Box::new(move |calls| (0..calls).for_each(|_| drop(black_box(function()))));
        self.functions.push(Function { name: name.into(), operations, call });
        self
    }

    /// Measures the functions that `options` selects, in the order in which they were added.
    ///
    /// # Errors
    /// If the bundle is unknown or ambiguous, or a function has no operations.
    pub fn run(&mut self, options: &Options) -> Result<Table, Error> {
        if let Some(empty) = self.functions.iter().find(|function| function.operations == 0) {
            return Err(Error::NoOperations(empty.name.clone()));
        }
        let mut bundle = Bundle::choose(&options.bundle)?;
        // A row must describe one type of core.
        let _pinned = (!bundle.meter.plan().core_types().is_empty()).then(Pinned::here);
        let is_selected = |function: &&mut Function<'_>| {
            options.filters.is_empty()
                || options.filters.iter().any(|text| function.name.contains(text))
        };
        let mut rows = Vec::new();
        for function in self.functions.iter_mut().filter(is_selected) {
            let (total, operations, noise) = function.measure(&mut bundle.meter, options)?;
            let counts = total.per(operations);
            let values =
                bundle.columns.iter().map(|column| counts.try_get(&column.source)).collect();
            rows.push(Row { name: function.name.clone(), operations, values, noise, counts });
        }
        Ok(Table {
            bundle: bundle.name,
            instead_of: bundle.instead_of,
            units: bundle.columns.iter().map(|column| column.unit.clone()).collect(),
            columns: bundle.columns.into_iter().map(|column| column.heading).collect(),
            rows,
        })
    }

    /// Runs as the command line says, and prints the table to stdout and any notes to stderr.
    pub fn main(&mut self) -> ExitCode {
        let (options, format) = options::from_command_line();
        let failure = match self.run(&options) {
            Ok(table) => {
                let written = writeln!(io::stdout(), "{}", table.render(format));
                table.notes().iter().for_each(|note| eprintln!("note: {note}"));
                let error = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
                error.map(|error| format!("cannot write the table: {error}"))
            }
            Err(error) => Some(error.to_string()),
        };
        failure
            .inspect(|why| eprintln!("error: {why}"))
            .map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE)
    }
}

impl Function<'_> {
    /// Calls the function more and more often, and returns a number of calls that lasts for `time`.
    fn warm_up(&mut self, time: Duration) -> u64 {
        // The first call may be much slower than the rest.
        (self.call)(1);
        let mut calls = 1;
        loop {
            let began = Instant::now();
            (self.call)(calls);
            if began.elapsed() >= time || calls >= MOST_CALLS {
                return calls;
            }
            calls *= 2;
        }
    }

    /// Returns the summed counts, the operations that they are for, and the noise of the time.
    fn measure(
        &mut self,
        meter: &mut Meter,
        options: &Options,
    ) -> Result<(Counts, u64, Option<f64>), Error> {
        let (calls, mut times) = (self.warm_up(options.time), Spread::default());
        let mut once = || {
            let ((), counts) = meter.measure(|| (self.call)(calls))?;
            counts.get(DURATION).into_iter().for_each(|time| times.add(time));
            Ok::<_, Error>(counts)
        };
        let mut total = once()?;
        for _ in 1..options.repeat.get() {
            total += once()?;
        }
        let operations = self.operations.saturating_mul(calls).saturating_mul(total.regions());
        Ok((total, operations, (times.count() > 1).then(|| times.noise())))
    }
}

/// Keeps this thread on its CPU until dropped, where that is allowed.
struct Pinned(Option<CpuSet>);

impl Pinned {
    fn here() -> Self {
        Self(sched_getaffinity(None).ok().filter(|_| {
            let mut here = CpuSet::new();
            here.set(sched_getcpu());
            sched_setaffinity(None, &here).is_ok()
        }))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // It fails only if all of those CPUs have gone.
        let _ = self.0.map(|before| sched_setaffinity(None, &before));
    }
}
