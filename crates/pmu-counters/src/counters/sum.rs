//! From raw counters to readings: differences, scaling and sums by cell.

use pmu_plan::{Source, Tool};
use pmu_sysfs::PmuKind;

use super::{Absence, Counters, Pass, Purpose, Window};
use crate::kernel::Sample;
use crate::{Aggregation, Missing, Place, Readings, Shortfall, Target};

impl Counters<'_> {
    pub(super) fn sum(&mut self, window: Window) -> &Readings {
        self.sum_counts(window);
        self.readings.evaluate();
        &self.readings
    }

    /// Brings everything but the metrics up to date.
    pub(super) fn sum_counts(&mut self, window: Window) {
        for (count, refusal) in self.readings.counts.iter_mut().zip(&self.refusals) {
            (count.value, count.enabled, count.running, count.residency) =
                (refusal.map_or(Ok(0.0), Err), 0, 0, 0.0);
        }
        self.waited.fill(0);
        self.find_residency(window);
        self.add_counters(window);
        for (cell, nanoseconds) in self.times.cpu_times(window) {
            self.readings.counts[cell].value.iter_mut().for_each(|sum| *sum += nanoseconds as f64);
        }
        self.finish_counts(window);
        self.withhold_incomplete(window);
        self.tell_dead_from_idle();
        for &(from, to) in &self.layout.copies {
            let place = self.readings.counts[to].place;
            self.readings.counts[to] = crate::Count { place, ..self.readings.counts[from] };
        }
        (self.readings.elapsed, self.readings.usage) =
            (self.times.duration(window), self.times.usage);
    }

    fn withhold_incomplete(&mut self, window: Window) {
        // Each interval is right as far as it goes, and so is each thread's own row.
        let applies = |shortfall: &Shortfall| match shortfall {
            Shortfall::Survivors => window == Window::Run,
            Shortfall::LateThreads => self.setup.aggregation != Aggregation::Thread,
        };
        let Some(shortfall) =
            self.shortfall.filter(applies).filter(|_| !self.setup.keep_incomplete)
        else {
            return;
        };
        for count in &mut self.readings.counts {
            let event = self.layout.plan.first_event(count.row);
            let is_of_tasks = event.cpu_time().is_some()
                || event.attr().is_some() && event.pmu.kind != PmuKind::Uncore;
            if is_of_tasks && !count.value.is_err_and(Missing::is_unsupported) {
                count.value = Err(Missing::Incomplete(shortfall));
            }
        }
    }

    /// The counters of a task that has exited read just like those of one that sleeps.
    fn tell_dead_from_idle(&mut self) {
        let target = &self.setup.target;
        let (Target::Processes(ids) | Target::Threads(ids)) = target else { return };
        self.is_dead.fill(None);
        for count in
            self.readings.counts.iter_mut().filter(|count| count.value == Err(Missing::Idle))
        {
            let is_dead = || match self.layout.places[count.place] {
                Place::Thread { tid, .. } => !self.machine.is_alive(tid),
                _ => !ids.iter().any(|&id| target.is_alive(self.machine, id)),
            };
            if *self.is_dead[count.place].get_or_insert_with(is_dead) {
                count.value = Err(Missing::TargetGone);
            }
        }
    }

    fn find_residency(&mut self, window: Window) {
        let Pass { groups, residency, .. } = &mut self.passes[self.pass];
        if !residency.is_needed() {
            return;
        }
        residency.clear();
        for group in groups.iter() {
            let leader = &self.counters[group.members.start];
            match (group.absence, leader.purpose) {
                (_, Purpose::Witness(witness)) => {
                    residency.observe_witness(group.site.task, witness, leader.over(window))
                }
                (Absence::OnHybrid { core_type, expected_share }, _) => {
                    residency.observe(
                        group.site.task,
                        core_type,
                        expected_share,
                        leader.over(window).unwrap_or_default(),
                    );
                }
                _ => {}
            }
        }
        residency.settle();
    }

    /// Scales each counter on its own, since each has its own times. For now, `residency` sums the
    /// enabled times as the kernel gives them.
    fn add_counters(&mut self, window: Window) {
        let Pass { groups, residency, .. } = &self.passes[self.pass];
        for group in groups.iter() {
            let is_dropped = group
                .site
                .task
                .is_some_and(|task| self.exec_watches.has_dropped(self.setup.current_id(task)));
            for counter in &self.counters[group.members.clone()] {
                let Purpose::Count { event, cell, is_level } = counter.purpose else { continue };
                let count = &mut self.readings.counts[cell];
                let raw =
                    if is_dropped { Err(Missing::DroppedAtExec) } else { counter.over(window) };
                let both = raw.and_then(|raw| match group.absence {
                    Absence::Multiplexed => Ok((raw, raw)),
                    Absence::Harmless => Ok((raw, Sample { enabled: raw.running, ..raw })),
                    Absence::OnHybrid { core_type, .. } => {
                        Ok((raw, residency.correct(group.site.task, core_type, raw)?))
                    }
                });
                let (raw, sample) = both.unwrap_or_default();
                if sample.running == 0 && self.setup.scale && !is_level {
                    self.waited[cell] = self.waited[cell].saturating_add(sample.enabled);
                }
                let value = match () {
                    () if self.layout.plan[event].cpu_time().is_some() => 0,
                    () if is_level => counter.raw.value,
                    () if self.setup.scale => sample.scaled(),
                    () => sample.value,
                };
                count.value = count.value.and_then(|sum| both.map(|_| sum + value as f64));
                count.enabled = count.enabled.saturating_add(sample.enabled);
                count.running = count.running.saturating_add(sample.running);
                count.residency += if matches!(group.absence, Absence::Harmless) {
                    raw.running
                } else {
                    raw.enabled
                } as f64;
            }
        }
    }

    fn finish_counts(&mut self, window: Window) {
        let (layout, duration) = (self.layout.clone(), self.times.duration(window));
        let plan = &*layout.plan;
        let usage = self.times.usage.filter(|_| window == Window::Run && !self.times.was_paused);
        let on_cpus = matches!(self.setup.target, Target::Cpus(_));
        let all_wanted =
            on_cpus && self.counters.windows(2).all(|pair| pair[0].is_wanted == pair[1].is_wanted);
        for (row, cells) in plan.rows().iter().zip(&layout.rows) {
            let (source, in_usage) =
                (plan[row.events[0]].source, self.fallbacks[row.events[0].0].in_usage);
            for cell in cells.clone() {
                let is_starved = |count: &crate::Count| {
                    count.value == Ok(0.0) && count.running == 0 && count.enabled > 0
                };
                let starvation = is_starved(&self.readings.counts[cell])
                    .then(|| self.starvation_of(row.events[0]));
                let count = &mut self.readings.counts[cell];
                // Time passes on a CPU even while it is idle.
                let is_cut_off = plan[row.events[0]].cgroup.is_none() && all_wanted;
                let task_time = std::mem::replace(&mut count.residency, 1.0);
                match (source, usage.filter(|_| in_usage)) {
                    (_, Some(usage)) => {
                        let cpu_time = (usage.user + usage.system).as_nanos() as u64;
                        (count.value, count.enabled, count.running) =
                            (Ok(usage.context_switches as f64), cpu_time, cpu_time);
                    }
                    _ if count.value.is_err() => (count.enabled, count.running) = (0, 0),
                    (Source::Kernel(_), _)
                        if count.running > 0
                            && count.value == Ok(0.0)
                            && plan[row.events[0]].is_doubtful =>
                    {
                        (count.value, count.enabled, count.running) =
                            (Err(Missing::UnknownToPmu), 0, 0);
                    }
                    (Source::Kernel(_), _) if count.running > 0 => {
                        count.residency = count.enabled as f64 / task_time.max(1.0);
                        // A counter that never had its turn is estimated from those that did.
                        let seen = count.enabled.saturating_sub(self.waited[cell]).max(1);
                        if self.waited[cell] > 0 {
                            count.value = count
                                .value
                                .map(|sum| (sum * count.enabled as f64 / seen as f64).round());
                        }
                    }
                    // Some kernels count for a cgroup without keeping its times.
                    (Source::Kernel(_), _) if count.value != Ok(0.0) => count.enabled = 0,
                    (Source::Kernel(_), _) => {
                        count.residency = 0.0;
                        count.value = Err(match starvation {
                            Some(cause) => Missing::NeverScheduled { cause },
                            None if task_time > 0.0 => Missing::OtherCoreType,
                            None if duration.is_zero() => Missing::Disabled,
                            None if is_cut_off => Missing::CpuOffline,
                            None => Missing::Idle,
                        });
                    }
                    // As in perf, what is not a counter has run for one read.
                    (source, _) => {
                        (count.enabled, count.running) = (1, 1);
                        match source {
                            Source::Tool(Tool::Duration) => {
                                count.value = Ok(duration.as_nanos() as f64)
                            }
                            Source::Constant(value) => count.value = Ok(value),
                            _ => {}
                        }
                    }
                }
            }
        }
    }
}
