//! An imported catalog together with the built-in one, and which of them comes first.
//!
//! Imported tables come first, so that a newer kernel's CPUs and corrections apply. Tables that are
//! older than the built-in ones are marked as outdated and come last, so that they only add to what
//! works without them.

use std::cmp::Ordering::Greater;
use std::path::Path;
use std::sync::OnceLock;

use crate::age::Age;
use crate::file::{CatalogFile, map, map_copy};
use crate::reader::Reader;
use crate::{Catalog, Model, PmuTable, Result};

/// The built-in catalog and an optional imported one.
#[derive(Debug, Default)]
pub struct Catalogs {
    file: Option<CatalogFile>,
    /// The file's age beside the built-in catalog.
    age: OnceLock<Age>,
}

impl Catalogs {
    /// The built-in catalog alone. This reads and allocates nothing.
    pub const fn builtin() -> Self {
        Self { file: None, age: OnceLock::new() }
    }

    /// Maps the catalog at `path` beside the built-in one, and checks its header and length. The
    /// rest is checked as it is read.
    ///
    /// While it is open, the file may be removed or replaced by renaming, as `pmu-jevents` does,
    /// but must not be written in place.
    ///
    /// # Errors
    ///
    /// If the file cannot be mapped, is no catalog, has a later format, or has a damaged header or
    /// the wrong length.
    pub fn with_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { file: Some(CatalogFile::new(path, map(path))?), age: OnceLock::new() })
    }

    /// As [`with_file`](Self::with_file), for a catalog that is not yet stored at `path`.
    ///
    /// # Errors
    ///
    /// If the bytes are no catalog, have a later format, or have a damaged header or the wrong
    /// length.
    pub fn with_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        let file = CatalogFile::new(path.as_ref(), map_copy(bytes))?;
        Ok(Self { file: Some(file), age: OnceLock::new() })
    }

    /// The imported catalog, if there is one.
    pub fn imported(&self) -> Option<Catalog<'_>> {
        self.file.as_ref().map(|file| Catalog { reader: Reader::File(file) })
    }

    /// The imported catalog, then the built-in one. To look for a CPU's events in the right order,
    /// use [`models_for`](Self::models_for).
    pub fn layers(&self) -> impl Iterator<Item = Catalog<'_>> + Clone {
        self.imported().into_iter().chain([Catalog::builtin()])
    }

    /// The models that describe the CPU `cpuid`, in the order in which to search them.
    ///
    /// An imported model comes first unless it is [outdated](Model::is_outdated). One that is for
    /// another CPU, as Zen 3's is for a Zen 4 that its kernel did not know, is left out.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn models_for(&self, cpuid: &str) -> Result<Vec<Model<'_>>> {
        self.select(|catalog| catalog.model_for(cpuid))
    }

    /// The models called `name`, as for [`Catalog::model_named`], in the order in which to search
    /// them.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn models_named(&self, name: &str) -> Result<Vec<Model<'_>>> {
        self.select(|catalog| catalog.model_named(name))
    }

    /// The tables of `models` and every catalog's [tables of devices](Catalog::sys_tables), in the
    /// order in which to search them.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn tables_with_devices<'a>(&'a self, models: &[Model<'a>]) -> Result<Vec<PmuTable<'a>>> {
        let mut tables = Vec::new();
        for catalog in self.layers() {
            let is_imported = catalog.path().is_some();
            let is_older = is_imported && self.age(catalog)?.is_older();
            for table in catalog.sys_tables() {
                tables.push(if is_older { table?.outdated()? } else { table? });
            }
            let own = models.iter().filter(|model| model.is_imported() == is_imported);
            for table in own.flat_map(|model| model.tables()) {
                tables.push(table?);
            }
        }
        tables.sort_by_key(|table| table.is_outdated());
        Ok(tables)
    }

    fn age(&self, imported: Catalog<'_>) -> Result<Age> {
        match self.age.get() {
            Some(&age) => Ok(age),
            None => Age::of(imported, Catalog::builtin()).map(|age| *self.age.get_or_init(|| age)),
        }
    }

    /// Orders the models that `find` gives for one CPU in each catalog.
    fn select<'a>(
        &'a self,
        find: impl Fn(Catalog<'a>) -> Result<Option<Model<'a>>>,
    ) -> Result<Vec<Model<'a>>> {
        let builtin = find(Catalog::builtin())?;
        let Some(catalog) = self.imported() else { return Ok(Vec::from_iter(builtin)) };
        let Some(builtin) = builtin else { return Ok(Vec::from_iter(find(catalog)?)) };

        let age = self.age(catalog)?;
        let is_older = |model| -> Result<bool> {
            let [own, other] = [catalog, Catalog::builtin()].map(|layer| layer.same_model(model));
            let [own, other] = [own?, other?].map(|found| found?.1);
            Ok(age.is_model_older(own, other))
        };
        let same_model = catalog.same_model(builtin)?.map(|(model, _)| model);
        let mut imported = find(catalog)?;
        // The import maps this CPU to a table that the built-in catalog has for other CPUs. That is
        // most likely a broad mapfile row from before this CPU came out, so it is believed only if
        // the import is newer, or has the CPU's own table too and is no older.
        if let Some(model) = imported
            && model.key() != builtin.key()
            && Catalog::builtin().same_model(model)?.is_some()
        {
            let is_deliberate = age.tree == Greater || same_model.is_some() && !is_older(model)?;
            imported = is_deliberate.then_some(model);
        }
        Ok(match (imported, same_model) {
            // An older source may have the CPU's table before its mapfile has the CPU's id.
            (Some(model), _) | (None, Some(model)) if is_older(model)? => {
                vec![builtin, model.outdated_by(builtin)]
            }
            (Some(model), _) => vec![model, builtin],
            (None, _) => vec![builtin],
        })
    }
}
