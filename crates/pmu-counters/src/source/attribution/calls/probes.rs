//! The two tracepoints that mark where calls begin and end, and what their samples say.
//!
//! The kernel takes long to switch a tracepoint off, so all functions share these two. Each probe records
//! the stack pointer, and a constant that says whose probe it is.

use pmu_plan::ProbeSite;
use pmu_sysfs::Machine;
use zerocopy::{FromBytes, IntoBytes};

use super::super::Trigger;
use crate::open::dynamic::DynamicEvents;
use crate::{Function, FunctionBody, Missing};

const IS_EXIT: u64 = 1;
const IS_EMULATED: u64 = 2;
const HAS_RETURN_PROBE: u64 = 4;
const FUNCTION_SHIFT: u32 = 3;

/// One hit of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProbeHit {
    pub(crate) function: usize,
    pub(crate) stack: u64,
    pub(crate) is_exit: bool,
    /// See [`FunctionBody::is_entry_emulated`].
    pub(crate) is_emulated: bool,
    pub(crate) has_return_probe: bool,
}

impl ProbeHit {
    /// From the raw data of a sample: its size, the tracepoint's header, the probe's address, for a
    /// return probe the caller's too, and then the fields.
    pub(super) fn parse(raw: &[u64], is_return_probe: bool) -> Option<Self> {
        let fields = raw.as_bytes().get(4 + 8 + 8 + 8 * usize::from(is_return_probe)..)?;
        let ([tag, stack], _) = <[u64; 2]>::read_from_prefix(fields).ok()?;
        Some(Self {
            function: (tag >> FUNCTION_SHIFT).try_into().ok()?,
            stack,
            is_exit: tag & IS_EXIT != 0,
            is_emulated: tag & IS_EMULATED != 0,
            has_return_probe: tag & HAS_RETURN_PROBE != 0,
        })
    }
}

/// Makes the probes of `functions`, which hits then name by their positions.
pub(crate) fn make<'f>(
    machine: &Machine,
    events: &mut DynamicEvents,
    functions: impl Iterator<Item = &'f Function>,
) -> Result<[Trigger; 2], Missing> {
    let (mut exits, mut entries, mut returns) = (Vec::new(), Vec::new(), Vec::new());
    let probe = |site: &'f ProbeSite, tag: u64| (site, format!(r"tag=\{tag}:u64 stack=$stack:u64"));
    for (function, number) in functions.zip(0u64..) {
        for FunctionBody { entry, is_entry_emulated, exits: own } in &function.bodies {
            let tag = number << FUNCTION_SHIFT | if own.is_none() { HAS_RETURN_PROBE } else { 0 };
            entries.push(probe(entry, tag | if *is_entry_emulated { IS_EMULATED } else { 0 }));
            match own {
                Some(own) => exits.extend(own.iter().map(|site| probe(site, tag | IS_EXIT))),
                None => returns.push(probe(entry, tag | IS_EXIT)),
            }
        }
    }
    // Two bodies may share an exit, and the kernel takes a probe only once.
    exits.sort_unstable();
    exits.dedup();
    // Of two probes on one instruction, the later is hit first.
    let plain = events.add(machine, false, exits.into_iter().chain(entries))?;
    Ok([Trigger::Probe(plain), Trigger::ReturnProbe(events.add(machine, true, returns)?)])
}
