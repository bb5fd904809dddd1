//! Putting events into groups that the kernel can get onto the counters.
//!
//! `event_list` follows the braces that the user typed, and `grouping` packs the events of metrics.
//! `hardware` knows the counters from tables, `trial` checks that against the kernel, and `passes`
//! spreads groups over several runs.

mod event_list;
pub(crate) mod grouping;
pub(crate) mod hardware;
mod passes;
pub(crate) mod trial;

use rustc_hash::FxHashMap;

pub use self::trial::FreeCounters;
use crate::resolve::Resolver;
use crate::{Attr, Cohesion, Group, Plan};

/// Far below the 2,000 or so members at which the kernel refuses a group, because it walks the
/// whole group for each member that joins.
const BATCH: usize = 256;

/// Settles the groups of a plan that has all its events, and says when each will count.
pub(crate) fn finish(resolver: Resolver<'_, '_>, plan: &mut Plan) {
    if resolver.request.batch_software {
        batch_software(plan);
    }
    resolver.split_weak_groups(plan);
    for index in 0..plan.groups.len() {
        plan.groups[index].is_blocked_by_erratum =
            resolver.is_blocked_by_erratum(plan, &plan.groups[index]);
    }
    if resolver.request.no_multiplex {
        resolver.assign_passes(plan);
    } else {
        resolver.expect_shares(plan);
    }
}

/// Gathers lone software events and tracepoints, which never compete for a counter.
fn batch_software(plan: &mut Plan) {
    let mut groups: Vec<Group> = Vec::new();
    let mut open: FxHashMap<_, usize> = FxHashMap::default();
    for group in std::mem::take(&mut plan.groups) {
        let event = &plan.events[group.events[0].0];
        let is_plain = |attr: &Attr| {
            matches!(attr.kind, Attr::SOFTWARE | Attr::TRACEPOINT)
                && !attr.pinned
                && !attr.exclusive
        };
        if group.events.len() > 1
            || event.pmu.kind != pmu_sysfs::PmuKind::Other
            || !event.attr().is_some_and(is_plain)
        {
            groups.push(group);
            continue;
        }
        let key = (event.cgroup.as_ref(), event.cpus.as_ref());
        match open.get(&key).filter(|&&batch| groups[batch].events.len() < BATCH) {
            Some(&batch) => groups[batch].events.extend(group.events),
            None => {
                open.insert(key, groups.len());
                groups.push(Group { cohesion: Cohesion::Divisible, ..group });
            }
        }
    }
    plan.groups = groups;
}
