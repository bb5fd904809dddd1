//! The events of `-e`: rows in the order asked for, and groups as the kernel needs them.

use std::sync::Arc;

use pmu_format::{EventSpec, Modifier, Modifiers, Selector};
use pmu_sysfs::PmuKind;

use crate::hardware::Topdown;
use crate::resolve::{Resolver, parse};
use crate::series::Series;
use crate::{Cohesion, Error, Event, EventId, EventList, Plan, RowId, Visibility};

/// A typed event's rows, before they are in the plan.
type Member = Vec<Series>;

/// The members of one pair of braces, or one event alone.
struct Item {
    members: Vec<Member>,
    /// The braces' modifiers.
    braces: Option<Modifiers>,
}

/// Members of an item that can be in one group.
struct Part {
    events: Vec<EventId>,
    /// The `slots` row that was added for it.
    added: Option<RowId>,
}

impl Resolver<'_, '_> {
    pub(crate) fn add_event_lists(
        &self,
        plan: &mut Plan,
        lists: &[EventList],
    ) -> Result<(), Error> {
        let mut resolved: Vec<Vec<Item>> = Vec::new();
        let (mut size, mut paired) = (plan.events.len(), 0);
        for list in lists {
            resolved.push(self.items(list, &mut size)?);
            if !list.cgroups.is_empty() {
                let members = resolved.iter_mut().flatten().flat_map(|item| &mut item.members);
                paired += pair_cgroups(members.skip(paired), &list.cgroups)?;
            }
        }
        for items in resolved {
            let mut loose_topdown = None;
            for item in items {
                self.add_item(plan, item, &mut loose_topdown);
            }
        }
        Ok(())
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
            Plan::check_size(*size)?;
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

    /// `loose_topdown` is the group that gathers the list's topdown events that are in no braces.
    fn add_item(&self, plan: &mut Plan, item: Item, loose_topdown: &mut Option<usize>) {
        let (first_row, first_event) = (plan.rows.len(), plan.events.len());
        let expanded = item
            .members
            .iter()
            .any(|member| member.len() > 1 && member[0].events[0].tracepoint.is_none());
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
            None => counters.into_iter().map(|id| Part { events: vec![id], added: None }).collect(),
        };
        let braces = item.braces.unwrap_or_default();
        let cohesion = if braces.has(Modifier::Weak) { Cohesion::Weak } else { Cohesion::Strict };
        for part in &mut parts {
            let is_loose_topdown =
                item.braces.is_none() && self.topdown(&plan[part.events[0]]).is_some();
            if is_loose_topdown && self.join_topdown(plan, *loose_topdown, part.events[0]) {
                continue;
            }
            let topdown = self.lead_with_slots(plan, part);
            if let Some(leader) = plan.events[part.events[0].0].attr_mut() {
                leader.pinned |= braces.has(Modifier::Pinned);
                leader.exclusive |= braces.has(Modifier::Exclusive);
            }
            *loose_topdown = is_loose_topdown.then_some(plan.groups.len()).or(*loose_topdown);
            plan.push_group(part.events.clone(), topdown, cohesion);
        }
        if expanded && item.braces.is_some() || parts.iter().any(|part| part.added.is_some()) {
            // As perf prints them: PMU by PMU, and an added `slots` before the events it leads.
            let part_of =
                |id| parts.iter().position(|part| part.events.contains(&id)).unwrap_or(usize::MAX);
            let by_part = expanded || item.braces.is_none();
            plan.sort_rows(first_row, |plan, row| {
                let is_typed = parts.iter().all(|part| part.added != Some(row));
                (if by_part { part_of(plan[row].events[0]) } else { 0 }, is_typed)
            });
        }
    }

    /// Divides the members of braces, since a group has one hardware PMU, one cgroup and one set of CPUs.
    fn divide(&self, plan: &Plan, counters: Vec<EventId>) -> Vec<Part> {
        // Beside a PMU that covers only some CPUs, a software event would miss the rest.
        let can_host = |event: &&Event| event.pmu.kind == PmuKind::Core && !self.is_hybrid(event);
        let host = counters
            .iter()
            .map(|&id| &plan[id])
            .find(can_host)
            .map(|event| event.pmu.name.as_str());
        let key = |id: EventId| {
            let event = &plan[id];
            let pmu = if event.pmu.is_software() { host } else { Some(event.pmu.name.as_str()) };
            (pmu, &event.cgroup, &event.cpus)
        };
        let mut positions = rustc_hash::FxHashMap::default();
        let mut parts: Vec<Part> = Vec::new();
        for id in counters {
            let position = *positions.entry(key(id)).or_insert(parts.len());
            if position == parts.len() {
                parts.push(Part { events: Vec::new(), added: None });
            }
            parts[position].events.push(id);
        }
        parts
    }

    /// Puts `slots` first and its topdown events next, adding `slots` if they lack it. Returns how
    /// many members those are.
    fn lead_with_slots(&self, plan: &mut Plan, part: &mut Part) -> usize {
        let role = |plan: &Plan, id: EventId| self.topdown(&plan[id]);
        let Some(&metric) =
            part.events.iter().find(|&&id| matches!(role(plan, id), Some(Topdown::Metric(_))))
        else {
            return usize::from(role(plan, part.events[0]) == Some(Topdown::Slots));
        };
        if part.events.iter().all(|&id| role(plan, id) != Some(Topdown::Slots)) {
            let row = plan.push_row(self.slots_for(&plan[metric]), Visibility::Always);
            part.events.push(plan[row].events[0]);
            part.added = Some(row);
        }
        part.events.sort_by_key(|&id| Topdown::rank(role(plan, id)));
        part.events.iter().filter(|&&id| role(plan, id).is_some()).count()
    }

    /// Adds a topdown event to `group` if the kernel would take it there.
    fn join_topdown(&self, plan: &mut Plan, group: Option<usize>, id: EventId) -> bool {
        let Some(group) = group else { return false };
        let (new, members) = (&plan[id], &plan.groups[group].events);
        let setting = |event: &'_ Event| {
            (event.attr().map(|attr| attr.exclude), event.cgroup.clone(), event.cpus.clone())
        };
        let fits = setting(&plan[members[0]]) == setting(new)
            && members.iter().all(|&member| self.topdown(&plan[member]) != self.topdown(new));
        if fits {
            plan.groups[group].events.push(id);
            plan.groups[group].topdown += 1;
        }
        fits
    }
}

/// Gives `members` their cgroups, and returns how many members that used up.
fn pair_cgroups<'m>(
    mut members: impl Iterator<Item = &'m mut Member>,
    cgroups: &[String],
) -> Result<usize, Error> {
    let assign = |member: &mut Member, name: &str| {
        let cgroup = (!name.is_empty()).then(|| Arc::from(name));
        member
            .iter_mut()
            .flat_map(|series| &mut series.events)
            .for_each(|event| event.cgroup.clone_from(&cgroup));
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
