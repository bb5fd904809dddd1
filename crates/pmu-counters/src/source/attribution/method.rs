//! Choosing how counts are split among tasks or cgroups, and what that adds to the events.

use pmu_plan::{Attr, Plan};
use pmu_sysfs::{Machine, PmuKind};

use super::{calls, exits, ids};
use crate::open::anchors::can_sample_inherited;
use crate::open::diagnose::Diagnosis;
use crate::open::dynamic::DynamicEvents;
use crate::open::negotiate::{CONTEXT_SWITCHES, Where, open_counter};
use crate::sys::kernel::{Sampling, Site, Start, Writes};
use crate::sys::perf::Linux;
use crate::{Aggregation, Error, Missing, Setup, SetupError, Target};

pub(super) const CPU_CLOCK: Attr = Attr::new(Attr::SOFTWARE, 0);

/// Counters for each cgroup are cheap up to this many descriptors, or cgroups.
const FEW_DESCRIPTORS: u64 = 1024;
const FEW_CGROUPS: usize = 4;
/// How often the counts of a call that goes on are taken, in nanoseconds of its CPU time.
const CALL_TIMER: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// Each place has counters of its own.
    Counters,
    /// Groups on each CPU are sampled by these members. It takes the right to count whole CPUs.
    Switches { triggers: Vec<Trigger>, with_cgroup: bool, with_ids: bool },
    /// A command's tasks inherit its groups, and each reports them when it exits. It takes no privilege,
    /// but every `fork` copies a counter for each event and CPU.
    Exits,
    /// Groups are sampled when functions are entered and left. They are on each CPU, or else each task has
    /// its own on each CPU. The functions that are counted are numbered from `first`.
    Calls { triggers: Vec<Trigger>, on_cpus: bool, first: usize, with_ids: bool },
}

/// What makes a member of a group write the counts of that group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// A task leaves the CPU.
    Switch,
    /// The group has been on the counters for so many nanoseconds.
    Timer(u64),
    /// A task has executed a program. This is the tracepoint's id.
    Exec(u64),
    /// A task has moved itself, or another, to a cgroup. This is the tracepoint's id.
    Move(u64),
    /// A task that has inherited the group exits.
    Exit,
    /// A task has reached a probe, or returned from a function that has a return probe. This is the tracepoint's id.
    Probe(u64),
    ReturnProbe(u64),
    /// A task has begun to exit. This is the tracepoint's id.
    ThreadEnd(u64),
    /// Nothing does. It leads a group of samplers, whose own reads would have ids among their counts.
    Never,
}

impl Trigger {
    pub(crate) fn attr(self) -> Attr {
        match self {
            Self::Switch => Attr::new(Attr::SOFTWARE, CONTEXT_SWITCHES),
            Self::Timer(_) => CPU_CLOCK,
            Self::Exit | Self::Never => Attr::USER_DUMMY,
            Self::Exec(id)
            | Self::Move(id)
            | Self::Probe(id)
            | Self::ReturnProbe(id)
            | Self::ThreadEnd(id) => Attr::new(Attr::TRACEPOINT, id),
        }
    }
}

/// Why this process cannot sample the CPUs' switches, if it cannot.
fn obstacle(machine: &Machine, with_cgroup: bool) -> Result<Option<Missing>, Error> {
    let site = Site::cpu(machine.online_cpus()?.first().unwrap_or(0));
    let at = Where::alone(
        site,
        Start::WhenEnabled,
        Writes::Samples(Sampling { with_cgroup, ..Sampling::EACH }),
    );
    let refusal = open_counter(&Linux, &Trigger::Switch.attr(), at, None).err();
    Ok(refusal.map(|errno| match errno {
        rustix::io::Errno::INVAL if with_cgroup => Missing::NoCgroupSamples,
        _ => Diagnosis::new(&Linux, machine).cpu_refusal(errno),
    }))
}

/// A quarter of the time for which the kernel leaves a group on the counters, if the plan has groups
/// that take turns. The kernel stops a group that is sampled too often.
fn timer(machine: &Machine, plan: &Plan) -> Option<Trigger> {
    let mut waiting =
        plan.groups().iter().filter(|group| group.share < 1.0).map(|group| plan.pmu_of(group));
    let pmu = waiting.find(|pmu| pmu.kind != PmuKind::Uncore)?;
    let turn = machine
        .attribute(&format!("bus/event_source/devices/{}/perf_event_mux_interval_ms", pmu.name));
    let milliseconds: u64 = turn.ok().flatten().and_then(|text| text.parse().ok()).unwrap_or(1);
    let most_a_second =
        machine.kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX).max(1);
    Some(Trigger::Timer(
        (milliseconds.max(1).saturating_mul(250_000))
            .max(2_000_000_000 / most_a_second.cast_unsigned()),
    ))
}

impl Setup {
    /// Whether counters on the threads that exist now can give the places that are asked for.
    pub(crate) fn can_count_each_thread(&self) -> bool {
        match self.target {
            Target::Processes(_) => true,
            Target::AllThreads => self.aggregation == Aggregation::Thread,
            _ => false,
        }
    }

    /// Whether `plan` in each of so many cgroups takes so many descriptors that
    /// [`each_cgroup`](Self::each_cgroup) is the better way, and the kernel allows that.
    pub fn has_costly_cgroups(&self, machine: &Machine, plan: &Plan, cgroups: usize) -> bool {
        let cpus = match &self.target {
            Target::Cpus(Some(listed)) => listed.len(),
            _ => machine.online_cpus().map_or(1, |online| online.len()),
        };
        let counters: usize = plan.groups().iter().map(|group| group.events.len()).sum();
        let descriptors = (cgroups as u64).saturating_mul((counters * cpus + 1) as u64);
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .maximum
            .unwrap_or(u64::MAX);
        cgroups > FEW_CGROUPS
            && descriptors > FEW_DESCRIPTORS.min(limit / 2)
            && matches!(obstacle(machine, true), Ok(None))
    }
}

impl Method {
    pub(crate) fn choose(machine: &Machine, plan: &Plan, setup: &Setup) -> Result<Self, Error> {
        let with_cgroup = setup.each_cgroup.is_some() || setup.aggregation == Aggregation::Cgroup;
        let is_command = setup.target.command().is_some();
        if !with_cgroup && !setup.aggregation.is_by_task()
            || matches!(setup.target, Target::Threads(_) | Target::CallingThread)
        {
            return Ok(Self::Counters);
        }
        let can_have_counters = setup.can_count_each_thread();
        let has_cpu_times = plan.events().iter().any(|event| event.cpu_time().is_some());
        if can_have_counters && (plan.passes() > 1 || has_cpu_times) {
            return Ok(Self::Counters);
        }
        if plan.passes() > 1 {
            return Err(SetupError::SplitAcrossPasses.into());
        }

        match obstacle(machine, with_cgroup)? {
            None => {}
            Some(_) if can_have_counters => return Ok(Self::Counters),
            Some(_) if is_command && setup.is_read_once && exits::are_reported(machine) => {
                return Ok(Self::Exits);
            }
            Some(why)
                if is_command
                    && !matches!(
                        why,
                        Missing::Seccomp
                            | Missing::NoSystemCall
                            | Missing::Paranoid { needed: 2, .. }
                    ) =>
            {
                return Err(Error::CannotSplitCommand {
                    why,
                    is_kernel_too_old: setup.is_read_once,
                });
            }
            Some(why) => return Err(Error::CannotSplit(why)),
        }
        let id = |name| machine.tracefs().ok()?.id(name).ok()?;
        // Closing a tracepoint is slow, and the moment before an `exec` matters only to exact counts.
        let marks_exec = (is_command || setup.companion.is_some())
            && plan.events().iter().any(|event| event.tracepoint.is_some());
        let exec = marks_exec.then(|| id("sched:sched_process_exec")).flatten().map(Trigger::Exec);
        let moves =
            with_cgroup.then(|| id("cgroup:cgroup_attach_task")).flatten().map(Trigger::Move);
        let triggers = [Some(Trigger::Switch), timer(machine, plan), exec, moves];
        Ok(Self::Switches {
            triggers: triggers.into_iter().flatten().collect(),
            with_cgroup,
            with_ids: ids::are_shared(&Trigger::Switch.attr()),
        })
    }

    /// The way to count inside the functions of `setup`, whose probes this makes.
    pub(crate) fn for_calls(
        machine: &Machine,
        plan: &Plan,
        setup: &Setup,
        events: &mut DynamicEvents,
    ) -> Result<Self, Error> {
        let own = calls::costs::functions()
            .ok_or(Error::CannotFollowCalls(Missing::ProbeRefused(libc::ENOENT)))?;
        let probes = calls::probes::make(machine, events, own.iter().chain(&setup.functions));
        let mut triggers =
            vec![Trigger::Switch, timer(machine, plan).unwrap_or(Trigger::Timer(CALL_TIMER))];
        triggers.extend(probes.map_err(Error::CannotFollowCalls)?);
        triggers.extend(machine.tracefs()?.id("sched:sched_process_exit")?.map(Trigger::ThreadEnd));
        obstacle(machine, false)?.map_or(Ok(()), |why| Err(Error::CannotFollowCalls(why)))?;
        // A probe on the CPUs stops every process that has the function, so tasks' own counters are better.
        let on_cpus = matches!(setup.target, Target::Cpus(_) | Target::AllThreads)
            || setup.inherit && !can_sample_inherited();
        Ok(Self::Calls {
            triggers,
            on_cpus,
            first: own.len(),
            with_ids: ids::are_shared(&Trigger::Switch.attr()),
        })
    }

    pub(crate) fn is_on_cpus(&self) -> bool {
        matches!(self, Self::Switches { .. } | Self::Calls { on_cpus: true, .. })
    }

    pub(crate) fn triggers(&self) -> &[Trigger] {
        match self {
            Self::Switches { triggers, .. } | Self::Calls { triggers, .. } => triggers,
            Self::Exits => &[Trigger::Exit],
            Self::Counters => &[],
        }
    }

    /// Whether samples need [repair](ids::IdRepair).
    pub(crate) fn with_ids(&self) -> bool {
        matches!(self, Self::Switches { with_ids: true, .. } | Self::Calls { with_ids: true, .. })
    }

    pub(super) fn with_cgroup(&self) -> bool {
        matches!(self, Self::Switches { with_cgroup: true, .. })
    }

    /// Where the counters are opened, and how they are summed before they are split.
    pub(crate) fn setup_to_open(&self, mut setup: Setup) -> Setup {
        if *self != Self::Counters && setup.aggregation.follows_tasks() {
            setup.aggregation = Aggregation::Global;
        }
        if self.is_on_cpus() {
            setup.companion = None;
            if !matches!(setup.target, Target::Cpus(_)) {
                setup.target = Target::Cpus(None);
            }
        }
        setup.is_on_each_cpu = matches!(self, Self::Exits | Self::Calls { on_cpus: false, .. });
        setup
    }

    /// How the member that samples a group at `at` is opened. Times are costly to sample, and a clock
    /// among software events says the same.
    pub(crate) fn for_sampler<'c>(
        &self,
        trigger: Trigger,
        has_clock: bool,
        at: Where<'c>,
    ) -> Where<'c> {
        let samples = |period| {
            Writes::Samples(Sampling {
                period,
                with_times: !has_clock,
                with_cgroup: self.with_cgroup(),
                with_fields: matches!(trigger, Trigger::Probe(_) | Trigger::ReturnProbe(_)),
                with_ids: self.with_ids(),
            })
        };
        let writes = match trigger {
            Trigger::Exit => Writes::CountsAtExit,
            Trigger::Never => Writes::NothingButIsSampled,
            Trigger::Timer(period) => samples(period),
            _ => samples(1),
        };
        Where { writes, ..at }
    }
}
