//! Which metrics a request names.

use pmu_events::{Bundle, Catalog, Constraint, Metric, PmuTable};
use pmu_format::Modifiers;

use super::definition::{Book, Chapter, Role, Text, Wanted, entries_for};
use crate::resolve::Resolver;
use crate::resolve::registry::Unit;
use crate::resolve::suggest::nearest;
use crate::{Error, Planner};

pub(super) struct Selection<'s, 'a> {
    planner: &'s Planner<'a>,
    resolver: Resolver<'s, 'a>,
    pub(super) chapters: Vec<Chapter<'s, 'a>>,
    /// The chapters of the vendor's tables, once they have been added.
    vendor: Option<std::ops::Range<usize>>,
}

pub(super) fn builtin_bundle(name: &str) -> Result<Option<Bundle<'static>>, Error> {
    let is_it = |bundle: &Result<Bundle<'_>, _>| {
        bundle.as_ref().map_or(true, |own| own.name().eq_ignore_ascii_case(name))
    };
    Ok(Catalog::builtin().bundles().find(is_it).transpose()?)
}

pub(crate) fn bundle_names<'a>(planner: &Planner<'a>) -> Result<Vec<&'a str>, Error> {
    let builtin = Catalog::builtin().bundles().map(|bundle| bundle.map(Bundle::name));
    let mut names = builtin.collect::<Result<Vec<&'a str>, _>>()?;
    names.extend(planner.user_bundles.into_iter().flat_map(|bundles| bundles.names()));
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

fn in_group(metric: &Metric<'_>, group: &str) -> bool {
    metric.groups().any(|own| own.eq_ignore_ascii_case(group))
}

/// The metrics of `table` that `name` selects.
fn select<'a>(table: PmuTable<'a>, name: &str) -> Result<Vec<Metric<'a>>, Error> {
    let mut found: Vec<_> = match name.to_ascii_lowercase().as_str() {
        "all" => table.metrics().collect::<Result<_, _>>()?,
        "no_group" => {
            let lone = |metric: &Result<Metric<'_>, _>| {
                metric.as_ref().map_or(true, |own| own.groups().next().is_none())
            };
            table.metrics().filter(lone).collect::<Result<_, _>>()?
        }
        _ => table.metrics_in_group(name).collect::<Result<_, _>>()?,
    };
    if !table.yields_metric(name)? {
        found.extend(table.metric(name)?);
    }
    Ok(found)
}

impl<'s, 'a> Selection<'s, 'a> {
    pub(super) fn new(planner: &'s Planner<'a>, resolver: Resolver<'s, 'a>) -> Self {
        Self { planner, resolver, chapters: Vec::new(), vendor: None }
    }

    /// The core types that the request can count on.
    fn cores(&self) -> Result<Vec<&'s Unit<'a>>, Error> {
        let all = self.resolver.core.map_or(self.resolver.sources.cores()?, std::slice::from_ref);
        let is_counted = |core: &&Unit<'a>| {
            let own = core.info().ok().and_then(|info| info.cpus.as_ref());
            own.zip(self.resolver.request.scope.listed_cpus())
                .is_none_or(|(own, listed)| !own.intersection(listed).is_empty())
        };
        let mut cores: Vec<_> = all.iter().filter(is_counted).collect();
        // The big cores first, as in perf.
        cores.sort_by_key(|core| core.info().map(|info| info.type_id).ok());
        Ok(cores)
    }

    fn add_table(&mut self, table: PmuTable<'a>, core: Option<&'s Unit<'a>>) {
        if table.metric_count() > 0 {
            self.chapters.push(Chapter {
                book: Book { own: Vec::new(), tables: vec![table] },
                core,
                wanted: Vec::new(),
            });
        }
    }

    fn vendor_chapters(&mut self) -> Result<std::ops::Range<usize>, Error> {
        if self.vendor.is_none() {
            let (first, sources) = (self.chapters.len(), self.resolver.sources);
            for core in self.cores()? {
                sources.tables(core)?.iter().for_each(|&table| self.add_table(table, Some(core)));
            }
            let present = sources.device_tables()?.iter().filter(|(_, units)| !units.is_empty());
            present.for_each(|&(table, _)| self.add_table(table, None));
            self.vendor = Some(first..self.chapters.len());
        }
        Ok(self.vendor.clone().unwrap_or_default())
    }

    fn may_group(&self, metric: &Metric<'_>, requested_as: &str) -> bool {
        let (machine, options) =
            (self.resolver.sources.machine, self.resolver.request.metric_options);
        let constrained = match metric.constraint() {
            Constraint::None => false,
            Constraint::NoGroup => true,
            Constraint::NoGroupWithNmi => machine.has_nmi_watchdog(),
            Constraint::NoGroupWithSmt => machine.smt_active().unwrap_or(true),
            Constraint::NoGroupWithThresholdAndNmi => {
                options.thresholds && machine.has_nmi_watchdog()
            }
        };
        !constrained && !metric.no_group_in().any(|group| group.eq_ignore_ascii_case(requested_as))
    }

    /// Wants what `name` selects in the tables of `chapters`, and says whether that was anything.
    fn want_from(
        &mut self,
        chapters: std::ops::Range<usize>,
        name: &str,
        modifiers: Modifiers,
        role: impl Fn(&Metric<'a>) -> Role<'a>,
    ) -> Result<bool, Error> {
        let (units, mut any) = (self.resolver.sources.units()?, false);
        for index in chapters {
            let table = self.table_of(index);
            for metric in select(table, name)? {
                if metric.compat().is_none()
                    || units.iter().any(|unit| unit.is_compatible(metric.compat()))
                {
                    let grouped = self.may_group(&metric, name);
                    self.chapters[index].wanted.push(Wanted {
                        text: (&metric).into(),
                        role: role(&metric),
                        modifiers,
                        grouped,
                    });
                    any = true;
                }
            }
        }
        Ok(any)
    }

    fn table_of(&self, chapter: usize) -> PmuTable<'a> {
        self.chapters[chapter].book.tables[0]
    }

    /// Wants the entries of a built-in bundle that `keep` keeps, and says whether there were any.
    pub(super) fn want_entries(
        &mut self,
        bundle: Bundle<'a>,
        cores: &[&'s Unit<'a>],
        (role, modifiers): (Role<'s>, Modifiers),
        keep: impl Fn(&Metric<'_>) -> bool,
    ) -> Result<bool, Error> {
        let (sources, mut any) = (self.resolver.sources, false);
        for &core in cores {
            let entries =
                entries_for(bundle, core.name(), || sources.model(Catalog::builtin(), Some(core)))?;
            let text = |entry: &pmu_events::BundleMetric<'a>| Text {
                parent: entry.parent(),
                ..Text::from(&**entry)
            };
            let shown =
                entries.iter().filter(|entry| entry.groups().next().is_some() && keep(entry));
            let wanted: Vec<_> = shown
                .map(|entry| Wanted { text: text(entry), role, modifiers, grouped: true })
                .collect();
            any |= !wanted.is_empty();
            let book = Book { own: entries.iter().map(text).collect(), tables: Vec::new() };
            self.chapters.push(Chapter { book, core: Some(core), wanted });
        }
        Ok(any)
    }

    /// Wants a metric or a metric group: the vendor's, or else a bundle's, or else Linux's generic one.
    pub(super) fn metric(&mut self, request: &str) -> Result<(), Error> {
        let suffixed = request
            .rsplit_once(':')
            .and_then(|(name, letters)| Some((name, Modifiers::parse(letters).ok()?)));
        let (name, modifiers) = suffixed.unwrap_or((request, Modifiers::default()));
        let vendor = self.vendor_chapters()?;
        if self.want_from(vendor.clone(), name, modifiers, |_| Role::Named)? {
            return Ok(());
        }

        let (cores, everything) = (self.cores()?, name.eq_ignore_ascii_case("all"));
        let mut found = false;
        for bundle in Catalog::builtin().bundles() {
            let bundle = bundle?;
            let by_group = |metric: &Metric<'_>| everything || in_group(metric, name);
            found |= self.want_entries(
                bundle,
                &cores,
                (Role::Bundle(bundle.name()), modifiers),
                by_group,
            )?;
            let by_name = |metric: &Metric<'_>| metric.name().eq_ignore_ascii_case(name);
            found =
                found || self.want_entries(bundle, &cores, (Role::Named, modifiers), by_name)?;
        }
        let first = self.chapters.len();
        for catalog in self.resolver.sources.catalogs.layers().filter(|_| !found) {
            for table in catalog.common()?.into_iter().flat_map(|common| common.tables()) {
                let table = table?;
                cores.iter().for_each(|&core| self.add_table(table, Some(core)));
            }
        }
        if found || self.want_from(first..self.chapters.len(), name, modifiers, |_| Role::Named)? {
            return Ok(());
        }
        let imported = !vendor.is_empty();
        if let Some(new) = super::renamed::successor(name, self.known_names()) {
            let is_known = imported
                || self.known_names().any(|known| known == new)
                || !new.starts_with("tma_");
            return Err(Error::RenamedMetric { old: name.to_owned(), new, is_known });
        }
        Err(Error::UnknownMetric {
            name: name.to_owned(),
            nearest: nearest(name, self.known_names()),
            imported,
        })
    }

    /// The metrics and groups that have been looked through.
    fn known_names(&self) -> impl Iterator<Item = &str> {
        let books = self.chapters.iter().map(|chapter| &chapter.book);
        let vendor =
            books.clone().flat_map(|book| &book.tables).flat_map(|table| table.metrics().flatten());
        let names = vendor.flat_map(|metric| metric.groups().chain([metric.name()]));
        names.chain(books.flat_map(|book| &book.own).map(|text| text.name))
    }

    /// Wants a bundle, and says whether there is one of that name.
    pub(super) fn bundle(&mut self, name: &str) -> Result<bool, Error> {
        if let Some((name, own)) = self.planner.user_bundles.and_then(|bundles| bundles.texts(name))
        {
            return self.written(own, Role::Own(name)).map(|()| true);
        }
        let Some(bundle) = builtin_bundle(name)? else { return Ok(false) };
        self.want_entries(
            bundle,
            &self.cores()?,
            (Role::Bundle(bundle.name()), Modifiers::default()),
            |_| true,
        )?;
        Ok(true)
    }

    pub(super) fn expressions(&mut self, expressions: &'s [String]) -> Result<(), Error> {
        let text = |expression: &'s String| {
            let parts =
                expression.split_once('=').map(|(name, formula)| (name.trim(), formula.trim()));
            let is_name = |name: &str| {
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "\\@".contains(c))
            };
            match parts.filter(|(name, _)| is_name(name)) {
                Some((name, formula)) => Ok(Text { name, formula, ..Text::default() }),
                None => Err(Error::BadExpression(expression.clone())),
            }
        };
        match expressions {
            [] => Ok(()),
            _ => {
                self.written(expressions.iter().map(text).collect::<Result<_, _>>()?, Role::Written)
            }
        }
    }

    /// Wants formulas of the user's own, which may refer to each other and to the vendor's metrics.
    fn written(&mut self, own: Vec<Text<'s>>, role: Role<'s>) -> Result<(), Error> {
        for core in self.cores()? {
            let wanted = own.iter().map(|&text| Wanted {
                text,
                role,
                modifiers: Modifiers::default(),
                grouped: true,
            });
            let book =
                Book { own: own.clone(), tables: self.resolver.sources.tables(core)?.to_vec() };
            self.chapters.push(Chapter { book, core: Some(core), wanted: wanted.collect() });
        }
        Ok(())
    }

    /// Wants what perf shows when nothing is named.
    pub(super) fn defaults(&mut self) -> Result<(), Error> {
        let (cores, plain) = (self.cores()?, Modifiers::default());
        let detail = &["Default2", "Default3", "Default4"]
            [..usize::from(self.resolver.request.detail.min(3))];
        for (bundle, groups) in [("default", &["default"][..]), ("detailed", detail)] {
            if let Some(bundle) = builtin_bundle(bundle)?.filter(|_| !groups.is_empty()) {
                let keep = |metric: &Metric<'_>| groups.iter().any(|group| in_group(metric, group));
                self.want_entries(bundle, &cores, (Role::Default(None), plain), keep)?;
            }
        }
        if cores.iter().all(|core| core.sysfs.is_none()) {
            return Ok(());
        }
        let vendor = self.vendor_chapters()?;
        let headed = |metric: &Metric<'a>| Role::Default(metric.default_group());
        // Where `slots` exists, the top level costs next to no counters.
        let has_slots =
            cores.iter().any(|core| core.info().is_ok_and(|info| self.resolver.has_slots(info)));
        if !self.want_from(vendor, "Default", plain, headed)?
            && let Some(topdown) = builtin_bundle("topdown")?.filter(|_| has_slots)
        {
            let role = Role::Default(Some("TopdownL1"));
            self.want_entries(topdown, &cores, (role, plain), |metric| {
                in_group(metric, "TopdownL1")
            })?;
        }
        Ok(())
    }
}
