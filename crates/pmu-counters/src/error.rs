//! Failures that end a measurement. An event that cannot be counted is not one: see [`Missing`].

use std::io;

use pmu_sysfs::CpuSet;

use crate::Missing;

fn with_cure(why: Missing) -> String {
    why.cure().map_or(why.to_string(), |cure| format!("{why}\n  cure: {cure}"))
}

/// A measurement that cannot be made at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine cannot be read.
    #[error(transparent)]
    Machine(#[from] pmu_sysfs::Error),
    /// The events cannot be planned.
    #[error(transparent)]
    Plan(#[from] pmu_plan::Error),
    /// A process or thread to attach to does not exist.
    #[error("there is no process or thread {0}")]
    NoSuchTask(u32),
    /// None of the listed CPUs is online.
    #[error("no CPU of '{listed}' is online; the online CPUs are {online}")]
    NoOnlineCpu {
        /// The CPUs asked for.
        listed: CpuSet,
        /// The CPUs that there are.
        online: CpuSet,
    },
    /// A cgroup does not exist.
    #[error("there is no cgroup '{0}'")]
    NoSuchCgroup(String),
    /// The plan's formulas were made for other CPUs or tasks than the target.
    #[error(
        "the metrics were planned for the scope {planned:?}, and would be wrong for this target; set the request's scope to {needed:?}"
    )]
    WrongScope {
        /// The scope of the request.
        planned: pmu_plan::Scope,
        /// The scope of the target.
        needed: pmu_plan::Scope,
    },
    /// The setup contradicts itself or the plan.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// A CPU has no place of the kind that counts are to be summed by.
    #[error(transparent)]
    Place(#[from] pmu_readings::UnknownPlace),
    /// The CPUs' counts cannot be split among tasks or cgroups.
    #[error("cannot follow tasks on the CPUs: {}", with_cure(*.0))]
    CannotSplit(Missing),
    /// Nor can a command's own counts be, because they are read before it ends or the kernel is too old.
    #[error("{}, so a command's tasks must be followed on the CPUs, but {}",
        if *is_kernel_too_old { "this kernel does not report each task's counts at its exit" } else { "with intervals, a delay or a control channel, counts are needed before tasks exit" },
        with_cure(*why))]
    CannotSplitCommand {
        /// Why the CPUs cannot be counted.
        why: Missing,
        /// A newer kernel would do.
        is_kernel_too_old: bool,
    },
    /// Nothing of the target can be sampled.
    #[error("cannot sample: {}", with_cure(*.0))]
    CannotSample(Missing),
    /// The calls of functions cannot be followed.
    #[error("cannot count inside functions: {}", with_cure(*.0))]
    CannotFollowCalls(Missing),
    /// A file has changed since the places of its probes were looked up.
    #[error("{} has changed since its symbols were read, so its probes would be in the wrong places", .0.display())]
    ProbedFileChanged(std::path::PathBuf),
    /// The kernel refused a tracepoint's filter.
    #[error("the kernel refused the filter '{filter}' for {event}: {cause}")]
    Filter {
        /// The tracepoint.
        event: String,
        /// The filter.
        filter: String,
        /// The kernel's answer.
        cause: io::Error,
    },
    /// The command could not be executed.
    #[error("cannot run '{program}': {cause}")]
    Exec {
        /// The command's first word.
        program: String,
        /// What `execvp` said.
        cause: io::Error,
    },
    /// Some other call failed.
    #[error("cannot {action}: {cause}")]
    Os {
        /// What was being done.
        action: &'static str,
        /// The system's answer.
        cause: io::Error,
    },
}

/// A measurement that makes no sense as it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SetupError {
    #[error("cgroups are counted on CPUs, not on tasks")]
    CgroupsOnTasks,
    #[error("counts by CPU or cgroup need CPUs as the target")]
    WrongAggregation,
    #[error("counts can be split among tasks or among cgroups, but only once")]
    SplitTwice,
    #[error(
        "tasks and cgroups cannot be followed across the several runs that these events take without multiplexing"
    )]
    SplitAcrossPasses,
    #[error("counts by function need functions, and a plan whose basis is calls")]
    NoFunctions,
    #[error("the target is a session's command, but there is none")]
    NoCommand,
    #[error("a command needs a program, and cannot hold a NUL byte")]
    BadCommand,
    #[error(
        "the command reads its standard input, which is a pipe, so a further run cannot get the same input; redirect it from a file"
    )]
    InputConsumed,
    #[error("the cost of SMIs needs an Intel PMU with freeze_on_smi")]
    NoFreezeOnSmi,
}

impl Error {
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Os { action, cause: cause.into() }
    }
}
