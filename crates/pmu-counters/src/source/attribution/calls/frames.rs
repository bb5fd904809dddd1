//! From the functions' accounts to a frame, and to its readings.

use std::sync::Arc;

use pmu_plan::{EventId, Source, Tool};
use pmu_readings::{Layout, Place, Sample, Site, Topology};

use super::super::frames::{Share, settle_times, shares};
use super::super::{Attribution, Follower};
use super::account::Account;
use crate::source::{Counters, Window};
use crate::{Aggregation, Caveat, Missing, Readings};

fn of_tool(tool: Tool, account: &Account) -> Result<u64, Missing> {
    match tool {
        Tool::Calls => Ok(account.calls),
        Tool::AbandonedCalls => Ok(account.abandoned),
        Tool::Duration => Ok(account.nanoseconds),
        Tool::CallDuration(percent) => {
            account.durations.percentile(percent).ok_or(Missing::NeverReturned)
        }
        _ => Err(Missing::NotPerTask),
    }
}

impl Counters<'_> {
    pub(in crate::source::attribution) fn fill_functions(
        &mut self,
        attribution: &mut Attribution,
        window: Window,
    ) {
        let Attribution { follower: Follower::Calls(calls), frame, readings, .. } = attribution
        else {
            return;
        };
        let mut reader = calls.pump.lock();
        let accounts = reader.ledger.accounts(window, super::now());
        let (mut is_multiplexed, has_unfinished) =
            (reader.ledger.is_multiplexed.clone(), reader.ledger.has_unfinished);
        drop(reader);
        if has_unfinished {
            self.add_caveat(Caveat::UnfinishedCall, None);
        }
        let (plan, shares) = (&*self.plan, shares(&self.plan, &self.frame, Missing::NotPerTask));
        let is_dropped = shares.contains(&Share::Missing(Missing::DroppedAtExec));
        let accounts = accounts.ok_or(Missing::CallsLost).and_then(|accounts| match is_dropped {
            true => Err(Missing::DroppedAtExec),
            false => Ok(accounts),
        });
        frame.clone_from(&self.frame);
        frame.observations.clear();
        frame.when_silent = Missing::Idle;
        let places = (0..self.setup.functions.len() as u32).map(Site::task);
        for (place, site) in places.clone().enumerate() {
            let account = accounts.as_ref().map(|accounts| &accounts[place]).map_err(|&why| why);
            let mut counts = account.map(Account::net_counts).unwrap_or_default();
            // A group that was never on the counters has written no sample that could show it.
            is_multiplexed
                .iter_mut()
                .zip(&counts)
                .for_each(|(is, count)| *is |= count.running == 0 && count.enabled > 0);
            let elsewhere = settle_times(plan, &mut counts, &is_multiplexed);
            let called = account.and_then(|account| match account.calls + account.nanoseconds {
                0 => Err(Missing::NeverCalled),
                _ => Ok(account),
            });
            for (id, event) in plan.events().iter().enumerate() {
                let exact = |value| Sample { value, enabled: 0, running: 0 };
                let sample = match (event.source, shares[id]) {
                    (Source::Constant(_), _) => continue,
                    (Source::Tool(tool @ (Tool::Calls | Tool::AbandonedCalls)), _) => {
                        account.and_then(|account| of_tool(tool, account)).map(exact)
                    }
                    (Source::Tool(tool), _) => {
                        called.and_then(|account| of_tool(tool, account)).map(exact)
                    }
                    (_, Share::Missing(why)) => Err(why),
                    (_, Share::Whole) => Err(Missing::NotPerFunction),
                    (_, Share::Split) => called.map(|_| counts[id]),
                };
                frame.push(EventId(id), site, sample).elsewhere =
                    elsewhere.get(id).copied().unwrap_or(0);
            }
        }
        if readings.aggregation() == Aggregation::Function
            && readings.caveats() == self.layout.caveats()
        {
            return readings.update(frame);
        }
        let mut topology = Topology::default();
        for (function, site) in self.setup.functions.iter().zip(places) {
            topology.add_tasks(Place::Function(function.name.clone()), site.task);
        }
        // Only a place by CPU can be unknown.
        if let Ok(mut layout) =
            Layout::new(self.plan.clone(), Aggregation::Function, &topology, &frame.sites(plan))
        {
            layout.describe_like(&self.layout);
            *readings = Readings::of(Arc::new(layout), frame);
        }
    }
}
