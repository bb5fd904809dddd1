//! A thread that empties rings before they are full.
//!
//! The caller may be asleep, or stuck in a write to a slow reader. The thread takes no signal, and
//! ends with its owner.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};
use rustix::io::retry_on_intr;

use super::feeds::Feeds;
use crate::sys::with_all_blocked;

const STOP: u64 = 1;

/// Something that takes records from rings.
pub(crate) trait Consumer: Send + 'static {
    fn feeds(&self) -> &Feeds;
    fn drain(&mut self);

    /// For how long to leave the rings alone after a drain, so that frequent records wake nobody.
    fn rest(&self) -> Option<Duration> {
        None
    }
}

pub(crate) struct Pump<C> {
    consumer: Arc<Mutex<C>>,
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

fn lock<C>(consumer: &Mutex<C>) -> MutexGuard<'_, C> {
    consumer.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<C: Consumer> Pump<C> {
    pub(crate) fn start(consumer: C) -> io::Result<Self> {
        let waiter = consumer.feeds().epoll.clone();
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        epoll::add(&waiter, &stop, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)?;
        let consumer = Arc::new(Mutex::new(consumer));
        let (shared, stopped) = (consumer.clone(), stop.clone());
        let work = move || {
            let mut events = [MaybeUninit::uninit(); 64];
            let mut must_stop = || {
                let (ready, _) = epoll::wait(&waiter, &mut events, None)?;
                Ok(ready.iter().any(|event| event.data.u64() == STOP))
            };
            while retry_on_intr(&mut must_stop) == Ok(false) {
                let mut consumer = lock(&shared);
                consumer.drain();
                if let Some(rest) = consumer.rest().and_then(|rest| Timespec::try_from(rest).ok()) {
                    drop(consumer);
                    let _ = poll(&mut [PollFd::new(&stopped, PollFlags::IN)], Some(&rest));
                }
            }
        };
        let thread = with_all_blocked(|_| std::thread::Builder::new().spawn(work))?;
        Ok(Self { consumer, stop, thread: Some(thread) })
    }

    /// The consumer, which the thread leaves alone for as long as it is held.
    pub(crate) fn lock(&self) -> MutexGuard<'_, C> {
        lock(&self.consumer)
    }
}

impl<C> Drop for Pump<C> {
    fn drop(&mut self) {
        if rustix::io::write(&self.stop, &1u64.to_ne_bytes()).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
