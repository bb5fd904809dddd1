//! Filling a frame from the open counters and the clocks.
//!
//! What the kernel's times mean is settled here, so that a frame needs no knowledge of how its
//! counters were opened.

use pmu_readings::Sample;

use super::{Absence, Counter, Counters, Pass, Purpose, Window};
use crate::{Aggregation, Count, Missing, Place, Readings, Shortfall, Target};

impl Counters<'_> {
    /// The readings of a window that has been read.
    pub(super) fn readings_of(&mut self, window: Window) -> &Readings {
        self.fill_frame(window);
        self.readings.update(&self.frame);
        for cell in 0..self.readings.counts().len() {
            let count = self.readings.counts()[cell];
            self.look_into(&count);
        }
        if self.add_causes() {
            self.readings.update(&self.frame);
        }
        self.attribute(window);
        self.latest()
    }

    /// The readings that were last made.
    pub(super) fn latest(&self) -> &Readings {
        self.attribution.as_ref().map_or(&self.readings, |attribution| &attribution.readings)
    }

    fn fill_frame(&mut self, window: Window) {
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
        self.observe(|_, counter| Ok((counter.over(window)?, counter.raw.value)));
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

    /// Makes the frame's observations those of the counters. `measure` gives, for a counter and its
    /// position, what it counted in the window and its value at the end.
    #[inline]
    pub(super) fn observe(
        &mut self,
        measure: impl Fn(usize, &Counter) -> Result<(Sample, u64), Missing>,
    ) {
        if self.passes[self.pass].residency.is_needed() {
            self.find_residency(&|position, counter| Ok(measure(position, counter)?.0));
        }
        self.frame.observations.clear();
        for &(event, site, why) in &self.refusals {
            self.frame.push(event, site, Err(why));
        }
        let Pass { groups, residency, .. } = &self.passes[self.pass];
        for group in groups {
            let task = group.site.task;
            let is_dropped =
                task.is_some_and(|task| self.exec_watches.has_dropped(&self.setup, task));
            for position in group.members.clone() {
                let counter = &self.counters[position];
                let Purpose::Count(id) = counter.purpose else { continue };
                let measured = if is_dropped {
                    Err(Missing::DroppedAtExec)
                } else {
                    measure(position, counter)
                };
                let (mut raw, level) = match measured {
                    Ok(measured) => measured,
                    Err(why) => {
                        self.frame.push(id, group.site, Err(why));
                        continue;
                    }
                };
                let event = &self.plan[id];
                if event.snapshot {
                    raw.value = level;
                } else if event.cpu_time().is_some() {
                    // The value comes from the clocks, and only the times from this counter.
                    raw.value = 0;
                }
                match group.absence {
                    Absence::Multiplexed => {}
                    Absence::Harmless => raw.enabled = raw.running,
                    Absence::OnHybrid { core_type, .. } => {
                        let own = residency.correct(task, core_type, raw);
                        let elsewhere =
                            own.map_or(0, |own| raw.enabled.saturating_sub(own.enabled));
                        self.frame.push(id, group.site, own).elsewhere = elsewhere;
                        continue;
                    }
                }
                self.frame.push(id, group.site, Ok(raw));
            }
        }
    }

    /// Notes a missing count whose cause may be found out. That takes system calls, so it is done only
    /// for what turns out to be missing.
    #[inline]
    pub(super) fn look_into(&mut self, count: &Count) {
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
    #[inline]
    pub(super) fn add_causes(&mut self) -> bool {
        !(self.starved.is_empty() && self.idle_places.is_empty()) && self.find_causes()
    }

    fn find_causes(&mut self) -> bool {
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

    fn find_residency(&mut self, measure: &dyn Fn(usize, &Counter) -> Result<Sample, Missing>) {
        let Pass { groups, residency, .. } = &mut self.passes[self.pass];
        residency.clear();
        for group in groups.iter() {
            let leader = &self.counters[group.members.start];
            let times = measure(group.members.start, leader);
            match (group.absence, leader.purpose) {
                (_, Purpose::Witness(witness)) => {
                    residency.observe_witness(group.site.task, witness, times)
                }
                (Absence::OnHybrid { core_type, expected_share }, _) => {
                    residency.observe(
                        group.site.task,
                        core_type,
                        expected_share,
                        times.unwrap_or_default(),
                    );
                }
                _ => {}
            }
        }
        residency.settle();
    }
}
