//! Planning a level of top-down, as `stat --topdown` asks for one.

use crate::{Error, Plan, Planner, Request};

/// No vendor's tree is deeper.
const DEEPEST: u8 = 6;

impl Planner<'_> {
    /// Plans `request` together with one level of top-down, or with `None` the deepest that there is.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan), and if the CPU has no such level.
    pub fn plan_topdown_level(&self, request: &Request, level: Option<u8>) -> Result<Plan, Error> {
        for level in level.map_or(1..=DEEPEST, |level| level..=level).rev() {
            let (mut request, group) = (request.clone(), format!("TopdownL{level}"));
            request.metrics.push(group.clone());
            match self.plan(&request) {
                Err(Error::UnknownMetric { name, .. }) if name == group => {}
                planned => return planned,
            }
        }
        Err(match level {
            Some(level @ 2..) => Error::NoTopdownLevel(level),
            _ => Error::NoTopdown { bundles: self.available_bundles()? },
        })
    }
}
