//! The protocol of a counter's mapped page, which is the same on every CPU.
//!
//! A capture only copies. The arithmetic waits until the region has ended, where it is not counted.

use zerocopy::{FromBytes, IntoBytes};

use crate::sys::kernel::Sample;

const CAP_USER_RDPMC: u64 = 1 << 2;
const CAP_USER_TIME: u64 = 1 << 3;
const CAP_USER_TIME_SHORT: u64 = 1 << 5;

/// The bytes of a [`Header`], in the pieces that are quickest to copy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fields(pub(crate) [u128; 4]);

/// The fields of `perf_event_mmap_page` that a read needs.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Header {
    offset: i64,
    time_enabled: u64,
    time_running: u64,
    capabilities: u64,
    pmc_width: u16,
    time_shift: u16,
    time_mult: u32,
    time_offset: u64,
    time_cycles: u64,
    time_mask: u64,
}

impl Fields {
    #[inline(always)]
    fn header(self) -> Header {
        zerocopy::transmute!(self.0)
    }

    /// Whether the page has what a user-space read needs. `cap_user_rdpmc` is settled when the
    /// counter is opened; after that, only the index says whether it can be read.
    pub(crate) fn offer_reads(self) -> bool {
        self.header().capabilities & CAP_USER_RDPMC != 0 && self.have_time()
    }

    /// Without the time, a region that ended off the counters could not be scaled.
    #[inline(always)]
    fn have_time(self) -> bool {
        self.header().capabilities & CAP_USER_TIME != 0
    }
}

/// A page, and the CPU that it describes.
pub(crate) trait Page {
    /// A number that changes whenever the kernel changes the page.
    fn lock(&self) -> u32;
    fn fields(&self) -> Fields;
    /// The page's index and the hardware counter that it names, if that can be read now.
    fn counter(&self) -> Option<(u32, u64)>;
    /// The clock that the page's times are extended by.
    fn cycles(&self) -> u64;
}

/// A consistent copy of a page and its counter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capture {
    fields: Fields,
    counter: u64,
    cycles: u64,
    /// 0 if the counter could not be read.
    pub(crate) index: u32,
}

impl Capture {
    /// Says whether the first attempt worked.
    #[inline(always)]
    pub(crate) fn take_at_once(&mut self, page: &impl Page) -> bool {
        self.attempt(page) == Some(true)
    }

    /// Says whether it worked. If not, only the kernel can tell the count.
    pub(crate) fn take(&mut self, page: &impl Page) -> bool {
        std::iter::repeat_with(|| self.attempt(page))
            .map_while(|attempt| attempt)
            .any(|is_whole| is_whole)
    }

    /// Whether the page stayed the same meanwhile, or `None` if the counter cannot be read.
    #[inline(always)]
    fn attempt(&mut self, page: &impl Page) -> Option<bool> {
        let lock = page.lock();
        self.fields = page.fields();
        if !self.fields.have_time() {
            return None;
        }
        ((self.index, self.counter), self.cycles) = (page.counter()?, page.cycles());
        Some(page.lock() == lock)
    }

    /// What `read` would have returned.
    pub(crate) fn sample(&self) -> Sample {
        let page = self.fields.header();
        let unused = 64 - u32::from(page.pmc_width).clamp(1, 64);
        let counter = (self.counter << unused).cast_signed() >> unused;
        let cycles = match page.capabilities & CAP_USER_TIME_SHORT {
            0 => self.cycles,
            _ => page
                .time_cycles
                .wrapping_add(self.cycles.wrapping_sub(page.time_cycles) & page.time_mask),
        };
        let time =
            (u128::from(cycles) * u128::from(page.time_mult)).wrapping_shr(page.time_shift.into());
        let since_update = page.time_offset.wrapping_add(time as u64);
        Sample {
            value: page.offset.wrapping_add(counter).cast_unsigned(),
            enabled: page.time_enabled.wrapping_add(since_update),
            running: page.time_running.wrapping_add(since_update),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[derive(Clone, Copy)]
    struct State {
        header: Header,
        index: u32,
        counter: u64,
        cycles: u64,
    }

    /// The kernel replaces the first state by the second, just before the access numbered `switch`.
    struct Scripted {
        states: [State; 2],
        switch: u32,
        accesses: Cell<u32>,
    }

    impl Scripted {
        fn access(&self) -> usize {
            usize::from(self.accesses.replace(self.accesses.get() + 1) >= self.switch)
        }
    }

    impl Page for Scripted {
        fn lock(&self) -> u32 {
            2 * self.access() as u32
        }

        fn fields(&self) -> Fields {
            Fields(zerocopy::transmute!(self.states[self.access()].header))
        }

        fn counter(&self) -> Option<(u32, u64)> {
            let state = self.states[self.access()];
            (state.index != 0).then_some((state.index, state.counter))
        }

        fn cycles(&self) -> u64 {
            self.states[self.access()].cycles
        }
    }

    fn state(pmc_width: u16, offset: i64, counter: u64) -> State {
        let capabilities = CAP_USER_RDPMC | CAP_USER_TIME;
        let header = Header { offset, pmc_width, capabilities, ..Header::default() };
        State { header, index: 1, counter, cycles: 0 }
    }

    fn read_across(states: [State; 2], switch: u32) -> Option<Sample> {
        let mut capture = Capture::default();
        capture.take(&Scripted { states, switch, accesses: Cell::new(0) }).then(|| capture.sample())
    }

    fn read(state: State) -> Option<Sample> {
        read_across([state; 2], 0)
    }

    #[test]
    fn a_counter_is_sign_extended_on_both_sides_of_its_wrap() {
        for width in [32, 40, 48, 64] {
            // The kernel starts a counter at minus its period, and adds the period to the offset.
            let (period, mask) = ((1i64 << 31) - 1, u64::MAX >> (64 - width));
            for count in [0, 1, period - 1, period, period + 5] {
                let counter = (count - period).cast_unsigned() & mask;
                for above in [0, !mask] {
                    let sample = read(state(width, period + 700, counter | above)).unwrap();
                    assert_eq!(sample.value, 700 + count as u64, "{width} bits");
                }
            }
        }
    }

    #[test]
    fn times_are_extended_to_the_moment_of_the_read() {
        // 2.5 cycles a nanosecond, after a year of uptime: the product needs more than 64 bits.
        let (mut now, updated) = (state(48, 0, 0), 5u64 << 54);
        let (time_mult, time_shift) = (858_993_459, 31);
        let at_update = ((u128::from(updated) * u128::from(time_mult)) >> time_shift) as u64;
        now.header = Header {
            time_enabled: 9000,
            time_running: 4000,
            time_mult,
            time_shift,
            time_offset: at_update.wrapping_neg(),
            ..now.header
        };
        now.cycles = updated + 2501;
        assert_eq!(read(now), Some(Sample { value: 0, enabled: 10_000, running: 5000 }));
    }

    #[test]
    fn a_short_clock_may_wrap() {
        let mut now = state(32, 0, 0);
        now.header.capabilities |= CAP_USER_TIME_SHORT;
        now.header.time_cycles = 0x3_ffff_fff0;
        now.header.time_mask = 0xffff_ffff;
        now.header.time_mult = 1;
        now.header.time_offset = 0x3_ffff_fff0u64.wrapping_neg();
        now.cycles = 0x10;
        assert_eq!(read(now).unwrap().enabled, 0x20);
    }

    #[test]
    fn a_change_at_any_step_gives_one_whole_state() {
        let (before, after) = (state(48, 1000, 7), state(48, 5000, 20));
        let values = (0..=5).map(|switch| read_across([before, after], switch).unwrap().value);
        assert!(values.eq([5020, 5020, 5020, 5020, 5020, 1007]));
        for switch in 0..5 {
            assert_eq!(read_across([before, State { index: 0, ..after }], switch), None);
        }
    }

    #[test]
    fn a_page_that_lacks_a_capability_is_not_used() {
        for lacking in [CAP_USER_RDPMC, CAP_USER_TIME] {
            let mut now = state(48, 0, 0);
            now.header.capabilities &= !lacking;
            assert!(!Fields(zerocopy::transmute!(now.header)).offer_reads());
            assert!(lacking != CAP_USER_TIME || read(now).is_none());
        }
    }
}
