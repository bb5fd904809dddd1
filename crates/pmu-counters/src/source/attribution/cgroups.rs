//! From the ids of cgroups in samples to their names, and to the rows of the cgroups that are selected.
//!
//! The kernel announces each new cgroup with its path, so even one that is gone again before the
//! interval ends is known. It does not announce their removal, which is looked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pmu_plan::Plan;
use pmu_readings::{Layout, Site, Topology};
use pmu_sysfs::{Cgroups, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{Owner, Row};
use crate::{Aggregation, Error};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const ROOT: &str = "/";

/// The names of the cgroups that samples may be from.
pub(super) struct Names {
    hierarchy: Cgroups,
    /// `None` for a cgroup that has no name here, as outside a container's own part of the hierarchy.
    by_id: FxHashMap<u64, Option<String>>,
    looked_at: Instant,
    /// The names that have come and gone since these were last taken.
    new: Vec<String>,
    has_removals: bool,
}

impl Names {
    pub(super) fn new(machine: &Machine) -> Result<Self, Error> {
        let hierarchy = machine.cgroups()?;
        let mut names = Self {
            hierarchy,
            by_id: FxHashMap::default(),
            looked_at: Instant::now(),
            new: Vec::new(),
            has_removals: false,
        };
        names.list()?;
        Ok(names)
    }

    fn learn(&mut self, id: u64, name: String) {
        if self.by_id.insert(id, Some(name.clone())).flatten().is_none() {
            self.new.push(name);
        }
    }

    fn list(&mut self) -> Result<(), Error> {
        for name in self.hierarchy.all()? {
            if let Some(id) = self.hierarchy.id(&name) {
                self.learn(id, name);
            }
        }
        Ok(())
    }

    /// Takes the cgroups that the kernel has `announced`, and looks for any others of `rows`. With
    /// `forgets`, it drops those that have been removed and counted nothing more.
    pub(super) fn update(&mut self, announced: Vec<(u64, Vec<u8>)>, rows: &[Row], forgets: bool) {
        let mut is_outdated = false;
        for (id, path) in announced {
            match self.hierarchy.name_of(&path) {
                Some(name) => self.learn(id, name),
                None => is_outdated = true,
            }
        }
        let id = |row: &Row| if let Owner::Cgroup { id, .. } = row.0 { Some(id) } else { None };
        let active: FxHashSet<u64> = rows.iter().filter_map(id).collect();
        if (is_outdated || active.iter().any(|id| !self.by_id.contains_key(id)))
            && self.list().is_ok()
        {
            active.iter().for_each(|&id| _ = self.by_id.entry(id).or_default());
        }
        if forgets && self.looked_at.elapsed() >= LOOK_EVERY {
            let before = self.by_id.len();
            let exists = |id: u64, name: &str| self.hierarchy.id(name) == Some(id);
            self.by_id.retain(|id, name| {
                active.contains(id) || name.as_ref().is_some_and(|name| exists(*id, name))
            });
            self.has_removals |= self.by_id.len() < before;
            self.looked_at = Instant::now();
        }
    }

    pub(super) fn get(&self, id: u64) -> Option<&str> {
        self.by_id.get(&id)?.as_deref()
    }

    /// For a caller that has no [`Selection`] to take them.
    pub(super) fn drop_news(&mut self) {
        self.new.clear();
    }
}

/// `a/b` for `/a/b/`, as the hierarchy lists it.
fn normal(name: &str) -> String {
    let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    if parts.is_empty() { ROOT.to_owned() } else { parts.join("/") }
}

/// The cgroups that have rows. Each has a block of the plan's events, and new ones come last.
pub(super) struct Selection {
    list: String,
    names: Vec<String>,
    /// Those that were listed by name, which keep their rows whether or not they exist.
    named: FxHashSet<String>,
    /// By normal name, the blocks.
    blocks: FxHashMap<String, Vec<usize>>,
    /// By block, whether its cgroup is known to have existed.
    pub(super) is_found: Vec<bool>,
    topology: Topology,
    /// By event of one block.
    sites: Vec<Vec<Site>>,
    /// It is out of date if it is `None`.
    layout: Option<Arc<Layout>>,
    /// The layout of the counters that it was described like.
    opened: Option<Arc<Layout>>,
}

impl Selection {
    pub(super) fn new(
        list: String,
        known: &mut Names,
        (topology, sites): (Topology, Vec<Vec<Site>>),
    ) -> Result<Self, Error> {
        let names = known.hierarchy.select(&list)?;
        let matched: FxHashSet<_> = known.hierarchy.matching(&list, &names)?.into_iter().collect();
        let named = names.iter().filter(|name| !matched.contains(*name)).cloned().collect();
        let mut selection = Self {
            list,
            names,
            named,
            blocks: FxHashMap::default(),
            is_found: Vec::new(),
            topology,
            sites,
            layout: None,
            opened: None,
        };
        selection.index(known);
        Ok(selection)
    }

    fn index(&mut self, known: &Names) {
        self.blocks.clear();
        for (block, name) in self.names.iter().enumerate() {
            self.blocks.entry(normal(name)).or_default().push(block);
        }
        self.is_found = self
            .names
            .iter()
            .map(|name| name.starts_with('[') && !self.named.contains(name))
            .collect();
        for block in
            known.by_id.values().flatten().filter_map(|name| self.blocks.get(name)).flatten()
        {
            self.is_found[*block] = true;
        }
    }

    /// Follows what has happened to the `known` cgroups, and gives what is nobody's in `rows` a block.
    pub(super) fn update(&mut self, known: &mut Names, rows: &[Row]) {
        let new = std::mem::take(&mut known.new);
        let others = rows.iter().filter_map(|row| {
            if let Owner::Other { kind, .. } = row.0 { Some(kind.to_string()) } else { None }
        });
        let mut added: Vec<_> = others.collect();
        if !new.is_empty() {
            added.extend(known.hierarchy.matching(&self.list, &new).unwrap_or_default());
        }
        let mut seen = FxHashSet::default();
        added.retain(|name| !self.blocks.contains_key(name) && seen.insert(name.clone()));
        if !added.is_empty() {
            self.names.append(&mut added);
            self.layout = None;
        }
        if self.layout.is_none() || !new.is_empty() || known.has_removals {
            self.index(known);
        }
        if std::mem::take(&mut known.has_removals) {
            let mut is_found = std::mem::take(&mut self.is_found).into_iter();
            let before = self.names.len();
            self.names.retain(|name| is_found.next() == Some(true) || self.named.contains(name));
            self.layout.take_if(|_| self.names.len() < before);
            self.index(known);
        }
    }

    /// The blocks that an owner's counts add to: its own, and those of its ancestors.
    pub(super) fn blocks_of(&self, known: &Names, owner: Owner) -> Vec<usize> {
        let name = match owner {
            Owner::Cgroup { id, .. } => known.get(id).map(str::to_owned),
            Owner::Other { kind, .. } => Some(kind.to_string()),
            _ => None,
        };
        let line = std::iter::successors(name.as_deref(), |&name| {
            (name != ROOT).then(|| name.rsplit_once('/').map_or(ROOT, |(parent, _)| parent))
        });
        line.filter_map(|name| self.blocks.get(name)).flatten().copied().collect()
    }

    /// The layout of all blocks, given that of the counters.
    pub(super) fn layout(
        &mut self,
        plan: &Plan,
        aggregation: Aggregation,
        opened: &Arc<Layout>,
    ) -> Result<Arc<Layout>, Error> {
        let is_current = self.opened.as_ref().is_some_and(|known| Arc::ptr_eq(known, opened));
        if let Some(layout) = self.layout.as_ref().filter(|_| is_current) {
            return Ok(layout.clone());
        }
        let sites: Vec<_> = self.names.iter().flat_map(|_| self.sites.clone()).collect();
        let mut layout = Layout::new(
            Arc::new(plan.for_each_cgroup(&self.names)?),
            aggregation,
            &self.topology,
            &sites,
        )?;
        layout.describe_like(opened);
        self.opened = Some(opened.clone());
        Ok(self.layout.insert(Arc::new(layout)).clone())
    }
}
