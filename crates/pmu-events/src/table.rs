//! A CPU model, and its table of events and metrics for each PMU.
//!
//! Names are found through an index of hashes. An imported table that is older than the built-in
//! one is marked as outdated: it may add names, but is superseded wherever the built-in tables have
//! the same name.

use crate::layout::{EventRecord, MetricRecord, ModelRecord, Span, TableRecord};
use crate::reader::{Reader, split_list};
use crate::{Bundle, BundleMetric, Event, Metric, Result};

/// The PMU name of entries that have no `Unit`. It stands for every core PMU.
pub const DEFAULT_CORE: &str = "default_core";

/// The tables of one kind of CPU.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    reader: Reader<'a>,
    arch: &'a str,
    name: &'a str,
    tables: Span,
    newer: Option<NewerTables<'a>>,
}

/// The built-in tables that take precedence over outdated ones.
#[derive(Clone, Copy, Debug)]
struct NewerTables<'a> {
    /// The built-in model's architecture and name. `None` for devices' tables.
    model: Option<(&'a str, &'a str)>,
    /// [`TableRecord`]s of the built-in catalog.
    tables: Span,
}

impl<'a> Model<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a ModelRecord) -> Result<Self> {
        let arch = reader.text(record.arch)?;
        let name = reader.text(record.name)?;
        Ok(Self { reader, arch, name, tables: record.tables, newer: None })
    }

    /// This model, giving way to `builtin`, which is the built-in model of the same CPU.
    pub(crate) fn outdated_by(self, builtin: Model<'a>) -> Self {
        let newer = NewerTables { model: Some(builtin.key()), tables: builtin.tables };
        Self { newer: Some(newer), ..self }
    }

    /// What names the model in every catalog, and what models are sorted by.
    pub(crate) fn key(self) -> (&'a str, &'a str) {
        (self.arch, self.name)
    }

    /// Whether it comes from a file, and not from the built-in catalog.
    pub fn is_imported(self) -> bool {
        self.reader.path().is_some()
    }

    /// Whether [`Catalogs`](crate::Catalogs) put it behind the built-in tables, which are newer.
    pub fn is_outdated(self) -> bool {
        self.newer.is_some()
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
        self.reader.each(Ok(self.tables), move |_, record| self.load_table(record))
    }

    /// The table whose [`PmuTable::pmu`] is exactly `pmu`.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn table(self, pmu: &str) -> Result<Option<PmuTable<'a>>> {
        for record in self.reader.list::<TableRecord>(self.tables)? {
            if self.reader.list::<u8>(record.pmu)? == pmu.as_bytes() {
                return self.load_table(record).map(Some);
            }
        }
        Ok(None)
    }

    fn load_table(self, record: &'a TableRecord) -> Result<PmuTable<'a>> {
        Ok(PmuTable { newer: self.newer, ..PmuTable::load(self.reader, record)? })
    }
}

/// The events and metrics of one PMU.
#[derive(Clone, Copy, Debug)]
pub struct PmuTable<'a> {
    reader: Reader<'a>,
    record: &'a TableRecord,
    pmu: &'a str,
    term_names: &'a str,
    newer: Option<NewerTables<'a>>,
}

impl<'a> PmuTable<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a TableRecord) -> Result<Self> {
        let pmu = reader.text(record.pmu)?;
        let term_names = reader.text(record.term_names)?;
        Ok(Self { reader, record, pmu, term_names, newer: None })
    }

    /// This table of a device, giving way to the built-in tables of devices.
    pub(crate) fn outdated(self) -> Result<Self> {
        let tables = Reader::Builtin.header()?.sys_tables;
        Ok(Self { newer: Some(NewerTables { model: None, tables }), ..self })
    }

    /// Whether [`Catalogs`](crate::Catalogs) put it behind the built-in tables, which are newer.
    pub fn is_outdated(self) -> bool {
        self.newer.is_some()
    }

    /// Whether the table is outdated and the built-in tables have the event `name`, which is then
    /// not to be counted from this one. They may have it on another PMU.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn is_event_superseded(self, name: &str) -> Result<bool> {
        let Some(newer) = self.newer else { return Ok(false) };
        for table in Reader::Builtin.each(Ok(newer.tables), PmuTable::load) {
            if table?.event(name)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the table is outdated and a built-in bundle has a metric or a metric group called
    /// `name` for this CPU, so that a request for that name is the bundle's to answer.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    fn is_metric_superseded(self, name: &str) -> Result<bool> {
        let Some(newer) = self.newer else { return Ok(false) };
        for bundle in Reader::Builtin
            .each(Reader::Builtin.header().map(|header| header.bundles), Bundle::load)
        {
            for entry in bundle?.metrics() {
                let entry = entry?;
                // An entry without a group is a helper, which cannot be requested.
                let mut names = entry.groups().flat_map(|group| [group, entry.name()]);
                if names.any(|own| own.eq_ignore_ascii_case(name)) && entry.is_for(newer.model) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The PMU's name without an instance number: [`DEFAULT_CORE`], `cpu_atom`, `uncore_imc`. A
    /// name with a comma lists prefixes: `hisi_sccl,ddrc` stands for `hisi_sccl3_ddrc1`.
    pub fn pmu(self) -> &'a str {
        self.pmu
    }

    /// The number of programmable counters, where the vendor states it.
    pub fn general_counters(self) -> Option<u8> {
        Some(self.record.general_counters).filter(|&count| count > 0)
    }

    /// The event called `name`, in any case.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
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
        self.reader.each(Ok(self.record.events), move |reader, record: &EventRecord| {
            Event::load(reader, record, self.term_names)
        })
    }

    /// Every event's name, sorted. Nothing else of the events is read.
    pub fn event_names(self) -> impl Iterator<Item = Result<&'a str>> {
        self.reader
            .each(Ok(self.record.events), |reader, record: &EventRecord| reader.text(record.name))
    }

    /// The metric called `name`, in any case. An exact match wins.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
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
        self.reader.each(Ok(self.record.metrics), Metric::load)
    }

    /// The metrics of the group `name` and then the metric of that name, in any case. The formulas of
    /// other metrics are not read. An outdated table has none if a built-in bundle answers to the name.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn metrics_called(self, name: &str) -> Result<Vec<Metric<'a>>> {
        let mut found = Vec::new();
        if !self.is_metric_superseded(name)? {
            for record in self.reader.list::<MetricRecord>(self.record.metrics)? {
                let mut groups = split_list(self.reader.text(record.groups)?);
                if groups.any(|group| group.eq_ignore_ascii_case(name)) {
                    found.push(Metric::load(self.reader, record)?);
                }
            }
            found.extend(self.metric(name)?);
        }
        Ok(found)
    }
}

impl BundleMetric<'_> {
    /// Whether it is for `model`, which may come from any catalog. `None` is an unknown CPU.
    pub fn applies_to(&self, model: Option<Model<'_>>) -> bool {
        self.is_for(model.map(Model::key))
    }
}
