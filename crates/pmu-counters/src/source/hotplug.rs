//! CPUs that go offline and come back while they are counted.
//!
//! The kernel detaches a CPU's counters when it goes offline, also for a suspend. They keep their
//! counts but never run again, and nothing says so. Each CPU therefore has a sentinel, a dummy event
//! whose enabled time stands still from then on. When the CPU is back, its groups are opened anew.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_plan::Attr;
use pmu_sysfs::{CpuSet, Machine, PmuKind};
use rustc_hash::FxHashSet;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, netlink};

use super::{Counter, Counters, OpenGroup, Purpose, read_group};
use crate::open::negotiate::{Where, open_counter};
use crate::sys::kernel::{Kernel, Site, Start, Writes};
use crate::{Aggregation, Caveat, Missing, Readings, Target};

/// A CPU whose counters are this far behind the clock has its sentinel read.
const LAG: Duration = Duration::from_millis(1);

struct Cpu {
    number: u32,
    /// `None` while it is offline.
    sentinel: Option<OwnedFd>,
    /// The enabled time of one of its groups at the last look.
    enabled: u64,
    /// The kernel announced that it went offline, so it will announce its return too.
    is_announced: bool,
}

pub(super) struct Hotplug {
    cpus: Vec<Cpu>,
    last_look: Instant,
    went_offline: CpuSet,
}

fn open_sentinel(kernel: &dyn Kernel, cpu: u32) -> rustix::io::Result<OwnedFd> {
    let at = Where::alone(Site::cpu(cpu), Start::Now, Writes::Nothing);
    open_counter(kernel, &Attr::DUMMY, at, None)
}

fn stands_still(kernel: &dyn Kernel, sentinel: &OwnedFd) -> bool {
    let enabled = || {
        let mut words = [0; 3];
        kernel.read(sentinel.as_fd(), &mut words).ok().map(|_| words[1])
    };
    enabled().is_some_and(|first| enabled() == Some(first))
}

impl Hotplug {
    /// Watches the `counted` CPUs, and those of the target that are offline.
    pub(super) fn new(
        kernel: &dyn Kernel,
        machine: &Machine,
        target: &Target,
        counted: &CpuSet,
    ) -> Self {
        let mut cpus = Vec::new();
        let cpu = |number, sentinel| Cpu { number, sentinel, enabled: 0, is_announced: false };
        // Where a sentinel is refused, so are the counters.
        cpus.extend(
            counted
                .iter()
                .flat_map(|number| open_sentinel(kernel, number).map(|fd| cpu(number, Some(fd)))),
        );
        if let (Target::Cpus(listed), Ok(online), false) =
            (target, machine.online_cpus(), cpus.is_empty())
        {
            let wanted =
                listed.clone().unwrap_or_else(|| machine.present_cpus().unwrap_or_default());
            cpus.extend(
                wanted
                    .iter()
                    .filter(|&number| !online.contains(number))
                    .map(|number| cpu(number, None)),
            );
        }
        Self { cpus, last_look: Instant::now(), went_offline: CpuSet::default() }
    }
}

impl Counters<'_> {
    /// Counts the CPUs that have just come online. Call it whenever [`CpuChanges`] has news.
    ///
    /// Without this, a CPU that has come back is noticed at the next read, and the counts that it
    /// should have added to have no value for that interval.
    pub fn follow_cpus(&mut self) {
        self.look_at_cpus(true);
    }

    pub(crate) fn counts_cpus(&self) -> bool {
        !self.hotplug.cpus.is_empty()
    }

    /// Looks for CPUs that have come or gone unannounced.
    pub(super) fn check_cpus(&mut self) {
        if self.counts_cpus() {
            self.look_at_cpus(false);
        }
    }

    fn look_at_cpus(&mut self, is_announced: bool) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.hotplug.last_look, now);
        let mut cpus = std::mem::take(&mut self.hotplug.cpus);
        let mut online = None;
        for cpu in &mut cpus {
            let enabled = self.enabled_time(cpu.number);
            let progress = enabled.saturating_sub(std::mem::replace(&mut cpu.enabled, enabled));
            let is_behind = is_announced || Duration::from_nanos(progress) + LAG < elapsed;
            if cpu
                .sentinel
                .take_if(|sentinel| is_behind && stands_still(self.kernel, sentinel))
                .is_some()
            {
                cpu.is_announced = false;
                self.detach(cpu.number);
            }
            cpu.is_announced |= is_announced;
            if cpu.sentinel.is_none()
                && online
                    .get_or_insert_with(|| self.machine.online_cpus_now().unwrap_or_default())
                    .contains(cpu.number)
                && let Ok(sentinel) = open_sentinel(self.kernel, cpu.number)
                && self.attach(cpu.number, cpu.is_announced)
            {
                cpu.sentinel = Some(sentinel);
                cpu.enabled = 0;
            }
        }
        self.hotplug.cpus = cpus;
    }

    /// The positions of the groups on a CPU.
    fn groups_on(&self, cpu: u32) -> impl Iterator<Item = usize> + use<'_> {
        let groups = &self.passes[self.pass].groups;
        let first = groups.partition_point(|group| group.site.cpu < Some(cpu));
        (first..groups.len())
            .take_while(move |&at| groups[at].site.cpu == Some(cpu))
            .filter(|&at| groups[at].site.task.is_none())
    }

    fn group(&self, position: usize) -> &OpenGroup {
        &self.passes[self.pass].groups[position]
    }

    /// An uncore driver moves its counters to another CPU, where they carry on.
    fn is_uncore(&self, group: &OpenGroup) -> bool {
        let plan = &self.plan;
        group.planned.is_some_and(|at| plan.pmu_of(&plan.groups()[at]).kind == PmuKind::Uncore)
    }

    fn enabled_time(&self, cpu: u32) -> u64 {
        let group =
            self.groups_on(cpu).map(|at| self.group(at)).find(|group| !self.is_uncore(group));
        group.map_or(0, |group| self.counters[group.members.start].raw.enabled)
    }

    /// Takes the last counts of a CPU that has gone offline.
    fn detach(&mut self, cpu: u32) {
        for position in self.groups_on(cpu).collect::<Vec<_>>() {
            let is_detached = !self.is_uncore(self.group(position));
            let group = &mut self.passes[self.pass].groups[position];
            let members = &mut self.counters[group.members.clone()];
            if members.iter().any(|member| member.is_wanted) {
                read_group(self.kernel, members, group.read_as_group, &mut self.words);
            }
            members.iter_mut().for_each(Counter::freeze);
            group.is_detached = is_detached;
        }
        let gone = self.hotplug.went_offline.union(&CpuSet::from_iter([cpu]));
        let caveats = Arc::make_mut(&mut self.layout).caveats_mut();
        caveats.retain(|(caveat, _)| !matches!(caveat, Caveat::CpusWentOffline { .. }));
        self.add_caveat(
            Caveat::CpusWentOffline { first: gone.first().unwrap_or(cpu), count: gone.len() },
            None,
        );
        self.hotplug.went_offline = gone;
    }

    /// Counts a CPU that has come online, and says whether all of its groups opened.
    fn attach(&mut self, cpu: u32, is_prompt: bool) -> bool {
        let mut positions: Vec<_> = self.groups_on(cpu).collect();
        let mut is_whole = true;
        if positions.is_empty() {
            self.add_cpu(cpu);
            positions = self.groups_on(cpu).collect();
        }
        for position in positions {
            let group = self.group(position).clone();
            let members = group.members.clone();
            let is_wanted = self.counters[members.clone()].iter().any(|member| member.is_wanted);
            let opened =
                self.open_as_agreed(&group, &self.passes[self.pass].purposes[members.clone()]);
            if is_wanted && !group.is_detached {
                read_group(
                    self.kernel,
                    &mut self.counters[members.clone()],
                    group.read_as_group,
                    &mut self.words,
                );
            }
            let started = opened
                .ok()
                .filter(|fds| !is_wanted || self.kernel.switch(fds[0].as_fd(), true).is_ok());
            let members = &mut self.counters[members];
            if group.is_detached && (!is_prompt || started.is_none()) {
                let wanted = members.iter_mut().filter(|member| member.is_wanted);
                wanted.for_each(|member| member.lose(Missing::CpuCameOnline));
            }
            is_whole &= started.is_some() || !group.is_detached;
            if let Some(fds) = started {
                members.iter_mut().zip(fds).for_each(|(member, fd)| member.replace(fd));
                self.passes[self.pass].groups[position].is_detached = false;
            }
        }
        is_whole && self.connect_cpu(cpu).is_ok()
    }

    /// Gives a CPU that was offline at first a detached copy of each group that opens there.
    fn add_cpu(&mut self, cpu: u32) {
        let aggregation = if self.setup.aggregation.follows_tasks() {
            Aggregation::Global
        } else {
            self.setup.aggregation
        };
        let topology = crate::open::topology::read_topology(self.machine, [cpu], &[aggregation])
            .unwrap_or_default();
        let place = topology.place_of(cpu, aggregation);
        if !place.is_ok_and(|place| Arc::make_mut(&mut self.layout).add_cpu(cpu, &place)) {
            return self.add_caveat(Caveat::CpuWithoutPlace(cpu), None);
        }
        self.readings = Readings::of(self.layout.clone(), &self.frame);
        let layout = self.layout.clone();
        let move_here = |counter: &Counter| {
            let id = match counter.purpose {
                Purpose::Count(id) => id,
                Purpose::Sampler(..) => return Some(counter.purpose),
                _ => return None,
            };
            let event = &layout.plan()[id];
            (event.cpus.is_none() && !event.per_pkg && layout.has_cell(id, cpu))
                .then_some(counter.purpose)
        };
        let mut copied = FxHashSet::default();
        for model in self.passes[self.pass].groups.clone() {
            let members = &self.counters[model.members.clone()];
            if self.is_uncore(&model) || !copied.insert(members[0].purpose.event()) {
                continue;
            }
            let Some(purposes) = members.iter().map(move_here).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let wanted: Vec<_> = members.iter().map(|member| member.is_wanted).collect();
            let first = self.counters.len();
            let site = Site::cpu(cpu);
            let group = OpenGroup {
                members: first..first + purposes.len(),
                site,
                is_detached: true,
                ..model
            };
            // The groups of another type of core are refused.
            let Ok(fds) = self.open_as_agreed(&group, &purposes) else { continue };
            for ((fd, &purpose), is_wanted) in fds.into_iter().zip(&purposes).zip(wanted) {
                let mut counter = Counter::new(fd, purpose);
                counter.is_wanted = is_wanted;
                self.counters.push(counter);
            }
            self.passes[self.pass].purposes.extend(purposes);
            self.passes[self.pass].groups.push(group);
        }
        self.passes[self.pass].groups.sort_by_key(|group| group.site.cpu);
    }
}

/// The kernel's announcements that a CPU has come or gone, for [`Counters::follow_cpus`].
///
/// Its descriptor is readable when there may be news. See
/// [netlink(7)](https://man7.org/linux/man-pages/man7/netlink.7.html).
#[derive(Debug)]
pub struct CpuChanges(OwnedFd);

impl CpuChanges {
    /// Starts listening, if the kernel allows it.
    pub fn listen() -> Option<Self> {
        const FROM_KERNEL: u32 = 1;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let protocol = Some(netlink::KOBJECT_UEVENT);
        let socket =
            net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, protocol).ok()?;
        net::bind(&socket, &netlink::SocketAddrNetlink::new(0, FROM_KERNEL)).ok()?;
        Some(Self(socket))
    }

    /// Whether a CPU has come or gone since the last call. It does not wait.
    pub fn has_news(&self) -> bool {
        let mut message = [0; 64];
        let mut has_news = false;
        loop {
            match rustix::io::read(&self.0, &mut message) {
                Ok(size @ 1..) => {
                    has_news |= message[..size].windows(8).any(|text| text == b"/cpu/cpu")
                }
                // Announcements were dropped, and may have been about anything.
                Err(rustix::io::Errno::NOBUFS) => has_news = true,
                _ => return has_news,
            }
        }
    }
}

impl AsFd for CpuChanges {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
