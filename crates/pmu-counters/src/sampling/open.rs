//! Opening a sampler's rings and events.

use std::os::fd::{AsFd, OwnedFd};

use pmu_plan::{Attr, Event, EventId, Plan, Source};
use pmu_readings::{Sample, Site};
use pmu_sysfs::{Machine, PmuKind};
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::SampledEvent;
use super::activity::Decoder;
use crate::open::diagnose::Diagnosis;
use crate::open::negotiate::{Negotiator, ProbeIds, Where, open_counter};
use crate::open::setup::SPARE_DESCRIPTORS;
use crate::open::sites::Sites;
use crate::ring::feeds::Feeds;
use crate::sys::kernel::{Start, Writes};
use crate::sys::perf::Linux;
use crate::sys::ring::Ring;
use crate::sys::this::thread_id;
use crate::{Error, Missing, Setup, Target};

/// It holds the records of a hundred processes, and is emptied after each.
const TASK_RING: usize = 128 << 10;
/// Each ring of samples is this part of what a CPU may have, which leaves room for its ring of tasks.
const SAMPLE_RING_DIVISOR: usize = 2;

pub(super) struct Opened {
    pub(super) feeds: Feeds,
    pub(super) decoder: Decoder,
    pub(super) events: Vec<Result<SampledEvent, Missing>>,
    pub(super) counters: Vec<(EventId, Site, OwnedFd)>,
    pub(super) followers: FxHashMap<Site, OwnedFd>,
}

/// Whether the ring at this position is one of samples.
pub(super) fn has_samples(ring: usize) -> bool {
    ring % 2 == 1
}

/// The ring of tasks and the ring of samples of one CPU. Any user may have them on an event of this thread.
fn rings(cpu: u32, sample_bytes: usize) -> Result<[Ring; 2], Errno> {
    let open = |wake_after| {
        let site = Site { cpu: Some(cpu), task: Some(thread_id()) };
        let writes = Writes::Ring { wake_after, tasks: false, cgroups: false };
        open_counter(
            &Linux,
            &Attr::USER_DUMMY,
            Where::alone(site, Start::WhenEnabled, writes),
            None,
        )
    };
    Ok([Feeds::ring(TASK_RING, |_| open(1))?, Feeds::ring(sample_bytes, open)?])
}

/// How many samples a second the kernel is to aim for, or `None` for one at each occurrence.
/// `earlier` events have been given their rates.
fn rate(machine: &Machine, attr: &Attr, frequency: u32, earlier: usize) -> Option<u32> {
    let is_in_software = matches!(attr.kind, Attr::SOFTWARE | Attr::TRACEPOINT | Attr::BREAKPOINT);
    if is_in_software && !attr.is_clock() {
        // Such an event costs far more than its sample, and comes in bursts that no period could follow.
        return None;
    }
    let most =
        machine.kernel_setting("perf_event_max_sample_rate").and_then(|most| most.try_into().ok());
    // With a prime rate of its own, no event keeps step with a program's
    // timers, or with another event's interrupts.
    let is_prime = |&number: &u32| (2..=number.isqrt()).all(|divisor| number % divisor != 0);
    let highest = frequency.min(most.unwrap_or(u32::MAX)).max(1);
    let near: Vec<_> =
        (highest - highest / 10..=highest).rev().filter(is_prime).take(earlier + 1).collect();
    Some(near.get(earlier % near.len().max(1)).copied().unwrap_or(highest))
}

fn is_same(a: &Event, b: &Event) -> bool {
    (a.source, &a.pmu, &a.filter, &a.cgroup, &a.cpus, &a.probes)
        == (b.source, &b.pmu, &b.filter, &b.cgroup, &b.cpus, &b.probes)
}

struct Opener<'a> {
    machine: &'a Machine,
    setup: &'a Setup,
    negotiator: Negotiator<'a>,
    rings: FxHashMap<u32, [Ring; 2]>,
    opened: Opened,
}

impl Opener<'_> {
    fn at<'c>(&self, site: Site, start: Start, writes: Writes) -> Where<'c> {
        let start = if self.setup.target.command().is_some() { Start::OnExec } else { start };
        let (inherit, descriptor_ceiling) =
            (self.setup.inherits_at(site), self.setup.descriptor_ceiling());
        Where { inherit, descriptor_ceiling, ..Where::alone(site, start, writes) }
    }

    fn redirect(&self, event: &OwnedFd, site: Site, has_samples: bool) -> Result<u64, Errno> {
        let rings = site.cpu.and_then(|cpu| self.rings.get(&cpu)).ok_or(Errno::NODEV)?;
        Linux::redirect(event.as_fd(), rings[usize::from(has_samples)].as_fd())
    }

    fn follow(&mut self, site: Site) -> Result<(), Error> {
        let at = self.at(site, Start::Now, Writes::MappingsAndTasks);
        let follower = open_counter(&Linux, &Attr::USER_DUMMY, at, None);
        match follower.and_then(|follower| self.redirect(&follower, site, false).map(|_| follower))
        {
            Ok(follower) => drop(self.opened.followers.insert(site, follower)),
            Err(errno) if self.negotiator.is_gone(errno, site) => {}
            Err(errno) => {
                return Err(Error::CannotSample(
                    self.negotiator.diagnosis.site_refusal(errno, site),
                ));
            }
        }
        Ok(())
    }

    fn sample(
        &mut self,
        id: EventId,
        event: &Event,
        sites: Vec<Site>,
        frequency: u32,
    ) -> Result<Result<SampledEvent, Missing>, Error> {
        let attr = match event.source {
            Source::Kernel(attr) if event.pmu.kind != PmuKind::Uncore => attr,
            Source::Unavailable(cause) => {
                return Ok(Err(self.negotiator.diagnosis.unavailable(cause)));
            }
            _ => return Ok(Err(Missing::NotSampled)),
        };
        let open_cgroup = |name: &str| {
            self.machine.cgroups()?.open(name)?.ok_or_else(|| Error::NoSuchCgroup(name.to_owned()))
        };
        let cgroup = event.cgroup.as_deref().map(open_cgroup).transpose()?;
        let writes = Writes::Addresses { frequency: rate(self.machine, &attr, frequency, id.0) };
        let (mut is_open, mut refusal) = (false, None);
        for site in sites {
            let at = Where {
                cgroup: cgroup.as_ref().map(AsFd::as_fd),
                ..self.at(site, Start::WhenEnabled, writes)
            };
            let opened = match is_open {
                true => self.negotiator.open_again(&[id], at, |_, why| refusal = Some(why))?,
                false => self.negotiator.open_alone(id, at, |why| refusal = Some(why))?,
            };
            if let Some(why) = refusal {
                self.opened.counters.retain(|(own, ..)| *own != id);
                return Ok(Err(why));
            }
            for (_, counter) in opened.into_iter().flatten() {
                let counter_id = self
                    .redirect(&counter, site, true)
                    .map_err(Error::during("connect an event to its ring"))?;
                self.opened.decoder.counters.insert(counter_id, (id, site.cpu.unwrap_or(0)));
                self.opened.counters.push((id, site, counter));
                is_open = true;
            }
        }
        let fallback = self.negotiator.fallbacks[id.0];
        let precise = fallback.apply(attr).precise;
        let sampled = SampledEvent {
            reported_as: id,
            total: Sample::default(),
            precise,
            is_user_only: fallback.user_only,
        };
        let nowhere =
            if self.setup.target.is_running_task() { Missing::TargetGone } else { Missing::NoCpu };
        Ok(if is_open { Ok(sampled) } else { Err(nowhere) })
    }
}

pub(super) fn open(
    machine: &Machine,
    plan: &Plan,
    setup: &Setup,
    frequency: u32,
    probe_ids: &ProbeIds,
) -> Result<Opened, Error> {
    setup.check(plan)?;
    setup.target.absent(machine)?;
    let mut sites = Sites::new(machine, &Setup { is_on_each_cpu: true, ..setup.clone() })?;
    let cpus = machine.online_cpus()?;
    let mut diagnosis = Diagnosis::new(&Linux, machine);
    diagnosis.descriptors_needed =
        (cpus.len() * (2 + sites.tasks.len().max(1) * (1 + plan.events().len()))) as u64
            + 2 * SPARE_DESCRIPTORS;
    let bytes = Feeds::share_of(cpus.len()) / SAMPLE_RING_DIVISOR;
    let rings = cpus.iter().map(|cpu| Ok((cpu, rings(cpu, bytes)?))).collect::<Result<_, Errno>>();
    let rings = rings.map_err(|errno| Error::CannotSample(diagnosis.ring_refusal(errno)))?;
    let feeds = Feeds::new().map_err(Error::during("wait for samples"))?;
    let mut opener = Opener {
        machine,
        setup,
        negotiator: Negotiator::new(
            &Linux,
            plan,
            diagnosis,
            setup.target.is_running_task(),
            probe_ids,
        ),
        rings,
        opened: Opened {
            feeds,
            decoder: Decoder::default(),
            events: Vec::new(),
            counters: Vec::new(),
            followers: FxHashMap::default(),
        },
    };

    // A task may map its code on a CPU that is not sampled.
    let on_cpus = matches!(setup.target, Target::Cpus(_));
    for task in sites.tasks.iter().copied().map(Some).chain(on_cpus.then_some(None)) {
        cpus.iter().try_for_each(|cpu| opener.follow(Site { cpu: Some(cpu), task }))?;
    }
    for (id, event) in plan.events().iter().enumerate() {
        let sampled = match plan.events()[..id].iter().position(|earlier| is_same(earlier, event)) {
            Some(earlier) => opener.opened.events[earlier],
            None => opener.sample(EventId(id), event, sites.of(event)?, frequency)?,
        };
        opener.opened.events.push(sampled);
    }
    let Opener { rings, mut opened, .. } = opener;
    for ring in rings.into_values().flatten() {
        opened.feeds.put(None, ring).map_err(Error::during("wait for samples"))?;
    }
    Ok(opened)
}
