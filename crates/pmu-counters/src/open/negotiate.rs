//! Opening a group for the first time, when the kernel has the last word on the plan.
//!
//! A refused event is tried again without the modes that the user did not ask for, and a refused group
//! is split where that is allowed. What worked is remembered for the other sites.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use pmu_plan::{Attr, Cohesion, Event, EventId, Group, Plan};
use rustix::io::Errno;

use crate::open::diagnose::Diagnosis;
use crate::sys::kernel::{Kernel, Open, Site, Start, Writes};
use crate::{Error, Missing};

pub(crate) const CONTEXT_SWITCHES: u64 = 3;
const MIGRATIONS: u64 = 4;
const CGROUP_SWITCHES: u64 = 11;

/// How an event had to be changed before the kernel took it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fallback {
    pub(crate) user_only: bool,
    pub(crate) host_only: bool,
    /// It cannot be counted in user mode, but a command's resource usage has it.
    pub(crate) in_usage: bool,
    /// The best `precise_ip` that the PMU gives, for an event that is sampled.
    precise: u8,
    /// The id of the tracepoint that has been made for its probes.
    tracepoint: Option<u64>,
}

impl Fallback {
    pub(crate) fn apply(self, mut attr: Attr) -> Attr {
        attr.exclude.kernel |= self.user_only;
        attr.exclude.hv |= self.user_only;
        attr.exclude.guest |= self.host_only;
        attr.precise = attr.precise.max(self.precise);
        attr.config = self.tracepoint.map_or(attr.config, pmu_format::Config::new);
        attr
    }

    /// The modifier letters that show it.
    pub(crate) fn letters(self, attr: &Attr) -> &'static str {
        match (self.user_only && !attr.is_clock(), self.host_only) {
            (true, true) => "uH",
            (true, false) => "u",
            (false, true) => "H",
            (false, false) => "",
        }
    }
}

/// By event of a plan, the tracepoint that has been made for its probes, if it has any.
pub(crate) type ProbeIds = Vec<Option<Result<u64, Missing>>>;

/// Whether an event is a probe in a program, going by its name: ours, the kernel's default, or perf's.
pub(crate) fn is_in_program(event: &Event) -> bool {
    let starts = ["uprobe:", "uretprobe:", "usdt:", "uprobes:", "probe_", "sdt_"];
    event.tracepoint.as_ref().is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

/// Whether an event that leaves out kernel mode would read 0 whatever happened.
pub(crate) fn happens_only_in_kernel(event: &Event, attr: &Attr) -> bool {
    match attr.kind {
        Attr::SOFTWARE => matches!(attr.code(), CONTEXT_SWITCHES | MIGRATIONS | CGROUP_SWITCHES),
        Attr::TRACEPOINT => {
            // These fire with the registers of user mode, as probes in programs do.
            let is_in_user_mode =
                |name: &String| name.starts_with("syscalls:") || name.starts_with("user_events:");
            !event.tracepoint.as_ref().is_some_and(is_in_user_mode) && !is_in_program(event)
        }
        Attr::BREAKPOINT => false,
        _ => event.pmu.name == "kprobe",
    }
}

/// Everything about an open but the event and its leader.
#[derive(Clone, Copy)]
pub(crate) struct Where<'a> {
    pub(crate) site: Site,
    pub(crate) cgroup: Option<BorrowedFd<'a>>,
    pub(crate) start: Start,
    pub(crate) inherit: bool,
    pub(crate) read_as_group: bool,
    /// The group has more than its leader, so that it must be [`complete`]d.
    pub(crate) has_members: bool,
    pub(crate) writes: Writes,
    pub(crate) descriptor_ceiling: u64,
}

impl Where<'_> {
    /// For an event that is in no group, and serves the counters instead of being one.
    pub(crate) fn alone(site: Site, start: Start, writes: Writes) -> Self {
        Self {
            site,
            cgroup: None,
            start,
            inherit: false,
            read_as_group: false,
            has_members: false,
            writes,
            descriptor_ceiling: u64::MAX,
        }
    }
}

/// Starts a group that was to start at once, now that its members have joined.
pub(crate) fn complete(kernel: &dyn Kernel, leader: &OwnedFd, at: Where<'_>) -> Result<(), Errno> {
    if at.start == Start::Now && at.has_members {
        kernel.switch(leader.as_fd(), true)
    } else {
        Ok(())
    }
}

/// Counters that the kernel has put in one group, leader first.
pub(crate) type Opened = Vec<(EventId, OwnedFd)>;

/// Opens a plan's events, and remembers what the kernel made of each.
pub(crate) struct Negotiator<'a> {
    kernel: &'a dyn Kernel,
    plan: &'a Plan,
    pub(crate) diagnosis: Diagnosis<'a>,
    is_attaching: bool,
    probe_ids: &'a ProbeIds,
    /// By event.
    pub(crate) fallbacks: Vec<Fallback>,
    /// By event: why it opens nowhere.
    pub(crate) refusals: Vec<Option<Missing>>,
}

/// Opens one counter, unless that would take a descriptor that is kept for the rest of the program.
pub(crate) fn open_counter(
    kernel: &dyn Kernel,
    attr: &Attr,
    at: Where<'_>,
    leader: Option<BorrowedFd<'_>>,
) -> Result<OwnedFd, Errno> {
    let Where { site, cgroup, start, inherit, read_as_group, writes, .. } = at;
    // A topdown event that joins a running `slots` would be credited with a share of the past.
    let start = if start == Start::Now && at.has_members { Start::WhenEnabled } else { start };
    let read_as_group = read_as_group && leader.is_none();
    let open = Open { attr, site, cgroup, leader, start, inherit, read_as_group, writes };
    // The kernel hands out the lowest free number, so a high one means that few are left.
    Some(kernel.open(&open)?)
        .filter(|fd| (fd.as_raw_fd() as u64) < at.descriptor_ceiling)
        .ok_or(Errno::MFILE)
}

pub(crate) fn apply_filter(
    kernel: &dyn Kernel,
    event: &Event,
    counter: &OwnedFd,
) -> Result<(), Error> {
    let Some(filter) = &event.filter else { return Ok(()) };
    let text = CString::new(filter.as_bytes()).map_err(|_| Errno::INVAL);
    text.and_then(|text| kernel.set_filter(counter.as_fd(), &text)).map_err(|cause| Error::Filter {
        event: event.tracepoint.clone().unwrap_or_default(),
        filter: filter.to_string(),
        cause: cause.into(),
    })
}

fn leader_of(group: &Opened) -> Option<BorrowedFd<'_>> {
    group.first().map(|(_, leader)| leader.as_fd())
}

enum Answer {
    Joined(OwnedFd),
    /// It opens alone, but not in the group.
    NoRoom,
    Refused(Missing),
    SiteGone,
}

impl<'a> Negotiator<'a> {
    pub(crate) fn new(
        kernel: &'a dyn Kernel,
        plan: &'a Plan,
        diagnosis: Diagnosis<'a>,
        is_attaching: bool,
        probe_ids: &'a ProbeIds,
    ) -> Self {
        let events = plan.events().len();
        Self {
            kernel,
            plan,
            diagnosis,
            is_attaching,
            probe_ids,
            fallbacks: vec![Fallback::default(); events],
            refusals: vec![None; events],
        }
    }

    /// Whether a refusal only means that the thread has exited or the CPU has gone offline.
    pub(crate) fn is_gone(&self, errno: Errno, site: Site) -> bool {
        match site.task {
            _ if matches!(errno, Errno::MFILE | Errno::NFILE) => false,
            // A thread that is exiting can be refused with almost any error.
            Some(task) => {
                errno == Errno::SRCH || self.is_attaching && !self.diagnosis.machine.is_alive(task)
            }
            None => errno == Errno::NODEV,
        }
    }

    /// Opens `group` at one site, as one group or as several. `None` if the site has gone.
    pub(crate) fn open_group(
        &mut self,
        group: &Group,
        at: Where<'_>,
    ) -> Result<Option<Vec<Opened>>, Error> {
        // Arm's driver leaves a disabled leader out of its check of the group's size, unless that
        // leader starts on exec. A group that is one too large would open and never run.
        let is_misjudged = at.start != Start::OnExec
            && at.has_members
            && self.plan.pmu_of(group).name.starts_with("arm");
        let trial = if is_misjudged { Where { start: Start::OnExec, ..at } } else { at };
        let Some(parts) = self.find_parts(group, trial, false) else { return Ok(None) };
        let parts = if is_misjudged {
            let members: Vec<Vec<_>> = parts
                .into_iter()
                .map(|part| part.into_iter().map(|(id, _)| id).collect())
                .collect();
            let mut parts = Vec::new();
            for members in members {
                let mut refused = Vec::new();
                parts.extend(self.open_again(&members, at, |id, why| refused.push((id, why)))?);
                refused.into_iter().for_each(|(id, why)| self.refusals[id.0] = Some(why));
            }
            parts
        } else {
            parts.iter().flatten().try_for_each(|(id, counter)| {
                apply_filter(self.kernel, &self.plan[*id], counter)
            })?;
            parts
        };
        Ok(Some(parts))
    }

    /// With `apart`, only the topdown events share a group.
    fn find_parts(&mut self, group: &Group, at: Where<'_>, apart: bool) -> Option<Vec<Opened>> {
        let mut parts = vec![Opened::new()];
        for (position, &id) in group.events.iter().enumerate() {
            if apart && position >= group.topdown {
                parts.push(Opened::new());
            }
            let mut answer = self.ask(id, at, parts.last().and_then(leader_of));
            match (&answer, group.cohesion) {
                (Answer::NoRoom, Cohesion::Weak) if !apart => {
                    drop(parts);
                    return self.find_parts(group, at, true);
                }
                (Answer::NoRoom, Cohesion::Divisible) => {
                    parts.push(Opened::new());
                    answer = self.ask(id, at, None);
                }
                _ => {}
            }
            self.refusals[id.0] = match answer {
                Answer::Joined(counter) => {
                    parts.last_mut().map(|part| part.push((id, counter))).and(None)
                }
                Answer::NoRoom => Some(Missing::GroupTooLarge),
                // Topdown events fail without their leader, and for its reason.
                Answer::Refused(why) => self.refusals[group.events[0].0]
                    .filter(|_| (1..group.topdown).contains(&position))
                    .or(Some(why)),
                Answer::SiteGone => return None,
            };
        }
        parts.retain(|part| !part.is_empty());
        Some(parts)
    }

    /// Opens one event in no group. `None` if it is refused, or the site has gone.
    pub(crate) fn open_alone(
        &mut self,
        id: EventId,
        at: Where<'_>,
        refused: impl FnOnce(Missing),
    ) -> Result<Option<Opened>, Error> {
        match self.ask(id, at, None) {
            Answer::Joined(counter) => {
                apply_filter(self.kernel, &self.plan[id], &counter)?;
                return Ok(Some(vec![(id, counter)]));
            }
            Answer::Refused(why) => refused(why),
            Answer::NoRoom | Answer::SiteGone => {}
        }
        Ok(None)
    }

    /// The highest `precise_ip` that the PMU of `event` has for any event.
    fn most_precise(&self, event: &Event) -> u8 {
        let pmu =
            (!event.pmu.is_software()).then(|| self.diagnosis.machine.pmu(&event.pmu.name).ok()?);
        let cap = pmu.flatten().and_then(|pmu| pmu.cap("max_precise").ok()?);
        cap.and_then(|level| level.parse().ok()).unwrap_or(0).min(3)
    }

    /// Tries an event as planned and then with each fallback that the refusal suggests.
    fn ask(&mut self, id: EventId, at: Where<'_>, leader: Option<BorrowedFd<'_>>) -> Answer {
        let event = &self.plan[id];
        let Some(&planned) = event.attr() else { return Answer::Refused(Missing::Rejected) };
        let tracepoint = match self.probe_ids.get(id.0).copied().flatten().transpose() {
            Ok(tracepoint) => tracepoint,
            Err(why) => return Answer::Refused(why),
        };
        let is_sampled = matches!(at.writes, Writes::Addresses { .. });
        let precise = if is_sampled { self.most_precise(event) } else { 0 };
        let mut fallback = Fallback { tracepoint, precise, ..Fallback::default() };
        loop {
            let attr = fallback.apply(planned);
            let errno = match open_counter(self.kernel, &attr, at, leader) {
                Ok(_) if attr.exclude.kernel && happens_only_in_kernel(event, &attr) => {
                    self.fallbacks[id.0].in_usage =
                        attr.kind == Attr::SOFTWARE && attr.code() == CONTEXT_SWITCHES;
                    return Answer::Refused(match fallback.user_only {
                        true => self.diagnosis.needs_kernel_mode(),
                        false => Missing::KernelOnly,
                    });
                }
                Ok(counter) => {
                    self.fallbacks[id.0] = fallback;
                    return Answer::Joined(counter);
                }
                Err(errno) => errno,
            };
            let exclude = attr.exclude;
            let opens = |at, attr: &Attr| open_counter(self.kernel, attr, at, None).is_ok();
            match errno {
                Errno::ACCESS
                    if at.site.task.is_some()
                        && !exclude.kernel
                        && !exclude.user
                        && !event.needs_kernel
                        && self.diagnosis.paranoid() > 1 =>
                {
                    fallback.user_only = true;
                }
                Errno::INVAL | Errno::OPNOTSUPP if fallback.precise > planned.precise => {
                    fallback.precise -= 1
                }
                Errno::INVAL | Errno::OPNOTSUPP
                    if is_sampled && opens(Where { writes: Writes::Nothing, ..at }, &attr) =>
                {
                    return Answer::Refused(Missing::NotSampled);
                }
                // Apple's PMU cannot count guests, nor can a host whose guests have been given the PMU.
                Errno::OPNOTSUPP if !exclude.guest && !exclude.host => fallback.host_only = true,
                _ if self.is_gone(errno, at.site) => return Answer::SiteGone,
                Errno::INVAL | Errno::TOOBIG | Errno::NOSPC
                    if leader.is_some() && !attr.pinned && !attr.exclusive && opens(at, &attr) =>
                {
                    return Answer::NoRoom;
                }
                Errno::NOENT | Errno::BADF
                    if at.cgroup.is_some() && opens(Where { cgroup: None, ..at }, &attr) =>
                {
                    return Answer::Refused(Missing::CgroupUnusable);
                }
                _ => {
                    let judged = if fallback.host_only { planned } else { attr };
                    return Answer::Refused(
                        match self.diagnosis.refusal(errno, event, &judged, at.site) {
                            Missing::CannotExclude if fallback.user_only => {
                                self.diagnosis.needs_kernel_mode()
                            }
                            why => why,
                        },
                    );
                }
            }
        }
    }

    /// Opens, at another site, a group that has been negotiated. `None` if nothing of it opens there.
    pub(crate) fn open_again(
        &self,
        members: &[EventId],
        at: Where<'_>,
        mut refused: impl FnMut(EventId, Missing),
    ) -> Result<Option<Opened>, Error> {
        let mut opened = Opened::with_capacity(members.len());
        for &id in members {
            let event = &self.plan[id];
            let Some(attr) = event.attr().map(|&attr| self.fallbacks[id.0].apply(attr)) else {
                continue;
            };
            match open_counter(self.kernel, &attr, at, leader_of(&opened)) {
                Ok(counter) => {
                    apply_filter(self.kernel, event, &counter)?;
                    opened.push((id, counter));
                }
                Err(errno) if self.is_gone(errno, at.site) => return Ok(None),
                // It opened elsewhere, so it is the cgroup that has gone.
                Err(Errno::NOENT | Errno::BADF) if at.cgroup.is_some() => {
                    refused(id, Missing::CgroupUnusable)
                }
                Err(errno) => refused(id, self.diagnosis.refusal(errno, event, &attr, at.site)),
            }
        }
        Ok((!opened.is_empty()).then_some(opened))
    }
}
