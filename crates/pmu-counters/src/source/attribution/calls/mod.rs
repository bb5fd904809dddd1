//! Counting only inside functions.
//!
//! Each group has members that write its counts when a thread enters a function, leaves one, or leaves
//! its CPU. `probes` makes those members' tracepoints, and `ledger` gives the differences to the calls that
//! were open. `costs` measures what the probes themselves add, and `frames` makes a frame of the accounts.

mod account;
pub(super) mod costs;
mod frames;
pub(super) mod ledger;
pub(super) mod probes;
#[cfg(test)]
mod tests;

use std::os::fd::AsFd;

use pmu_plan::Attr;
use rustix::io::Result;

use self::ledger::{GroupSet, Ledger};
use super::ids::IdRepair;
use super::switches::{add_to_repair, wanted};
use crate::open::negotiate::{Where, open_counter};
use crate::ring::feeds::Feeds;
use crate::ring::pump::{Consumer, Pump};
use crate::source::{Counter, OpenGroup, Purpose};
use crate::sys::kernel::{Site, Start, Writes};
use crate::sys::perf::Linux;

pub(super) struct Reader {
    feeds: Feeds,
    repair: IdRepair,
    pub(super) ledger: Ledger,
}

impl Consumer for Reader {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn drain(&mut self) {
        self.feeds.drain(|ring, record| self.ledger.take(ring, self.repair.apply(record)));
    }
}

/// The rings of the CPUs, and the ledger that their records go to.
pub(super) struct Calls {
    pub(super) pump: Pump<Reader>,
    /// By ring.
    cpus: Vec<u32>,
    ring_bytes: usize,
    with_ids: bool,
}

/// The time on the clock that records are stamped with.
pub(super) fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Calls {
    pub(super) fn new(ledger: Ledger, cpus: usize, with_ids: bool) -> std::io::Result<Self> {
        let pump =
            Pump::start(Reader { feeds: Feeds::new()?, repair: IdRepair::default(), ledger })?;
        Ok(Self { pump, cpus: Vec::new(), ring_bytes: Feeds::share_of(cpus), with_ids })
    }

    /// Gives a ring to the `groups` on `cpu`, which have just been opened.
    pub(super) fn connect(
        &mut self,
        cpu: u32,
        groups: &[OpenGroup],
        counters: &[Counter],
    ) -> Result<()> {
        let mut own: Vec<_> = groups
            .iter()
            .filter(|group| group.site.cpu == Some(cpu) && group.is_sampled(counters))
            .collect();
        own.sort_by_key(|group| (group.site, !group.is_software));
        let ring = Feeds::ring(self.ring_bytes, |wake_after| {
            let writes = Writes::Ring { wake_after, tasks: true, cgroups: false };
            open_counter(
                &Linux,
                &Attr::DUMMY,
                Where::alone(Site::cpu(cpu), Start::Now, writes),
                None,
            )
        })?;
        let mut sets = Vec::new();
        for same_site in own.chunk_by(|a, b| a.site == b.site) {
            let mut set = GroupSet::default();
            for (position, group) in same_site.iter().enumerate() {
                let members = &counters[group.members.clone()];
                for member in members {
                    if let Purpose::Sampler(trigger, _) = member.purpose {
                        let id = Linux::redirect(member.fd.as_fd(), ring.as_fd())?;
                        set.samplers.push((id, position, trigger));
                    }
                }
                set.events.push(wanted(members, |_| true));
            }
            sets.push(set);
        }
        let mut reader = self.pump.lock();
        reader.drain();
        for group in own.iter().filter(|_| self.with_ids) {
            add_to_repair(&mut reader.repair, group, counters)?;
        }
        let known = self.cpus.iter().position(|&known| known == cpu);
        reader.feeds.put(known, ring)?;
        reader.ledger.connect(known.unwrap_or(self.cpus.len()), sets);
        self.cpus.extend(known.is_none().then_some(cpu));
        Ok(())
    }
}
