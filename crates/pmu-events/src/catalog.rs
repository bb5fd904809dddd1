//! One catalog: its directory of CPU models, device tables, metric groups and bundles.
//!
//! A catalog is a view of bytes that are read in place, so it is `Copy` and costs nothing to open.
//! A file is checked only as it is read, which is why most lookups can fail.

use std::path::Path;

use crate::cpuid::CpuId;
use crate::layout::{
    EXTENSION_MAGIC, Extension, GroupRecord, Header, MapfileVersion, NO_MODEL, Row, Span,
};
use crate::reader::Reader;
use crate::{Bundle, Model, PmuTable, Result};

/// How the source of a catalog starts if it was made from perf's listing. The release follows.
pub(crate) const PERF_SOURCE: &str = "perf version ";

/// The numbers of a mapfile's version, if it is known.
pub(crate) type Version = Option<[u16; 3]>;

/// One catalog: the tables of many CPUs, and the map from CPU ids to them.
#[derive(Clone, Copy, Debug)]
pub struct Catalog<'a> {
    pub(crate) reader: Reader<'a>,
}

/// Facts about a catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct CatalogInfo<'a> {
    /// What it was compiled from.
    pub source: &'a str,
    /// The version of its format.
    pub format_version: u32,
    /// Its size in bytes, without the checksums.
    pub bytes: u32,
    /// The number of CPU models.
    pub models: u32,
    /// The number of events in all tables.
    pub events: u32,
    /// The number of metrics in all tables, not counting bundles.
    pub metrics: u32,
}

impl<'a> Catalog<'a> {
    /// The catalog that is part of this crate.
    pub const fn builtin() -> Self {
        Self { reader: Reader::Builtin }
    }

    /// The file, or `None` for the built-in catalog.
    pub fn path(self) -> Option<&'a Path> {
        self.reader.path()
    }

    /// Where the catalog came from and how much it holds.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn info(self) -> Result<CatalogInfo<'a>> {
        let header = self.reader.header()?;
        Ok(CatalogInfo {
            source: self.reader.text(header.source)?,
            format_version: header.version.get(),
            bytes: header.body_len.get(),
            models: header.models.len.get(),
            events: header.event_count.get(),
            metrics: header.metric_count.get(),
        })
    }

    /// Checks every block of a file now, instead of when it is first read.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn verify(self) -> Result<()> {
        self.reader
            .list::<u8>(Span { offset: 0.into(), len: self.reader.header()?.body_len })
            .map(drop)
    }

    /// The model of the first mapfile row that matches `cpuid`, which is spelled as for perf's
    /// `PERF_CPUID` and may be of any architecture.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn model_for(self, cpuid: &str) -> Result<Option<Model<'a>>> {
        let reader = self.reader;
        let header = self.reader.header()?;
        let id = CpuId::new(cpuid);
        for row in reader.list::<Row>(header.rows)? {
            if id.matches(reader, row)? {
                return (row.model != NO_MODEL)
                    .then(|| Model::load(reader, reader.nth(header.models, row.model)?))
                    .transpose();
            }
        }
        Ok(None)
    }

    /// The model called `name`, in any case. Leading folders are optional: `neoverse-n1`,
    /// `arm/neoverse-n1` and `arm64/arm/neoverse-n1` are the same.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn model_named(self, name: &str) -> Result<Option<Model<'a>>> {
        let is_named = |model: &Model<'_>| {
            let mut folders = model.name().rsplit('/').chain([model.arch()]);
            name.rsplit('/')
                .all(|part| folders.next().is_some_and(|f| f.eq_ignore_ascii_case(part)))
        };
        self.models().find(|model| model.as_ref().map_or(true, is_named)).transpose()
    }

    /// Every CPU model, sorted by architecture and name.
    pub fn models(self) -> impl Iterator<Item = Result<Model<'a>>> {
        self.reader.each(self.reader.header().map(|header| header.models), Model::load)
    }

    /// The metrics that Linux defines for every CPU. Only an imported catalog has them.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn common(self) -> Result<Option<Model<'a>>> {
        self.reader
            .each(self.reader.header().map(|header| header.common), Model::load)
            .next()
            .transpose()
    }

    /// The tables that belong to a device, whatever the CPU. Their entries apply to a PMU whose
    /// `identifier` passes [`compat_matches`](crate::compat_matches). Several may name one PMU.
    pub fn sys_tables(self) -> impl Iterator<Item = Result<PmuTable<'a>>> {
        self.reader.each(self.reader.header().map(|header| header.sys_tables), PmuTable::load)
    }

    /// The description of the metric group `name`, in any case.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn group_description(self, name: &str) -> Result<Option<&'a str>> {
        let name = name.to_ascii_lowercase();
        let reader = self.reader;
        let order = |group: &GroupRecord| Ok(reader.text(group.name)?.cmp(&name));
        let found = reader.search(reader.header()?.groups, order)?;
        found.map(|(_, group)| reader.text(group.description)).transpose()
    }

    /// The bundles, sorted by name. An imported catalog has none: ask [`Catalog::builtin`].
    pub fn bundles(self) -> impl Iterator<Item = Result<Bundle<'a>>> {
        self.reader.each(self.reader.header().map(|header| header.bundles), Bundle::load)
    }

    /// Whether it was made from the listing of an installed perf, and so describes only one CPU.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn is_from_perf(self) -> Result<bool> {
        Ok(self.info()?.source.starts_with(PERF_SOURCE))
    }

    /// This catalog's model of the same architecture and name as `model`, and its version.
    pub(crate) fn same_model(self, model: Model<'_>) -> Result<Option<(Model<'a>, Version)>> {
        let reader = self.reader;
        let order = |record| Ok(Model::load(reader, record)?.key().cmp(&model.key()));
        let found = reader.search(reader.header()?.models, order)?;
        found.map(|(at, record)| Ok((Model::load(reader, record)?, self.version(at)?))).transpose()
    }

    /// The mapfile's version of the model at `position`.
    pub(crate) fn version(self, position: usize) -> Result<Version> {
        let extension: &Extension = self.reader.record((size_of::<Header>() as u32).into())?;
        if extension.magic != EXTENSION_MAGIC {
            return Ok(None);
        }
        let versions: &[MapfileVersion] = self.reader.list(extension.versions)?;
        let numbers = versions.get(position).map(|version| version.map(u16::from));
        Ok(numbers.filter(|&numbers| numbers != [0; 3]))
    }
}
