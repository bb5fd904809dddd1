//! Which metrics a request names.
//!
//! A name is looked for in the vendor's tables, then in the built-in bundles, and then among
//! Linux's common metrics. Nothing is compiled here: the result is sets of definitions, each with
//! its namespace and core type.

use pmu_events::{Bundle, Catalog, Constraint, Metric, PmuTable};
use pmu_format::Modifiers;

use super::definition::{MetricDef, MetricSet, Role, SelectedMetric, builtin_bundle};
use super::topdown::{self, Outline};
use crate::resolve::Resolver;
use crate::resolve::registry::KnownPmu;
use crate::resolve::suggest::nearest;
use crate::{Error, TreeRequest, UserBundles};

/// The metrics chosen so far, by the namespace and core type that each is compiled for.
pub(super) struct Selection<'s, 'a> {
    resolver: Resolver<'s, 'a>,
    pub(super) sets: Vec<MetricSet<'s, 'a>>,
    /// The sets of the vendor's tables, once they have been added.
    vendor: Option<std::ops::Range<usize>>,
    /// Give the top-down bundle's columns their nodes, which a mere listing has no use for.
    pub(super) with_nodes: bool,
}

pub(crate) fn bundle_names(user_bundles: &UserBundles) -> Result<Vec<&str>, Error> {
    let builtin = Catalog::builtin().bundles().map(|bundle| bundle.map(Bundle::name));
    let mut names = builtin.collect::<Result<Vec<&str>, _>>()?;
    names.extend(user_bundles.names());
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

fn in_group(metric: &Metric<'_>, group: &str) -> bool {
    metric.groups().any(|own| own.eq_ignore_ascii_case(group))
}

/// The metrics of `table` that `name` selects.
fn select<'a>(table: PmuTable<'a>, name: &str) -> Result<Vec<Metric<'a>>, Error> {
    let only_lone = name.eq_ignore_ascii_case("no_group");
    if !only_lone && !name.eq_ignore_ascii_case("all") {
        return Ok(table.metrics_called(name)?);
    }
    let mut found = table.metrics().collect::<Result<Vec<_>, _>>()?;
    found.retain(|metric| !only_lone || metric.groups().next().is_none());
    Ok(found)
}

impl<'s, 'a> Selection<'s, 'a> {
    pub(super) fn new(resolver: Resolver<'s, 'a>) -> Self {
        Self { resolver, sets: Vec::new(), vendor: None, with_nodes: false }
    }

    /// The core types that the request can count on.
    fn cores(&self) -> Result<Vec<&'s KnownPmu<'a>>, Error> {
        let all = self.resolver.core.map_or(self.resolver.registry.cores()?, std::slice::from_ref);
        let is_counted = |core: &&KnownPmu<'a>| {
            let own = core.info().ok().and_then(|info| info.cpus.as_ref());
            own.zip(self.resolver.request.scope.listed_cpus())
                .is_none_or(|(own, listed)| !own.intersection(listed).is_empty())
        };
        let mut cores: Vec<_> = all.iter().filter(is_counted).collect();
        // The big cores first, as in perf.
        cores.sort_by_key(|core| core.info().map(|info| info.type_id).ok());
        Ok(cores)
    }

    fn add_table(&mut self, table: PmuTable<'a>, core: Option<&'s KnownPmu<'a>>) {
        if table.metrics().next().is_some() {
            self.sets.push(MetricSet { tables: vec![table], core, ..MetricSet::default() });
        }
    }

    fn vendor_sets(&mut self) -> Result<std::ops::Range<usize>, Error> {
        if self.vendor.is_none() {
            let first = self.sets.len();
            let registry = self.resolver.registry;
            for core in self.cores()? {
                registry.tables(core)?.iter().for_each(|&table| self.add_table(table, Some(core)));
            }
            registry
                .present_device_tables()?
                .into_iter()
                .for_each(|table| self.add_table(table, None));
            self.vendor = Some(first..self.sets.len());
        }
        Ok(self.vendor.clone().unwrap_or_default())
    }

    fn may_group(&self, metric: &Metric<'_>, requested_as: &str) -> bool {
        let machine = self.resolver.registry.machine;
        let options = self.resolver.request.metric_options;
        let constrained = match metric.constraint() {
            Constraint::None => false,

            Constraint::NoGroupWithNmi => machine.has_nmi_watchdog(),
            Constraint::NoGroupWithSmt => machine.smt_active().unwrap_or(true),
            Constraint::NoGroupWithThresholdAndNmi => {
                options.thresholds && machine.has_nmi_watchdog()
            }
            // `NoGroup`, and any later constraint: events can always be counted apart.
            _ => true,
        };
        !constrained && !metric.no_group_in().any(|group| group.eq_ignore_ascii_case(requested_as))
    }

    /// Adds what `name` selects in the tables of `sets`, and says whether that was anything.
    fn select_from(
        &mut self,
        sets: std::ops::Range<usize>,
        name: &str,
        modifiers: Modifiers,
        role: impl Fn(&Metric<'a>) -> Role<'a>,
    ) -> Result<bool, Error> {
        let pmus = self.resolver.registry.pmus()?;
        let mut any = false;
        for index in sets {
            for metric in select(self.sets[index].tables[0], name)? {
                if metric.compat().is_none()
                    || pmus.iter().any(|pmu| pmu.is_compatible(metric.compat()))
                {
                    let grouped = self.may_group(&metric, name);
                    let def = MetricDef::from(&metric);
                    let selected = SelectedMetric { def, role: role(&metric), modifiers, grouped };
                    self.sets[index].selected.push(selected);
                    any = true;
                }
            }
        }
        Ok(any)
    }

    /// Selects the entries of a built-in bundle that `keep` keeps, and says whether there were any.
    pub(super) fn select_entries(
        &mut self,
        bundle: Bundle<'a>,
        cores: &[&'s KnownPmu<'a>],
        (role, modifiers): (Role<'s>, Modifiers),
        keep: impl Fn(&Metric<'_>) -> bool,
    ) -> Result<bool, Error> {
        let registry = self.resolver.registry;
        let mut any = false;
        for &core in cores {
            let entries = registry.entries_for(bundle, core)?;
            let def = |entry: &pmu_events::BundleMetric<'a>| MetricDef::from(&**entry);
            let shown =
                entries.iter().filter(|entry| entry.groups().next().is_some() && keep(entry));
            let selected: Vec<_> = shown
                .map(|entry| SelectedMetric { def: def(entry), role, modifiers, grouped: true })
                .collect();
            any |= !selected.is_empty();
            let own = entries.iter().map(def).collect();
            let is_tree = any && self.with_nodes && role == Role::Bundle(topdown::BUNDLE);
            let nodes = if is_tree { Outline::new(registry, core)?.nodes() } else { Vec::new() };
            self.sets.push(MetricSet {
                own,
                tables: Vec::new(),
                core: Some(core),
                selected,
                nodes,
            });
        }
        Ok(any)
    }

    /// Selects a metric or a metric group: the vendor's, or else a bundle's, or else Linux's generic one.
    pub(super) fn metric(&mut self, request: &str) -> Result<(), Error> {
        let suffixed = request
            .rsplit_once(':')
            .and_then(|(name, letters)| Some((name, Modifiers::parse(letters).ok()?)));
        let (name, modifiers) = suffixed.unwrap_or((request, Modifiers::default()));
        let vendor = self.vendor_sets()?;
        if self.select_from(vendor.clone(), name, modifiers, |_| Role::Named)? {
            return Ok(());
        }

        let cores = self.cores()?;
        let everything = name.eq_ignore_ascii_case("all");
        let mut found = false;
        for bundle in Catalog::builtin().bundles() {
            let bundle = bundle?;
            let by_group = |metric: &Metric<'_>| everything || in_group(metric, name);
            let role = Role::Bundle(bundle.name());
            found |= self.select_entries(bundle, &cores, (role, modifiers), by_group)?;
            let by_name = |metric: &Metric<'_>| metric.name().eq_ignore_ascii_case(name);
            found =
                found || self.select_entries(bundle, &cores, (Role::Named, modifiers), by_name)?;
        }
        let first = self.sets.len();
        for catalog in self.resolver.registry.catalogs.layers().filter(|_| !found) {
            for table in catalog.common()?.into_iter().flat_map(|common| common.tables()) {
                let table = table?;
                cores.iter().for_each(|&core| self.add_table(table, Some(core)));
            }
        }
        if found || self.select_from(first..self.sets.len(), name, modifiers, |_| Role::Named)? {
            return Ok(());
        }
        let imported = !vendor.is_empty();
        if let Some(new) = super::renamed::successor(name, self.known_names()) {
            let is_known = imported
                || self.known_names().any(|known| known == new)
                || !new.starts_with("tma_");
            return Err(Error::RenamedMetric { old: name.to_owned(), new, is_known });
        }
        let nearest = nearest(name, self.known_names());
        Err(Error::UnknownMetric { name: name.to_owned(), nearest, imported })
    }

    /// The metrics and groups that have been looked through.
    fn known_names(&self) -> impl Iterator<Item = &str> {
        let tables = self.sets.iter().flat_map(|set| &set.tables);
        let vendor = tables.flat_map(|table| table.metrics().flatten());
        let names = vendor.flat_map(|metric| metric.groups().chain([metric.name()]));
        names.chain(self.sets.iter().flat_map(|set| &set.own).map(|def| def.name))
    }

    /// Selects a bundle, and says whether there is one of that name.
    pub(super) fn bundle(&mut self, name: &str) -> Result<bool, Error> {
        if let Some((name, bundle)) = self.resolver.registry.user_bundles.get(name) {
            let own = bundle.metrics.iter().map(MetricDef::from).collect();
            return self.user_formulas(own, Role::UserBundle(name)).map(|()| true);
        }
        let Some(bundle) = builtin_bundle(name)? else { return Ok(false) };
        let role = Role::Bundle(bundle.name());
        self.select_entries(bundle, &self.cores()?, (role, Modifiers::default()), |_| true)?;
        Ok(true)
    }

    pub(super) fn expressions(&mut self, expressions: &'s [String]) -> Result<(), Error> {
        let def = |expression: &'s String| {
            let parts =
                expression.split_once('=').map(|(name, formula)| (name.trim(), formula.trim()));
            let is_name = |name: &str| {
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "\\@".contains(c))
            };
            match parts.filter(|(name, _)| is_name(name)) {
                Some((name, formula)) => Ok(MetricDef { name, formula, ..MetricDef::default() }),
                None => Err(Error::BadExpression(expression.clone())),
            }
        };
        let defs: Vec<_> = expressions.iter().map(def).collect::<Result<_, _>>()?;
        if defs.is_empty() { Ok(()) } else { self.user_formulas(defs, Role::Expression) }
    }

    /// Selects formulas of the user's own, which may refer to each other and to the vendor's metrics.
    fn user_formulas(&mut self, own: Vec<MetricDef<'s>>, role: Role<'s>) -> Result<(), Error> {
        for core in self.cores()? {
            let modifiers = Modifiers::default();
            let selected =
                own.iter().map(|&def| SelectedMetric { def, role, modifiers, grouped: true });
            self.sets.push(MetricSet {
                own: own.clone(),
                tables: self.resolver.registry.tables(core)?.to_vec(),
                core: Some(core),
                selected: selected.collect(),
                nodes: Vec::new(),
            });
        }
        Ok(())
    }

    /// Selects a part of the top-down tree of each core type.
    pub(super) fn tree(&mut self, wanted: &TreeRequest) -> Result<(), Error> {
        let cores = self.cores()?;
        for &core in &cores {
            self.sets.extend(Outline::new(self.resolver.registry, core)?.select(core, wanted));
        }
        for (name, columns) in topdown::FIGURES.into_iter().filter(|_| wanted.figures) {
            let Some(bundle) = builtin_bundle(name)? else { continue };
            let keep = |metric: &Metric<'_>| columns.is_empty() || columns.contains(&metric.name());
            self.select_entries(bundle, &cores, (Role::Tree(Some(name)), wanted.modifiers), keep)?;
        }
        Ok(())
    }

    /// Selects what perf shows when nothing is named.
    pub(super) fn defaults(&mut self) -> Result<(), Error> {
        let cores = self.cores()?;
        let plain = Modifiers::default();
        let detail = &["Default2", "Default3", "Default4"]
            [..usize::from(self.resolver.request.detail.min(3))];
        for (bundle, groups) in [("default", &["default"][..]), ("detailed", detail)] {
            if let Some(bundle) = builtin_bundle(bundle)?.filter(|_| !groups.is_empty()) {
                let keep = |metric: &Metric<'_>| groups.iter().any(|group| in_group(metric, group));
                self.select_entries(bundle, &cores, (Role::Default(None), plain), keep)?;
            }
        }
        if cores.iter().all(|core| core.sysfs.is_none()) {
            return Ok(());
        }
        let vendor = self.vendor_sets()?;
        let headed = |metric: &Metric<'a>| Role::Default(metric.default_group());
        // Where `slots` exists, the top level costs next to no counters.
        let has_slots =
            cores.iter().any(|core| core.info().is_ok_and(|info| self.resolver.has_slots(info)));
        if !self.select_from(vendor, "Default", plain, headed)?
            && let Some(topdown) = builtin_bundle("topdown")?.filter(|_| has_slots)
        {
            let role = Role::Default(Some("TopdownL1"));
            let keep = |metric: &Metric<'_>| in_group(metric, "TopdownL1");
            self.select_entries(topdown, &cores, (role, plain), keep)?;
        }
        Ok(())
    }
}
