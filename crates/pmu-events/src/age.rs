//! Which of two catalogs has the older tables.
//!
//! Linux's tables carry no date, and a source is often a bare folder, so age is judged by what a
//! catalog holds. That is done when it is read and not when it is imported, because a later release
//! of this crate, with newer built-in tables, reads the same file.

use std::cmp::Ordering::{self, Equal, Less};

use crate::catalog::{PERF_SOURCE, Version};
use crate::{Catalog, Result};

/// A catalog is taken for a kernel's whole tree if it has one in this many of the other's models
/// for its architectures. With fewer it is a selection, and what it lacks says nothing of its age.
const WHOLE_TREE_SHARE: usize = 4;

/// The age of one catalog beside another. In each field, `Less` means older.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Age {
    /// Whether it is a whole tree beside the other, and not a selection.
    is_whole: bool,
    /// The verdict on a whole tree. `Equal` for a selection.
    pub(crate) tree: Ordering,
    /// Whether more of the shared models have a lower mapfile version or a higher one.
    versions: Ordering,
    /// The Linux releases in the names of the sources. Distributions backport tables, so this
    /// counts least.
    release: Ordering,
}

impl Age {
    /// The age of `catalog` beside `other`, which is a whole tree.
    pub(crate) fn of(catalog: Catalog<'_>, other: Catalog<'_>) -> Result<Self> {
        let own = directory(catalog)?;
        let mut others = directory(other)?;
        others.retain(|((arch, _), _)| own.binary_search_by_key(arch, |(key, _)| key.0).is_ok());
        let mut shared = 0;
        let mut balance = 0;
        for (key, version) in &own {
            if let Ok(at) = others.binary_search_by_key(key, |&(key, _)| key) {
                shared += 1;
                balance += compare(*version, others[at].1) as isize;
            }
        }
        // A majority decides, because a kernel now and then renumbers one table downwards.
        let versions = balance.cmp(&0);
        let is_whole =
            !catalog.is_from_perf()? && shared > 0 && shared * WHOLE_TREE_SHARE >= others.len();
        let tree = if is_whole { versions.then(own.len().cmp(&others.len())) } else { Equal };
        let release = compare(release(catalog.info()?.source), release(other.info()?.source));
        Ok(Self { is_whole, tree, versions, release })
    }

    /// The same, where `other` may be a selection itself and so is no measure of a whole tree.
    pub(crate) fn beside_any(catalog: Catalog<'_>, other: Catalog<'_>) -> Result<Self> {
        let age = Self::of(catalog, other)?;
        let own = Self::of(catalog, Catalog::builtin())?;
        if catalog.is_from_perf()? || other.is_from_perf()? {
            // perf's listing has no versions, and a tree need not name its release. Which side of
            // the built-in tables each is on can always be told.
            let others = Self::of(other, Catalog::builtin())?;
            let tree = others.is_older().cmp(&own.is_older());
            return Ok(Self { is_whole: false, tree, ..age });
        }
        let is_whole = own.is_whole;
        Ok(if is_whole { age } else { Self { is_whole, tree: Equal, ..age } })
    }

    /// Whether the catalog as a whole is the older.
    pub(crate) fn is_older(self) -> bool {
        self.tree.then(self.versions).then(self.release) == Less
    }

    /// Whether a model with the mapfile version `own` is older than the other catalog's.
    pub(crate) fn is_model_older(self, own: Version, other: Version) -> bool {
        self.tree.then(compare(own, other)).then(self.release) == Less
    }
}

/// A model's architecture and name, and its version.
type Entry<'a> = ((&'a str, &'a str), Version);

/// Every model of a catalog, sorted by architecture and name.
fn directory(catalog: Catalog<'_>) -> Result<Vec<Entry<'_>>> {
    let models = catalog.models().enumerate();
    models.map(|(position, model)| Ok((model?.key(), catalog.version(position)?))).collect()
}

/// The order of two values, or `Equal` if either is unknown.
fn compare<T: Ord>(one: Option<T>, other: Option<T>) -> Ordering {
    one.zip(other).map_or(Equal, |(one, other)| one.cmp(&other))
}

/// The major and minor number in a path such as `/usr/src/linux-source-6.1.tar.xz`, or in perf's
/// version.
fn release(source: &str) -> Option<(u32, u32)> {
    let numbers = |text: &str| {
        let (major, rest) = text.split_once('.')?;
        let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    if let Some(version) = source.strip_prefix(PERF_SOURCE) {
        return numbers(version);
    }
    source.rsplit('/').find_map(|name| {
        let rest = name.strip_prefix("linux-")?;
        numbers(rest.strip_prefix("source-").unwrap_or(rest))
    })
}

impl Catalog<'_> {
    /// Whether the tables as a whole are older than those of `other`. It is judged by the versions
    /// in the mapfiles, by the CPUs that each knows, and by a Linux release in the sources' names.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn is_older_than(self, other: Catalog<'_>) -> Result<bool> {
        Ok(Age::beside_any(self, other)?.is_older())
    }
}

#[test]
fn a_release_is_read_from_any_part_of_a_path() {
    assert_eq!(release("/usr/src/linux-source-6.1.tar.xz"), Some((6, 1)));
    assert_eq!(release("linux-5.4/linux-6.12-rc1/tools/perf"), Some((6, 12)));
    assert_eq!(release("perf version 6.8 (/linux-5.4/perf)"), Some((6, 8)));
    assert_eq!(release("x86_64-linux-gnu/linux-next/tables-1.2"), None);
}
