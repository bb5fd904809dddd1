//! Taking a profile: planning what to sample, running the target, and putting the rows in order.

mod notes;

use std::sync::Arc;

use pmu_counters::{Cancel, Command, Missing, Observer, Sampler, Session, Setup, Target};
use pmu_plan::{Basis, Merge, Plan, Planner, Request, RowId};
use pmu_sysfs::Machine;

use crate::estimate::{self, Content, Estimator};
use crate::rows::{self, Sums};
use crate::sampling::Tally;
use crate::{Column, Location, Options, Profile, Row, UnknownColumn};

/// What is sampled if nothing is named: of each list, the first metric that this CPU has as a ratio of
/// two events. Then they all fit the counters at once.
const USUAL: [&[&str]; 3] =
    [&["insn_per_cycle"], &["branch_mpki"], &["llc_mpki", "l2_mpki", "l1d_mpki"]];
/// The row of the clock, which comes before what was asked for.
const CLOCK: RowId = RowId(0);

/// A profile that cannot be taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The events cannot be planned.
    #[error(transparent)]
    Plan(#[from] pmu_plan::Error),
    /// The target cannot be sampled, or the command cannot be run.
    #[error(transparent)]
    Counters(#[from] pmu_counters::Error),
    /// The column to sort by does not exist.
    #[error(transparent)]
    Sort(#[from] UnknownColumn),
}

/// A profile that is planned, and can be taken any number of times.
#[derive(Debug)]
pub struct Profiler<'m> {
    machine: &'m Machine,
    plan: Arc<Plan>,
    /// One clock, which shows what a session notices of tasks: orphans, and counters that are dropped.
    watch: Arc<Plan>,
    columns: Vec<Column>,
    has_usual_columns: bool,
    /// What is sampled. For the profiler's own command, the target is [`Target::SessionCommand`].
    pub setup: Setup,
    /// The command. If it is not the target, it only sets the length of the run.
    pub command: Option<Command>,
    /// How the profile is taken and laid out.
    pub options: Options,
}

fn add_usual(planner: &Planner<'_>, request: &mut Request) {
    let is_possible = |name: &&&str| {
        let mut alone = request.clone();
        alone.metrics = vec![(**name).to_owned()];
        planner.plan(&alone).is_ok_and(|plan| {
            let is_ratio = plan.metrics().iter().all(|metric| metric.formula.inputs.len() <= 2);
            is_ratio
                && plan.events().iter().all(|event| event.attr().is_some() && !event.is_doubtful)
        })
    };
    let has_pmu = planner.machine().core_pmus().is_ok_and(|cores| cores.len() > 0);
    let possible =
        USUAL.iter().filter(|_| has_pmu).filter_map(|names| names.iter().find(is_possible));
    request.metrics = possible.map(|&name| name.to_owned()).collect();
    request.events.extend(request.metrics.is_empty().then(|| "page-faults".into()));
}

/// Shares 8,000 interrupts a second among the events that are on one core's counters at a time.
fn usual_frequency(plan: &Plan) -> u32 {
    let in_hardware =
        plan.events().iter().filter(|event| event.attr().is_some() && !event.pmu.is_software());
    8000 / (in_hardware.count() / plan.core_types().len().max(1)).clamp(2, 4) as u32
}

/// Starts the sampler at the moment when a session's command exists, and has not been executed.
struct Starter<'p, 'm> {
    profiler: &'p Profiler<'m>,
    sampler: Option<Sampler<Tally>>,
}

impl Observer for Starter<'_, '_> {
    fn attach(&mut self, command: Option<u32>) -> Result<(), pmu_counters::Error> {
        let Profiler { machine, plan, setup, options, .. } = self.profiler;
        let mut setup = setup.clone();
        if let (Target::SessionCommand, Some(pid)) = (&setup.target, command) {
            setup.target = Target::Command(pid);
        }
        let tally = || Tally::new(plan, plan[CLOCK].events[0], &setup.target, options.by);
        self.sampler = Some(Sampler::start(
            machine,
            plan,
            &setup,
            options.frequency.unwrap_or_else(|| usual_frequency(plan)),
            tally,
        )?);
        Ok(())
    }
}

impl<'m> Profiler<'m> {
    /// Plans the events and metrics of `request` for `target`, after a clock. If it names none, they are
    /// instructions per cycle and branch and cache misses, or page faults where there is no PMU.
    ///
    /// # Errors
    /// If the request cannot be planned.
    pub fn new(
        machine: &'m Machine,
        planner: &Planner<'_>,
        request: &Request,
        target: Target,
    ) -> Result<Self, Error> {
        let (mut request, has_usual_columns) = (request.clone(), request.is_default());
        request.basis = Basis::Samples;
        request.scope = target.scope();
        request.merge = Merge::CoreTypes;
        request.metric_options.group = false;
        request.metric_options.thresholds = false;
        if has_usual_columns {
            add_usual(planner, &mut request);
        }
        let on_cpus = matches!(target, Target::Cpus(_));
        request.events.insert(0, if on_cpus { "cpu-clock" } else { "task-clock" }.into());
        let plan = planner.plan(&request)?;
        let columns = estimate::columns(&plan, planner.plan_events(&request)?.rows().len());
        let watch = if on_cpus {
            Plan::default()
        } else {
            planner.plan_events(&Request::events("task-clock"))?
        };
        Ok(Self {
            machine,
            plan: plan.into(),
            watch: watch.into(),
            columns,
            has_usual_columns,
            setup: Setup::new(target),
            command: None,
            options: Options::default(),
        })
    }

    /// Samples only the tasks of a cgroup and of its descendants. The target must be CPUs.
    ///
    /// # Errors
    /// As [`Plan::for_each_cgroup`].
    pub fn in_cgroup(self, name: &str) -> Result<Self, Error> {
        Ok(Self { plan: self.plan.for_each_cgroup(&[name])?.into(), ..self })
    }

    /// Samples until the command or the target's tasks have exited, the time is up, or `cancel` says so.
    ///
    /// # Errors
    /// If the target cannot be sampled, the command cannot be executed, or the column to sort by does not exist.
    pub fn run(&self, cancel: Option<&dyn Cancel>) -> Result<Profile, Error> {
        let (plan, options) = (&self.plan, &self.options);
        options.sort.iter().try_for_each(|name| estimate::check_name(plan, &self.columns, name))?;
        let mut setup = self.setup.clone();
        setup.keep_incomplete = true;
        let mut session = Session::new(self.machine, self.watch.clone(), setup);
        session.command.clone_from(&self.command);
        session.timing.timeout = options.timeout;
        let mut starter = Starter { profiler: self, sampler: None };
        let outcome = session.run(cancel, &mut starter)?;
        let sampled =
            starter.sampler.ok_or(pmu_counters::Error::CannotSample(Missing::Disabled))?.finish();

        let (sums, problems) =
            rows::group(&sampled.sink, options, plan.events().len() + plan.core_types().len());
        let elapsed = outcome.readings.elapsed();
        let estimator = Estimator::new(plan.clone(), CLOCK, &sampled.events, &sums, elapsed);
        let columns = self.columns_of(&estimator);
        let mut rows = self.rows(&estimator, &columns, sums);
        let total = rows.pop().ok_or(pmu_counters::Error::CannotSample(Missing::Disabled))?;
        let mut profile = Profile {
            by: options.by,
            columns,
            rows,
            total,
            notes: String::new(),
            elapsed,
            exit: outcome.exit,
            interrupted: outcome.interrupted,
        };
        profile.notes = notes::all(self, &profile, &sampled, &problems, outcome.readings);
        Ok(profile)
    }

    /// The columns without those of a type of core that ran nothing, or that nobody named and that cannot work.
    fn columns_of(&self, estimator: &Estimator) -> Vec<Column> {
        let totals = estimator.values(&[&estimator.total], &self.columns).concat();
        let is_unsupported = |total: &Result<_, Missing>| total.is_err_and(Missing::is_unsupported);
        let has_metric = self
            .columns
            .iter()
            .zip(&totals)
            .any(|(column, total)| column.is_metric() && !is_unsupported(total));
        let is_kept = |(column, total): &(&Column, &Result<_, Missing>)| {
            let is_unused = match column.content {
                Content::Share => false,
                Content::Count(_) => !column.is_asked,
                Content::Metric(id) => self.plan[id].core_type.is_some(),
            };
            !(is_unused && total.is_err_and(Missing::is_quiet)
                || self.has_usual_columns && has_metric && is_unsupported(total))
        };
        let kept: Vec<_> =
            self.columns.iter().zip(&totals).filter(is_kept).map(|(column, _)| column).collect();
        let named = |&column: &&Column| {
            let has_twin = kept.iter().filter(|other| other.name == column.name).count() > 1;
            let name = match column.content {
                Content::Count(row) => Some(estimator.name(row)),
                Content::Metric(id) if has_twin => self.plan[id]
                    .core_type
                    .as_ref()
                    .map(|core| format!("{}/{}/", core.name, column.name)),
                _ => None,
            };
            Column { name: name.unwrap_or_else(|| column.name.clone()), ..column.clone() }
        };
        kept.iter().map(named).collect()
    }

    /// The rows in their order, cut to the top, and then the total.
    fn rows(&self, estimator: &Estimator, columns: &[Column], sums: Vec<Sums>) -> Vec<Row> {
        let is_key = |column: &&Column| {
            self.options.sort.as_ref().is_some_and(|name| column.is_called(&self.plan, name))
        };
        // Ties, and rows without a value, go by time.
        let keys: Vec<_> = columns.iter().filter(is_key).chain(&columns[..1]).cloned().collect();
        let values = estimator.values(&Vec::from_iter(&sums), &keys);
        let size = |values: &[Result<crate::Estimate, Missing>]| {
            values.iter().flatten().map(|own| own.value).fold(f64::NEG_INFINITY, f64::max)
        };
        let sizes = values
            .iter()
            .map(|values| [size(&values[..keys.len() - 1]), size(&values[keys.len() - 1..])]);
        let mut ranked: Vec<_> = sizes.zip(&sums).collect();
        ranked.sort_by(|(a, one), (b, other)| {
            let order = b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1]));
            order
                .then_with(|| estimator.samples(other).cmp(&estimator.samples(one)))
                .then_with(|| one.location.cmp(&other.location))
        });
        let (idle, mut shown): (Vec<_>, Vec<_>) =
            ranked.into_iter().map(|(_, row)| row).partition(|row| row.location.other.is_some());

        let cut = shown.split_off(self.options.top.unwrap_or(usize::MAX).min(shown.len()));
        let mut rest = Sums::new(Location::other("[rest]"), estimator.total.weights.len());
        for row in &cut {
            rest.weights.iter_mut().zip(&row.weights).for_each(|(sum, own)| sum.add(*own));
        }
        shown.extend((!cut.is_empty()).then_some(&rest).into_iter().chain(idle));
        shown.extend(
            Some(&estimator.unsampled)
                .filter(|row| row.weights.iter().any(|weight| weight.sum > 0.0)),
        );
        shown.push(&estimator.total);

        let channels =
            estimator.channels(if let Content::Count(row) = keys[0].content { row } else { CLOCK });
        let row = |(position, (sums, values)): (usize, (&&Sums, _))| Row {
            location: sums.location.clone(),
            samples: estimator.samples(sums),
            values,
            lines: if position < self.options.with_lines {
                sums.hottest_lines(&channels)
            } else {
                Vec::new()
            },
        };
        shown.iter().zip(estimator.values(&shown, columns)).enumerate().map(row).collect()
    }
}
