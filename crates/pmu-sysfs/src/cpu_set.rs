//! Sets of CPUs, in the kernel's list syntax: `0-3,8`.

use std::fmt;
use std::str::FromStr;

/// A set of CPU numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct CpuSet(Vec<u32>);

/// Text that is not a CPU list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a CPU number or a rising range of them, up to {max}", max = CpuSet::MAX_CPU)]
pub struct CpuSetError(String);

impl CpuSet {
    /// The highest CPU number that parses: eight times what Linux supports.
    pub const MAX_CPU: u32 = 65_535;

    /// The CPUs, lowest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        self.0.iter().copied()
    }

    /// The lowest CPU.
    pub fn first(&self) -> Option<u32> {
        self.0.first().copied()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// The CPUs that are in both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.iter().filter(|&cpu| other.contains(cpu)).collect())
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut cpus: Vec<_> = cpus.into_iter().collect();
        cpus.sort_unstable();
        cpus.dedup();
        Self(cpus)
    }
}

impl FromStr for CpuSet {
    type Err = CpuSetError;

    fn from_str(list: &str) -> Result<Self, CpuSetError> {
        let range = |item: &str| {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            let (low, high): (u32, u32) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (low <= high && high <= Self::MAX_CPU).then_some((low, high))
        };
        let items = list.split(',').filter(|item| !item.trim().is_empty());
        let mut ranges = items
            .map(|item| range(item).ok_or_else(|| CpuSetError(item.to_owned())))
            .collect::<Result<Vec<_>, _>>()?;
        ranges.sort_unstable();
        let mut cpus: Vec<u32> = Vec::new();
        for (low, high) in ranges {
            let unseen = cpus.last().map_or(0, |last| last + 1);
            cpus.extend(low.max(unseen)..=high);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}
