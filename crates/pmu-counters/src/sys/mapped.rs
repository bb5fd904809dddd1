//! Counters' mapped pages, and the instructions that read a counter without the kernel.
//!
//! Contract: a page is that of a counter on the calling thread, which raw pointers keep it on. The
//! kernel changes it at any time, so it is only ever read through volatile loads. A forked child
//! does not inherit the pages, so they are read and unmapped only in the process that mapped
//! them. A counter is read only right after its page has named it as readable.

use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null_mut};

use perf_event_open_sys::bindings::perf_event_mmap_page as Raw;
use rustix::io::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;

use crate::sys::page::{Capture, Fields, Page};

/// The first page of one counter.
#[derive(Clone, Copy)]
struct Mapped {
    raw: *const Raw,
    cores: cpu::Cores,
}

/// The pages of one thread's counters.
pub(crate) struct Pages {
    /// Holds 1, in memory that the kernel zeroes in a forked child.
    mark: NonNull<u8>,
    pages: Vec<Mapped>,
}

impl Pages {
    pub(crate) fn new() -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, writable and owned by the result.
        unsafe {
            let mark = mmap_anonymous(null_mut(), page_size(), access, MapFlags::PRIVATE)?;
            let pages = Self { mark: NonNull::new_unchecked(mark.cast()), pages: Vec::new() };
            madvise(mark, page_size(), Advice::LinuxWipeOnFork)?;
            pages.mark.write(1);
            Ok(pages)
        }
    }

    /// Adds the pages of all of `counters`, or of none if any cannot be read in user space, and says
    /// which. They must count the calling thread alone.
    pub(crate) fn map(&mut self, counters: &[BorrowedFd<'_>], is_hybrid: bool) -> bool {
        let (first, Some(cores)) = (self.pages.len(), cpu::Cores::new(is_hybrid)) else {
            return false;
        };
        let is_usable = counters.iter().all(|counter| {
            // SAFETY: the mapping is new, and read-only.
            let raw = unsafe {
                mmap(null_mut(), page_size(), ProtFlags::READ, MapFlags::SHARED, counter, 0)
            };
            let page = raw.ok().map(|raw| Mapped { raw: raw.cast(), cores });
            self.pages.extend(page);
            page.is_some_and(|page| page.fields().offer_reads())
        });
        if !is_usable {
            self.unmap_from(first);
        }
        is_usable
    }

    #[inline(always)]
    pub(crate) fn is_forked(&self) -> bool {
        // SAFETY: the mark stays mapped until the drop, in a child too.
        unsafe { self.mark.read_volatile() == 0 }
    }

    #[inline(always)]
    fn are_readable(&self) -> bool {
        // SAFETY: a page that offers user-space reads shows that the CPU has the PMU.
        !self.is_forked() && (self.pages.is_empty() || unsafe { cpu::prepare() })
    }

    /// Captures each page, and says whether that worked. It gives up at the first that fails.
    #[inline(always)]
    pub(crate) fn capture_all(&self, captures: &mut [Capture]) -> bool {
        let pages = self.pages.as_slice();
        if captures.len() != pages.len() || !self.are_readable() {
            return false;
        }
        // Without link-time optimisation, `zip` is a call that costs as much as a capture.
        for index in 0..pages.len() {
            let page = pages[index];
            if !captures[index].take_at_once(&page) {
                return false;
            }
        }
        true
    }

    /// Captures the pages that can be, and marks the others' captures as failed.
    pub(crate) fn capture_each(&self, captures: &mut [Capture]) {
        for (page, capture) in self.pages.iter().zip(captures) {
            if !(self.are_readable() && capture.take(page)) {
                *capture = Capture::default();
            }
        }
    }

    fn unmap_from(&mut self, first: usize) {
        // In a child, other mappings may have taken these addresses.
        let is_mapped = !self.is_forked();
        for page in self.pages.drain(first..).filter(|_| is_mapped) {
            // SAFETY: the mapping is ours, and its only pointer goes with it.
            let _ = unsafe { munmap(page.raw.cast_mut().cast(), page_size()) };
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.unmap_from(0);
        // SAFETY: the mapping is ours, and its only pointer goes with it.
        let _ = unsafe { munmap(self.mark.as_ptr().cast(), page_size()) };
    }
}

impl Mapped {
    #[inline(always)]
    fn load<T: Copy + zerocopy::FromBytes, const AT: usize>(&self) -> T {
        const { assert!(AT.is_multiple_of(align_of::<T>()) && AT + size_of::<T>() <= size_of::<Raw>()) };
        // SAFETY: the place is aligned and within the page, and any bytes are a `T`.
        unsafe { self.raw.byte_add(AT).cast::<T>().read_volatile() }
    }
}

impl Page for Mapped {
    #[inline(always)]
    fn lock(&self) -> u32 {
        self.load::<_, { offset_of!(Raw, lock) }>()
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        const FIRST: usize = offset_of!(Raw, offset);
        let chunks: [cpu::Chunk; 4] = [
            self.load::<_, FIRST>(),
            self.load::<_, { FIRST + 16 }>(),
            self.load::<_, { FIRST + 32 }>(),
            self.load::<_, { offset_of!(Raw, time_cycles) }>(),
        ];
        Fields(zerocopy::transmute!(chunks))
    }

    #[inline(always)]
    fn counter(&self) -> Option<(u32, u64)> {
        let index: u32 = self.load::<_, { offset_of!(Raw, index) }>();
        // SAFETY: `Pages` has found access granted, and the page names this counter or none.
        Some((index, unsafe { self.cores.counter(index.wrapping_sub(1)) }?))
    }

    #[inline(always)]
    fn cycles(&self) -> u64 {
        cpu::cycles()
    }
}

#[cfg(target_arch = "x86_64")]
mod cpu {
    use std::arch::asm;

    pub(super) type Chunk = std::arch::x86_64::__m128i;

    const FIXED: u32 = 1 << 30;

    /// A thread can move to another type of core between reading the page and reading the counter.
    #[derive(Clone, Copy)]
    pub(super) struct Cores {
        is_hybrid: bool,
    }

    /// Lets earlier instructions finish. The page alone says whether reads are allowed.
    #[inline(always)]
    pub(super) unsafe fn prepare() -> bool {
        // SAFETY: the instruction only waits.
        unsafe { asm!("lfence", options(nostack, preserves_flags)) };
        true
    }

    impl Cores {
        pub(super) fn new(is_hybrid: bool) -> Option<Self> {
            Some(Self { is_hybrid })
        }

        /// # Safety
        /// The counter must be readable from user mode, unless `number` is `u32::MAX`.
        #[inline(always)]
        pub(super) unsafe fn counter(self, number: u32) -> Option<u64> {
            // Reading a counter that a core lacks is fatal. Every type of core has these.
            let is_everywhere = number < 6 || (FIXED..FIXED + 3).contains(&number);
            if number == u32::MAX || self.is_hybrid && !is_everywhere {
                return None;
            }
            let (low, high): (u32, u32);
            // SAFETY: as the caller promises.
            unsafe {
                asm!("rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack, preserves_flags));
            }
            Some(u64::from(high) << 32 | u64::from(low))
        }
    }

    #[inline(always)]
    pub(super) fn cycles() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: the instruction only reads the time-stamp counter, as the vDSO's clocks do.
        unsafe {
            asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        u64::from(high) << 32 | u64::from(low)
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use std::arch::asm;

    pub(super) type Chunk = std::arch::aarch64::uint64x2_t;

    /// `PMUSERENR_EL0.ER`.
    const USER_MAY_READ: u64 = 1 << 3;

    macro_rules! register {
        ($($name:expr),+) => {{
            let value: u64;
            asm!(concat!("mrs {}, ", $($name),+), out(reg) value, options(nostack, preserves_flags));
            value
        }};
    }

    /// Cores that are all of one type. The kernel supports these reads on no others.
    #[derive(Clone, Copy)]
    pub(super) struct Cores;

    /// Lets earlier instructions finish, and says whether reads are allowed. The page alone does
    /// not: it keeps its index when the sysctl withdraws access.
    ///
    /// # Safety
    /// The CPU must have a PMUv3.
    #[inline(always)]
    pub(super) unsafe fn prepare() -> bool {
        // SAFETY: user mode may always read this register.
        unsafe {
            asm!("isb", options(nostack, preserves_flags));
            register!("pmuserenr_el0") & USER_MAY_READ != 0
        }
    }

    impl Cores {
        pub(super) fn new(is_hybrid: bool) -> Option<Self> {
            (!is_hybrid).then_some(Self)
        }

        /// # Safety
        /// The counter must be readable from user mode, unless `number` is `u32::MAX`.
        #[inline(always)]
        pub(super) unsafe fn counter(self, number: u32) -> Option<u64> {
            macro_rules! numbered {
                ($($event:literal)+) => {
                    match number {
                        $($event => Some(register!("pmevcntr", $event, "_el0")),)+
                        31 => Some(register!("pmccntr_el0")),
                        // PMICNTR_EL0, which older assemblers do not know by name.
                        32 => Some(register!("s3_3_c9_c4_0")),
                        _ => None,
                    }
                };
            }
            // SAFETY: as the caller promises.
            unsafe {
                numbered!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
            }
        }
    }

    #[inline(always)]
    pub(super) fn cycles() -> u64 {
        // SAFETY: Linux lets user mode read the virtual counter.
        unsafe { register!("cntvct_el0") }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod cpu {
    pub(super) type Chunk = u128;

    /// No counter is read in user space here.
    #[derive(Clone, Copy)]
    pub(super) enum Cores {}

    pub(super) unsafe fn prepare() -> bool {
        false
    }

    impl Cores {
        pub(super) fn new(_: bool) -> Option<Self> {
            None
        }

        pub(super) unsafe fn counter(self, _: u32) -> Option<u64> {
            match self {}
        }
    }

    pub(super) fn cycles() -> u64 {
        0
    }
}
