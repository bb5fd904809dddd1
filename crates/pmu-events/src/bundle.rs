//! Bundles, which are sets of metrics that have the same names on every CPU.
//!
//! They are this project's own, and are built in. A bundle has one entry for each formula, with the
//! models that it holds for. The planner picks the entries for the CPU at hand.

use std::ops::Deref;

use crate::layout::{BundleMetricRecord, BundleRecord, Span};
use crate::reader::{Reader, non_empty, split_list};
use crate::{Metric, Result};

/// A named set of metrics, with a formula for each CPU that it covers.
#[derive(Clone, Copy, Debug)]
pub struct Bundle<'a> {
    reader: Reader<'a>,
    name: &'a str,
    description: &'a str,
    metrics: Span,
}

impl<'a> Bundle<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a BundleRecord) -> Result<Self> {
        let name = reader.text(record.name)?;
        let description = reader.text(record.description)?;
        Ok(Self { reader, name, description, metrics: record.metrics })
    }

    /// The name: `topdown`, `cache`.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// What the bundle shows.
    pub fn description(self) -> &'a str {
        self.description
    }

    /// The metrics for all CPUs, in the order in which they were written. A name repeats for other
    /// models or PMUs. A metric with no groups is a helper that others refer to.
    pub fn metrics(self) -> impl Iterator<Item = Result<BundleMetric<'a>>> {
        self.reader.each(Ok(self.metrics), |reader, record: &BundleMetricRecord| {
            Ok(BundleMetric {
                metric: Metric::load(reader, &record.metric)?,
                parent: reader.text(record.parent)?,
                models: reader.text(record.models)?,
            })
        })
    }
}

/// A [`Metric`] of a bundle, to which it dereferences.
#[derive(Clone, Copy, Debug)]
pub struct BundleMetric<'a> {
    metric: Metric<'a>,
    parent: &'a str,
    models: &'a str,
}

impl<'a> BundleMetric<'a> {
    /// The metric above this one, in a bundle that is a tree.
    pub fn parent(&self) -> Option<&'a str> {
        non_empty(self.parent)
    }

    /// The models that it is for, as `arch/name`. None means that it is for any CPU.
    pub fn models(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        split_list(self.models)
    }

    /// Whether it is for the model of this architecture and name.
    pub(crate) fn is_for(&self, wanted: Option<(&str, &str)>) -> bool {
        self.models.is_empty()
            || wanted.is_some() && self.models().any(|path| path.split_once('/') == wanted)
    }
}

impl<'a> Deref for BundleMetric<'a> {
    type Target = Metric<'a>;

    fn deref(&self) -> &Metric<'a> {
        &self.metric
    }
}
