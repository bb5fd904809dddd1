//! Sampling each event of a plan by itself, to learn at which instructions it happens.
//!
//! A sample of a whole group would credit one function with all that happened since the last sample,
//! mostly in others. Each event's own samples have no such bias. Its counter is read at the end too, so
//! that what no sample stands for is known.
//!
//! Each CPU has two rings. That of the samples is emptied when it fills up. That of mappings and tasks
//! is emptied at once, so that a sink can open a file before it is replaced.

mod activity;
mod open;

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use pmu_plan::{EventId, Plan};
use pmu_readings::{Sample, Site};
use pmu_sysfs::Machine;
use rustc_hash::FxHashMap;

use self::activity::Decoder;
pub use self::activity::{Activity, Mode, Sink, Task};
use self::open::Opened;
use crate::open::dynamic::DynamicEvents;
use crate::ring::feeds::Feeds;
use crate::ring::pump::{Consumer, Pump};
use crate::sys::kernel::Kernel;
use crate::sys::perf::Linux;
use crate::{Error, Missing, Setup};

/// No ring fills up in this time, and no program is rebuilt in it.
const REST: Duration = Duration::from_millis(4);
/// A ring that wakes its reader has more samples than this.
const FEW_SAMPLES: usize = 1000;

/// How one event was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampledEvent {
    /// The event that its samples are reported under: itself, or an earlier one that is the same.
    pub reported_as: EventId,
    /// What its counters counted, and for how much of the time.
    pub total: Sample,
    /// Its `precise_ip`. With 0, a hardware event's samples land some instructions late.
    pub precise: u8,
    /// Kernel mode was left out for want of a privilege.
    pub is_user_only: bool,
}

/// What is known when sampling has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sampled<S> {
    /// The sink, which has been given everything.
    pub sink: S,
    /// By event of the plan. Times and constants are [`Missing::NotSampled`].
    pub events: Vec<Result<SampledEvent, Missing>>,
    /// How many samples the kernel dropped because a ring was full.
    pub lost_samples: u64,
    /// It dropped records of mappings and tasks too.
    pub has_gaps: bool,
    /// It stopped an event for a while, because samples took too much of the CPU's time.
    pub was_throttled: bool,
}

struct Reader<S> {
    feeds: Feeds,
    decoder: Decoder,
    sink: Option<S>,
    /// The last drain had only records of tasks, which a program can make at any rate.
    was_needless: bool,
}

impl<S: Sink> Consumer for Reader<S> {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn drain(&mut self) {
        let Some(sink) = &mut self.sink else { return };
        let (mut samples, mut has_file) = (0, false);
        self.feeds.drain(|ring, record| {
            if let Some(activity) = self.decoder.decode(record, open::has_samples(ring)) {
                samples += usize::from(matches!(activity, Activity::Sample { .. }));
                has_file |=
                    matches!(&activity, Activity::Map { mapping, .. } if mapping.inode != 0);
                sink.take(activity);
            }
        });
        self.was_needless = !has_file && samples < FEW_SAMPLES;
    }

    fn rest(&self) -> Option<Duration> {
        self.was_needless.then_some(REST)
    }
}

/// Events that are being sampled. The crate pmu-profile turns their samples into a table of functions.
pub struct Sampler<S> {
    pump: Pump<Reader<S>>,
    events: Vec<Result<SampledEvent, Missing>>,
    counters: Vec<(EventId, Site, OwnedFd)>,
    /// The events that record mappings and tasks. One of a task runs whenever that task is on its CPU.
    followers: FxHashMap<Site, OwnedFd>,
    /// For how long each had run when sampling started.
    head_starts: FxHashMap<Site, u64>,
    _probes: DynamicEvents,
}

impl<S> std::fmt::Debug for Sampler<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("events", &self.events).finish_non_exhaustive()
    }
}

fn read(counter: &OwnedFd) -> Result<Sample, Missing> {
    let mut words = [0; 3];
    match Linux.read(counter.as_fd(), &mut words) {
        Ok(0) => Err(Missing::Evicted),
        Ok(_) => Ok(Sample { value: words[0], enabled: words[1], running: words[2] }),
        Err(errno) => Err(Missing::Unread(errno.raw_os_error())),
    }
}

impl<S: Sink> Sampler<S> {
    /// Starts sampling the target of `setup`, a held command from its `exec` on. Each event is sampled
    /// about `frequency` times in a second of CPU time, and a tracepoint at every hit.
    ///
    /// `sink` is called once new mappings and tasks are being recorded, so that it can look up those that
    /// exist already, and miss none.
    ///
    /// # Errors
    /// If nothing of the target exists, a filter is refused, or this user may not sample it at all.
    pub fn start(
        machine: &Machine,
        plan: &Plan,
        setup: &Setup,
        frequency: u32,
        sink: impl FnOnce() -> S,
    ) -> Result<Self, Error> {
        let mut probes = DynamicEvents::of_plan(machine, plan);
        probes.prepare(machine, plan, setup)?;
        let Opened { feeds, decoder, events, counters, followers } =
            open::open(machine, plan, setup, frequency, &probes.ids)?;
        probes.unlock();
        let reader = Reader { feeds, decoder, sink: Some(sink()), was_needless: false };
        let pump = Pump::start(reader).map_err(Error::during("start a thread"))?;
        let head_start = |(&site, follower)| Some((site, read(follower).ok()?.running));
        let head_starts = followers.iter().filter_map(head_start).collect();
        for (_, _, counter) in counters.iter().filter(|_| setup.target.command().is_none()) {
            Linux.switch(counter.as_fd(), true).map_err(Error::during("enable a counter"))?;
        }
        Ok(Self { pump, events, counters, followers, head_starts, _probes: probes })
    }

    /// Stops sampling.
    pub fn finish(mut self) -> Sampled<S> {
        let counters = self.counters.iter().map(|(_, _, counter)| counter);
        // One that cannot be stopped is closed in a moment.
        counters.chain(self.followers.values()).for_each(|fd| _ = Linux.switch(fd.as_fd(), false));
        for (id, site, counter) in &self.counters {
            let on_this_cpu = self.followers.get(site).filter(|_| site.task.is_some()).map(read);
            let own = &mut self.events[id.0];
            *own = own.and_then(|mut event| {
                let mut sample = read(counter)?;
                // A task's counter on one CPU is also enabled while the task is on another.
                if let Some(time) = on_this_cpu.transpose()? {
                    let head_start = self.head_starts.get(site).copied().unwrap_or(0);
                    sample.enabled = time.running.saturating_sub(head_start).min(sample.enabled);
                }
                event.total.add(sample);
                Ok(event)
            });
        }
        let same = |event: &Result<SampledEvent, _>| self.events[(*event)?.reported_as.0];
        let events = self.events.iter().map(same).collect();
        let mut reader = self.pump.lock();
        reader.drain();
        let Decoder { lost_samples, has_gaps, was_throttled, .. } = reader.decoder;
        let sink = reader.sink.take().expect("only this call takes the sink");
        Sampled { sink, events, lost_samples, has_gaps, was_throttled }
    }
}
