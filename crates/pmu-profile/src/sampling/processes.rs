//! Which code each process has at which addresses.

use std::sync::Arc;
use std::time::Duration;

use pmu_counters::Activity;
use pmu_sysfs::{Machine, Mapping};
use rustc_hash::FxHashMap;

use super::objects::{ObjectId, Objects};
use crate::range_map::RangeMap;

#[derive(Clone, Default)]
struct Process {
    /// Each object, and what to add to an address for its place in that. Forks share it until they differ.
    code: Arc<RangeMap<(ObjectId, u64)>>,
    threads: usize,
    /// Records have been lost since /proc was read.
    is_stale: bool,
}

impl Process {
    fn map(&mut self, pid: u32, mapping: &Mapping, time: Option<Duration>, objects: &mut Objects) {
        let (object, is_file) = objects.of(pid, mapping, time);
        let shift = if is_file { mapping.offset.wrapping_sub(mapping.addresses.start) } else { 0 };
        Arc::make_mut(&mut self.code).insert(mapping.addresses.clone(), (object, shift));
    }
}

#[derive(Default)]
pub(super) struct Processes(FxHashMap<u32, Process>);

impl Processes {
    pub(super) fn survey(&mut self, machine: &Machine, pid: u32, objects: &mut Objects) {
        let mut process = Process {
            threads: machine.threads(pid).map_or(1, |all| all.len()),
            ..Process::default()
        };
        machine.mappings(pid).iter().for_each(|mapping| process.map(pid, mapping, None, objects));
        self.0.insert(pid, process);
    }

    /// The object that a process has at `address`, and the place in it.
    pub(super) fn find(
        &mut self,
        pid: u32,
        address: u64,
        objects: &mut Objects,
    ) -> Option<(ObjectId, u64)> {
        let (object, shift) = match self.0.get(&pid) {
            Some(process) if !process.is_stale => process.code.get(address),
            _ => {
                self.survey(&Machine::host(), pid, objects);
                self.0[&pid].code.get(address)
            }
        }?;
        Some((object, address.wrapping_add(shift)))
    }

    pub(super) fn take(&mut self, activity: Activity<'_>, objects: &mut Objects) {
        match activity {
            Activity::Map { pid, mapping, time } => {
                self.0
                    .entry(pid)
                    .and_modify(|process| process.map(pid, &mapping, Some(time), objects));
            }
            Activity::Fork { task, parent } if task.pid == parent.pid => {
                self.0.entry(task.pid).and_modify(|process| process.threads += 1);
            }
            Activity::Fork { task, parent } => {
                let copy =
                    self.0.get(&parent.pid).map(|parent| Process { threads: 1, ..parent.clone() });
                self.0.remove(&task.pid);
                self.0.extend(copy.map(|copy| (task.pid, copy)));
            }
            Activity::Name { task, is_exec: true, .. } => {
                self.0.insert(task.pid, Process { threads: 1, ..Process::default() });
            }
            Activity::Exit(task) => match self.0.get_mut(&task.pid) {
                Some(process) if process.threads > 1 => process.threads -= 1,
                _ => drop(self.0.remove(&task.pid)),
            },
            Activity::Gap => self.0.values_mut().for_each(|process| process.is_stale = true),
            _ => {}
        }
    }
}
