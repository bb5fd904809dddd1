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

/// Every case. The machines that they need are written to `scratch`.
pub(super) fn all(cli: &Path, perf: &str, args: &Args, scratch: &Path) -> Result<Vec<Case>> {
    let mut server = machines::server(&scratch.join("server"))?;
    let mut giant = machines::giant(&scratch.join("giant"))?;
    if let Some(corpus) = &args.corpus {
        let catalog = scratch.join("catalog");
        crate::import_catalog(cli, corpus, &catalog)?;
        server.push(("PMU_CATALOG", catalog.display().to_string()));
        giant.push(("PMU_CATALOG", catalog.display().to_string()));
    }
    // The same arguments for pmu-cli and for perf.
    let case = |name: &str, arguments: &str| {
        let run = |program: String| std::iter::once(program).chain(words(arguments)).collect();
        Case {
            name: name.to_owned(),
            ours: run(cli.display().to_string()),
            peer: Some(("perf", run(perf.to_owned()))),
            environment: Vec::new(),
            measure: Measure::WallTime,
            threads: 0,
        }
    };
    const FOUR: &str = "task-clock,context-switches,cpu-migrations,page-faults";
    let repeated = |event: &str, count: usize| vec![event; count].join(",");
    let raw =
        |count: usize| (1..=count).map(|code| format!("r{code:x}")).collect::<Vec<_>>().join(",");
    let named = |count: usize| {
        (0..count).map(|index| format!("cs/name=e{index}/")).collect::<Vec<_>>().join(",")
    };
    let plain = || case("stat, four software events", &format!("stat -e {FOUR} /bin/true"));
    let scan = |name| {
        let scan = case(name, "bench pmu-scan").by(Measure::Reported("Average PMU scanning took:"));
        scan.against("perf", &format!("{perf} bench internals pmu-scan"))
    };
    let mut cases = vec![plain()];
    if let Some(floor) = &args.floor {
        cases.push(plain().against("floor", &format!("{} /bin/true", floor.display())));
    }
    cases.extend([
        case("stat, default events", "stat /bin/true"),
        case("stat -a", "stat -a /bin/true"),
        case("stat -a --per-thread", "stat -a --per-thread /bin/true"),
        case("stat -r 200", &format!("stat -r 200 -e {FOUR} /bin/true")),
        case("stat -r 200, default events", "stat -r 200 /bin/true"),
        case(
            "stat -a -A -I 10, 200 events, CPU time",
            &format!("stat -a -A -I 10 -x, --interval-count 200 -e {}", repeated("cs", 200)),
        )
        .by(Measure::CpuTime),
        case("stat, 1,000 events", &format!("stat -e {} /bin/true", repeated("cs", 1000))),
        case("stat, 10,000 events", &format!("stat -e {} /bin/true", repeated("cs", 10_000))),
        case("stat, every system call's tracepoints", "stat -e syscalls:* /bin/true"),
        case(
            "export, a scrape of 200 events on each CPU",
            &format!("export --listen 127.0.0.1:0 -A -e {}", named(200)),
        )
        .by(Measure::Scrape)
        .alone(),
        case("server: stat, a vendor event", "stat -e l2_rqsts.all_demand_miss,cs /bin/true")
            .on(&server),
        case("server: stat -C, an uncore event", "stat -C 0 -e unc_cha_clockticks,cs /bin/true")
            .on(&server),
        case("server: encode 1,000 events", &format!("encode {}", raw(1000))).on(&server).alone(),
        case("server: encode 10,000 events", &format!("encode {}", raw(10_000)))
            .on(&server)
            .alone(),
        scan("server: PMU scan").on(&server),
        scan("giant: PMU scan").on(&giant),
        case(
            "giant: stat --per-socket, an uncore event",
            "stat -C 0 --per-socket -e unc_cha_clockticks,cs /bin/true",
        )
        .on(&giant),
        case("list", "list"),
        case("server: list", "list").on(&server),
        case("server: list -j", "list -j").on(&server),
        case("giant: list", "list").on(&giant),
        case(
            "compare, 2 x 100 runs",
            "compare -e task-clock --runs 100 --warmup 0 /bin/true /bin/true",
        )
        .against("hyperfine", "hyperfine -N --runs 100 /bin/true /bin/true"),
    ]);
    if let Some(corpus) = &args.corpus {
        let output = scratch.join("again");
        let import = format!("catalog import {} --output {}", corpus.display(), output.display());
        cases.extend([
            case("server: stat -M TopdownL3", "stat -e cs -M TopdownL3 /bin/true").on(&server),
            case("server: topdown", "topdown /bin/true")
                .against(
                    "perf",
                    &format!("{perf} stat -e cs -M TopdownL1,TopdownL2,TopdownL3 /bin/true"),
                )
                .on(&server),
            case("server: stat -M all", "stat -C 0 -e cs -M all /bin/true").on(&server),
            case("catalog import", &import).alone(),
        ]);
    }
    // Last, because the threads stay.
    let attach = format!("stat -e {FOUR} -p {} /bin/true", std::process::id());
    cases.push(Case { threads: 2000, ..case("stat -p, 2,000 threads", &attach) });
    Ok(cases)
}
