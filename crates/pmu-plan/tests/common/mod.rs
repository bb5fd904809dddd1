//! Machines from snapshots, and plans as short text.

use pmu_events::Catalogs;
use pmu_plan::{Plan, Planner, Request};
use pmu_sysfs::{Machine, Snapshot};
use tempfile::TempDir;

pub(crate) struct Fixture {
    pub(crate) machine: Machine,
    pub(crate) catalogs: Catalogs,
    _root: TempDir,
}

impl Fixture {
    /// The snapshot `name`, with these lines added to it: headers, paths from `/`, or files of PMUs.
    pub(crate) fn with(name: &str, more: &[&str]) -> Self {
        let text =
            std::fs::read_to_string(format!("../pmu-sysfs/tests/machines/{name}.machine")).unwrap();
        let folder = |line: &str| {
            if line.starts_with(['#', '/']) { "" } else { "bus/event_source/devices/" }
        };
        let more: String = more
            .iter()
            .map(|line| format!("{}{}\n", folder(line), line.trim_start_matches('/')))
            .collect();
        let (snapshot, root) =
            ((text + &more).parse::<Snapshot>().unwrap(), TempDir::new().unwrap());
        Self {
            machine: snapshot.expand(root.path()).unwrap(),
            catalogs: Catalogs::builtin(),
            _root: root,
        }
    }

    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner::new(&self.machine, &self.catalogs)
    }

    #[track_caller]
    pub(crate) fn plan(&self, request: &Request) -> Plan {
        self.planner().plan(request).unwrap()
    }

    /// The first line of the error that a request gives.
    #[track_caller]
    pub(crate) fn refusal(&self, request: &Request) -> String {
        self.planner().plan(request).unwrap_err().to_string().lines().next().unwrap().to_owned()
    }
}

/// Each group's members, by the names of their rows.
pub(crate) fn groups(plan: &Plan) -> String {
    let rows = plan.rows_by_event();
    let names = |group: &pmu_plan::Group| {
        group.events.iter().map(|id| plan[rows[id.0]].name.as_str()).collect::<Vec<_>>().join(" ")
    };
    plan.groups().iter().map(names).collect::<Vec<_>>().join(" | ")
}

pub(crate) fn rows(plan: &Plan) -> String {
    let shown = plan.rows().iter().filter(|row| row.visibility != pmu_plan::Visibility::Hidden);
    shown.map(|row| row.name.as_str()).collect::<Vec<_>>().join(" ")
}
