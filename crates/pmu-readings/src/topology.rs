//! The CPUs and tasks that were counted, and the places that each belongs to.
//!
//! It is plain data, so that counts can be placed without the machine that they came from. It need
//! hold only the kinds of place that will be asked for.

use std::collections::BTreeMap;

use crate::{Aggregation, Place};

/// Which core, cache, socket and so on each CPU is in, and which place each task is in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub(crate) cpus: BTreeMap<u32, Vec<Place>>,
    /// What belongs to no CPU, such as the elapsed time, is shown with the first that was added.
    pub(crate) first_cpu: Option<u32>,
    pub(crate) task_places: Vec<Place>,
    /// By the task of a site, a position in `task_places`.
    pub(crate) tasks: BTreeMap<u32, usize>,
}

/// A [`Topology`] does not say which place of some kind a CPU is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("CPU {cpu} has no {}", match aggregation { Aggregation::Cache(_) => "cache of that level", _ => "known place of that kind" })]
pub struct UnknownPlace {
    cpu: u32,
    aggregation: Aggregation,
}

impl Topology {
    /// Says that `cpu` is in each of `places`.
    pub fn add_cpu(&mut self, cpu: u32, places: impl IntoIterator<Item = Place>) {
        self.first_cpu.get_or_insert(cpu);
        self.cpus.entry(cpu).or_default().extend(places);
    }

    /// Adds a place for these tasks, after the earlier ones. It is apart from any other of the same name.
    pub fn add_tasks(&mut self, place: Place, tasks: impl IntoIterator<Item = u32>) {
        self.tasks.extend(tasks.into_iter().map(|task| (task, self.task_places.len())));
        self.task_places.push(place);
    }

    /// The place that the counts of `cpu` are summed by.
    ///
    /// # Errors
    /// If no place of that kind was added for it.
    pub fn place_of(&self, cpu: u32, aggregation: Aggregation) -> Result<Place, UnknownPlace> {
        let rank = |place: &Place| match (aggregation, place) {
            (Aggregation::Cache(wanted), &Place::Cache { level, .. }) => {
                wanted.is_none_or(|wanted| wanted == level).then_some(level)
            }
            (Aggregation::Core, Place::Core { .. })
            | (Aggregation::Cluster, Place::Cluster { .. })
            | (Aggregation::Die, Place::Die { .. })
            | (Aggregation::Socket, Place::Socket(_))
            | (Aggregation::Node, Place::Node(_)) => Some(0),
            _ => None,
        };
        match aggregation {
            _ if aggregation == Aggregation::Global || aggregation.follows_tasks() => {
                Ok(Place::Everywhere)
            }
            Aggregation::Cpu | Aggregation::CpuShowingCore => Ok(Place::Cpu(cpu)),
            _ => {
                let known = self.cpus.get(&cpu).into_iter().flatten();
                let best = known.filter_map(|place| Some((rank(place)?, place))).max();
                best.map(|(_, place)| place.clone()).ok_or(UnknownPlace { cpu, aggregation })
            }
        }
    }
}
