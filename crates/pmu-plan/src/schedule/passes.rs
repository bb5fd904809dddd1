//! Breaking up weak groups, and dividing groups among several runs.
//!
//! A command that can be repeated need not multiplex: each run, or pass, counts only the groups
//! that fit together. Groups whose events are summed into one row stay in one pass.

use pmu_pack::{Capacity, Demand, fits};
use rustc_hash::FxHashMap;

use super::trial::Trial;
use crate::resolve::Resolver;
use crate::{Cohesion, Group, Plan};

/// A group looks for room in only this many of the latest passes, which keeps the time linear.
const LOOK_BACK: usize = 64;

impl Resolver<'_, '_> {
    /// Breaks up the weak groups that cannot run whole. The kernel would accept some of them.
    pub(crate) fn split_weak_groups(&self, plan: &mut Plan) {
        let mut groups = Vec::new();
        for group in std::mem::take(&mut plan.groups) {
            let pmu = plan.pmu_of(&group);
            let is_too_large = || {
                let exceeds = |capacity| !fits(capacity, &self.demands(plan, &group, 0));
                self.request.no_multiplex && self.capacity(pmu).is_some_and(exceeds)
                    || Trial::new(*self, pmu).fails(group.events.iter().map(|&id| &plan[id]))
            };
            if group.cohesion == Cohesion::Weak && is_too_large() {
                let (together, apart) = group.events.split_at(group.topdown.max(1));
                groups.push(Group { events: together.to_vec(), ..group });
                let alone = |&id| Group { events: vec![id], topdown: 0, ..group };
                groups.extend(apart.iter().map(alone));
            } else {
                groups.push(group);
            }
        }
        plan.groups = groups;
    }

    /// Gives a pass to every group that takes counters.
    pub(crate) fn assign_passes(&self, plan: &mut Plan) {
        let mut capacities: FxHashMap<String, Option<Capacity>> = FxHashMap::default();
        for pmu in plan.groups.iter().map(|group| plan.pmu_of(group)) {
            let free = || Some(Trial::new(*self, pmu).free_capacity()?.0);
            capacities.entry(pmu.name.clone()).or_insert_with(free);
        }

        // By pass, what each PMU is asked for.
        let mut loads: Vec<FxHashMap<String, Vec<Demand>>> = Vec::new();
        for set in sharing_rows(plan) {
            let mut needs: FxHashMap<&str, (Capacity, Vec<Demand>)> = FxHashMap::default();
            for group in set.iter().map(|&index| &plan.groups[index]) {
                if let Some((pmu, Some(capacity))) =
                    capacities.get_key_value(&plan.pmu_of(group).name)
                {
                    let (_, demands) = needs.entry(pmu).or_insert((*capacity, Vec::new()));
                    demands.extend(self.demands(plan, group, 0));
                }
            }
            if needs.is_empty() {
                continue;
            }
            let has_room = |&pass: &usize| {
                let taken = |pmu: &str| loads[pass].get(pmu).map_or(&[][..], Vec::as_slice);
                needs.iter().all(|(pmu, (capacity, demands))| {
                    fits(*capacity, &[taken(pmu), demands].concat())
                })
            };
            let mut latest = loads.len().saturating_sub(LOOK_BACK)..loads.len();
            let pass = latest.find(has_room).unwrap_or(loads.len());
            loads.resize_with(loads.len().max(pass + 1), FxHashMap::default);
            for (pmu, (_, demands)) in needs {
                loads[pass].entry(pmu.to_owned()).or_default().extend(demands);
            }
            set.iter().for_each(|&index| plan.groups[index].pass = Some(pass));
        }
    }
}

/// The groups, in sets that must be in one pass because a row sums their events.
fn sharing_rows(plan: &Plan) -> Vec<Vec<usize>> {
    let row_of = plan.rows_by_event();
    let mut sets = Vec::<Vec<usize>>::new();
    let mut set_of_row = FxHashMap::default();
    for (index, group) in plan.groups.iter().enumerate() {
        let rows = group.events.iter().map(|id| row_of[id.0]);
        let set = rows.clone().find_map(|row| set_of_row.get(&row).copied()).unwrap_or(sets.len());
        set_of_row.extend(rows.map(|row| (row, set)));
        sets.resize_with(sets.len().max(set + 1), Vec::new);
        sets[set].push(index);
    }
    sets
}
