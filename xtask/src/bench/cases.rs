//! The command lines that are timed, and the program that each is compared with.
//!
//! Most run the same arguments through pmu-cli and perf. Those marked `server` and `giant` read a
//! made-up sysfs, since the cost of many PMUs does not show on a small machine.

use std::path::Path;

use anyhow::Result;

use super::Args;
use super::machines::{self, Environment};

#[derive(Clone, Copy)]
pub(super) enum Measure {
    WallTime,
    CpuTime,
    /// One request to the exporter that the command starts.
    Scrape,
    /// The microseconds that the program prints after this label.
    Reported(&'static str),
}

pub(super) struct Case {
    pub(super) name: String,
    pub(super) ours: Vec<String>,
    pub(super) peer: Option<(&'static str, Vec<String>)>,
    pub(super) environment: Environment,
    pub(super) measure: Measure,
    /// How many idle threads this process needs first.
    pub(super) threads: usize,
}

impl Case {
    fn on(self, machine: &Environment) -> Self {
        Self { environment: machine.clone(), ..self }
    }

    fn by(self, measure: Measure) -> Self {
        Self { measure, ..self }
    }

    fn against(self, name: &'static str, line: &str) -> Self {
        Self { peer: Some((name, words(line))), ..self }
    }

    fn alone(self) -> Self {
        Self { peer: None, ..self }
    }
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

pub(super) struct Suite<'a> {
    cli: &'a Path,
    perf: &'a str,
    args: &'a Args,
    scratch: &'a Path,
    server: Environment,
    giant: Environment,
}

impl<'a> Suite<'a> {
    pub(super) fn new(
        cli: &'a Path,
        perf: &'a str,
        args: &'a Args,
        scratch: &'a Path,
    ) -> Result<Self> {
        let mut server = machines::server(&scratch.join("server"))?;
        let mut giant = machines::giant(&scratch.join("giant"))?;
        if let Some(corpus) = &args.corpus {
            let catalog = scratch.join("catalog");
            crate::import_catalog(cli, corpus, &catalog)?;
            server.push(("PMU_CATALOG", catalog.display().to_string()));
            giant.push(("PMU_CATALOG", catalog.display().to_string()));
        }
        Ok(Self { cli, perf, args, scratch, server, giant })
    }

    /// Both programs with the same arguments.
    fn case(&self, name: &str, arguments: &str) -> Case {
        let run = |program: String| std::iter::once(program).chain(words(arguments)).collect();
        Case {
            name: name.to_owned(),
            ours: run(self.cli.display().to_string()),
            peer: Some(("perf", run(self.perf.to_owned()))),
            environment: Vec::new(),
            measure: Measure::WallTime,
            threads: 0,
        }
    }

    pub(super) fn cases(&self) -> Vec<Case> {
        const FOUR: &str = "task-clock,context-switches,cpu-migrations,page-faults";
        let repeated = |event: &str, count: usize| vec![event; count].join(",");
        let raw = |count: usize| {
            (1..=count).map(|code| format!("r{code:x}")).collect::<Vec<_>>().join(",")
        };
        let named = |count: usize| {
            (0..count).map(|index| format!("cs/name=e{index}/")).collect::<Vec<_>>().join(",")
        };
        let plain =
            || self.case("stat, four software events", &format!("stat -e {FOUR} /bin/true"));
        let scan = |name| {
            let case = self
                .case(name, "bench pmu-scan")
                .by(Measure::Reported("Average PMU scanning took:"));
            case.against("perf", &format!("{} bench internals pmu-scan", self.perf))
        };
        let mut cases = vec![plain()];
        if let Some(floor) = &self.args.floor {
            cases.push(plain().against("floor", &format!("{} /bin/true", floor.display())));
        }
        cases.extend([
            self.case("stat, default events", "stat /bin/true"),
            self.case("stat -a", "stat -a /bin/true"),
            self.case("stat -r 200", &format!("stat -r 200 -e {FOUR} /bin/true")),
            self.case("stat -r 200, default events", "stat -r 200 /bin/true"),
            self.case(
                "stat -a -A -I 10, 200 events, CPU time",
                &format!("stat -a -A -I 10 -x, --interval-count 200 -e {}", repeated("cs", 200)),
            )
            .by(Measure::CpuTime),
            self.case("stat, 1,000 events", &format!("stat -e {} /bin/true", repeated("cs", 1000))),
            self.case(
                "stat, 10,000 events",
                &format!("stat -e {} /bin/true", repeated("cs", 10_000)),
            ),
            self.case("stat, every system call's tracepoints", "stat -e syscalls:* /bin/true"),
            self.case(
                "export, a scrape of 200 events on each CPU",
                &format!("export --listen 127.0.0.1:0 -A -e {}", named(200)),
            )
            .by(Measure::Scrape)
            .alone(),
            self.case(
                "server: stat, a vendor event",
                "stat -e l2_rqsts.all_demand_miss,cs /bin/true",
            )
            .on(&self.server),
            self.case(
                "server: stat -C, an uncore event",
                "stat -C 0 -e unc_cha_clockticks,cs /bin/true",
            )
            .on(&self.server),
            self.case("server: encode 1,000 events", &format!("encode {}", raw(1000)))
                .on(&self.server)
                .alone(),
            self.case("server: encode 10,000 events", &format!("encode {}", raw(10_000)))
                .on(&self.server)
                .alone(),
            scan("server: PMU scan").on(&self.server),
            scan("giant: PMU scan").on(&self.giant),
            self.case(
                "giant: stat --per-socket, an uncore event",
                "stat -C 0 --per-socket -e unc_cha_clockticks,cs /bin/true",
            )
            .on(&self.giant),
            self.case("list", "list"),
            self.case("server: list", "list").on(&self.server),
            self.case("server: list -j", "list -j").on(&self.server),
            self.case("giant: list", "list").on(&self.giant),
            self.case(
                "compare, 2 x 100 runs",
                "compare -e task-clock --runs 100 --warmup 0 /bin/true /bin/true",
            )
            .against("hyperfine", "hyperfine -N --runs 100 /bin/true /bin/true"),
        ]);
        if let Some(corpus) = &self.args.corpus {
            let output = self.scratch.join("again");
            let import =
                format!("catalog import {} --output {}", corpus.display(), output.display());
            cases.extend([
                self.case("server: stat -M TopdownL3", "stat -e cs -M TopdownL3 /bin/true")
                    .on(&self.server),
                self.case("server: topdown", "topdown /bin/true")
                    .against(
                        "perf",
                        &format!(
                            "{} stat -e cs -M TopdownL1,TopdownL2,TopdownL3 /bin/true",
                            self.perf
                        ),
                    )
                    .on(&self.server),
                self.case("server: stat -M all", "stat -C 0 -e cs -M all /bin/true")
                    .on(&self.server),
                self.case("catalog import", &import).alone(),
            ]);
        }
        // Last, because the threads stay.
        let attach = format!("stat -e {FOUR} -p {} /bin/true", std::process::id());
        cases.push(Case { threads: 2000, ..self.case("stat -p, 2,000 threads", &attach) });
        cases
    }
}
