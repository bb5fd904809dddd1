//! Several rings as one stream of records, in the order of time.
//!
//! A task may be forked on one CPU, renamed on another and sampled on a third. Those records are in
//! three rings, and mean something else if they are taken in the wrong order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::epoll;
use rustix::io::{Errno, Result};
use rustix::process::{Resource, geteuid, getrlimit};

use super::record::{Record, peek};
use crate::sys::ring::Ring;

/// One ring holds a tenth of a second of a CPU that does nothing but switch.
const LARGEST_RING: u64 = 2 << 20;
/// What the kernel lets any user lock for each CPU.
const SMALLEST_RING: u64 = 512 << 10;
const ALL_RINGS: u64 = 64 << 20;

/// What has been taken from one ring, and not yet passed on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backlog {
    words: Vec<u64>,
    next: usize,
    /// The words before this are to be passed on now, with every record that is earlier than they are.
    due: usize,
}

impl Backlog {
    #[cfg(any(test, fuzzing))]
    pub(crate) fn of(words: Vec<u64>) -> Self {
        Self { due: words.len(), words, next: 0 }
    }
}

/// Gives `each` the records that are due, in order and with the position of their backlog.
pub(crate) fn merge(backlogs: &mut [Backlog], mut each: impl FnMut(usize, Record<'_>)) {
    let first = |(ring, own): (usize, &Backlog)| Some(Reverse((peek(&own.words)?.0, ring)));
    let mut heads: BinaryHeap<_> = backlogs.iter().enumerate().filter_map(first).collect();
    let mut unfinished = backlogs.iter().filter(|own| own.due > 0).count();
    while unfinished > 0
        && let Some(Reverse((_, ring))) = heads.pop()
    {
        let until = heads.peek().map_or(u64::MAX, |other| other.0.0);
        let Backlog { words, next, due } = &mut backlogs[ring];
        while unfinished > 0
            && let Some((time, length)) = peek(&words[*next..])
        {
            if time > until {
                heads.push(Reverse((time, ring)));
                break;
            }
            each(ring, Record::first(&words[*next..]));
            unfinished -= usize::from((*next + 1..=*next + length).contains(due));
            *next += length;
        }
    }
    for Backlog { words, next, .. } in backlogs {
        // Nothing can be made of what follows a damaged header.
        let done = if peek(&words[*next..]).is_some() { *next } else { words.len() };
        words.drain(..done);
        *next = 0;
    }
}

pub(crate) struct Feeds {
    rings: Vec<Ring>,
    backlogs: Vec<Backlog>,
    /// Has an event when a ring is filling up.
    pub(super) epoll: Arc<OwnedFd>,
}

impl Feeds {
    pub(crate) fn new() -> Result<Self> {
        let epoll = Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        Ok(Self { rings: Vec::new(), backlogs: Vec::new(), epoll })
    }

    /// How many bytes of rings each of so many CPUs can have.
    pub(crate) fn share_of(cpus: usize) -> usize {
        let cpus = cpus.max(1) as u64;
        let lockable = getrlimit(Resource::Memlock).current.filter(|_| !geteuid().is_root());
        let allowed = lockable.map_or(u64::MAX, |bytes| SMALLEST_RING + bytes / 2 / cpus);
        1 << (ALL_RINGS / cpus).min(allowed).clamp(SMALLEST_RING, LARGEST_RING).ilog2()
    }

    /// Makes a ring of `bytes`, or a smaller one if this user may not lock so much memory. `open`
    /// opens its event, which is to wake its reader after the given number of bytes.
    pub(crate) fn ring(mut bytes: usize, open: impl Fn(u32) -> Result<OwnedFd>) -> Result<Ring> {
        loop {
            match Ring::map(open((bytes / 4) as u32)?, bytes) {
                Err(Errno::PERM | Errno::NOMEM) if bytes > rustix::param::page_size() => bytes /= 2,
                mapped => return mapped,
            }
        }
    }

    /// Puts `ring` in the place of the one at `position`, or else after the others.
    pub(crate) fn put(&mut self, position: Option<usize>, ring: Ring) -> Result<()> {
        // The ring of a task that has exited is always ready, so only changes are waited for.
        let changes = epoll::EventFlags::IN | epoll::EventFlags::ET;
        epoll::add(&self.epoll, &ring, epoll::EventData::new_u64(0), changes)?;
        match position.and_then(|position| self.rings.get_mut(position)) {
            Some(old) => *old = ring,
            None => self.rings.push(ring),
        }
        self.backlogs.resize_with(self.rings.len(), Backlog::default);
        Ok(())
    }

    /// Gives `each` every record that was written before this call, and the position of its ring.
    pub(crate) fn drain(&mut self, each: impl FnMut(usize, Record<'_>)) {
        self.take();
        self.backlogs.iter_mut().for_each(|backlog| backlog.due = backlog.words.len());
        // What led to a record may have gone into a ring just after that was emptied.
        self.take();
        merge(&mut self.backlogs, each);
    }

    fn take(&mut self) {
        for (ring, backlog) in self.rings.iter_mut().zip(&mut self.backlogs) {
            ring.take(&mut backlog.words);
        }
    }
}
