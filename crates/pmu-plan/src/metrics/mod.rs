//! Adding metrics to a plan, in three steps.
//!
//! `select` finds the definitions that the request names. `bind` compiles them and resolves their
//! inputs to events. `rows` packs those events into groups, and tells each metric which rows to
//! read.

mod bind;
mod calls;
mod definition;
mod errata;
mod ratios;
mod renamed;
mod rows;
mod sampled;
mod select;
pub(crate) mod topdown;
mod unit;

use pmu_events::{Bundle, Metric};
use pmu_format::Modifiers;

use self::bind::Binder;
use self::definition::Role;

pub(crate) use self::definition::entries_for;
use self::select::Selection;
pub(crate) use self::select::bundle_names;
use crate::resolve::Resolver;
use crate::{Basis, Error, Plan, Request, Visibility};

/// Adds the request's metrics and bundles, or the default ones, to the events in `plan`.
pub(crate) fn add(resolver: Resolver<'_, '_>, plan: &mut Plan) -> Result<(), Error> {
    let request = resolver.request;
    let user_bundles = resolver.registry.user_bundles;
    ratios::add(resolver, plan)?;

    let mut selection = Selection::new(resolver);
    selection.with_nodes = true;
    if request.is_default() {
        selection.defaults()?;
    }
    for name in request.metrics.iter().map(|name| name.trim()) {
        selection.metric(name)?;
    }
    for name in &request.bundles {
        if !selection.bundle(name)? {
            return Err(bundle_error(resolver, name, false));
        }
    }
    selection.expressions(&request.expressions)?;
    request.tree.iter().try_for_each(|wanted| selection.tree(wanted))?;

    let mut binder = Binder::new(resolver);
    let metrics = binder.bind(selection.sets)?;
    for name in &request.bundles {
        let mut bound = metrics.iter().filter_map(|metric| metric.role.bundle());
        if user_bundles.events(name).is_empty() && !bound.any(|own| own.eq_ignore_ascii_case(name))
        {
            return Err(bundle_error(resolver, name, true));
        }
    }

    if metrics.iter().all(|metric| matches!(metric.role, Role::Tree(_)))
        && !request.metrics.is_empty()
    {
        return Err(bundle_error(resolver, &request.metrics.join(","), true));
    }

    plan.scope = binder.depends_on_scope.then(|| request.scope.clone());
    let first_row = plan.rows.len();
    let mut scheduler = rows::Scheduler::new(resolver, binder.pool);
    let together = if request.metric_options.merge { metrics.len().max(1) } else { 1 };
    metrics.chunks(together).try_for_each(|metrics| scheduler.add(plan, metrics))?;
    if request.is_default() {
        plan.sort_rows(first_row, |plan, row| {
            let is_hidden = plan[row].visibility == Visibility::Hidden;
            (is_hidden, plan.first_event(row).pmu.type_id, plan[row].name.clone())
        });
    }
    if request.basis == Basis::Calls {
        calls::add(resolver, plan);
    }
    Ok(())
}

fn bundle_error(resolver: Resolver<'_, '_>, name: &str, exists: bool) -> Error {
    match available_bundles(resolver) {
        Ok(available) => Error::Bundle { name: name.to_owned(), exists, available },
        Err(error) => error,
    }
}

pub(crate) fn available_bundles(resolver: Resolver<'_, '_>) -> Result<Vec<String>, Error> {
    let user_bundles = resolver.registry.user_bundles;
    let request = Request::default();
    let plain = Resolver { request: &request, core: None, for_counting: false, ..resolver };
    let mut available = Vec::new();
    for name in select::bundle_names(user_bundles)? {
        let mut selection = Selection::new(resolver);
        selection.bundle(name)?;
        let events = user_bundles.events(name);
        let metrics = Binder::new(resolver).bind(selection.sets);
        if metrics.is_ok_and(|metrics| metrics.len() + events.len() > 0)
            && events.iter().all(|list| plain.resolve_list(list).is_ok())
        {
            available.push(name.to_owned());
        }
    }
    Ok(available)
}

/// The entries of a built-in bundle that planning would keep, once for each type of core.
pub(crate) fn countable<'a>(
    resolver: Resolver<'_, 'a>,
    bundle: Bundle<'a>,
) -> Result<Vec<Metric<'a>>, Error> {
    let mut countable = Vec::new();
    for core in resolver.registry.cores()? {
        let mut selection = Selection::new(resolver);
        let role = (Role::Bundle(bundle.name()), Modifiers::default());
        selection.select_entries(bundle, &[core], role, |_| true)?;
        let bound = match Binder::new(resolver).bind(selection.sets) {
            Err(Error::Catalog(error)) => return Err(error.into()),
            bound => bound.unwrap_or_default(),
        };
        let is_kept = |entry: &Metric<'_>| bound.iter().any(|kept| kept.def.name == entry.name());
        let entries = resolver.registry.entries_for(bundle, core)?;
        countable.extend(entries.iter().map(|entry| **entry).filter(is_kept));
    }
    Ok(countable)
}
