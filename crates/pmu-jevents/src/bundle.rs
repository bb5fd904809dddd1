//! Compiling `common/bundles/`, the sets of metrics that have the same names on every CPU.
//!
//! The files have the form of Linux's metrics, with `Models` and `Parent` added. They are this
//! project's own, so any fault in one is an error.

use std::collections::{BTreeMap, BTreeSet};

use crate::entry::{self, Cause, Entry};
use crate::fields::Fields;
use crate::write::{BundleMetricSpec, BundleSpec};
use crate::{Error, Tree, limits, metric};

pub(crate) const FOLDER: &str = "common/bundles/";

/// The bundle files of a tree, parsed.
#[derive(Default)]
pub(crate) struct Bundles<'a> {
    entries: BTreeMap<&'a str, Vec<Entry<'a>>>,
    descriptions: BTreeMap<String, String>,
    models: BTreeSet<&'a str>,
}

impl<'a> Bundles<'a> {
    pub(crate) fn parse(tree: &'a Tree) -> Result<Self, Error> {
        let models = tree.files().filter_map(|(path, _)| Some(path.rsplit_once('/')?.0));
        let mut bundles =
            Self { models: models.filter(|m| m.contains('/')).collect(), ..Self::default() };
        let mut room = limits::ENTRIES;
        for (path, text) in tree.files() {
            match path.strip_prefix(FOLDER).and_then(|file| file.strip_suffix(".json")) {
                Some("metricgroups") => {
                    bundles.descriptions = entry::parse_descriptions(path, text?)?
                }
                Some(name) => {
                    drop(bundles.entries.insert(name, entry::parse(path, text?, &mut room)?))
                }
                None => {}
            }
        }
        Ok(bundles)
    }

    pub(crate) fn compile(&self) -> Result<Vec<BundleSpec<'_>>, Error> {
        let bundles = self.entries.iter().map(|(&name, entries)| {
            let names = entries.iter().filter_map(|entry| entry.get("MetricName")).collect();
            let metrics = entries.iter().map(|entry| {
                self.metric(entry, &names).map_err(|cause| Error::Invalid(entry.problem(cause)))
            });
            let description = self.descriptions.get(name).cloned().unwrap_or_default();
            Ok(BundleSpec { name, description, metrics: metrics.collect::<Result<_, Error>>()? })
        });
        bundles.collect()
    }

    fn metric<'e>(
        &self,
        entry: &'e Entry<'e>,
        names: &BTreeSet<&str>,
    ) -> Result<BundleMetricSpec<'e>, Cause> {
        entry.fault.clone().map_or(Ok(()), Err)?;
        let models: Vec<String> = match entry.get("Models").map(serde_json::from_str::<Vec<_>>) {
            None => Vec::new(),
            Some(Ok(models)) if !models.is_empty() => models,
            Some(_) => return Err("Models is not an array of one or more names".into()),
        };
        if let Some(unknown) = models.iter().find(|model| !self.models.contains(model.as_str())) {
            return Err(format!("the model {unknown:?} is unknown"));
        }
        let parent = entry.get("Parent");
        if let Some(unknown) = parent.filter(|parent| !names.contains(parent)) {
            return Err(format!("Parent {unknown:?} is not a metric of this bundle"));
        }
        let metric = metric::compile(Fields { own: entry, standard: None })?;
        Ok(BundleMetricSpec { metric, parent: parent.unwrap_or_default(), models })
    }
}
