//! A page that changes whenever the calling thread is switched out, or takes a page fault.
//!
//! Contract: as for [`Pages`]. The kernel reads only the `attr` that it is given, during the call.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::ioctls;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

use super::mapped::Pages;

/// The page faults that trip the wire.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Faults {
    None,
    InUserMode,
    All,
}

/// Two that are equal mean that nothing has happened in between. It is the page's lock, which the
/// kernel changes each time that the thread gets a CPU, and when the wire is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u32);

/// A fault adds an empty sample to a ring that nobody reads. That costs time, so the kernel turns
/// the wire off after one, until it is set again.
pub(crate) struct Tripwire {
    event: OwnedFd,
    page: *const perf_event_mmap_page,
    /// The head of the ring when the wire was set.
    set_at: Option<u64>,
    /// Holds no pages, and only tells of a fork.
    process: Pages,
}

impl Tripwire {
    pub(crate) fn new(faults: Faults) -> Option<Self> {
        let mut attr = perf_event_attr {
            type_: bindings::PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: u64::from(match faults {
                Faults::None => bindings::PERF_COUNT_SW_DUMMY,
                _ => bindings::PERF_COUNT_SW_PAGE_FAULTS,
            }),
            ..perf_event_attr::default()
        };
        attr.__bindgen_anon_1.sample_period = 1;
        attr.set_disabled(1);
        attr.set_exclude_kernel((faults != Faults::All).into());
        let (process, flags) = (Pages::new().ok()?, bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attr` is valid for its stated size, and the descriptor and the mapping are new.
        // The mapping is read-only, so the ring never fills up.
        unsafe {
            let fd = perf_event_open_sys::perf_event_open(&mut attr, 0, -1, -1, flags);
            let event = OwnedFd::from_raw_fd(super::checked(fd).ok()?);
            let page =
                mmap(null_mut(), 2 * page_size(), ProtFlags::READ, MapFlags::SHARED, &event, 0);
            Some(Self { page: page.ok()?.cast(), event, set_at: None, process })
        }
    }

    /// The lock and the head of the ring, unless this is a forked child.
    fn look(&self) -> Option<(u32, u64)> {
        // SAFETY: outside a forked child, the page is mapped.
        (!self.process.is_forked()).then(|| unsafe {
            let page = self.page;
            (
                (&raw const (*page).lock).read_volatile(),
                (&raw const (*page).data_head).read_volatile(),
            )
        })
    }

    /// Sets the wire, unless it is set.
    pub(crate) fn set(&mut self) {
        if let Some((_, head)) = self.look().filter(|&(_, head)| Some(head) != self.set_at) {
            // SAFETY: this ioctl takes no pointer.
            self.set_at =
                (unsafe { ioctls::REFRESH(self.event.as_raw_fd(), 1) } == 0).then_some(head);
        }
    }

    /// `None` unless the wire is set.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        self.look().filter(|&(_, head)| Some(head) == self.set_at).map(|(lock, _)| Stamp(lock))
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        if !self.process.is_forked() {
            // SAFETY: the mapping is ours, and its only pointer goes with it.
            let _ = unsafe { munmap(self.page.cast_mut().cast(), 2 * page_size()) };
        }
    }
}
