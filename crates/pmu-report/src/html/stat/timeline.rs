//! Values over any length of time, in a fixed amount of memory.
//!
//! When a track is full, neighbouring buckets merge. Each keeps its lowest and highest value, so that a
//! short peak stays visible.

/// What one track saw in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bucket {
    pub(super) min: f64,
    pub(super) max: f64,
    sum: f64,
    weight: f64,
    pub(super) is_estimate: bool,
    pub(super) has_gap: bool,
}

impl Bucket {
    /// A value that held for `seconds`, or the lack of one.
    pub(super) fn of(value: Option<f64>, seconds: f64, is_estimate: bool) -> Self {
        match value.filter(|value| value.is_finite()) {
            Some(value) => {
                let (sum, weight) = (value * seconds, seconds);
                Self { min: value, max: value, sum, weight, is_estimate, has_gap: false }
            }
            None => Self { has_gap: true, ..Self::EMPTY },
        }
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            sum: self.sum + other.sum,
            weight: self.weight + other.weight,
            is_estimate: self.is_estimate || other.is_estimate,
            has_gap: self.has_gap || other.has_gap,
        }
    }

    /// The same with another mean. One that has no value stays so.
    pub(super) fn with_mean(self, mean: f64) -> Self {
        Self { sum: mean * self.weight, ..self }
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

/// What a [`Timeline`] keeps for a stretch of time.
pub(super) trait Merge: Clone {
    const EMPTY: Self;

    fn absorb(&mut self, later: &Self);
}

impl Merge for Bucket {
    const EMPTY: Self = Self {
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        sum: 0.0,
        weight: 0.0,
        is_estimate: false,
        has_gap: false,
    };

    fn absorb(&mut self, later: &Self) {
        *self = self.merge(*later);
    }
}

/// Tracks of buckets. When they are full, neighbours merge, and each keeps its extremes.
#[derive(Debug)]
pub(super) struct Timeline<B = Bucket> {
    /// An even number.
    capacity: usize,
    pub(super) intervals_per_bucket: u64,
    pub(super) intervals: u64,
    /// When each bucket ends, in seconds.
    ends: Vec<f64>,
    pub(super) tracks: Vec<Vec<B>>,
}

impl<B: Merge> Timeline<B> {
    pub(super) fn new(tracks: usize, capacity: usize) -> Self {
        let (ends, tracks) = (Vec::new(), vec![Vec::new(); tracks]);
        Self { capacity, intervals_per_bucket: 1, intervals: 0, ends, tracks }
    }

    /// Adds an interval that ends at `end`, with one bucket for each track.
    pub(super) fn push(&mut self, end: f64, values: impl IntoIterator<Item = B>) {
        if self.intervals.is_multiple_of(self.intervals_per_bucket) {
            if self.ends.len() == self.capacity {
                self.halve();
            }
            self.ends.push(end);
            self.tracks.iter_mut().for_each(|track| track.push(B::EMPTY));
        }
        self.intervals += 1;
        let last = self.ends.len() - 1;
        self.ends[last] = end;
        for (track, value) in self.tracks.iter_mut().zip(values) {
            track[last].absorb(&value);
        }
    }

    fn halve(&mut self) {
        self.ends = self.ends.chunks_exact(2).map(|pair| pair[1]).collect();
        for track in &mut self.tracks {
            let merged = |pair: &[B]| {
                let mut both = pair[0].clone();
                both.absorb(&pair[1]);
                both
            };
            *track = track.chunks_exact(2).map(merged).collect();
        }
        self.intervals_per_bucket *= 2;
    }

    pub(super) fn end(&self) -> f64 {
        self.ends.last().copied().unwrap_or_default()
    }

    /// When each bucket starts and ends.
    pub(super) fn spans(&self) -> impl Iterator<Item = [f64; 2]> {
        let starts = std::iter::once(&0.0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| [start, end])
    }
}

/// Any number of buckets as one.
pub(super) fn whole<'a>(buckets: impl IntoIterator<Item = &'a Bucket>) -> Bucket {
    buckets.into_iter().copied().fold(Bucket::EMPTY, Bucket::merge)
}

#[test]
fn a_day_keeps_its_peak_its_gap_and_its_mean() {
    let mut timeline = Timeline::new(1, 512);
    for tick in 1..=864_000 {
        let value = match tick {
            123_457 => Some(9000.0),
            700_001 => None,
            _ => Some(2.0),
        };
        timeline.push(f64::from(tick) / 10.0, [Bucket::of(value, 0.1, false)]);
    }
    let track = &timeline.tracks[0];
    assert!((256..=512).contains(&track.len()) && timeline.end() == 86_400.0);
    let only_span = |test: fn(&Bucket) -> bool| {
        let found: Vec<_> =
            timeline.spans().zip(track).filter(|(_, bucket)| test(bucket)).collect();
        assert_eq!(found.len(), 1);
        found[0].0[0]..found[0].0[1]
    };
    assert!(only_span(|bucket| bucket.max == 9000.0).contains(&12_345.65));
    assert!(only_span(|bucket| bucket.has_gap).contains(&70_000.05));
    let mean = track.iter().copied().fold(Bucket::EMPTY, Bucket::merge).mean().unwrap();
    assert!((mean - (2.0 + 8998.0 / 863_999.0)).abs() < 1e-9);
}
