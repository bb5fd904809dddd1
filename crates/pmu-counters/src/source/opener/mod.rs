//! Opening every group of a plan at every site of a target.
//!
//! Each group is negotiated at its first site, and then opened as agreed at the others. What the kernel
//! refuses is kept as the cause of a missing count, and does not stop the rest.

mod rows;
mod samplers;

use std::borrow::Cow;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_plan::{Attr, Group, Plan, Source, Tool};
use pmu_readings::{Frame, Layout, Topology};
use pmu_sysfs::{Machine, PmuKind};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;

use super::attribution::Method;
use super::dropped::ExecWatches;
use super::hotplug::Hotplug;
use super::residency::Residency;
use super::times::Times;
use super::{Absence, Counter, Counters, OpenGroup, Pass, Purpose};
use crate::open::affinity::Pin;
use crate::open::diagnose::Diagnosis;
use crate::open::dynamic::DynamicEvents;
use crate::open::negotiate::{Negotiator, Opened, ProbeIds, Where, complete, open_counter};
use crate::open::setup::SPARE_DESCRIPTORS;
use crate::open::sites::Sites;
use crate::sys::kernel::{Kernel, Site, Start, Writes};
use crate::{Caveat, Error, Missing, Setup, Shortfall, Target};

/// For how long attaching starts over because the target keeps starting threads.
const ATTACH_PATIENCE: Duration = Duration::from_millis(500);

pub(super) type Cgroups = FxHashMap<Arc<str>, Result<OwnedFd, Missing>>;

pub(super) fn open<'m>(
    kernel: &'m dyn Kernel,
    machine: &'m Machine,
    plan: Arc<Plan>,
    setup: Setup,
    method: Method,
    probe_ids: &ProbeIds,
) -> Result<Counters<'m>, Error> {
    let absent = setup.target.absent(machine)?;
    let (asked, setup) = (setup.clone(), method.setup_to_open(setup));
    let began = Instant::now();
    loop {
        let mut sites = Sites::new(machine, &setup)?;
        let mut opener =
            Opener::new(kernel, machine, &plan, &setup, &method, probe_ids, &mut sites)?;
        let cgroups = opener.open_cgroups()?;
        // Last to first, so that the first is the one that stays open.
        let passes =
            (0..plan.passes()).rev().map(|pass| opener.open_pass(pass, &sites.tasks, &cgroups));
        let mut passes = passes.collect::<Result<Vec<_>, _>>()?;
        passes.reverse();
        // A thread that started meanwhile has inherited the counters only if its parent had them by
        // then. There is no telling, and opening them on it could count it twice.
        let is_new = |tid: &u32| sites.tasks.binary_search(tid).is_err();
        let has_late_threads = matches!(setup.target, Target::Processes(_))
            && setup.target.tasks(machine)?.iter().any(is_new);
        if !has_late_threads || began.elapsed() > ATTACH_PATIENCE {
            let shape =
                setup.each_cgroup.as_ref().map(|_| (opener.topology.clone(), opener.sites.clone()));
            let mut counters = opener.finish(passes, cgroups);
            counters.begin_attribution(asked, shape)?;
            absent.iter().for_each(|&id| counters.add_caveat(Caveat::AbsentTask(id), None));
            if has_late_threads {
                counters.fall_short(Shortfall::LateThreads);
            }
            return Ok(counters);
        }
    }
}

struct Opener<'p, 'm> {
    kernel: &'m dyn Kernel,
    machine: &'m Machine,
    plan: &'p Arc<Plan>,
    setup: &'p Setup,
    method: &'p Method,
    topology: Topology,
    negotiator: Negotiator<'p>,
    /// By event.
    sites: Vec<Vec<Site>>,
    layout: Layout,
    groups: Vec<OpenGroup>,
    counters: Vec<Counter>,
    /// By cell.
    refusals: Vec<Option<Missing>>,
    /// By cell: how many of its counters have been opened, in any pass.
    opened: Vec<u32>,
    hotplug: Hotplug,
    exec_watches: ExecWatches,
    descriptor_ceiling: u64,
}

/// Records why a cell has no value. A rejection may be forgiven later, so it hides no other cause.
fn refuse(refusals: &mut [Option<Missing>], cell: Option<usize>, why: Missing) {
    if let Some(cell) = cell
        && (why != Missing::Rejected || refusals[cell].is_none())
    {
        refusals[cell] = Some(why);
    }
}

impl<'p, 'm: 'p> Opener<'p, 'm> {
    fn new(
        kernel: &'m dyn Kernel,
        machine: &'m Machine,
        plan: &'p Arc<Plan>,
        setup: &'p Setup,
        method: &'p Method,
        probe_ids: &'p ProbeIds,
        target: &mut Sites<'_>,
    ) -> Result<Self, Error> {
        let mut sites = vec![Vec::new(); plan.events().len()];
        for (index, event) in plan.events().iter().enumerate() {
            if !matches!(event.source, Source::Tool(Tool::Duration) | Source::Constant(_)) {
                sites[index] = target.of(event)?;
            }
        }
        let topology = target.topology(plan, setup.aggregation, &sites)?;
        let mut layout = Layout::new(plan.clone(), setup.aggregation, &topology, &sites)?;
        layout.set_scaling(setup.scale);
        let mut diagnosis = Diagnosis::new(kernel, machine);
        let cgroups: FxHashSet<_> = plan.events().iter().flat_map(|event| &event.cgroup).collect();
        let cpus = target.cpus.as_ref().map_or(0, |cpus| cpus.len());
        let counters: usize = sites.iter().map(Vec::len).sum();
        diagnosis.descriptors_needed =
            (counters + cgroups.len() + cpus) as u64 + 2 * SPARE_DESCRIPTORS;
        let negotiator =
            Negotiator::new(kernel, plan, diagnosis, setup.target.is_running_task(), probe_ids);
        let refusals = vec![None; layout.cells().len()];
        let counted = plan.events().iter().zip(&sites).filter(|(event, _)| event.attr().is_some());
        let on_cpus = counted.flat_map(|(_, sites)| sites).filter(|site| site.task.is_none());
        let cpus: FxHashSet<u32> = on_cpus.filter_map(|site| site.cpu).collect();
        let hotplug = Hotplug::new(kernel, machine, &setup.target, &cpus.into_iter().collect());
        Ok(Self {
            kernel,
            machine,
            plan,
            setup,
            method,
            topology,
            negotiator,
            sites,
            opened: vec![0; refusals.len()],
            layout,
            groups: Vec::new(),
            counters: Vec::new(),
            refusals,
            hotplug,
            exec_watches: ExecWatches::new(&setup.target, plan),
            descriptor_ceiling: setup.descriptor_ceiling(),
        })
    }

    /// Opens each cgroup's folder. It fails only if none of them exists.
    fn open_cgroups(&self) -> Result<Cgroups, Error> {
        let mut opened = Cgroups::default();
        let names = self.plan.events().iter().filter_map(|event| event.cgroup.as_ref());
        let Some(first) = names.clone().next() else { return Ok(opened) };
        let hierarchy = self.machine.cgroups()?;
        let shortage = || self.negotiator.diagnosis.shortage(Errno::MFILE);
        for name in names {
            opened.entry(name.clone()).or_insert_with(|| match hierarchy.open(name) {
                Ok(Some(folder)) if folder.as_raw_fd() as u64 >= self.descriptor_ceiling => {
                    Err(shortage())
                }
                Ok(folder) => folder.ok_or(Missing::NoSuchCgroup),
                Err(error) if error.is_out_of_descriptors() => Err(shortage()),
                Err(error) if error.is_denied() => Err(Missing::CgroupDenied),
                Err(_) => Err(Missing::CgroupUnusable),
            });
        }
        if opened.values().all(|folder| matches!(folder, Err(Missing::NoSuchCgroup))) {
            return Err(Error::NoSuchCgroup(first.to_string()));
        }
        Ok(opened)
    }

    fn at<'c>(&self, site: Site, members: usize, cgroup: Option<&'c OwnedFd>) -> Where<'c> {
        let inherit = self.setup.inherits_at(site);
        Where {
            site,
            cgroup: cgroup.map(AsFd::as_fd),
            start: match (site.task, self.setup.target.command()) {
                (None, _) => Start::WhenEnabled,
                (_, Some(_)) => Start::OnExec,
                (Some(task), _)
                    if self
                        .setup
                        .companion
                        .as_ref()
                        .is_some_and(|command| command.first_id == task) =>
                {
                    Start::OnExec
                }
                _ => Start::Now,
            },
            inherit,
            // The kernel refuses to read a group while any child's copy of it is incomplete, as it
            // is during a fork or an exit. Its members can always be read one by one.
            read_as_group: members > 1 && !inherit,
            has_members: members > 1,
            writes: Writes::Nothing,
            descriptor_ceiling: self.descriptor_ceiling,
        }
    }

    fn open_pass(&mut self, pass: usize, tasks: &[u32], cgroups: &Cgroups) -> Result<Pass, Error> {
        self.counters.clear();
        self.open_groups(pass, cgroups)?;
        self.open_timelines()?;
        let residency = self.open_witnesses(tasks);
        self.groups.sort_by_key(|group| group.site.cpu);
        let purposes = self.counters.iter().map(|counter| counter.purpose).collect();
        Ok(Pass { groups: std::mem::take(&mut self.groups), purposes, residency })
    }

    fn open_groups(&mut self, pass: usize, cgroups: &Cgroups) -> Result<(), Error> {
        let (plan, all_sites) = (self.plan, std::mem::take(&mut self.sites));
        let folder_of = |group: &Group| {
            plan[group.events[0]].cgroup.as_deref().and_then(|name| cgroups.get(name))
        };
        let cgroup_of = |group: &Group| folder_of(group).and_then(|folder| folder.as_ref().ok());

        // Each group is negotiated at its first site, and then opened as agreed at the others.
        let (mut agreed, mut remaining) = (Vec::new(), Vec::new());
        let left_to_samplers = self.sampled_switches();
        for (index, group) in plan.groups().iter().enumerate() {
            let mut group = Cow::Borrowed(group);
            if let Some(switches) =
                left_to_samplers.filter(|switches| group.events.contains(switches))
            {
                group.to_mut().events.retain(|&id| id != switches);
            }
            let group = &*group;
            if group.events.is_empty() || group.pass.is_some_and(|own| own != pass) {
                continue;
            }
            if let Some(&Err(why)) = folder_of(group) {
                group.events.iter().for_each(|id| self.negotiator.refusals[id.0] = Some(why));
                continue;
            }
            // A member may be wanted at fewer sites than the rest: a per-package event, for one.
            let widest =
                group.events.iter().map(|id| &all_sites[id.0]).max_by_key(|sites| sites.len());
            let mut sites = widest.map_or(&[][..], Vec::as_slice).iter().copied();
            let mut parts = None;
            while let Some(site) = parts.is_none().then(|| sites.next()).flatten() {
                let at = self.at_for(group, site, cgroup_of(group));
                let opened = self.negotiator.open_group(group, at)?;
                let is_skipped =
                    opened.is_some() && sites.len() > 0 && self.refuse_only_here(group, site);
                parts = opened.filter(|_| !is_skipped).map(|parts| (parts, at));
            }
            let Some((parts, at)) = parts else {
                let why = if widest.is_some_and(Vec::is_empty) {
                    Missing::NoCpu
                } else {
                    self.nowhere_left(group)
                };
                group.events.iter().for_each(|id| self.negotiator.refusals[id.0] = Some(why));
                continue;
            };
            let first = agreed.len();
            for part in parts {
                agreed.push((index, part.iter().map(|&(id, _)| id).collect::<Vec<_>>()));
                self.add(index, part, at, &all_sites)?;
            }
            remaining
                .extend(sites.flat_map(|site| (first..agreed.len()).map(move |part| (site, part))));
        }

        // If the descriptors will run out, the first events get all of theirs, and so have values.
        if self.negotiator.diagnosis.descriptors_needed <= self.descriptor_ceiling {
            remaining.sort_unstable();
        } else {
            remaining.sort_unstable_by_key(|&(site, part)| (part, site));
        }
        let mut pin = Pin::default();
        for same_cpu in remaining.chunk_by(|a, b| a.0.cpu == b.0.cpu) {
            let calls: usize = same_cpu.iter().map(|&(_, part)| agreed[part].1.len()).sum();
            if let Site { cpu: Some(cpu), task: None } = same_cpu[0].0
                && self.setup.affinity
                && calls >= Pin::WORTH_CALLS
            {
                pin.move_to(cpu);
            }
            for &(site, part) in same_cpu {
                let (index, members) = &agreed[part];
                let group = &plan.groups()[*index];
                let at = self.at_for(group, site, cgroup_of(group));
                let refused =
                    |id, why| refuse(&mut self.refusals, self.layout.cell_of(id, site), why);
                if let Some(opened) = self.negotiator.open_again(members, at, refused)? {
                    self.add(*index, opened, at, &all_sites)?;
                }
            }
        }
        self.sites = all_sites;
        Ok(())
    }

    /// If `group` has just been refused for a reason that may not hold at its other sites, records
    /// that for `site` alone, and says so.
    fn refuse_only_here(&mut self, group: &Group, site: Site) -> bool {
        let is_local = |why: Missing| match why {
            // An uncore unit that one package lacks is rejected there.
            Missing::Rejected => self.plan.pmu_of(group).kind == PmuKind::Uncore,
            Missing::ForeignTask | Missing::Denied => site.task.is_some(),
            _ => false,
        };
        let causes = group
            .events
            .iter()
            .map(|id| self.negotiator.refusals[id.0].filter(|&why| is_local(why)));
        let Some(causes) = causes.collect::<Option<Vec<_>>>() else { return false };
        for (id, why) in group.events.iter().zip(causes) {
            refuse(&mut self.refusals, self.layout.cell_of(*id, site), why);
        }
        true
    }

    /// Why a group found no site to open at.
    fn nowhere_left(&self, group: &Group) -> Missing {
        let on_tasks = !matches!(self.setup.target, Target::Cpus(_))
            && self.plan.pmu_of(group).kind != PmuKind::Uncore;
        if on_tasks { Missing::TargetGone } else { Missing::UnknownToPmu }
    }

    fn add(
        &mut self,
        planned: usize,
        opened: Opened,
        at: Where<'_>,
        sites: &[Vec<Site>],
    ) -> Result<(), Error> {
        let started = complete(self.kernel, &opened[0].1, at);
        let (plan, site, first) = (self.plan, at.site, self.counters.len());
        let hardware = opened.iter().map(|(id, _)| &plan[*id].pmu).find(|pmu| !pmu.is_software());
        let core_type =
            hardware.and_then(|pmu| plan.core_types().iter().position(|core| core == pmu));
        let absence = match (hardware, site, core_type) {
            (None, ..) | (_, Site { cpu: Some(_), task: Some(_) }, _) => Absence::Harmless,
            (_, Site { cpu: None, .. }, Some(core_type)) => {
                Absence::OnHybrid { core_type, expected_share: plan.groups()[planned].share }
            }
            _ => Absence::Multiplexed,
        };
        for (event, fd) in opened {
            let counts = !plan[event].per_pkg || sites[event.0].contains(&site);
            if let Some(cell) = self.layout.cell_of(event, site).filter(|_| counts) {
                self.opened[cell] += 1;
                let failure = started.err().map(|errno| Missing::Os(errno.raw_os_error()));
                self.refusals[cell] = failure.or(self.refusals[cell]);
            }
            let purpose = if counts { Purpose::Count(event) } else { Purpose::Passenger(event) };
            self.counters.push(Counter::new(fd, purpose));
        }
        let is_sampled = at.writes == Writes::NothingButIsSampled;
        let clock =
            if is_sampled { self.add_samplers(first, at, hardware.is_some())? } else { None };
        self.groups.push(OpenGroup {
            planned: Some(planned),
            clock,
            is_software: hardware.is_none(),
            is_detached: false,
            members: first..self.counters.len(),
            site,
            start: at.start,
            read_as_group: at.read_as_group,
            absence,
        });
        Ok(())
    }

    fn open_witnesses(&mut self, tasks: &[u32]) -> Residency {
        if !self.groups.iter().any(|group| matches!(group.absence, Absence::OnHybrid { .. })) {
            return Residency::default();
        }
        let (mut residency, witnesses) = Residency::new(self.plan, tasks);
        self.negotiator.diagnosis.descriptors_needed += (tasks.len() * witnesses.len()) as u64;
        for &task in tasks {
            for &witness in &witnesses {
                let at = self.at(Site { cpu: Some(witness.cpu), task: Some(task) }, 1, None);
                match open_counter(self.kernel, &Attr::USER_DUMMY, at, None) {
                    Ok(fd) => {
                        self.groups.push(OpenGroup {
                            planned: None,
                            clock: None,
                            is_software: true,
                            members: self.counters.len()..self.counters.len() + 1,
                            site: at.site,
                            start: at.start,
                            read_as_group: false,
                            absence: Absence::Harmless,
                            is_detached: false,
                        });
                        self.counters.push(Counter::new(fd, Purpose::Witness(witness)));
                    }
                    Err(errno) => {
                        residency.refuse_witness(task, self.negotiator.diagnosis.shortage(errno))
                    }
                }
            }
        }
        residency
    }

    fn finish(mut self, passes: Vec<Pass>, cgroups: Cgroups) -> Counters<'m> {
        self.describe_rows();
        self.forgive_absent_units();
        self.mark_vanished_threads();
        let widest = passes
            .iter()
            .flat_map(|pass| &pass.groups)
            .map(|group| group.members.len())
            .max()
            .unwrap_or(0);
        let times = Times::new(self.machine, self.plan, self.setup, &self.sites);
        let (refusals, frame) = (self.refused_sites(), Frame::new(Duration::ZERO));
        let layout = Arc::new(self.layout);
        Counters {
            machine: self.machine,
            kernel: self.kernel,
            setup: self.setup.clone(),
            method: self.method.clone(),
            attribution: None,
            is_target_gone: false,
            starved: Vec::new(),
            idle_places: Vec::new(),
            readings: pmu_readings::CountTable::missing(layout.clone(), Missing::Disabled).into(),
            frame,
            plan: self.plan.clone(),
            by_pass: vec![None; passes.len()],
            layout,
            cgroups,
            passes,
            pass: 0,
            counters: self.counters,
            fallbacks: self.negotiator.fallbacks,
            refusals,
            times,
            hotplug: self.hotplug,
            exec_watches: self.exec_watches,
            shortfall: None,
            descriptor_ceiling: self.descriptor_ceiling,
            words: vec![0; 3 + widest],
            probes: DynamicEvents::default(),
        }
    }
}
