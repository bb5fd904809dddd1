//! Sets of CPUs, in the kernel's list syntax: `0-3,8`.
//!
//! A set is kept as ranges, so that it is small on a large machine and equal sets compare equal.
//! The syntax is the list format of
//! [cpuset(7)](https://man7.org/linux/man-pages/man7/cpuset.7.html).

use std::fmt;
use std::str::FromStr;

/// A set of CPU numbers. A range takes the same room however long it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CpuSet {
    /// The first and last CPU of each run, in rising order and with gaps between them.
    runs: Vec<(u32, u32)>,
}

/// Text that is not a CPU list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a CPU number or a rising range of them, up to {max}", max = CpuSet::MAX_CPU)]
pub struct CpuSetError(String);

impl CpuSet {
    /// The highest CPU number that parses: eight times what Linux supports.
    const MAX_CPU: u32 = 65_535;

    /// The CPUs, lowest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        self.runs.iter().flat_map(|&(low, high)| low..=high)
    }

    /// The lowest CPU.
    pub fn first(&self) -> Option<u32> {
        self.runs.first().map(|&(low, _)| low)
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.runs.iter().map(|&(low, high)| (high - low) as usize + 1).sum()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        let run = self.runs.partition_point(|&(_, high)| high < cpu);
        self.runs.get(run).is_some_and(|&(low, _)| low <= cpu)
    }

    /// The CPUs that are in both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|&cpu| other.contains(cpu)).collect()
    }

    /// The CPUs that are in either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self::from_ranges([&self.runs[..], &other.runs].concat())
    }

    fn from_ranges(mut runs: Vec<(u32, u32)>) -> Self {
        runs.sort_unstable();
        runs.dedup_by(|(low, high), (_, end)| {
            let joins = *low <= end.saturating_add(1);
            if joins {
                *end = (*end).max(*high);
            }
            joins
        });
        runs.shrink_to_fit();
        Self { runs }
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::from_ranges(cpus.into_iter().map(|cpu| (cpu, cpu)).collect())
    }
}

impl FromStr for CpuSet {
    type Err = CpuSetError;

    fn from_str(list: &str) -> Result<Self, CpuSetError> {
        let range = |item: &str| {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            let low: u32 = low.parse().ok()?;
            let high: u32 = high.parse().ok()?;
            (low <= high && high <= Self::MAX_CPU).then_some((low, high))
        };
        // Blanks separate too, as in the output of `seq`, unless they stand around a dash.
        let list = list.split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let items = list
            .split(|letter: char| letter == ',' || letter.is_whitespace())
            .filter(|item| !item.is_empty());
        let ranges = items.map(|item| range(item).ok_or_else(|| CpuSetError(item.to_owned())));
        ranges.collect::<Result<_, _>>().map(Self::from_ranges)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (low, high)) in self.runs.iter().enumerate() {
            write!(f, "{}{low}", if index == 0 { "" } else { "," })?;
            if high > low {
                write!(f, "-{high}")?;
            }
        }
        Ok(())
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for CpuSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<Vec<_>>().serialize(serializer)
    }
}

#[test]
fn ranges_that_touch_or_overlap_are_one() {
    let set = |list: &str| list.parse::<CpuSet>().unwrap();
    let both = set("9,0-5,2-3").union(&set("6,11-65535,12"));
    assert_eq!(both.runs, [(0, 6), (9, 9), (11, 65_535)]);
    assert_eq!((both.len(), both.iter().collect()), (65_533, both.clone()));
    assert!((0..12).filter(|&cpu| !both.contains(cpu)).eq([7, 8, 10]));
}
