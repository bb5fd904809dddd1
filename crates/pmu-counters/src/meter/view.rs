//! Counts by name, as a list, and as text.
//!
//! A name may stand for several rows: one for each type of core, or copies in several groups. Looking
//! it up gives their sum, or says that it is ambiguous.

use std::fmt;

use pmu_plan::{Placement, Quantity, RowId, Visibility};
use pmu_readings::Sum;

use super::{Counts, NoValue};
use crate::{Caveat, Count, Missing};

/// Whether an [`Entry`] was counted or computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum EntryKind {
    /// An event.
    Event,
    /// A metric.
    Metric,
}

/// One event or metric of some [`Counts`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Event or metric.
    pub kind: EntryKind,
    /// The name, with `:u` if only user mode could be counted.
    pub name: &'a str,
    /// The value in `unit`, or why there is none.
    pub value: Result<f64, Missing>,
    /// The unit, or nothing for a plain number.
    pub unit: &'a str,
    /// The type of core that a metric describes, on a CPU with several.
    pub core_type: Option<&'a str>,
    /// For how much of the time it was on the counters. Below 100, the value is an estimate.
    pub percent_running: f64,
}

/// `cycles` for `cycles:u`, and `cpu/event=1/` for `cpu/event=1/u`.
fn without_modifiers(spec: &str) -> &str {
    match spec.rsplit_once([':', '/']) {
        Some((head, letters)) if pmu_format::Modifiers::parse(letters).is_ok() => {
            &spec[..head.len() + usize::from(spec[head.len()..].starts_with('/'))]
        }
        _ => spec,
    }
}

impl Counts {
    /// The value of an event or metric, if it has one. [`try_get`](Self::try_get) says why not.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.try_get(name).ok()
    }

    /// The value of an event or metric, in the unit that perf prints: `task-clock` is in milliseconds.
    ///
    /// An event goes by the name that it was asked for by, in any letter case, or by another name of
    /// the same generic event. Its modifiers may be left out. On a hybrid CPU that gives the sum over the types of core.
    ///
    /// # Errors
    /// If the name is unknown or ambiguous, or has no value.
    pub fn try_get(&self, name: &str) -> Result<f64, NoValue> {
        let (layout, counts) = self.parts();
        let spec = |row: RowId| &*layout.plan()[row].spec;
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        let rules: [&dyn Fn(RowId) -> bool; 4] = [
            &|row| is_it(spec(row)),
            &|row| is_it(&layout.names()[row.0]) || is_it(&layout.plan()[row].name),
            &|row| is_it(without_modifiers(spec(row))),
            &|row| {
                let (bare, modifiers) = name.split_once(':').unwrap_or((name, ""));
                let own = layout.names()[row.0].rsplit([':', '/']).next().unwrap_or_default();
                layout.plan().first_event(row).is_called(bare)
                    && (modifiers.is_empty() || modifiers == own)
            },
        ];
        let matches =
            |rule: &dyn Fn(RowId) -> bool| counts.iter().filter(|count| rule(count.row)).collect();
        match rules.into_iter().map(matches).find(|found: &Vec<_>| !found.is_empty()) {
            Some(found) if found.iter().any(|count| spec(count.row) != spec(found[0].row)) => {
                Err(NoValue::Ambiguous)
            }
            Some(found) => self.total(found),
            None => self.metric(name),
        }
    }

    /// The sum of what one typed event became. Metrics may have put copies of it in several groups.
    fn total(&self, mut found: Vec<&Count>) -> Result<f64, NoValue> {
        let plan = self.parts().0.plan();
        let source = |count: &Count| (&plan.first_event(count.row).pmu.name, &plan[count.row].name);
        found.sort_by_key(|count| (source(count), std::cmp::Reverse(count.running)));
        found.dedup_by_key(|count| source(count));
        let (first, others) = found.split_first().ok_or(NoValue::Unknown)?;
        let mut sum = Sum::of(first, Quantity::Count);
        others.iter().for_each(|count| sum.add(count));
        Ok(self.in_units(&sum.without_estimates())?)
    }

    fn in_units(&self, count: &Count) -> Result<f64, Missing> {
        Ok(count.value? * self.parts().0.plan().first_event(count.row).scale)
    }

    fn metric(&self, name: &str) -> Result<f64, NoValue> {
        let readings = self.readings();
        let named = readings.metrics().iter();
        let named =
            named.filter(|value| readings.plan()[value.metric].name.eq_ignore_ascii_case(name));
        let mut values: Vec<_> = named.map(|value| value.value).collect();
        values.dedup();
        if values.iter().any(|value| *value != Err(Missing::OtherCoreType)) {
            values.retain(|value| *value != Err(Missing::OtherCoreType));
        }
        match values[..] {
            [] => Err(NoValue::Unknown),
            [first, ..] if values.len() == 1 || values.iter().all(Result::is_err) => Ok(first?),
            _ => Err(NoValue::Ambiguous),
        }
    }

    /// The events and then the metrics, as `pmu-cli stat` would show them.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let (layout, counts) = self.parts();
        let plan = layout.plan();
        let is_shown = |count: &&Count| match plan[count.row].visibility {
            Visibility::Always => true,
            Visibility::IfSupported => !count.value.is_err_and(Missing::is_unsupported),
            Visibility::Hidden => false,
        };
        let events = counts.iter().filter(is_shown).map(|count| Entry {
            kind: EntryKind::Event,
            name: &layout.names()[count.row.0],
            value: self.in_units(count),
            unit: &plan.first_event(count.row).unit,
            core_type: None,
            percent_running: count.percent_running(),
        });
        let readings = self.readings();
        let units = layout.explicit_units();
        let metrics = readings.metrics().iter().filter_map(|value| {
            let metric = &plan[value.metric];
            (value.value.is_ok() || metric.placement == Placement::Beside).then(|| Entry {
                kind: EntryKind::Metric,
                name: &metric.name,
                value: value.value,
                unit: &units[value.metric.0],
                core_type: metric.core_type.as_ref().map(|core| core.name.as_str()),
                percent_running: readings.metric_percent_running(value),
            })
        });
        events.chain(metrics).collect()
    }

    /// What there is to know about the values, each with the event that it concerns, or none for all.
    pub fn caveats(&self) -> impl Iterator<Item = (Caveat, Option<&str>)> {
        let layout = self.parts().0;
        layout
            .caveats()
            .iter()
            .map(|&(caveat, row)| (caveat, row.map(|row| &*layout.names()[row.0])))
    }
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Ok(value) if value.fract() == 0.0 => write!(f, "{value:>16}")?,
            // A count per operation can be tiny, and must not look like 0.
            Ok(value) => write!(
                f,
                "{value:>16.*}",
                (2.0 - value.abs().log10().floor()).clamp(2.0, 12.0) as usize
            )?,
            Err(why) => write!(f, "{:>16}", why.marker())?,
        }
        write!(f, "  {}", self.name.escape_debug())?;
        self.core_type.map_or(Ok(()), |core| write!(f, " on {core}"))?;
        if !self.unit.is_empty() {
            write!(f, " [{}]", self.unit.escape_debug())?;
        }
        match self.value {
            Err(why) => write!(f, "  ({why})"),
            Ok(_) if self.percent_running < 100.0 => {
                write!(f, "  (scaled from {:.1}% of the time)", self.percent_running)
            }
            Ok(_) => Ok(()),
        }
    }
}

/// One line for each entry, without a newline after the last.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, entry) in self.entries().iter().enumerate() {
            write!(f, "{}{entry}", if index == 0 { "" } else { "\n" })?;
            let is_about = |name: Option<&str>| name.map_or(index == 0, |name| name == entry.name);
            // The name already shows that only user mode is counted.
            self.caveats()
                .filter(|&(caveat, name)| {
                    is_about(name) && !matches!(caveat, Caveat::UserOnly { .. })
                })
                .try_for_each(|(caveat, _)| write!(f, "  ({caveat})"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.entries().iter().map(|entry| (entry.name, entry.value))).finish()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut fields = serializer.serialize_struct("Counts", 2)?;
        fields.serialize_field("regions", &self.regions())?;
        fields.serialize_field("entries", &self.entries())?;
        fields.end()
    }
}

#[test]
fn modifiers_are_told_from_names() {
    let specs = ["cycles:u", "cpu/event=1/uk", "cpu/event=1/", "sched:sched_switch", "cycles"];
    let bare = ["cycles", "cpu/event=1/", "cpu/event=1/", "sched:sched_switch", "cycles"];
    assert_eq!(specs.map(without_modifiers), bare);
}
