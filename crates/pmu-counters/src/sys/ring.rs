//! An event's ring buffer, as "MMAP layout" in
//! [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html) describes it.
//!
//! Contract: the mapping is one page of header and then a power of two of data. The kernel writes
//! `data_head`, and the data from there up to `data_tail`. This side writes `data_tail`, and reads only
//! the data from there up to `data_head`. That is copied out, so that all parsing is safe code.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::io::Result;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

pub(crate) struct Ring {
    event: OwnedFd,
    header: *mut perf_event_mmap_page,
    /// The size of the data.
    bytes: usize,
}

// SAFETY: the mapping belongs to the process, and is used only through `&mut self`.
unsafe impl Send for Ring {}

impl Ring {
    /// Gives `event` a ring of at least this many bytes.
    pub(crate) fn map(event: OwnedFd, bytes: usize) -> Result<Self> {
        let bytes = bytes.max(page_size()).next_power_of_two();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, and owned by the result.
        let header =
            unsafe { mmap(null_mut(), page_size() + bytes, access, MapFlags::SHARED, &event, 0) }?;
        Ok(Self { event, header: header.cast(), bytes })
    }

    /// Moves the records that have been written to the end of `words`.
    pub(crate) fn take(&mut self, words: &mut Vec<u64>) {
        // SAFETY: both fields are aligned and within the header, and are only ever accessed whole.
        let [head, tail] = unsafe {
            [&raw mut (*self.header).data_head, &raw mut (*self.header).data_tail]
                .map(|field| AtomicU64::from_ptr(field))
        };
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        // Records are whole words.
        let capacity = self.bytes / 8;
        let length = ((end.wrapping_sub(start) / 8) as usize).min(capacity);
        let first = (start / 8) as usize % capacity;
        let before_wrap = length.min(capacity - first);
        for (offset, length) in [(first, before_wrap), (0, length - before_wrap)] {
            // SAFETY: the words are within the data, and the kernel leaves them alone until the tail moves.
            words.extend_from_slice(unsafe {
                let data = self.header.byte_add(page_size()).cast::<u64>();
                std::slice::from_raw_parts(data.add(offset), length)
            });
        }
        tail.store(end, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its only pointer goes with it.
        let _ = unsafe { munmap(self.header.cast(), page_size() + self.bytes) };
    }
}
