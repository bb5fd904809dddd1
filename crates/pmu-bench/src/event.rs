//! One event as criterion's measurement.

use std::cell::RefCell;

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};
use pmu_counters::{Meter, Missing, NoValue, Started};

use crate::Error;

/// Makes criterion measure an event, such as `instructions:u`, instead of time.
///
/// ```
/// let event = pmu_bench::Event::new("instructions:u").or_else(|_| pmu_bench::Event::new("duration_time"))?;
/// let criterion = criterion::Criterion::default().with_measurement(event);
/// # Ok::<(), pmu_bench::Error>(())
/// ```
///
/// Criterion refuses a sample of 0, so choose an event that every sample has.
///
/// # Panics
///
/// Criterion has no way to skip a sample. If the event has no value for one, because others took
/// every counter, the benchmark panics with the cause.
#[derive(Debug)]
pub struct Event {
    name: String,
    meter: RefCell<Meter>,
    /// For a value, one per element and one per byte. Criterion wants them to live for ever.
    units: [&'static str; 3],
}

impl Event {
    /// Counts one event in perf's syntax, on the calling thread. Fails if it cannot be counted here.
    pub fn new(name: &str) -> Result<Self, Error> {
        let mut meter = Meter::events(name)?;
        let counts = meter.overhead()?;
        match counts.try_get(name) {
            Ok(_)
            | Err(NoValue::Missing(Missing::NeverScheduled { .. } | Missing::OtherCoreType)) => {}
            Err(cause) => return Err(Error::NoValue { event: name.to_owned(), cause }),
        }
        let entries = counts.entries();
        let unit = entries.first().map(|entry| entry.unit).filter(|unit| !unit.is_empty());
        let units =
            ["", "/element", "/byte"].map(|per| &*[unit.unwrap_or(name), per].concat().leak());
        Ok(Self { name: name.to_owned(), meter: meter.into(), units })
    }

    fn fail(&self, why: impl std::fmt::Display) -> ! {
        panic!("cannot measure '{}': {why}", self.name)
    }
}

impl Measurement for Event {
    type Intermediate = Started;
    type Value = f64;

    fn start(&self) -> Started {
        self.meter.borrow_mut().start().unwrap_or_else(|why| self.fail(why))
    }

    fn end(&self, started: Started) -> f64 {
        let counts = self.meter.borrow_mut().stop(started).unwrap_or_else(|why| self.fail(why));
        counts.try_get(&self.name).unwrap_or_else(|why| self.fail(why))
    }

    fn add(&self, a: &f64, b: &f64) -> f64 {
        a + b
    }

    fn zero(&self) -> f64 {
        0.0
    }

    fn to_f64(&self, value: &f64) -> f64 {
        *value
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Event {
    fn scale_values(&self, typical: f64, values: &mut [f64]) -> &'static str {
        // Criterion shows four decimals, which is too few for the milliseconds of a clock.
        if self.units[0] == "msec" && typical < 1.0 {
            values.iter_mut().for_each(|value| *value *= 1e6);
            return "ns";
        }
        self.units[0]
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Elements(elements) => (elements as f64, self.units[1]),
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => {
                (bytes as f64, self.units[2])
            }
            Throughput::Bits(bits) => (bits as f64 / 8.0, self.units[2]),
        };
        values.iter_mut().for_each(|value| *value /= amount);
        unit
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        self.units[0]
    }
}

#[test]
fn an_event_is_measured_in_its_unit_or_refused() {
    let event = Event::new("duration_time").unwrap();
    let started = event.start();
    std::thread::sleep(std::time::Duration::from_millis(1));
    assert!(event.end(started) >= 1e6);
    let mut values = [80.0];
    let unit = event.scale_throughputs(0.0, &Throughput::Bits(64), &mut values);
    assert_eq!((values, unit), ([10.0], "duration_time/byte"));
    assert!(matches!(Event::new("software/config=999/"), Err(Error::NoValue { .. })));
}
