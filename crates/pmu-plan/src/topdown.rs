//! Planning top-down analysis: a whole tree, or one level as `stat --topdown` asks for it.

use pmu_format::Modifiers;

use crate::metrics::available_bundles;
use crate::metrics::topdown::{BUILT_IN_LEVEL_3, level_of};
use crate::{Error, Plan, Planner, Request, TreeRequest};

/// No vendor's tree is deeper.
const DEEPEST: u8 = 6;

impl Request {
    /// Asks for the tree down to the deepest top-down level among the metrics, if there is one.
    pub fn add_tree_of_metrics(&mut self) {
        let levels = self.metrics.iter().filter_map(|metric| {
            let (group, letters) = metric.trim().split_once(':').unwrap_or((metric.trim(), ""));
            Some((level_of(group)?, Modifiers::parse(letters).unwrap_or_default()))
        });
        if let Some((level, modifiers)) = levels.max_by_key(|&(level, _)| level) {
            self.tree = Some(TreeRequest { modifiers, ..TreeRequest::new(1..=level) });
        }
    }
}

impl Planner<'_> {
    /// Plans `request` together with one level of top-down, or with `None` the deepest that there is.
    /// With `with_tree`, the tree down to that level is counted too.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan), and if the CPU has no such level.
    pub fn plan_topdown_level(
        &self,
        request: &Request,
        level: Option<u8>,
        with_tree: bool,
    ) -> Result<Plan, Error> {
        for level in level.map_or(1..=DEEPEST, |level| level..=level).rev() {
            let built_in = (level == 3).then(|| BUILT_IN_LEVEL_3.to_owned());
            for group in [format!("TopdownL{level}")].into_iter().chain(built_in) {
                let mut request = request.clone();
                request.metrics.push(group.clone());
                if with_tree {
                    request.add_tree_of_metrics();
                }
                match self.plan(&request) {
                    Err(Error::UnknownMetric { name, .. }) if name == group => {}
                    Err(Error::Bundle { .. }) if group == BUILT_IN_LEVEL_3 => {}
                    planned => return planned,
                }
            }
        }
        Err(match level {
            Some(level @ 2..) => Error::NoTopdownLevel(level),
            _ => Error::NoTopdown { bundles: available_bundles(self.resolver(&self.plain))? },
        })
    }

    /// Whether the tree says too little on this CPU, so that it needs [figures](TreeRequest::figures).
    /// That is so on Arm, whose trees are shallow, and wherever slots cannot be counted.
    ///
    /// # Errors
    ///
    /// If the PMUs cannot be listed, or a catalog is damaged.
    pub fn tree_needs_figures(&self) -> Result<bool, Error> {
        let mut request = Request::events("duration_time");
        request.tree = Some(TreeRequest::new(1..=1));
        let is_arm = self.machine().cpuid().is_some_and(|id| id.starts_with("0x"));
        Ok(is_arm || self.plan(&request)?.metrics().iter().all(|metric| metric.node.is_none()))
    }
}
