//! Metrics as they are written, and the namespaces in which they refer to each other.
//!
//! Vendors' tables, bundles and users' formulas all become a [`MetricDef`]. The same name may have
//! another formula in another table or on another core type, so each formula is compiled within one
//! [`MetricSet`].

use std::borrow::Cow;
use std::sync::Arc;

use pmu_events::{
    Aggregation, Bundle, BundleMetric, Catalog, CatalogError, DEFAULT_CORE, Model, PmuTable,
};
use pmu_expr::{Environment, Literal};
use pmu_format::Modifiers;

use super::errata::corrected;
use crate::resolve::Resolver;
use crate::resolve::registry::{KnownPmu, Registry};
use crate::{Error, Formula, Metric, Node, Placement, RowId, bundle_file};

/// A metric as it is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MetricDef<'a> {
    pub(crate) name: &'a str,
    pub(crate) formula: &'a str,
    pub(crate) threshold: Option<&'a str>,
    pub(crate) scale: Option<f64>,
    pub(crate) unit: &'a str,
    pub(crate) aggregation: Option<Aggregation>,
}

impl MetricDef<'_> {
    /// The metric of a plan, as far as the definition decides it.
    pub(crate) fn to_metric(self, formula: Formula, row: RowId, placement: Placement) -> Metric {
        Metric {
            name: self.name.to_owned(),
            scale: self.scale,
            unit: self.unit.to_owned(),
            formula,
            threshold: None,
            row,
            placement,
            core_type: None,
            bundle: None,
            node: None,
        }
    }
}

impl<'a> From<&pmu_events::Metric<'a>> for MetricDef<'a> {
    fn from(metric: &pmu_events::Metric<'a>) -> Self {
        Self {
            name: metric.name(),
            formula: corrected(metric.expr()),
            threshold: metric.threshold(),
            scale: metric.scale(),
            unit: metric.unit(),
            aggregation: metric.aggregation(),
        }
    }
}

impl<'a> From<&'a bundle_file::Metric> for MetricDef<'a> {
    fn from(metric: &'a bundle_file::Metric) -> Self {
        Self {
            name: &metric.name,
            formula: &metric.formula,
            threshold: metric.threshold.as_deref(),
            scale: metric.scale.or(metric.unit.as_ref().map(|_| 1.0)),
            unit: metric.unit.as_deref().unwrap_or_default(),
            aggregation: None,
        }
    }
}

/// Why a metric is selected, which decides what happens if the machine lacks its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role<'a> {
    /// Asked for by name or group. If its events are lacking, it is shown without a value.
    Named,
    /// Given as `NAME = FORMULA`. The user wrote it, so an unknown event is an error.
    Expression,
    /// The same, as part of a bundle of the user's own.
    UserBundle(&'a str),
    /// Part of a built-in bundle. If its events are lacking, it is left out.
    Bundle(&'a str),
    /// Part of the default view, under this heading or else beside a count. It is left out too.
    Default(Option<&'a str>),
    /// A node of the top-down tree, or a figure from this bundle that explains it. It is left out too.
    Tree(Option<&'a str>),
}

impl<'a> Role<'a> {
    pub(crate) fn is_optional(self) -> bool {
        matches!(self, Self::Bundle(_) | Self::Default(_) | Self::Tree(_))
    }

    /// Whether the user wrote the formula.
    pub(crate) fn is_user_written(self) -> bool {
        matches!(self, Self::Expression | Self::UserBundle(_))
    }

    pub(crate) fn bundle(self) -> Option<&'a str> {
        match self {
            Self::Bundle(name) | Self::UserBundle(name) | Self::Tree(Some(name)) => Some(name),
            _ => None,
        }
    }
}

/// A metric that the request asks for, not yet compiled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SelectedMetric<'a> {
    pub(crate) def: MetricDef<'a>,
    pub(crate) role: Role<'a>,
    /// Added to each of its events.
    pub(crate) modifiers: Modifiers,
    /// Whether its events should share a group.
    pub(crate) grouped: bool,
}

/// The selected metrics of one namespace, for one core type or for the machine.
#[derive(Default)]
pub(crate) struct MetricSet<'s, 'a> {
    /// The metrics that a formula may refer to, before those of `tables`.
    pub(crate) own: Vec<MetricDef<'s>>,
    pub(crate) tables: Vec<PmuTable<'a>>,
    pub(crate) core: Option<&'s KnownPmu<'a>>,
    pub(crate) selected: Vec<SelectedMetric<'s>>,
    /// The nodes of the top-down tree that the selected metrics of the same names stand for.
    pub(crate) nodes: Vec<Arc<Node>>,
}

/// The entries of a bundle that are for one core: of each name, the first that claims it.
pub(crate) fn entries_for<'a>(
    bundle: Bundle<'a>,
    core: &str,
    model: impl Fn() -> Result<Option<Model<'a>>, CatalogError>,
) -> Result<Vec<BundleMetric<'a>>, CatalogError> {
    let mut entries: Vec<BundleMetric<'a>> = Vec::new();
    let mut known_model = None;
    for entry in bundle.metrics() {
        let entry = entry?;
        let for_core = match entry.pmu() {
            "cpu_core" => matches!(core, "cpu_core" | "cpu"),
            pmu => pmu == core || pmu == DEFAULT_CORE || !pmu.starts_with("cpu_"),
        };
        if for_core && entries.iter().all(|earlier| earlier.name() != entry.name()) {
            if known_model.is_none() && entry.models().next().is_some() {
                known_model = Some(model()?);
            }
            entries.extend(entry.applies_to(known_model.flatten()).then_some(entry));
        }
    }
    Ok(entries)
}

/// Answers the formula compiler's questions about the machine and one namespace.
pub(crate) struct FormulaEnv<'e, 's, 'a> {
    pub(crate) resolver: Resolver<'s, 'a>,
    pub(crate) namespace: &'e MetricSet<'s, 'a>,
    /// An error from reading the catalog, kept here because [`Environment`] cannot return one.
    pub(crate) catalog_error: Option<CatalogError>,
    /// The constants that formulas have asked for.
    pub(crate) literals: Vec<Literal>,
}

impl<'e, 's, 'a> FormulaEnv<'e, 's, 'a> {
    pub(crate) fn new(resolver: Resolver<'s, 'a>, namespace: &'e MetricSet<'s, 'a>) -> Self {
        Self { resolver, namespace, catalog_error: None, literals: Vec::new() }
    }
}

impl Environment for FormulaEnv<'_, '_, '_> {
    fn literal(&mut self, literal: Literal) -> Option<f64> {
        self.literals.extend((!self.literals.contains(&literal)).then_some(literal));
        self.resolver.literal(literal)
    }

    fn has_event(&mut self, event: &str) -> bool {
        match self.resolver.input_series(event, Modifiers::default()) {
            Ok(series) => series.iter().all(|series| series.unavailable().is_none()),
            Err(Error::Catalog(error)) => {
                self.catalog_error = Some(error);
                false
            }
            Err(_) => false,
        }
    }

    fn cpuid_matches(&mut self, id: &str) -> bool {
        let own = self.resolver.registry.cpuid(self.resolver.core);
        own.is_some_and(|own| pmu_events::cpuid_matches(id, &own))
    }

    fn metric(&mut self, name: &str) -> Option<Cow<'_, str>> {
        if let Some(own) = self.namespace.own.iter().find(|def| def.name == name) {
            return Some(own.formula.into());
        }
        for table in &self.namespace.tables {
            match table.metric(name) {
                Ok(Some(metric)) if metric.name() == name => {
                    return Some(self.resolver.adapted(corrected(metric.expr())));
                }
                Ok(_) => {}
                Err(error) => self.catalog_error = Some(error),
            }
        }
        self.resolver.stand_in(name).map(Cow::from)
    }
}

pub(super) fn builtin_bundle(name: &str) -> Result<Option<Bundle<'static>>, Error> {
    let is_it = |bundle: &Result<Bundle<'_>, _>| {
        bundle.as_ref().map_or(true, |own| own.name().eq_ignore_ascii_case(name))
    };
    Ok(Catalog::builtin().bundles().find(is_it).transpose()?)
}

impl<'a> Registry<'a> {
    /// The entries of a built-in bundle that are for one of this machine's cores.
    pub(super) fn entries_for(
        &self,
        bundle: Bundle<'a>,
        core: &KnownPmu<'a>,
    ) -> Result<Vec<BundleMetric<'a>>, CatalogError> {
        let model_for = |cpuid: String| Catalog::builtin().model_for(&cpuid);
        entries_for(bundle, core.name(), || self.cpuid(Some(core)).map_or(Ok(None), model_for))
    }
}
