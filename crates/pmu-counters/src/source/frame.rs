//! Filling a frame from the open counters and the clocks.
//!
//! What the kernel's times mean is settled here, so that a frame needs no knowledge of how its
//! counters were opened.

use pmu_readings::Sample;

use super::{Absence, Counters, Pass, Purpose, Window};
use crate::{Aggregation, Count, Missing, Place, Readings, Shortfall, Target};

impl Counters<'_> {
    /// The readings of a window that has been read.
    pub(super) fn readings_of(&mut self, window: Window) -> &Readings {
        self.fill_frame(window);
        self.readings.update(&self.frame);
        for cell in 0..self.readings.counts().len() {
            self.look_into(self.readings.counts()[cell]);
        }
        if self.add_causes() {
            self.readings.update(&self.frame);
        }
        &self.readings
    }

    pub(super) fn fill_frame(&mut self, window: Window) {
        self.find_residency(window);
        let all_alike =
            || self.counters.windows(2).all(|pair| pair[0].is_wanted == pair[1].is_wanted);
        self.frame.elapsed = self.times.duration(window);
        self.frame.usage = self.times.usage;
        self.frame.when_silent = match self.setup.target {
            _ if self.frame.elapsed.is_zero() => Missing::Disabled,
            Target::Cpus(_) if all_alike() => Missing::CpuOffline,
            _ if self.is_target_gone => Missing::TargetGone,
            _ => Missing::Idle,
        };
        // Each interval is right as far as it goes, and so is each thread's own row.
        self.frame.shortfall = self.shortfall.filter(|&shortfall| match shortfall {
            _ if self.setup.keep_incomplete => false,
            Shortfall::Survivors => window == Window::Run,
            _ => self.setup.aggregation != Aggregation::Thread,
        });
        self.frame.observations.clear();
        for &(event, site, why) in &self.refusals {
            self.frame.push(event, site, Err(why));
        }
        self.observe_counters(window);
        for (event, site, value) in self.times.cpu_times(window) {
            self.frame.push(event, site, Ok(Sample { value, enabled: 0, running: 0 }));
        }
        if let Some(usage) =
            self.times.usage.filter(|_| window == Window::Run && !self.times.was_paused)
        {
            let time = ((usage.user + usage.system).as_nanos() as u64).max(1);
            let switches = self
                .frame
                .observations
                .iter_mut()
                .filter(|seen| self.fallbacks[seen.event.0].in_usage);
            switches.for_each(|seen| {
                seen.sample =
                    Ok(Sample { value: usage.context_switches, enabled: time, running: time })
            });
        }
    }

    fn observe_counters(&mut self, window: Window) {
        let Pass { groups, residency, .. } = &self.passes[self.pass];
        for group in groups {
            let task = group.site.task;
            let is_dropped =
                task.is_some_and(|task| self.exec_watches.has_dropped(self.setup.current_id(task)));
            for counter in &self.counters[group.members.clone()] {
                let Purpose::Count(id) = counter.purpose else { continue };
                let event = &self.plan[id];
                let raw =
                    if is_dropped { Err(Missing::DroppedAtExec) } else { counter.over(window) };
                let mut elsewhere = 0;
                let sample = raw.and_then(|mut raw| {
                    if event.snapshot {
                        raw.value = counter.raw.value;
                    } else if event.cpu_time().is_some() {
                        // The value comes from the clocks, and only the times from this counter.
                        raw.value = 0;
                    }
                    match group.absence {
                        Absence::Multiplexed => Ok(raw),
                        Absence::Harmless => Ok(Sample { enabled: raw.running, ..raw }),
                        Absence::OnHybrid { core_type, .. } => residency
                            .correct(task, core_type, raw)
                            .inspect(|own| elsewhere = raw.enabled.saturating_sub(own.enabled)),
                    }
                });
                self.frame.push(id, group.site, sample).elsewhere = elsewhere;
            }
        }
    }

    /// Notes a missing count whose cause may be found out. That takes system calls, so it is done only
    /// for what turns out to be missing.
    #[inline]
    pub(super) fn look_into(&mut self, count: Count) {
        match count.value {
            Err(Missing::NeverScheduled { .. }) => {
                self.starved.push(self.plan[count.row].events[0])
            }
            Err(Missing::Idle) if self.setup.target.is_running_task() => {
                self.idle_places.push(count.place)
            }
            _ => {}
        }
    }

    /// Finds the causes of what has been [looked into](Self::look_into), and says whether any is new.
    pub(super) fn add_causes(&mut self) -> bool {
        let known = |this: &Self| {
            (this.frame.starvation.len(), this.frame.exited.len(), this.is_target_gone)
        };
        let before = known(self);
        while let Some(event) = self.starved.pop() {
            self.explain_starvation(event);
        }
        self.idle_places.sort_unstable();
        self.idle_places.dedup();
        let target = &self.setup.target;
        for place in self.idle_places.drain(..) {
            let (Target::Processes(ids) | Target::Threads(ids)) = target else { break };
            if let Place::Thread { tid, .. } = self.layout.places()[place] {
                self.frame.exited.extend((!self.machine.is_alive(tid)).then_some(tid));
            } else if !ids.iter().any(|&id| target.is_alive(self.machine, id)) {
                self.is_target_gone = true;
                self.frame.when_silent = Missing::TargetGone;
            }
        }
        known(self) != before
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
}
