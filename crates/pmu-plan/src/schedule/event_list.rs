//! The events of `-e`: rows in the order asked for, and groups as the kernel needs them.
//!
//! The user's braces cannot always be one group. A group has one hardware PMU and one cgroup, and
//! Intel's topdown events must be led by `slots`. So braces are divided, and `slots` is added or
//! shared.

use std::sync::Arc;

use pmu_format::{EventSpec, Modifier, Modifiers, Selector};
use pmu_sysfs::PmuKind;

use super::hardware::Topdown;
use crate::error::check_size;
use crate::plan::Series;
use crate::resolve::{Resolver, parse};
use crate::{Cohesion, Error, Event, EventId, EventList, Plan, RowId, Visibility};

/// A typed event's rows, before they are in the plan.
type Member = Vec<Series>;

/// The members of one pair of braces, or one event alone.
struct Item {
    members: Vec<Member>,
    /// The braces' modifiers.
    braces: Option<Modifiers>,
}

/// What is needed to put topdown events behind as few `slots` events as possible. There is one
/// counter for `slots`, so each further one takes time from the others.
#[derive(Default)]
struct TopdownState {
    /// The `slots` events that the user named.
    typed_slots: Vec<Event>,
    /// The group that gathers the current list's topdown events that are in no braces.
    loose_group: Option<usize>,
    /// Topdown events that wait until every one of `typed_slots` has its group, so that they can
    /// join one. The flag says that they were in no braces.
    waiting: Vec<(Vec<EventId>, bool)>,
}

/// Whether two events count the same modes in the same places, as those behind one `slots` must.
fn same_setting(a: &Event, b: &Event) -> bool {
    let modes = |event: &Event| event.attr().map(|attr| attr.exclude);
    (modes(a), &a.cgroup, &a.cpus) == (modes(b), &b.cgroup, &b.cpus)
}

impl Resolver<'_, '_> {
    pub(crate) fn add_event_lists(
        &self,
        plan: &mut Plan,
        lists: &[EventList],
    ) -> Result<(), Error> {
        let mut resolved: Vec<Vec<Item>> = Vec::new();
        let mut size = plan.events.len();
        let mut paired = 0;
        for list in lists {
            resolved.push(self.items(list, &mut size)?);
            if !list.cgroups.is_empty() {
                let members = resolved.iter_mut().flatten().flat_map(|item| &mut item.members);
                paired += pair_cgroups(members.skip(paired), &list.cgroups)?;
            }
        }
        let typed = resolved.iter().flatten().flat_map(|item| &item.members).flatten();
        let slots = typed.flat_map(|series| &series.events).filter(|event| self.is_slots(event));
        let mut topdown =
            TopdownState { typed_slots: slots.cloned().collect(), ..Default::default() };
        for items in resolved {
            topdown.loose_group = None;
            for item in items {
                self.add_item(plan, item, &mut topdown);
            }
        }
        for (events, is_loose) in topdown.waiting {
            self.join_typed_slots(plan, events, is_loose);
        }
        Ok(())
    }

    fn is_slots(&self, event: &Event) -> bool {
        self.topdown(event) == Some(Topdown::Slots)
    }

    fn items(&self, list: &EventList, size: &mut usize) -> Result<Vec<Item>, Error> {
        let filter: Option<Arc<str>> = match list.filters.as_slice() {
            [] => None,
            [only] => Some(only.as_str().into()),
            several => Some(format!("({})", several.join(") && (")).into()),
        };
        let mut member = |spec: &EventSpec<'_>, braces: Modifiers| {
            // These two belong to the leader of each group that the braces become.
            let shared = braces.without(Modifier::Pinned).without(Modifier::Exclusive);
            let mut events = self.resolve(&list.text, spec, shared)?;
            *size += events.len();
            check_size(*size)?;
            for event in events.iter_mut().filter(|_| filter.is_some()) {
                if event.pmu.name != "tracepoint" {
                    return Err(Error::FilterWithoutTracepoint(spec.text.to_owned()));
                }
                event.filter.clone_from(&filter);
            }
            Ok(self.series(spec, events, self.request.merge))
        };
        let item = |selector| match selector {
            Selector::Event(spec) => {
                Ok(Item { members: vec![member(&spec, Modifiers::default())?], braces: None })
            }
            Selector::Group { members, modifiers } => {
                let members = members.iter().map(|spec| member(spec, modifiers));
                Ok(Item { members: members.collect::<Result<_, _>>()?, braces: Some(modifiers) })
            }
        };
        parse(&list.text)?.into_iter().map(item).collect()
    }

    fn add_item(&self, plan: &mut Plan, item: Item, state: &mut TopdownState) {
        let first_row = plan.rows.len();
        let first_event = plan.events.len();
        let spans_pmus = |rows: &Member| rows.len() > 1 && rows[0].events[0].tracepoint.is_none();
        let expanded = item.members.iter().any(spans_pmus);
        for member in item.members {
            let origin = RowId(plan.rows.len());
            for series in member {
                let is_own_origin = series.events[0].tracepoint.is_some();
                let row = plan.push_row(series, Visibility::Always);
                plan.rows[row.0].origin = if is_own_origin { row } else { origin };
            }
        }
        let counters =
            (first_event..plan.events.len()).map(EventId).filter(|&id| plan[id].attr().is_some());
        let counters: Vec<_> = counters.collect();
        let mut parts = match item.braces {
            Some(_) => self.divide(plan, counters),
            None => counters.into_iter().map(|id| vec![id]).collect(),
        };
        let braces = item.braces.unwrap_or_default();
        let cohesion = if braces.has(Modifier::Weak) { Cohesion::Weak } else { Cohesion::Strict };
        let typed_rows = plan.rows.len();
        for part in &mut parts {
            let is_loose_topdown = item.braces.is_none() && self.topdown(&plan[part[0]]).is_some();
            let mut members = part.iter().map(|&id| &plan[id]);
            let has_typed_leader = |event: &Event| {
                self.topdown(event).is_some()
                    && state.typed_slots.iter().any(|slots| same_setting(slots, event))
            };
            if braces.is_empty()
                && members.clone().any(has_typed_leader)
                && !members.any(|event| self.is_slots(event))
            {
                state.waiting.push((part.clone(), is_loose_topdown));
                continue;
            }
            let loose_group = state.loose_group.filter(|_| is_loose_topdown);
            if loose_group.is_some_and(|group| self.join_topdown(plan, group, part)) {
                continue;
            }
            let topdown = self.lead_with_slots(plan, part);
            if let Some(leader) = plan.events[part[0].0].attr_mut() {
                leader.pinned |= braces.has(Modifier::Pinned);
                leader.exclusive |= braces.has(Modifier::Exclusive);
            }
            state.loose_group = is_loose_topdown.then_some(plan.groups.len()).or(state.loose_group);
            plan.push_group(part.clone(), topdown, cohesion);
        }
        if expanded && item.braces.is_some() || plan.rows.len() > typed_rows {
            // As perf prints them: PMU by PMU, and an added `slots` before the events it leads.
            let part_of =
                |id| parts.iter().position(|part| part.contains(&id)).unwrap_or(usize::MAX);
            let by_part = expanded || item.braces.is_none();
            plan.sort_rows(first_row, |plan, row| {
                let is_typed = row.0 < typed_rows;
                (if by_part { part_of(plan[row].events[0]) } else { 0 }, is_typed)
            });
        }
    }

    /// Divides the members of braces, since a group has one hardware PMU, one cgroup and one set of CPUs.
    fn divide(&self, plan: &Plan, counters: Vec<EventId>) -> Vec<Vec<EventId>> {
        // Beside a PMU that covers only some CPUs, a software event would miss the rest.
        let can_host = |event: &&Event| event.pmu.kind == PmuKind::Core && !self.is_hybrid(event);
        let host = counters.iter().map(|&id| &plan[id]).find(can_host);
        let host = host.map(|event| event.pmu.name.as_str());
        let key = |id: EventId| {
            let event = &plan[id];
            let pmu = if event.pmu.is_software() { host } else { Some(event.pmu.name.as_str()) };
            (pmu, &event.cgroup, &event.cpus)
        };
        let mut positions = rustc_hash::FxHashMap::default();
        let mut parts: Vec<Vec<EventId>> = Vec::new();
        for id in counters {
            let position = *positions.entry(key(id)).or_insert(parts.len());
            if position == parts.len() {
                parts.push(Vec::new());
            }
            parts[position].push(id);
        }
        parts
    }

    /// Puts `slots` first and its topdown events next, adding `slots` if they lack it. Returns how
    /// many members those are.
    fn lead_with_slots(&self, plan: &mut Plan, part: &mut Vec<EventId>) -> usize {
        let role = |plan: &Plan, id: EventId| self.topdown(&plan[id]);
        let Some(&metric) =
            part.iter().find(|&&id| matches!(role(plan, id), Some(Topdown::Metric(_))))
        else {
            return usize::from(self.is_slots(&plan[part[0]]));
        };
        if part.iter().all(|&id| role(plan, id) != Some(Topdown::Slots)) {
            let row = plan.push_row(self.slots_for(&plan[metric]), Visibility::Always);
            part.push(plan[row].events[0]);
        }
        part.sort_by_key(|&id| Topdown::rank(role(plan, id)));
        part.iter().filter(|&&id| role(plan, id).is_some()).count()
    }

    /// Puts topdown events with a `slots` that was named elsewhere, or else with one of their own.
    /// Braces are not enlarged by more than that one event.
    fn join_typed_slots(&self, plan: &mut Plan, mut events: Vec<EventId>, is_loose: bool) {
        let joined = (0..plan.groups.len()).any(|group| {
            (is_loose || plan.groups[group].events.len() == plan.groups[group].topdown)
                && self.join_topdown(plan, group, &events)
        });
        if !joined {
            let topdown = self.lead_with_slots(plan, &mut events);
            plan.push_group(events, topdown, Cohesion::Strict);
        }
    }

    /// Adds `new` to `group`, if that has a `slots` for their topdown events and none of those yet.
    fn join_topdown(&self, plan: &mut Plan, group: usize, new: &[EventId]) -> bool {
        let members = plan.groups[group].events.iter().map(|&id| &plan[id]);
        let Some(slots) = members.clone().find(|event| self.is_slots(event)) else { return false };
        let fits = |event: &Event| {
            let role = self.topdown(event);
            role.is_none()
                || same_setting(slots, event)
                    && members.clone().all(|old| self.topdown(old) != role)
        };
        if !new.iter().all(|&id| fits(&plan[id])) {
            return false;
        }
        let mut part = [&plan.groups[group].events, new].concat();
        let old_leader = part[0];
        plan.groups[group].topdown = self.lead_with_slots(plan, &mut part);
        // Only a leader may be pinned or exclusive.
        if let Some(old) = plan.events[old_leader.0].attr_mut() {
            let pinned = std::mem::take(&mut old.pinned);
            let exclusive = std::mem::take(&mut old.exclusive);
            if let Some(leader) = plan.events[part[0].0].attr_mut() {
                leader.pinned = pinned;
                leader.exclusive = exclusive;
            }
        }
        plan.groups[group].events = part;
        true
    }
}

/// Gives `members` their cgroups, and returns how many members that used up.
fn pair_cgroups<'m>(
    mut members: impl Iterator<Item = &'m mut Member>,
    cgroups: &[String],
) -> Result<usize, Error> {
    let assign = |member: &mut Member, name: &str| {
        let cgroup = (!name.is_empty()).then(|| Arc::from(name));
        let events = member.iter_mut().flat_map(|series| &mut series.events);
        events.for_each(|event| event.cgroup.clone_from(&cgroup));
    };
    for name in cgroups {
        assign(members.next().ok_or_else(|| Error::CgroupWithoutEvent(name.clone()))?, name);
    }
    let rest = match cgroups {
        [only] => members.map(|member| assign(member, only)).count(),
        _ => 0,
    };
    Ok(cgroups.len() + rest)
}
