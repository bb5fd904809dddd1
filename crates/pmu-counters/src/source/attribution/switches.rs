//! The rings of the CPUs, and keeping the ledger in step with the counters.
//!
//! A task that never leaves its CPU is never sampled. So at the end of a window the groups are read,
//! and a timer that fires once on each CPU says which task is running there.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use pmu_plan::Attr;
use pmu_readings::Remainder;
use pmu_sysfs::Machine;
use rustix::io::Result;

use super::ids::IdRepair;
use super::ledger::{Cpu, Ledger, Reading, Track};
use super::method::{CPU_CLOCK, Method, Trigger};
use crate::open::negotiate::{Where, open_counter};
use crate::ring::feeds::Feeds;
use crate::ring::pump::{Consumer, Pump};
use crate::source::{Counter, OpenGroup, Purpose};
use crate::sys::kernel::{Sampling, Site, Start, Writes};
use crate::sys::perf::Linux;
use crate::sys::ring::Ring;

/// For a CPU that is not counted, whose ring has only the records of tasks.
const TASK_RING: usize = 512 << 10;
/// The shortest period that the kernel's timers take, in nanoseconds.
const AT_ONCE: u64 = 10_000;
/// For how long a CPU is waited for, as when a hypervisor has given it to another guest.
const PATIENCE: Duration = Duration::from_millis(100);
/// How often /proc is read again while records are being lost.
const SURVEY_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    feeds: Feeds,
    repair: IdRepair,
    pub(super) ledger: Ledger,
    pub(super) has_lost: bool,
    surveyed_at: Option<Instant>,
}

impl Consumer for Reader {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn drain(&mut self) {
        self.feeds.drain(|cpu, record| self.ledger.take(cpu, self.repair.apply(record)));
        self.has_lost |= self.ledger.is_stale;
        if self.ledger.is_stale && self.surveyed_at.is_none_or(|last| last.elapsed() > SURVEY_EVERY)
        {
            self.ledger.is_stale = false;
            self.ledger.owners.tasks.survey_again(&Machine::host());
            self.surveyed_at = Some(Instant::now());
        }
    }
}

/// What is kept of a CPU on this side of the lock.
pub(super) struct Connection {
    probe: OwnedFd,
    /// By track, the positions of its counters.
    members: Vec<Range<usize>>,
    repair: IdRepair,
}

pub(super) struct Switches {
    pub(super) pump: Pump<Reader>,
    /// By ring.
    connections: Vec<Connection>,
    ring_bytes: usize,
    with_cgroup: bool,
    with_ids: bool,
}

fn reading(members: &[Counter], clock: Option<usize>) -> Reading {
    let values: Vec<_> = members.iter().map(|member| member.raw.value).collect();
    let (clock, times) = (clock.map(|member| values[member]), members[0].raw);
    Reading {
        enabled: clock.unwrap_or(times.enabled),
        running: clock.unwrap_or(times.running),
        values,
    }
}

/// By member of a group, the event that it counts if that is wanted.
pub(super) fn wanted(
    members: &[Counter],
    is_wanted: impl Fn(&Counter) -> bool,
) -> Vec<Option<usize>> {
    let event = |member: &Counter| match member.purpose {
        Purpose::Count(event) | Purpose::Sampler(_, Some(event)) if is_wanted(member) => {
            Some(event.0)
        }
        _ => None,
    };
    members.iter().map(event).collect()
}

pub(super) fn add_to_repair(
    repair: &mut IdRepair,
    group: &OpenGroup,
    counters: &[Counter],
) -> Result<()> {
    let members = &counters[group.members.clone()];
    let samples = |member: &&Counter| matches!(member.purpose, Purpose::Sampler(trigger, _) if trigger != Trigger::Never);
    let samplers = members.iter().filter(samples).map(|member| Linux::id(member.fd.as_fd()));
    repair.add(
        Linux::id(members[0].fd.as_fd())?,
        group.clock.is_none(),
        samplers.collect::<Result<_>>()?,
    );
    Ok(())
}

impl Switches {
    pub(super) fn new(ledger: Ledger, cpus: usize, method: &Method) -> std::io::Result<Self> {
        let reader = Reader {
            feeds: Feeds::new()?,
            repair: IdRepair::default(),
            ledger,
            has_lost: false,
            surveyed_at: None,
        };
        Ok(Self {
            pump: Pump::start(reader)?,
            connections: Vec::new(),
            ring_bytes: Feeds::share_of(cpus),
            with_cgroup: method.with_cgroup(),
            with_ids: method.with_ids(),
        })
    }

    /// Gives a ring to the `groups` of a CPU, which have just been opened. Nothing reads it yet.
    pub(super) fn open(
        &self,
        cpu: u32,
        groups: &[OpenGroup],
        counters: &[Counter],
    ) -> Result<(Ring, Cpu, Connection)> {
        let mut groups: Vec<_> = groups
            .iter()
            .filter(|group| group.site == Site::cpu(cpu))
            .filter(|group| group.is_sampled(counters))
            .collect();
        groups.sort_by_key(|group| !group.is_software);
        let open = |attr, start, writes| {
            open_counter(&Linux, attr, Where::alone(Site::cpu(cpu), start, writes), None)
        };
        let bytes = if groups.is_empty() { TASK_RING } else { self.ring_bytes };
        let ring = Feeds::ring(bytes, |wake_after| {
            open(
                &Attr::DUMMY,
                Start::Now,
                Writes::Ring { wake_after, tasks: true, cgroups: self.with_cgroup },
            )
        })?;
        let probe = open(
            &CPU_CLOCK,
            Start::WhenEnabled,
            Writes::Samples(Sampling {
                period: AT_ONCE,
                with_cgroup: self.with_cgroup,
                with_ids: self.with_ids,
                ..Sampling::EACH
            }),
        )?;
        let mut own = Cpu::new(cpu, Linux::redirect(probe.as_fd(), ring.as_fd())?);
        let mut repair = IdRepair::default();
        if self.with_ids {
            let id = Linux::id(probe.as_fd())?;
            repair.add(id, true, vec![id]);
            groups.iter().try_for_each(|group| add_to_repair(&mut repair, group, counters))?;
        }
        for group in &groups {
            let members = &counters[group.members.clone()];
            let mut track = Track::default();
            for member in members {
                if let Purpose::Sampler(trigger, _) = member.purpose {
                    track
                        .samplers
                        .push((Linux::redirect(member.fd.as_fd(), ring.as_fd())?, trigger));
                }
            }
            track.clock = group.clock;
            track.last = reading(members, track.clock);
            track.wanted = wanted(members, |member| member.is_wanted);
            // A CPU that has come back has counted for a moment without its ring.
            track.gap = members.iter().any(|member| member.is_wanted).then_some(Remainder::Unknown);
            own.tracks.push(track);
        }
        let connection = Connection {
            probe,
            repair,
            members: groups.iter().map(|group| group.members.clone()).collect(),
        };

        Ok((ring, own, connection))
    }

    /// Starts reading rings, each in the place of any that its CPU had.
    pub(super) fn connect(&mut self, rings: Vec<(Ring, Cpu, Connection)>) -> Result<()> {
        let mut reader = self.pump.lock();
        reader.drain();
        for (ring, own, mut connection) in rings {
            reader.repair.extend(std::mem::take(&mut connection.repair));
            let known = reader.ledger.cpus.iter().position(|known| known.number == own.number);
            reader.feeds.put(known, ring)?;
            match known {
                Some(position) => {
                    reader.ledger.cpus[position] = own;
                    self.connections[position] = connection;
                }
                None => {
                    reader.ledger.cpus.push(own);
                    self.connections.push(connection);
                }
            }
        }
        Ok(())
    }

    /// Gives everything that the counters have just been read as to its tasks.
    pub(super) fn settle(&self, counters: &[Counter]) {
        let mut reader = self.pump.lock();
        reader.drain();
        for (cpu, connection) in reader.ledger.cpus.iter_mut().zip(&self.connections) {
            for (track, members) in cpu.tracks.iter_mut().zip(&connection.members) {
                let members = &counters[members.clone()];
                let read = members
                    .iter()
                    .any(|member| member.is_wanted)
                    .then(|| reading(members, track.clock));
                track.unclaimed = read.filter(|read| read.enabled > track.last.enabled);
            }
            if cpu.has_unclaimed() {
                // If this fails, nobody claims them.
                let _ = Linux::sample_once(connection.probe.as_fd());
            }
        }
        let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_nanos(2 * AT_ONCE));
        while reader.ledger.cpus.iter().any(Cpu::has_unclaimed) && Instant::now() < deadline {
            std::thread::sleep(pause);
            pause = (2 * pause).min(PATIENCE / 20);
            reader.drain();
        }
        (0..self.connections.len()).for_each(|cpu| reader.ledger.claim(cpu, None));
    }

    /// Says which counters are about to be wanted. What they have counted so far must be settled.
    pub(super) fn want(&self, counters: &[Counter], will_be_wanted: impl Fn(&Counter) -> bool) {
        let mut reader = self.pump.lock();
        reader.drain();
        for (cpu, connection) in reader.ledger.cpus.iter_mut().zip(&self.connections) {
            for (track, members) in cpu.tracks.iter_mut().zip(&connection.members) {
                let members = &counters[members.clone()];
                if members.iter().all(|member| !member.is_wanted) {
                    track.rebase(reading(members, track.clock));
                }
                track.wanted = wanted(members, &will_be_wanted);
            }
            cpu.is_counting =
                cpu.tracks.iter().flat_map(|track| &track.wanted).any(Option::is_some);
        }
    }
}
