//! Where names are looked up: each PMU's sysfs folder, and the vendor's tables for it.
//!
//! This is the one place that decides which tables belong to which PMU and which definition of a
//! name wins. Planning and listing both use it, so that they agree.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use pmu_events::{CatalogError, Catalogs, DEFAULT_CORE, Model, PmuTable, compat_matches};
use pmu_sysfs::{Machine, Pmu, PmuKind, SysfsEvent};
use rustc_hash::FxHashMap;

use crate::error::SpecError;
use crate::generic::Generic;
use crate::pattern::NamePattern;
use crate::{Attr, Error, Event, EventErrorKind, PmuInfo, Source, UserBundles};

pub(super) const TOOL_TYPE: u32 = 0xffff_fffe;

/// The PMUs that every kernel has, which need no look at sysfs.
const FIXED_PMUS: [(&str, u32); 4] = [
    ("software", Attr::SOFTWARE),
    ("tracepoint", Attr::TRACEPOINT),
    ("breakpoint", Attr::BREAKPOINT),
    ("tool", TOOL_TYPE),
];

/// Fills `cell` on first use, unless that fails.
pub(crate) fn cached<T, E>(
    cell: &OnceCell<T>,
    fill: impl FnOnce() -> Result<T, E>,
) -> Result<&T, E> {
    match cell.get() {
        Some(value) => Ok(value),
        None => fill().map(|value| cell.get_or_init(|| value)),
    }
}

/// A PMU of the machine, with its type, CPUs and tables once they have been looked up.
pub(crate) struct KnownPmu<'a> {
    /// `None` for the CPU of a machine that has no core PMU.
    pub(crate) sysfs: Option<&'a Pmu>,
    pub(crate) is_core: bool,
    info: OnceCell<Arc<PmuInfo>>,
    tables: OnceCell<Vec<PmuTable<'a>>>,
}

impl<'a> KnownPmu<'a> {
    fn new(sysfs: Option<&'a Pmu>, is_core: bool) -> Self {
        Self { sysfs, is_core, info: OnceCell::new(), tables: OnceCell::new() }
    }

    pub(crate) fn name(&self) -> &'a str {
        self.sysfs.map_or("cpu", Pmu::name)
    }

    pub(crate) fn info(&self) -> Result<&Arc<PmuInfo>, pmu_sysfs::Error> {
        cached(&self.info, || {
            let Some(pmu) = self.sysfs else {
                return Ok(PmuInfo::fixed(self.name(), Attr::RAW, PmuKind::Core));
            };
            let type_id = pmu.type_id()?;
            let kind = pmu.kind()?;
            let cpus = pmu.cpus()?.cloned();
            Ok(Arc::new(PmuInfo { name: pmu.name().to_owned(), type_id, kind, cpus }))
        })
    }

    /// Whether a table entry with this `Compat` pattern is for this PMU.
    pub(crate) fn is_compatible(&self, pattern: Option<&str>) -> bool {
        let identifier = || self.sysfs?.identifier().ok()?;
        pattern.is_none_or(|pattern| identifier().is_some_and(|id| compat_matches(pattern, id)))
    }
}

/// What one PMU knows under one name. A table's encoding wins, but the driver's unit still applies.
#[derive(Clone, Copy, Default)]
pub(crate) struct Definition<'a> {
    pub(crate) table: Option<pmu_events::Event<'a>>,
    pub(crate) sysfs: Option<&'a SysfsEvent>,
    /// The generic event that the name also stands for. A lookup leaves this to its caller.
    pub(crate) generic: Option<Generic>,
}

impl Definition<'_> {
    pub(crate) fn exists(&self) -> bool {
        self.table.is_some() || self.sysfs.is_some()
    }
}

/// No driver puts a dot in an event's name, and most vendors' names have one. That spares looking
/// through every PMU's folder for them.
fn is_vendor_spelling(name: &str) -> bool {
    name.contains('.') || name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("unc_"))
}

/// Every PMU of one machine, each with the tables that describe it. It is filled on demand.
pub(crate) struct Registry<'a> {
    pub(crate) symbols: Option<&'a dyn crate::SymbolLookup>,
    pub(crate) machine: &'a Machine,
    pub(crate) catalogs: &'a Catalogs,
    pub(crate) user_bundles: &'a UserBundles,
    /// The PMUs of [`FIXED_PMUS`], once they are used.
    fixed: [OnceCell<Arc<PmuInfo>>; 4],
    /// By `system:event`, so that patterns which overlap read each file once.
    pub(crate) tracepoint_ids: RefCell<FxHashMap<String, Option<u64>>>,
    /// The core PMUs that have CPUs, then the others, each in the machine's order.
    pmus: OnceCell<Vec<KnownPmu<'a>>>,
    /// The tables of devices, and the PMUs that each is for.
    device_tables: OnceCell<Vec<(PmuTable<'a>, Vec<usize>)>>,
    /// The PMUs that are not cores, by the lower-case names of their drivers' events.
    driver_events: OnceCell<FxHashMap<String, Vec<usize>>>,
}

impl<'a> Registry<'a> {
    pub(crate) fn new(machine: &'a Machine, catalogs: &'a Catalogs) -> Self {
        Self {
            symbols: None,
            machine,
            catalogs,
            user_bundles: UserBundles::none(),
            fixed: Default::default(),
            tracepoint_ids: RefCell::default(),
            pmus: OnceCell::new(),
            device_tables: OnceCell::new(),
            driver_events: OnceCell::new(),
        }
    }

    /// An event of the PMU that every kernel has under this type, or else of `tool`.
    pub(crate) fn fixed_event(&self, type_id: u32, source: Source) -> Event {
        let index = FIXED_PMUS.iter().position(|known| known.1 == type_id).unwrap_or(3);
        let (name, type_id) = FIXED_PMUS[index];
        let pmu = self.fixed[index].get_or_init(|| PmuInfo::fixed(name, type_id, PmuKind::Other));
        Event::new(pmu.clone(), source)
    }

    pub(crate) fn pmus(&self) -> Result<&[KnownPmu<'a>], pmu_sysfs::Error> {
        let list = || {
            let cores = self.machine.core_pmus()?;
            let mut pmus: Vec<_> =
                cores.clone().map(|pmu| KnownPmu::new(Some(pmu), true)).collect();
            if pmus.is_empty() {
                pmus.push(KnownPmu::new(None, true));
            }
            let is_other = |pmu: &&Pmu| !cores.clone().any(|core| std::ptr::eq(core, *pmu));
            let others = self.machine.pmus()?.iter().filter(is_other);
            pmus.extend(others.map(|pmu| KnownPmu::new(Some(pmu), pmu.name().starts_with("cpu_"))));
            Ok(pmus)
        };
        cached(&self.pmus, list).map(Vec::as_slice)
    }

    /// The core PMUs. A machine without one gets a stand-in, so that its events have a row.
    pub(crate) fn cores(&self) -> Result<&[KnownPmu<'a>], pmu_sysfs::Error> {
        Ok(&self.pmus()?[..self.machine.core_pmus()?.len().max(1)])
    }

    pub(crate) fn has_core_pmu(&self) -> Result<bool, pmu_sysfs::Error> {
        Ok(self.cores()?[0].sysfs.is_some())
    }

    pub(crate) fn pmu(&self, name: &str) -> Result<Option<&KnownPmu<'a>>, pmu_sysfs::Error> {
        if let Some(core) = self.cores()?.iter().find(|core| core.name() == name) {
            return Ok(Some(core));
        }
        let position = self.machine.pmu(name)?.and_then(|pmu| self.position(pmu));
        let known = self.pmus()?;
        Ok(position.map(|position| &known[position]))
    }

    /// The PMUs for which `pattern` selects the name that `name_of` gives, in the machine's order.
    pub(crate) fn pmus_matching(
        &self,
        pattern: &str,
        name_of: fn(&Pmu) -> Option<&str>,
    ) -> Result<Vec<&KnownPmu<'a>>, pmu_sysfs::Error> {
        let known = self.pmus()?;
        let pattern = NamePattern::new(pattern);
        let is_selected = |pmu: &&Pmu| name_of(pmu).is_some_and(|name| pattern.selects_pmu(name));
        let selected = self.machine.pmus()?.iter().filter(is_selected);
        Ok(selected.filter_map(|pmu| Some(&known[self.position(pmu)?])).collect())
    }

    /// Where one of the machine's PMUs is in [`pmus`](Self::pmus).
    fn position(&self, pmu: &Pmu) -> Option<usize> {
        let cores = self.cores().ok()?;
        let others = &self.pmus().ok()?[cores.len()..];
        // The machine keeps its PMUs in one slice, so their addresses are in order too.
        let address = |pmu: &KnownPmu<'a>| pmu.sysfs.map(std::ptr::from_ref);
        let wanted = Some(std::ptr::from_ref(pmu));
        let other =
            || others.binary_search_by_key(&wanted, address).ok().map(|at| cores.len() + at);
        cores.iter().position(|core| address(core) == wanted).or_else(other)
    }

    /// The CPU models that describe `core`, or the first CPU, in order of precedence.
    fn models(&self, core: Option<&KnownPmu<'a>>) -> Result<Vec<Model<'a>>, CatalogError> {
        self.cpuid(core).map_or(Ok(Vec::new()), |cpuid| self.catalogs.models_for(&cpuid))
    }

    pub(crate) fn cpuid(&self, core: Option<&KnownPmu<'a>>) -> Option<String> {
        match core.and_then(|core| core.sysfs?.cpus().ok()??.first()) {
            Some(cpu) => self.machine.cpuid_of(cpu),
            None => self.machine.cpuid().map(str::to_owned),
        }
    }

    /// Every table that is not for a core, in order of precedence. `pmus` are all of
    /// [`pmus`](Self::pmus), which the result refers to by position.
    fn device_tables(
        &self,
        pmus: &[KnownPmu<'a>],
    ) -> Result<&[(PmuTable<'a>, Vec<usize>)], CatalogError> {
        let bind = || {
            let mut bound = Vec::new();
            for table in self.catalogs.tables_with_devices(&self.models(None)?)? {
                if table.pmu() != DEFAULT_CORE && !table.pmu().starts_with("cpu") {
                    let pattern = NamePattern::new(table.pmu());
                    let selected =
                        |&at: &usize| !pmus[at].is_core && pattern.selects_pmu(pmus[at].name());
                    bound.push((table, (0..pmus.len()).filter(selected).collect()));
                }
            }
            Ok(bound)
        };
        cached(&self.device_tables, bind).map(Vec::as_slice)
    }

    /// The tables of the devices that this machine has, in order of precedence.
    pub(crate) fn present_device_tables(&self) -> Result<Vec<PmuTable<'a>>, Error> {
        let all = self.device_tables(self.pmus()?)?.iter();
        Ok(all.filter(|(_, pmus)| !pmus.is_empty()).map(|(table, _)| *table).collect())
    }

    /// The tables of `pmu`, in order of precedence.
    pub(crate) fn tables<'s>(
        &'s self,
        pmu: &'s KnownPmu<'a>,
    ) -> Result<&'s [PmuTable<'a>], CatalogError> {
        let bind = || {
            if !pmu.is_core {
                let position = pmu.sysfs.and_then(|pmu| self.position(pmu));
                let holds =
                    |pmus: &[usize]| position.iter().any(|at| pmus.binary_search(at).is_ok());
                // `pmu` is one of them, so they have been listed.
                let all = self.device_tables(self.pmus().unwrap_or_default())?;
                return Ok(all
                    .iter()
                    .filter(|(_, pmus)| holds(pmus))
                    .map(|(table, _)| *table)
                    .collect());
            }
            let mut tables = Vec::new();
            for model in self.models(Some(pmu))? {
                tables.extend(model.table(pmu.name())?);
                tables.extend(model.table(DEFAULT_CORE)?);
                // Without a PMU there is no telling the core types apart.
                tables.extend(model.table("cpu_core")?.filter(|_| pmu.name() == "cpu"));
            }
            Ok(tables)
        };
        cached(&pmu.tables, bind).map(Vec::as_slice)
    }

    pub(crate) fn lookup(
        &self,
        pmu: &KnownPmu<'a>,
        name: &str,
    ) -> Result<Definition<'a>, SpecError> {
        let mut found = Definition::default();
        for table in self.tables(pmu)? {
            let driver_has_it = || pmu.sysfs.map_or(Ok(None), |sysfs| sysfs.event(name));
            // An outdated table only adds names that would mean nothing without it.
            if table.is_outdated()
                && (table.is_event_superseded(name)?
                    || !is_vendor_spelling(name) && driver_has_it()?.is_some())
            {
                continue;
            }
            found.table = table.event(name)?.filter(|event| pmu.is_compatible(event.compat()));
            if found.table.is_some() {
                break;
            }
        }
        if let Some(sysfs) =
            pmu.sysfs.filter(|_| found.table.is_none() || !is_vendor_spelling(name))
        {
            found.sysfs = sysfs.event(name)?;
        }
        Ok(found)
    }

    /// The PMUs other than cores that may have the event `name`.
    pub(crate) fn devices_with(
        &self,
        name: &str,
        core_has_it: bool,
    ) -> Result<Vec<&KnownPmu<'a>>, SpecError> {
        let pmus = self.pmus()?;
        let mut positions = Vec::new();
        if core_has_it && (is_vendor_spelling(name) || self.cores()?[0].name().starts_with("cpu")) {
            // Only on Arm do devices reuse the names of the core's events.
            return Ok(Vec::new());
        }
        let mut absent = None;
        for (table, bound) in self.device_tables(pmus)? {
            if let Some(event) = table.event(name)?
                && !table.is_event_superseded(name)?
            {
                positions.extend(bound);
                absent = absent.or(event.compat().is_none().then_some(table.pmu()));
            }
        }
        if positions.is_empty() || !is_vendor_spelling(name) {
            let index = self.driver_events.get_or_init(|| index_driver_events(pmus));
            positions.extend(index.get(&name.to_ascii_lowercase()).into_iter().flatten());
        }
        if let Some(pmu) = absent.filter(|_| positions.is_empty() && !core_has_it) {
            return Err(
                EventErrorKind::PmuAbsent { name: name.to_owned(), pmu: pmu.to_owned() }.into()
            );
        }
        positions.sort_unstable();
        positions.dedup();
        Ok(positions.into_iter().map(|position: usize| &pmus[position]).collect())
    }
}

fn index_driver_events(pmus: &[KnownPmu<'_>]) -> FxHashMap<String, Vec<usize>> {
    let mut index: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for (position, pmu) in pmus.iter().enumerate().filter(|(_, pmu)| !pmu.is_core) {
        // A folder that cannot be listed spoils only its own PMU's events.
        for name in pmu.sysfs.and_then(|sysfs| sysfs.event_names().ok()).into_iter().flatten() {
            index.entry(name.to_ascii_lowercase()).or_default().push(position);
        }
    }
    index
}
