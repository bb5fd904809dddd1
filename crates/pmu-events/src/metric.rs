//! One metric of a table or a bundle.
//!
//! The formula is kept as the vendor wrote it: this crate does not parse it. Descriptions lie in
//! other blocks, and are read only when they are asked for.

use zerocopy::TryFromBytes;

use crate::Result;
use crate::layout::MetricRecord;
use crate::reader::{Reader, non_empty, split_list};

/// When a metric's events must not be put in one group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TryFromBytes)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
#[non_exhaustive]
pub enum Constraint {
    /// They may always be grouped.
    #[default]
    None = 0,
    /// Never group them: `NO_GROUP_EVENTS`.
    NoGroup = 1,
    /// Not while the NMI watchdog is on: `NO_GROUP_EVENTS_NMI`.
    NoGroupWithNmi = 2,
    /// Not while SMT is on: `NO_GROUP_EVENTS_SMT`.
    NoGroupWithSmt = 3,
    /// Not while the watchdog is on and thresholds are wanted: `NO_THRESHOLD_AND_NMI`.
    NoGroupWithThresholdAndNmi = 4,
}

/// What the `?` in a formula ranges over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
#[non_exhaustive]
pub enum Aggregation {
    /// The chips of the machine.
    PerChip = 1,
    /// The cores of a chip.
    PerCore = 2,
}

/// A named formula over events.
#[derive(Clone, Copy, Debug)]
pub struct Metric<'a> {
    reader: Reader<'a>,
    record: &'a MetricRecord,
    name: &'a str,
    pmu: &'a str,
    expr: &'a str,
    threshold: &'a str,
    groups: &'a str,
    no_group_in: &'a str,
    default_group: &'a str,
    compat: &'a str,
    unit: &'a str,
    constraint: Constraint,
}

impl<'a> Metric<'a> {
    pub(crate) fn load(reader: Reader<'a>, record: &'a MetricRecord) -> Result<Self> {
        Ok(Self {
            reader,
            record,
            name: reader.text(record.name)?,
            pmu: reader.text(record.pmu)?,
            expr: reader.text(record.expr)?,
            threshold: reader.text(record.threshold)?,
            groups: reader.text(record.groups)?,
            no_group_in: reader.text(record.no_group_in)?,
            default_group: reader.text(record.default_group)?,
            compat: reader.text(record.compat)?,
            unit: reader.text(record.unit)?,
            constraint: Constraint::try_read_from_bytes(&[record.constraint])
                .map_err(|_| reader.malformed(record.name.offset))?,
        })
    }

    /// The name, in the vendor's case.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The PMU that it is for, spelled as [`PmuTable::pmu`](crate::PmuTable::pmu).
    pub fn pmu(&self) -> &'a str {
        self.pmu
    }

    /// The formula, as the vendor wrote it.
    pub fn expr(&self) -> &'a str {
        self.expr
    }

    /// A formula that is true when the value deserves attention.
    pub fn threshold(&self) -> Option<&'a str> {
        non_empty(self.threshold)
    }

    /// The metric groups that it belongs to.
    pub fn groups(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        split_list(self.groups)
    }

    /// What to multiply the value by for display, or `None` if it has no `ScaleUnit`.
    pub fn scale(&self) -> Option<f64> {
        (self.record.has_scale != 0).then_some(self.record.scale.get())
    }

    /// The unit of the scaled value; empty if it has none.
    pub fn unit(&self) -> &'a str {
        self.unit
    }

    /// When its events must not be grouped.
    pub fn constraint(&self) -> Constraint {
        self.constraint
    }

    /// Its events are not grouped when it is requested through one of these metric groups.
    pub fn no_group_in(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        split_list(self.no_group_in)
    }

    /// The heading that it has among the default metrics.
    pub fn default_group(&self) -> Option<&'a str> {
        non_empty(self.default_group)
    }

    /// What `?` ranges over, if the table says.
    pub fn aggregation(&self) -> Option<Aggregation> {
        [Aggregation::PerChip, Aggregation::PerCore]
            .into_iter()
            .find(|&mode| mode as u8 == self.record.aggregation)
    }

    /// In a sys table, the pattern for [`compat_matches`](crate::compat_matches).
    pub fn compat(&self) -> Option<&'a str> {
        non_empty(self.compat)
    }

    /// The short description. It lies apart from the formula, so reading it can fail on its own.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn brief(&self) -> Result<Option<&'a str>> {
        self.reader.text(self.reader.descriptions(self.record.descriptions)?.brief).map(non_empty)
    }

    /// The long description, if it says more than the short one.
    ///
    /// # Errors
    ///
    /// If a part of the catalog file that it reads is damaged.
    pub fn long(&self) -> Result<Option<&'a str>> {
        self.reader.text(self.reader.descriptions(self.record.descriptions)?.long).map(non_empty)
    }
}
