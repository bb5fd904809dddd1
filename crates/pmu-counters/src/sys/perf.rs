//! `perf_event_open(2)` and its ioctls.
//!
//! Contract: the kernel reads only the `attr` and the filter that it is given, during the call. No
//! field of `attr` is used as a pointer by this process.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;
use rustix::io::{Errno, Result};
use zerocopy::IntoBytes;

use crate::sys::kernel::{Kernel, Open, Sampling, Start, Writes};

/// The running kernel.
pub(crate) struct Linux;

fn checked(result: libc::c_int) -> Result<libc::c_int> {
    super::checked(result).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

fn raw_attr(open: &Open<'_>) -> perf_event_attr {
    let (attr, exclude) = (open.attr, open.attr.exclude);
    let [config, config1, config2, config3, config4] = attr.config.words();
    let times = bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
    let mut raw = perf_event_attr {
        type_: attr.kind,
        // An older kernel takes a larger size, as long as the part that it does not know is zero.
        size: size_of::<perf_event_attr>() as u32,
        config,
        config3,
        config4,
        read_format: u64::from(
            times | if open.read_as_group { bindings::PERF_FORMAT_GROUP } else { 0 },
        ),
        bp_type: u32::from(attr.access.read)
            | u32::from(attr.access.write) << 1
            | u32::from(attr.access.execute) << 2,
        ..perf_event_attr::default()
    };
    raw.__bindgen_anon_3.config1 = config1;
    raw.__bindgen_anon_4.config2 = config2;
    // Members follow their leader, so only it starts disabled.
    let leads = open.leader.is_none();
    raw.set_disabled((leads && open.start != Start::Now).into());
    raw.set_enable_on_exec((leads && open.start == Start::OnExec).into());
    raw.set_inherit(open.inherit.into());
    raw.set_pinned(attr.pinned.into());
    raw.set_exclusive(attr.exclusive.into());
    raw.set_precise_ip(attr.precise.into());
    raw.set_exclude_user(exclude.user.into());
    raw.set_exclude_kernel(exclude.kernel.into());
    raw.set_exclude_hv(exclude.hv.into());
    raw.set_exclude_idle(exclude.idle.into());
    raw.set_exclude_host(exclude.host.into());
    raw.set_exclude_guest(exclude.guest.into());
    set_records(&mut raw, open.writes);
    raw
}

fn set_records(raw: &mut perf_event_attr, writes: Writes) {
    let mut fields =
        bindings::PERF_SAMPLE_IDENTIFIER | bindings::PERF_SAMPLE_TID | bindings::PERF_SAMPLE_TIME;
    match writes {
        Writes::Nothing => return,
        Writes::NothingButIsSampled => {}
        Writes::Samples(Sampling { period, with_times, with_ids, with_cgroup, with_fields }) => {
            raw.__bindgen_anon_1.sample_period = period;
            raw.read_format = u64::from(bindings::PERF_FORMAT_GROUP)
                | if with_times { raw.read_format } else { 0 }
                | if with_ids { bindings::PERF_FORMAT_ID.into() } else { 0 };
            fields |= bindings::PERF_SAMPLE_READ
                | if with_cgroup { bindings::PERF_SAMPLE_CGROUP } else { 0 }
                | if with_fields { bindings::PERF_SAMPLE_RAW } else { 0 };
        }
        Writes::Addresses { frequency } => {
            raw.__bindgen_anon_1.sample_period = frequency.unwrap_or(1).into();
            raw.set_freq(frequency.is_some().into());
            // With the id after the time, the task and the time are where other samples have them.
            fields ^= bindings::PERF_SAMPLE_IDENTIFIER;
            fields |=
                bindings::PERF_SAMPLE_IP | bindings::PERF_SAMPLE_ID | bindings::PERF_SAMPLE_PERIOD;
        }
        Writes::MappingsAndTasks => {
            raw.set_mmap(1);
            raw.set_mmap2(1);
            raw.set_task(1);
            raw.set_comm(1);
        }
        Writes::CountsAtExit => {
            raw.set_inherit_stat(1);
            raw.read_format |= u64::from(bindings::PERF_FORMAT_GROUP);
            // This also stops the kernel from swapping the counters of related tasks.
            fields |= bindings::PERF_SAMPLE_READ;
        }
        Writes::Ring { wake_after, tasks, cgroups } => {
            raw.set_watermark(1);
            raw.__bindgen_anon_2.wakeup_watermark = wake_after;
            raw.set_task(tasks.into());
            raw.set_comm(tasks.into());
            raw.set_cgroup(cgroups.into());
        }
    }
    raw.sample_type = fields.into();
    raw.set_sample_id_all(1);
    // The default clock may differ between CPUs, and records are merged by their times.
    raw.set_use_clockid(1);
    raw.clockid = libc::CLOCK_MONOTONIC;
}

impl Linux {
    /// Sends the records of `event` to the ring of `owner`, and returns the id that they will have.
    pub(crate) fn redirect(event: BorrowedFd<'_>, owner: BorrowedFd<'_>) -> Result<u64> {
        // SAFETY: this ioctl takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) })?;
        Self::id(event)
    }

    pub(crate) fn id(event: BorrowedFd<'_>) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the call writes only to `id`.
        checked(unsafe { ioctls::ID(event.as_raw_fd(), &raw mut id) }).map(|_| id)
    }

    /// Enables `event` until it has taken one sample.
    pub(crate) fn sample_once(event: BorrowedFd<'_>) -> Result<()> {
        // SAFETY: this ioctl takes no pointer.
        checked(unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) }).map(drop)
    }
}

impl Kernel for Linux {
    fn open(&self, open: &Open<'_>) -> Result<OwnedFd> {
        let (pid, cgroup_flag) = match open.cgroup {
            Some(cgroup) => (cgroup.as_raw_fd(), bindings::PERF_FLAG_PID_CGROUP),
            None => (open.site.task.map_or(-1, u32::cast_signed), 0),
        };
        let cpu = open.site.cpu.map_or(-1, u32::cast_signed);
        let leader = open.leader.map_or(-1, |leader| leader.as_raw_fd());
        let flags = bindings::PERF_FLAG_FD_CLOEXEC | cgroup_flag;
        // SAFETY: `attr` is valid for its stated size, and the result is a new descriptor.
        unsafe {
            let fd = perf_event_open_sys::perf_event_open(
                &mut raw_attr(open),
                pid,
                cpu,
                leader,
                flags.into(),
            );
            checked(fd).map(|fd| OwnedFd::from_raw_fd(fd))
        }
    }

    fn set_filter(&self, counter: BorrowedFd<'_>, filter: &CStr) -> Result<()> {
        // SAFETY: the kernel only reads the string, up to its terminator.
        checked(unsafe { ioctls::SET_FILTER(counter.as_raw_fd(), filter.as_ptr().cast_mut()) })
            .map(drop)
    }

    fn switch(&self, counter: BorrowedFd<'_>, on: bool) -> Result<()> {
        let ioctl = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: these ioctls take no pointer.
        checked(unsafe { ioctl(counter.as_raw_fd(), 0) }).map(drop)
    }

    #[inline(always)]
    fn read(&self, counter: BorrowedFd<'_>, words: &mut [u64]) -> Result<usize> {
        rustix::io::retry_on_intr(|| rustix::io::read(counter, words.as_mut_bytes()))
            .map(|bytes| bytes / 8)
    }
}
