//! Which bundle is meant, the meter that counts it, and the columns that it gives.
//!
//! On a machine without a PMU the `os` bundle takes its place, so that a benchmark still runs, and the
//! table says so.

use pmu_counters::{Meter, MeterError, Missing, Request};
use pmu_plan::{Levels, Placement, Plan};

use crate::Error;

pub(crate) const DURATION: &str = "duration_time";
/// A weak group is parted on a PMU that has too few counters for it.
const DEFAULT_EVENTS: &str = "{cycles,instructions,branches,branch-misses}:W";
const DEFAULT_COLUMNS: [(&str, &str); 5] = [
    ("IPC", "insn_per_cycle"),
    ("clocks/op", "cycles"),
    ("instructions/op", "instructions"),
    ("branches/op", "branches"),
    ("branch-misses/op", "branch-misses"),
];

/// A heading, and the event or metric under it.
pub(crate) struct Column {
    pub(crate) heading: String,
    pub(crate) source: String,
    /// A metric's unit.
    pub(crate) unit: String,
}

pub(crate) struct Bundle {
    pub(crate) name: String,
    pub(crate) meter: Meter,
    pub(crate) columns: Vec<Column>,
    /// The bundle that was asked for, if it needs a PMU that is not there.
    pub(crate) instead_of: Option<(String, Missing)>,
}

fn complete(prefix: &str, known: Vec<String>) -> Result<String, Error> {
    let lower = prefix.to_lowercase();
    let mut matches: Vec<_> =
        known.iter().filter(|name| name.starts_with(&lower)).cloned().collect();
    match matches.len() {
        _ if matches.contains(&lower) => Ok(lower),
        0 => Err(Error::UnknownBundle { name: prefix.to_owned(), known }),
        1 => Ok(matches.remove(0)),
        _ => Err(Error::AmbiguousBundle { prefix: prefix.to_owned(), matches }),
    }
}

fn lacks_pmu(meter: &mut Meter) -> Result<Option<Missing>, MeterError> {
    let counts = meter.overhead()?;
    let mut causes = counts.entries().into_iter().filter_map(|entry| entry.value.err());
    Ok(causes.find(|why| matches!(why, Missing::NoPmu { .. })))
}

/// The bundle's metrics, after any `events` that a user's bundle lists beside them.
fn columns_of(plan: &Plan, events: &[String]) -> Vec<Column> {
    let listed =
        plan.rows().iter().filter(|row| events.iter().any(|list| list.contains(&*row.spec)));
    let events = listed.filter(|row| &*row.spec != DURATION).map(|row| {
        let unit = &plan[row.events[0]].unit;
        Column {
            heading: format!("{} {unit}", row.spec).trim_end().to_owned() + "/op",
            source: row.spec.to_string(),
            unit: String::new(),
        }
    });
    let metrics = plan.metrics().iter().filter(|metric| metric.placement == Placement::Beside);
    let metrics = metrics.map(|metric| Column {
        heading: if metric.unit.starts_with('%') {
            format!("{} %", metric.name)
        } else {
            metric.name.clone()
        },
        source: metric.name.clone(),
        unit: metric.explicit_unit(),
    });
    let mut columns: Vec<Column> = Vec::new();
    for column in events.chain(metrics) {
        // A hybrid CPU has each once for each type of core.
        if columns.iter().all(|known| known.source != column.source) {
            columns.push(column);
        }
    }
    columns
}

impl Bundle {
    pub(crate) fn choose(prefix: &str) -> Result<Self, Error> {
        let name = complete(prefix, Meter::builder(Request::default()).bundle_names()?)?;
        let mut opened = Self::open(&name);
        let no_pmu = match &mut opened {
            Ok(bundle) => lacks_pmu(&mut bundle.meter)?,
            Err(MeterError::Plan(pmu_plan::Error::Bundle { .. })) => {
                lacks_pmu(&mut Meter::events("cycles:u")?)?
            }
            Err(_) => None,
        };
        Ok(match no_pmu {
            Some(why) => Self { instead_of: Some((name, why)), ..Self::open("os")? },
            None => opened?,
        })
    }

    fn open(name: &str) -> Result<Self, MeterError> {
        let own = Meter::builder(Request::default()).user_bundles()?;
        let is_built_in = own.description(name).is_none();
        // The `default` of `stat` is rates over time. A benchmark wants its events per operation.
        let is_default = is_built_in && name == "default";
        let mut request =
            if is_default { Request::events(DEFAULT_EVENTS) } else { Request::bundle(name) };
        request.events.push(DURATION.into());
        // What `os` counts happens in the kernel.
        request.levels = if is_built_in && name == "os" { Levels::AsWritten } else { Levels::User };
        // Two reads are nothing beside the many calls between them.
        let meter = Meter::builder(request).bundles(own.clone()).subtract_overhead(false).open()?;
        let fixed = |(heading, source): (&str, &str)| Column {
            heading: heading.into(),
            source: source.into(),
            unit: String::new(),
        };
        let mut columns = vec![fixed(("ns/op", DURATION))];
        columns.extend(if is_default {
            DEFAULT_COLUMNS.map(fixed).into()
        } else {
            columns_of(meter.plan(), own.events(name))
        });
        Ok(Self { name: name.to_owned(), meter, columns, instead_of: None })
    }
}

#[test]
fn a_prefix_must_be_unambiguous() {
    let known = || ["cache", "core", "core-power"].map(str::to_owned).to_vec();
    let complete = |prefix| complete(prefix, known()).unwrap_or_else(|error| error.to_string());
    assert_eq!(["CA", "core", "core-"].map(complete), ["cache", "core", "core-power"]);
    assert_eq!(complete("co"), "the bundle 'co' could be core or core-power");
    assert_eq!(complete("x"), "there is no bundle 'x'; the bundles are cache, core, core-power");
}
