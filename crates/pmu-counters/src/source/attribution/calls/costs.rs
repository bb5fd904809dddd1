//! Measuring what the probes themselves add to a call.
//!
//! This thread calls empty functions that have the same probes, under the same events. A cost that is the
//! same in most calls is subtracted. One that varies, as time and anything in the kernel does, is only stated.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;

use pmu_plan::{Attr, Event, EventId, ProbeSite, Source, Tool};
use pmu_readings::{Frame, Site};
use pmu_sysfs::{Machine, PmuKind};

use super::super::{Follower, Method};
use super::ledger::Costs;
use crate::open::affinity::Pin;
use crate::open::negotiate::ProbeIds;
use crate::source::{Counters, opener};
use crate::sys::empty::{EMPTY_INSTRUCTIONS, RETURNS, caller, empty};
use crate::sys::perf::Linux;
use crate::{Aggregation, Caveat, Error, Function, FunctionBody, Setup, Target};

const ROUNDS: usize = 15;
/// The functions that have probes at their exits and on return, and one that has none.
const CALLEES: [extern "C" fn(); 3] = [empty::<0>, empty::<1>, empty::<2>];
/// The position of `caller` among [`functions`], after the first two callees.
const CALLER: u32 = 2;
const FUNCTIONS: usize = 3;

/// This program's own functions, whose probes must be made before the others.
pub(in crate::source) fn functions() -> Option<[Function; FUNCTIONS]> {
    let mappings = Machine::host().mappings(std::process::id());
    let site = |address: u64| {
        let mapping = mappings.iter().find(|mapping| mapping.addresses.contains(&address))?;
        let (start, end) = (mapping.addresses.start, mapping.addresses.end);
        let paths = [
            PathBuf::from(format!("/proc/self/map_files/{start:x}-{end:x}")),
            mapping.path.clone(),
        ];
        paths.into_iter().find_map(|path| {
            let modified = fs::metadata(&path).ok()?.modified().ok()?;
            Some(ProbeSite::File {
                path,
                modified,
                offset: address - start + mapping.offset,
                semaphore: None,
            })
        })
    };
    let function = |start: *const (), exit: Option<u64>| {
        let start = start.addr() as u64;
        let exits = exit.map(|exit| site(start + exit).into_iter().collect());
        let body = FunctionBody { entry: site(start)?, is_entry_emulated: false, exits };
        Some(Function { name: format!("{start:x}"), bodies: vec![body], is_partly_inlined: false })
    };
    Some([
        function(CALLEES[0] as _, Some(RETURNS[0]))?,
        function(CALLEES[1] as _, None)?,
        function(caller as _, Some(RETURNS[1]))?,
    ])
}

/// By way of probing and by event, what each trial added to the call itself and to its caller.
type Trials = [Vec<Vec<[i64; 2]>>; 2];

/// By event, what a function counted, if it had a counter for the whole call.
fn counted(frame: &Frame, function: u32, events: usize) -> Vec<Option<i64>> {
    let mut values = vec![None; events];
    for seen in frame.observations.iter().filter(|seen| seen.site == Site::task(function)) {
        let whole = seen.sample.ok().filter(|sample| sample.running > 0 || sample.value > 0);
        values[seen.event.0] = whole.map(|sample| sample.value.cast_signed());
    }
    values
}

fn try_each_way(counters: &mut Counters<'_>, trials: &mut Trials) {
    let events = counters.plan.events().len();
    let mut call = |callee: usize| {
        black_box(caller as extern "C" fn(extern "C" fn()))(CALLEES[callee]);
        counters.read();
        [callee as u32, CALLER].map(|function| counted(counters.frame(), function, events))
    };
    for _ in 0..ROUNDS {
        let [_, unprobed] = call(2);
        for (way, trials) in trials.iter_mut().enumerate() {
            let [own, outer] = call(way);
            for (event, trials) in trials.iter_mut().enumerate() {
                let trial = || Some([own[event]?, outer[event]? - unprobed[event]?]);
                trials.extend(trial());
            }
        }
    }
}

fn counts_instructions(event: &Event, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.split([':', '/']).find(|part| part.contains("inst")).unwrap_or_default();
    event.is_called("instructions")
        || ["inst_retired", "inst_retired.any", "inst_retired.any_p", "ex_ret_instr"]
            .contains(&name)
}

impl Counters<'_> {
    fn trials(&self, probe_ids: &ProbeIds) -> Result<Trials, Error> {
        let mut setup = Setup::new(Target::CallingThread);
        setup.aggregation = Aggregation::Function;
        setup.inherit = false;
        setup.functions = functions().into_iter().flatten().collect();
        let method = Method::Calls {
            triggers: self.method.triggers().to_vec(),
            on_cpus: false,
            first: 0,
            with_ids: self.method.with_ids(),
        };
        let mut own =
            opener::open(&Linux, self.machine, self.plan.clone(), setup, method, probe_ids)?;
        let mut trials = [0, 1].map(|_| vec![Vec::new(); self.plan.events().len()]);
        let types = self.plan.core_types().iter().filter_map(|core| core.cpus.as_ref()?.first());
        let cpus: Vec<_> =
            types.map(Some).chain(self.plan.core_types().is_empty().then_some(None)).collect();
        for pass in 0..self.passes.len() {
            if pass > 0 {
                own.restart(None)?;
            }
            own.start();
            for &cpu in &cpus {
                let mut pin = Pin::default();
                cpu.map(|cpu| pin.move_to(cpu));
                try_each_way(&mut own, &mut trials);
            }
            own.stop(None);
        }
        Ok(trials)
    }

    /// Measures the cost of the probes, and has it subtracted or stated.
    pub(in crate::source) fn calibrate(&mut self, probe_ids: &ProbeIds) -> Result<(), Error> {
        let (mut trials, plan) = (self.trials(probe_ids)?, self.plan.clone());
        let bodies = || self.setup.functions.iter().flat_map(|function| &function.bodies);
        let is_used = [false, true].map(|way| bodies().any(|body| body.exits.is_none() == way));
        let mut costs = Costs::default();
        for (id, event) in plan.events().iter().enumerate() {
            let row = self.layout.row_of(EventId(id));
            let attr = event.attr().map(|&attr| self.fallbacks[id].apply(attr));
            let is_time = event.source == Source::Tool(Tool::Duration)
                || attr.is_some_and(|attr| attr.is_clock());
            let may_be_constant = attr.is_some_and(|attr| {
                !is_time && (attr.exclude.kernel || event.pmu.kind != PmuKind::Core)
            });
            let is_instructions = counts_instructions(event, &plan[row].spec);
            let (mut stated, mut is_exact) = (0, may_be_constant);
            for (way, trials) in trials.iter_mut().enumerate() {
                let trials = &mut trials[id];
                trials.sort_unstable();
                let median = trials.get(trials.len() / 2).copied();
                let is_usual = |usual: &[i64; 2]| {
                    2 * trials.iter().filter(|&trial| trial == usual).count() > trials.len()
                };
                let constant = median.filter(|usual| may_be_constant && is_usual(usual));
                let [own, nested] = constant.unwrap_or_default();
                let is_work = is_instructions && constant.is_some();
                costs.own[way].push(own - if is_work { EMPTY_INSTRUCTIONS } else { 0 });
                costs.nested[way].push(nested);
                if is_used[way] && constant.is_none() {
                    stated = stated.max(median.unwrap_or_default()[0]);
                    is_exact = false;
                }
            }
            costs.emulation.push(-i64::from(is_instructions && is_exact));
            let is_fault = |attr: Attr| attr.kind == Attr::SOFTWARE && matches!(attr.code(), 2 | 5);
            costs.first_hit.push(attr.is_some_and(is_fault).into());
            if stated > 0
                && plan.first_event(row) == event
                && event.quantity() == pmu_plan::Quantity::Count
                && (is_time || attr.is_some())
            {
                self.add_caveat(
                    Caveat::ProbeCost { per_call: stated.cast_unsigned(), is_time },
                    Some(row),
                );
            }
        }
        if let Some(Follower::Calls(calls)) = self.attribution.as_ref().map(|own| &own.follower) {
            calls.pump.lock().ledger.costs = costs;
        }
        Ok(())
    }
}
