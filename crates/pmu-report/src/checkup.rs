//! The output of `doctor`: one finding a line, and each cause with its cure once.

use std::fmt;

use pmu_readings::{Findings, Missing, UserReads};
use serde_json::{Value, json};

use crate::format::escape;

const WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Fact,
    Works,
    Limited,
    Fails,
}

struct Finding {
    topic: &'static str,
    status: Status,
    detail: String,
    cure: Option<String>,
}

impl Finding {
    fn new(topic: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { topic, status, detail: detail.into(), cure: None }
    }

    fn fact(topic: &'static str, detail: impl Into<String>) -> Self {
        Self::new(topic, Status::Fact, detail)
    }

    fn trial(topic: &'static str, result: Result<(), Missing>, example: &str) -> Self {
        match result {
            Ok(()) => Self::new(topic, Status::Works, example),
            Err(why) => {
                Self { cure: why.cure(), ..Self::new(topic, Status::Fails, why.to_string()) }
            }
        }
    }

    fn cured_by(self, cure: &str) -> Self {
        Self { cure: Some(cure.to_owned()), ..self }
    }
}

/// The [`Findings`] of a checkup, for people or, with [`CheckupView::to_json`], for programs.
#[derive(Clone, Copy, Debug)]
pub struct CheckupView<'a> {
    findings: &'a Findings,
    import_command: &'a str,
}

impl<'a> CheckupView<'a> {
    /// A view of `findings`.
    pub fn new(findings: &'a Findings) -> Self {
        Self { findings, import_command: "pmu-cli catalog import PATH" }
    }

    /// Sets the command that is advised when no table matches the CPU.
    #[must_use]
    pub fn with_import_command(self, import_command: &'a str) -> Self {
        Self { import_command, ..self }
    }

    fn sections(self) -> [(&'static str, Vec<Finding>); 4] {
        [
            ("Machine", self.machine()),
            ("Settings", self.settings()),
            ("What can be counted", self.trials()),
            ("Bundles", self.bundles()),
        ]
    }

    fn machine(self) -> Vec<Finding> {
        let Findings { machine, in_container, table, pmus, .. } = self.findings;
        let table = match table {
            Some(table) if table.is_imported => {
                Finding::fact("event table", format!("{}, imported", table.name))
            }
            Some(table) => Finding::fact("event table", format!("{}, built in", table.name)),
            None => Finding::new(
                "event table",
                Status::Limited,
                "none matches this CPU, so only generic and sysfs events have names",
            )
            .cured_by(&format!("import the tables of a newer Linux: {}", self.import_command)),
        };
        let runs_in = match (machine.is_virtual, in_container) {
            (true, true) => "a container in a virtual machine",
            (true, false) => "a virtual machine",
            (false, true) => "a container",
            (false, false) => "no sign of a virtual machine or a container",
        };
        let families = pmus.chunk_by(|a, b| pmu_sysfs::family(a) == pmu_sysfs::family(b));
        let families = families.map(|instances| match instances {
            [only] => only.clone(),
            _ => format!("{}×{}", pmu_sysfs::family(&instances[0]), instances.len()),
        });
        vec![
            Finding::fact("CPU", machine.to_string()),
            table,
            Finding::fact("environment", runs_in),
            Finding::fact("PMUs", list(families)),
        ]
    }

    fn settings(self) -> Vec<Finding> {
        let Findings { paranoid, privileges, descriptors: [soft, hard], software, .. } =
            self.findings;
        let held = [(privileges.perfmon, "CAP_PERFMON"), (privileges.sys_admin, "CAP_SYS_ADMIN")];
        let held = held.iter().filter(|(has, _)| *has).map(|(_, name)| (*name).to_owned());
        let seccomp = match (privileges.seccomp, software) {
            (false, _) => Finding::fact("seccomp", "no filter"),
            (true, Err(Missing::Seccomp)) => Finding::trial("seccomp", *software, ""),
            (true, Err(_)) => Finding::fact("seccomp", "a filter is in place"),
            (true, Ok(())) => Finding::fact("seccomp", "a filter, which allows perf_event_open"),
        };
        let watchdog = match (self.findings.nmi_watchdog, self.findings.free.is_empty()) {
            (true, false) => {
                Finding::new("NMI watchdog", Status::Limited, "on, and may hold a counter")
                    .cured_by("sudo sysctl kernel.nmi_watchdog=0")
            }
            (on, _) => Finding::fact("NMI watchdog", if on { "on" } else { "off" }),
        };
        // Counting on every CPU takes a descriptor for each event on each.
        let events = hard / self.findings.machine.cpus.max(1) as u64;
        let raised =
            if soft < hard { format!(" (raised from {soft} when needed)") } else { String::new() };
        let detail = format!("{hard}{raised}, enough for {events} events on every CPU");
        let descriptors = match events {
            64.. => Finding::fact("descriptors", detail),
            _ => Finding {
                cure: Missing::TooFewDescriptors {
                    limit: *hard,
                    needed: 64 * self.findings.machine.cpus as u64,
                }
                .cure(),
                ..Finding::new("descriptors", Status::Limited, detail)
            },
        };
        vec![
            Finding::fact("paranoid level", paranoid.map_or("unknown".into(), |n| n.to_string())),
            Finding::fact("capabilities", list(held)),
            seccomp,
            watchdog,
            descriptors,
        ]
    }

    fn trials(self) -> Vec<Finding> {
        let checkup = self.findings;
        let mut findings = vec![
            Finding::trial("software events", checkup.software, "-e page-faults"),
            Finding::trial("hardware events", checkup.hardware, "-e instructions"),
            Finding::trial("kernel mode", checkup.kernel_mode, "-e page-faults:k"),
            Finding::trial("whole CPUs", checkup.whole_cpus, "-a, -C"),
            Finding::trial("tracepoints", checkup.tracepoints, "-e sched:sched_switch"),
        ];
        findings.extend(
            checkup.uncore.map(|result| Finding::trial("uncore events", result, "machine-wide")),
        );
        let free = checkup.free.iter().map(|free| match free.general {
            Some(count) => format!("{count} general on {}", free.pmu.name),
            None => format!("an unknown number on {}", free.pmu.name),
        });
        if checkup.hardware.is_err() {
            let moot = |topic| Finding::new(topic, Status::Fails, "none without hardware events");
            findings.extend(["free counters", "user-space reads"].map(moot));
            return findings;
        }
        findings.push(Finding::new("free counters", Status::Works, list(free)));
        let reads = |status, detail| Finding::new("user-space reads", status, detail);
        findings.push(match checkup.user_reads {
            UserReads::Allowed => reads(Status::Works, "allowed"),
            UserReads::Off(cure) => {
                reads(Status::Fails, "switched off, so each read is a system call").cured_by(cure)
            }
            UserReads::Unknown => reads(Status::Fact, "only root can tell; allowed by default"),
            UserReads::Unavailable => reads(Status::Fails, "this PMU's driver has none"),
        });
        findings
    }

    /// One finding for all the bundles that fare alike.
    fn bundles(self) -> Vec<Finding> {
        let mut alike: Vec<(_, Vec<String>)> = Vec::new();
        for bundle in &self.findings.bundles {
            let (status, name) = match bundle.working {
                0 => (Status::Fails, bundle.name.clone()),
                all if all == bundle.columns => (Status::Works, bundle.name.clone()),
                some => {
                    (Status::Limited, format!("{} ({some} of {})", bundle.name, bundle.columns))
                }
            };
            match alike.iter_mut().find(|(fate, _)| *fate == (status, bundle.obstacle)) {
                Some((_, names)) => names.push(name),
                None => alike.push(((status, bundle.obstacle), vec![name])),
            }
        }
        alike.sort_by_key(|((status, _), _)| *status as u8);
        let finding = |((status, obstacle), names): ((_, Option<Missing>), Vec<String>)| {
            let (topic, names) =
                (if status == Status::Limited { "in part" } else { "not at all" }, list(names));
            match obstacle {
                _ if status == Status::Works => Finding::new("whole", status, names),
                Some(why) => Finding {
                    cure: why.cure(),
                    ..Finding::new(topic, status, format!("{names}: {why}"))
                },
                None => {
                    Finding::new(topic, status, format!("{names}: this machine lacks their events"))
                }
            }
        };
        alike.into_iter().map(finding).collect()
    }

    /// One JSON object: the facts as values, and each line of the text under `checks`.
    pub fn to_json(self) -> String {
        let checkup = self.findings;
        let [machine, settings, trials, _] = self.sections().map(|(_, findings)| findings);
        let checks = machine.into_iter().chain(settings).chain(trials).map(|finding| {
            let status = match finding.status {
                Status::Fact => "info",
                Status::Works => "ok",
                Status::Limited => "limited",
                Status::Fails => "unavailable",
            };
            let key = finding.topic.to_lowercase().replace([' ', '-'], "_");
            (key, json!({ "status": status, "detail": finding.detail, "cure": finding.cure }))
        });
        let bundles = checkup.bundles.iter().map(|bundle| {
            let value = json!({
                "working": bundle.working,
                "columns": bundle.columns,
                "cause": bundle.obstacle.map(|why| why.to_string()),
                "cure": bundle.obstacle.and_then(Missing::cure),
            });
            (bundle.name.clone(), value)
        });
        let free = checkup.free.iter().map(|free| (free.pmu.name.clone(), free.general));
        let report = json!({
            "version": 1,
            "cpuid": checkup.machine.cpuid,
            "cpus": checkup.machine.cpus,
            "kernel": checkup.machine.kernel,
            "table": checkup.table.as_ref().map(|table| &table.name),
            "virtual": checkup.machine.is_virtual,
            "container": checkup.in_container,
            "pmus": checkup.pmus,
            "free_counters": free.collect::<Value>(),
            "paranoid": checkup.paranoid,
            "cap_perfmon": checkup.privileges.perfmon,
            "cap_sys_admin": checkup.privileges.sys_admin,
            "seccomp": checkup.privileges.seccomp,
            "nmi_watchdog": checkup.nmi_watchdog,
            "descriptors": { "soft": checkup.descriptors[0], "hard": checkup.descriptors[1] },
            "checks": checks.collect::<Value>(),
            "bundles": bundles.collect::<Value>(),
        });
        format!("{report:#}")
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

impl fmt::Display for CheckupView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cures: Vec<String> = Vec::new();
        for (heading, findings) in self.sections() {
            writeln!(f, "{heading}")?;
            for Finding { topic, status, mut detail, cure } in findings {
                if let Some(cure) = cure {
                    let known = cures.iter().position(|known| *known == cure);
                    detail += &format!(" [{}]", known.unwrap_or(cures.len()) + 1);
                    cures.extend(known.is_none().then_some(cure));
                }
                let mark = match status {
                    Status::Fact => "",
                    Status::Works => "yes",
                    Status::Limited => "!",
                    Status::Fails => "NO",
                };
                let mut line = String::new();
                crate::format::columns::fold(
                    &mut line,
                    &format!("  {mark:<4}{topic:<17}"),
                    &escape::printable(&detail),
                    WIDTH,
                );
                f.write_str(&line)?;
            }
        }
        if !cures.is_empty() {
            writeln!(f, "Cures")?;
        }
        // These are not folded, so that a command can be copied whole.
        cures.iter().zip(1..).try_for_each(|(cure, number)| writeln!(f, "  [{number}] {cure}"))
    }
}
