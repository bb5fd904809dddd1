//! How many counters each core PMU has free, as the planner finds it when it packs groups.

use std::cell::Cell;
use std::sync::Arc;

use crate::{Attr, Error, Planner, PmuInfo, Probe, Request};

/// The general counters that one core PMU has free.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct FreeCounters {
    /// The PMU.
    pub pmu: Arc<PmuInfo>,
    /// How many events ran at once, or `None` if the trial failed.
    pub general: Option<u32>,
}

/// Keeps the probe's own answer, which the planner replaces with the tables' if there is none.
struct Overheard<'a> {
    probe: &'a dyn Probe,
    answer: Cell<Option<u32>>,
}

impl Probe for Overheard<'_> {
    fn free_counters(&self, pmu: &PmuInfo, fixed: Option<&Attr>, general: &Attr) -> Option<u32> {
        self.answer.set(self.probe.free_counters(pmu, fixed, general));
        self.answer.get()
    }

    fn lacks(&self, generic: &Attr) -> bool {
        self.probe.lacks(generic)
    }
}

impl Planner<'_> {
    /// Asks `probe` about each core PMU.
    pub fn free_counters(&self, probe: &dyn Probe) -> Result<Vec<FreeCounters>, Error> {
        if self.machine().core_pmus()?.len() == 0 {
            return Ok(Vec::new());
        }
        let request = Request::default();
        let ask = |sample: crate::Event| {
            let probe = Overheard { probe, answer: Cell::new(None) };
            self.resolver(&request).free_capacity(&sample, Some(&probe));
            FreeCounters { pmu: sample.pmu, general: probe.answer.get() }
        };
        Ok(self.encode("instructions")?.into_iter().map(ask).collect())
    }
}
