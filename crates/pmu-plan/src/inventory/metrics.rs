//! Listing metrics, metric groups and bundles.
//!
//! Several sources may define one name. They are gone through in the planner's order, and a name is
//! listed only from the first that has it.

use pmu_events::{Bundle, Catalog, DEFAULT_CORE, Metric, Model, PmuTable};
use rustc_hash::FxHashSet;

use super::listing::distinct;

use super::{Category, OfferedBundle, OfferedMetric, Search};
use crate::Error;
use crate::metrics::{available_bundles, bundle_names, countable, entries_for};

fn metrics_of<'a>(
    tables: impl IntoIterator<Item = PmuTable<'a>>,
) -> Result<Vec<Metric<'a>>, Error> {
    Ok(tables.into_iter().flat_map(PmuTable::metrics).collect::<Result<_, _>>()?)
}

impl<'a> Search<'_, 'a> {
    fn has_core_pmu(&self) -> Result<bool, Error> {
        Ok(!self.is_machine() || self.registry.has_core_pmu()?)
    }

    /// The metrics of the vendor's tables that are `outdated`, or of those that are not.
    fn vendor_metrics(&self, outdated: bool) -> Result<Vec<Metric<'a>>, Error> {
        let is_wanted = |table: &PmuTable<'_>| table.is_outdated() == outdated;
        if !self.is_machine() {
            return metrics_of(self.model_tables()?.into_iter().filter(is_wanted));
        }
        let registry = self.registry;
        let mut tables = Vec::new();
        for core in registry.cores()?.iter().filter(|core| core.sysfs.is_some()) {
            tables.extend(registry.tables(core)?);
        }
        tables.extend(registry.present_device_tables()?);
        tables.retain(is_wanted);
        let mut metrics = metrics_of(tables)?;
        let pmus = registry.pmus()?;
        metrics.retain(|metric| pmus.iter().any(|pmu| pmu.is_compatible(metric.compat())));
        Ok(metrics)
    }

    /// The metrics of a built-in bundle that can be counted.
    fn bundle_metrics(&self, bundle: Bundle<'a>) -> Result<Vec<Metric<'a>>, Error> {
        // Bundles name the built-in models, and an imported one may go by another name.
        let Some(&model) = self.models.iter().min_by_key(|model| model.is_imported()) else {
            return countable(self.resolver, bundle);
        };
        let mut cores: Vec<_> = self.model_tables()?.into_iter().map(PmuTable::pmu).collect();
        cores.retain(|pmu| pmu.starts_with("cpu_"));
        cores.push("cpu");
        let mut metrics = Vec::new();
        for core in cores {
            let entries = entries_for(bundle, core, || Ok(Some(model)))?.into_iter();
            let shown = entries.filter(|entry| entry.groups().next().is_some());
            metrics.extend(shown.map(|entry| *entry));
        }
        Ok(metrics)
    }

    /// The metrics in the order in which a name is looked for: the vendor's, the bundles', the
    /// vendor's from an older source, and Linux's.
    fn tiers(&self) -> Result<[Vec<Metric<'a>>; 4], Error> {
        let mut bundled = Vec::new();
        let mut common = Vec::new();
        for bundle in Catalog::builtin().bundles() {
            bundled.extend(self.bundle_metrics(bundle?)?);
        }
        if self.has_core_pmu()? {
            for catalog in self.registry.catalogs.layers() {
                let tables = catalog.common()?.into_iter().flat_map(Model::tables);
                common.extend(metrics_of(tables.collect::<Result<Vec<_>, _>>()?)?);
            }
        }
        Ok([self.vendor_metrics(false)?, bundled, self.vendor_metrics(true)?, common])
    }

    pub(super) fn add_metrics(&mut self) -> Result<(), Error> {
        if !self.filter.reaches(Category::Metric) {
            return Ok(());
        }
        let tiers = self.tiers()?;
        let registry = self.registry;
        self.listing.lacks_descriptions |=
            tiers[0].is_empty() && registry.catalogs.imported().is_none() && self.has_core_pmu()?;
        let on_a_core = self.is_machine()
            && registry.cores()?.iter().any(|core| self.filter.allows_pmu(core.name()));
        let is_allowed = |metric: &&Metric<'_>| {
            self.filter.allows_pmu(metric.pmu()) || on_a_core && metric.pmu() == DEFAULT_CORE
        };

        // A name that an earlier tier has never reaches a later one.
        let mut taken = FxHashSet::default();
        for tier in &tiers {
            let is_free =
                |name: &&str| taken.is_empty() || !taken.contains(&name.to_ascii_lowercase());
            for metric in tier.iter().filter(is_allowed).filter(|metric| is_free(&metric.name())) {
                let mut groups = metric.groups().filter(is_free).peekable();
                let alone = groups.peek().is_none().then_some(metric.name());
                let brief = metric.brief()?;
                let long = if self.filter.needs_long() { metric.long()? } else { None };
                for group in groups.chain(alone) {
                    if self.filter.takes(Category::Metric, &[metric.name(), group], &[brief, long])
                    {
                        self.listing.metrics.push(OfferedMetric {
                            group,
                            group_description: None,
                            name: metric.name(),
                            pmu: metric.pmu(),
                            formula: metric.expr(),
                            threshold: metric.threshold(),
                            scale: metric.scale().map(|scale| (scale, metric.unit())),
                            brief,
                            long,
                        });
                    }
                }
            }
            let names = tier.iter().flat_map(|metric| metric.groups().chain([metric.name()]));
            taken.extend(names.map(str::to_ascii_lowercase));
        }
        let key = |metric: &OfferedMetric<'a>| (metric.group, metric.name, metric.pmu);
        self.listing.metrics.sort_by_key(key);
        self.listing.metrics.dedup_by_key(|metric| key(metric));
        for members in self.listing.metrics.chunk_by_mut(|a, b| a.group == b.group) {
            let described =
                |catalog: Catalog<'a>| catalog.group_description(members[0].group).transpose();
            let description = registry.catalogs.layers().find_map(described).transpose()?;
            members.iter_mut().for_each(|member| member.group_description = description);
        }
        Ok(())
    }

    pub(super) fn add_bundles(&mut self) -> Result<(), Error> {
        if !self.filter.takes_all(Category::Bundle) {
            return Ok(());
        }
        let builtin = Catalog::builtin().bundles().collect::<Result<Vec<_>, _>>()?;

        let available =
            if self.is_machine() { available_bundles(self.resolver)? } else { Vec::new() };
        for name in bundle_names(self.registry.user_bundles)? {
            let own = self.registry.user_bundles.get(name).filter(|_| self.is_machine());
            let is_own = own.is_some();
            let builtin = builtin.iter().find(|bundle| bundle.name() == name);
            let (description, members) = match (own, builtin) {
                (Some((_, own)), _) => {
                    let members =
                        own.events.iter().chain(own.metrics.iter().map(|metric| &metric.name));
                    (own.description.as_str(), distinct(members.map(String::as_str)))
                }
                (None, Some(&bundle)) => (
                    bundle.description(),
                    distinct(self.bundle_metrics(bundle)?.iter().map(Metric::name)),
                ),
                (None, None) => continue,
            };
            let is_available = if is_own {
                available.iter().any(|known| known == name)
            } else {
                !members.is_empty()
            };
            let members = members.into_iter().map(str::to_owned).collect();
            let bundle = OfferedBundle { name, description, is_own, is_available, members };
            self.listing.bundles.push(bundle);
        }
        Ok(())
    }
}
