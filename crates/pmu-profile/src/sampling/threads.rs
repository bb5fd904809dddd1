//! The threads that have been sampled, under their last names.

use pmu_counters::{Activity, Task};
use pmu_sysfs::Machine;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Threads {
    /// By id, the name of each thread, and its position once it has been sampled.
    known: FxHashMap<u32, (String, Option<usize>)>,
    /// `NAME-ID`. A thread whose id is used again keeps its own.
    pub(crate) labels: Vec<String>,
}

fn label(name: &str, tid: u32) -> String {
    match tid {
        0 => "[idle]".to_owned(),
        u32::MAX => "[unknown]".to_owned(),
        _ => format!("{name}-{tid}"),
    }
}

impl Threads {
    pub(super) fn survey(&mut self, machine: &Machine, pid: u32) {
        let named = |tid| Some((tid, (machine.thread_name(tid)?, None)));
        self.known.extend(machine.threads(pid).unwrap_or_default().into_iter().filter_map(named));
    }

    pub(super) fn position(&mut self, Task { tid, .. }: Task) -> usize {
        let unknown =
            || (Machine::host().thread_name(tid).unwrap_or_else(|| "unknown".to_owned()), None);
        let (name, position) = self.known.entry(tid).or_insert_with(unknown);
        *position.get_or_insert_with(|| {
            self.labels.push(label(name, tid));
            self.labels.len() - 1
        })
    }

    pub(super) fn take(&mut self, activity: &Activity<'_>) {
        match *activity {
            Activity::Fork { task, parent } => {
                let name = self.known.get(&parent.tid).map(|(name, _)| name.clone());
                self.known.remove(&task.tid);
                self.known.extend(name.map(|name| (task.tid, (name, None))));
            }
            Activity::Name { task, name, .. } => {
                let (own, position) = self.known.entry(task.tid).or_default();
                *own = String::from_utf8_lossy(name).into_owned();
                if let Some(position) = *position {
                    self.labels[position] = label(own, task.tid);
                }
            }
            _ => {}
        }
    }
}
