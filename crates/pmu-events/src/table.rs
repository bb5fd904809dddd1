//! A CPU model and its table for each PMU.

use crate::layout::{EventRecord, MetricRecord, ModelRecord, Span, TableRecord};
use crate::reader::{Reader, split_list};
use crate::{Event, Metric, Result};

/// The PMU name of entries that have no `Unit`. It stands for every core PMU.
pub const DEFAULT_CORE: &str = "default_core";

/// The tables of one kind of CPU.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    reader: Reader<'a>,
    arch: &'a str,
    name: &'a str,
    tables: Span,
}

impl<'a> Model<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a ModelRecord) -> Result<Self> {
        let (arch, name) = (reader.text(record.arch)?, reader.text(record.name)?);
        Ok(Self { reader, arch, name, tables: record.tables })
    }

    /// The architecture's folder: `x86`, `arm64`, `powerpc`, `s390`, `riscv`.
    pub fn arch(self) -> &'a str {
        self.arch
    }

    /// The folder below the architecture's: `sapphirerapids`, `arm/neoverse-n2-v2`.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// One table for each PMU, sorted by PMU name.
    pub fn tables(self) -> impl Iterator<Item = Result<PmuTable<'a>>> {
        self.reader.each(self.tables, PmuTable::load)
    }

    /// The table whose [`PmuTable::pmu`] is exactly `pmu`.
    pub fn table(self, pmu: &str) -> Result<Option<PmuTable<'a>>> {
        for record in self.reader.list::<TableRecord>(self.tables)? {
            if self.reader.list::<u8>(record.pmu)? == pmu.as_bytes() {
                return PmuTable::load(self.reader, record).map(Some);
            }
        }
        Ok(None)
    }
}

/// How many counters a PMU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct CounterCount {
    /// The programmable counters.
    pub general: u8,
    /// The counters that each count one event.
    pub fixed: u8,
}

/// The events and metrics of one PMU.
#[derive(Clone, Copy, Debug)]
pub struct PmuTable<'a> {
    reader: Reader<'a>,
    record: &'a TableRecord,
    pmu: &'a str,
    term_names: &'a str,
}

impl<'a> PmuTable<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a TableRecord) -> Result<Self> {
        let (pmu, term_names) = (reader.text(record.pmu)?, reader.text(record.term_names)?);
        Ok(Self { reader, record, pmu, term_names })
    }

    /// The PMU's name without an instance number: [`DEFAULT_CORE`], `cpu_atom`, `uncore_imc`. A
    /// name with a comma lists prefixes: `hisi_sccl,ddrc` stands for `hisi_sccl3_ddrc1`.
    pub fn pmu(self) -> &'a str {
        self.pmu
    }

    /// The number of counters, where the vendor states it.
    pub fn counters(self) -> Option<CounterCount> {
        let TableRecord { general_counters: general, fixed_counters: fixed, .. } = *self.record;
        (self.record.has_counters != 0).then_some(CounterCount { general, fixed })
    }

    /// The event called `name`, in any case.
    #[inline]
    pub fn event(self, name: &str) -> Result<Option<Event<'a>>> {
        for position in self.reader.candidates(self.record.event_index, name)? {
            let record = self.reader.nth(self.record.events, position)?;
            let event = Event::load(self.reader, record, self.term_names)?;
            if event.name().eq_ignore_ascii_case(name) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Every event, sorted by name.
    pub fn events(self) -> impl Iterator<Item = Result<Event<'a>>> {
        self.reader.each(self.record.events, move |reader, record: &EventRecord| {
            Event::load(reader, record, self.term_names)
        })
    }

    /// Every event's name, sorted. Nothing else of the events is read.
    pub fn event_names(self) -> impl Iterator<Item = Result<&'a str>> {
        self.reader
            .each(self.record.events, |reader, record: &EventRecord| reader.text(record.name))
    }

    /// The number of events.
    pub fn event_count(self) -> usize {
        self.record.events.len.get() as usize
    }

    /// The metric called `name`, in any case. An exact match wins.
    pub fn metric(self, name: &str) -> Result<Option<Metric<'a>>> {
        let mut best = None;
        for position in self.reader.candidates(self.record.metric_index, name)? {
            let record: &MetricRecord = self.reader.nth(self.record.metrics, position)?;
            let found = self.reader.text(record.name)?;
            if found == name || best.is_none() && found.eq_ignore_ascii_case(name) {
                best = Some(record);
            }
        }
        best.map(|record| Metric::load(self.reader, record)).transpose()
    }

    /// Every metric, sorted by name.
    pub fn metrics(self) -> impl Iterator<Item = Result<Metric<'a>>> {
        self.reader.each(self.record.metrics, Metric::load)
    }

    /// The metrics of `group`, in any case. The formulas of other metrics are not read.
    pub fn metrics_in_group(self, group: &str) -> impl Iterator<Item = Result<Metric<'a>>> {
        let load_member = move |reader: Reader<'a>, record: &'a MetricRecord| {
            split_list(reader.text(record.groups)?)
                .any(|name| name.eq_ignore_ascii_case(group))
                .then(|| Metric::load(reader, record))
                .transpose()
        };
        self.reader.each(self.record.metrics, load_member).filter_map(Result::transpose)
    }

    /// The number of metrics.
    pub fn metric_count(self) -> usize {
        self.record.metrics.len.get() as usize
    }
}
