//! The last things that the kernel recorded of one task, to tell whether it dropped its counters.
//!
//! Contract: the kernel reads only the `attr` that it is given, during the call. It writes to the
//! mapping at any time, so that is only read through volatile loads, at offsets inside it.

use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;

use perf_event_open_sys::bindings::{
    self, perf_event_attr, perf_event_header, perf_event_mmap_page,
};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

/// A ring of one page in which the newest records of a task's `exec`s, mappings and exit come first.
pub(crate) struct ExecWatch(*const perf_event_mmap_page);

// SAFETY: the mapping belongs to the process, and is never written through this pointer.
unsafe impl Send for ExecWatch {}

impl ExecWatch {
    pub(crate) fn new(task: u32) -> Option<Self> {
        let mut attr = perf_event_attr {
            type_: bindings::PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: bindings::PERF_COUNT_SW_DUMMY.into(),
            ..perf_event_attr::default()
        };
        attr.set_exclude_kernel(1);
        attr.set_comm(1);
        attr.set_mmap(1);
        attr.set_write_backward(1);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is valid for its stated size, and the descriptor and the mapping are new.
        // The mapping keeps the event open. Being read-only, it lets new records replace old ones.
        unsafe {
            let fd =
                perf_event_open_sys::perf_event_open(&mut attr, task.cast_signed(), -1, -1, flags);
            let event = OwnedFd::from_raw_fd(super::checked(fd).ok()?);
            let ring =
                mmap(null_mut(), 2 * page_size(), ProtFlags::READ, MapFlags::SHARED, &event, 0);
            Some(Self(ring.ok()?.cast()))
        }
    }

    /// Whether the task's events ended in the middle of an `exec`. One that goes on maps its program.
    pub(crate) fn ended_at_exec(&self) -> bool {
        // SAFETY: the head is in the first page, and each header is aligned and in the second.
        let header_after = |skipped: u16| unsafe {
            let head = (&raw const (*self.0).data_head).read_volatile() as usize;
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            let offset = head.wrapping_add(skipped.into()) % page_size() / 8 * 8;
            self.0.byte_add(page_size() + offset).cast::<perf_event_header>().read_volatile()
        };
        let last = header_after(0);
        let before = header_after(last.size);
        last.type_ == bindings::PERF_RECORD_EXIT
            && before.type_ == bindings::PERF_RECORD_COMM
            && u32::from(before.misc) & bindings::PERF_RECORD_MISC_COMM_EXEC != 0
    }
}

impl Drop for ExecWatch {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its only pointer goes with it.
        let _ = unsafe { munmap(self.0.cast_mut().cast(), 2 * page_size()) };
    }
}
