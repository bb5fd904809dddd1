//! The names that have series of their own.
//!
//! A machine may run any number of differently named programs, and each series costs a server memory.
//! So only the largest are served. They are chosen by a score that fades, so that one busy window does not
//! push out a name that is busy in all.

use std::collections::{BTreeSet, HashMap};

use pmu_readings::{Place, Ranking, Readings, Remainder};

/// The part of a score that is left after a window.
const FADING: f64 = 0.9;
/// Scores are kept for this many times as many names as are served.
const CANDIDATES: usize = 8;

#[derive(Debug)]
pub(crate) struct Leaders {
    ranking: Ranking,
    most: usize,
    /// Highest first.
    scores: Vec<(Place, f64)>,
    /// Idle time and its like keep their series once they have had one.
    others: BTreeSet<Place>,
}

impl Leaders {
    pub(crate) fn new(ranking: Ranking, most: usize) -> Self {
        Self {
            ranking,
            most,
            scores: Vec::new(),
            others: BTreeSet::from([Place::Other(Remainder::Rest)]),
        }
    }

    /// Takes a window, and returns it with the places that are served.
    pub(crate) fn regroup(&mut self, window: &Readings) -> Readings {
        let mut scores: HashMap<_, _> =
            self.scores.drain(..).map(|(place, score)| (place, FADING * score)).collect();
        for (place, size) in window.places().iter().zip(self.ranking.sizes(window)) {
            match (place, size) {
                (Place::Other(_), _) => _ = self.others.insert(place.clone()),
                (_, Some(size)) if size > 0.0 => *scores.entry(place.clone()).or_default() += size,
                _ => {}
            }
        }
        self.scores.extend(scores);
        self.scores.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        self.scores.truncate(self.most.saturating_mul(CANDIDATES));

        let leaders = self.scores.iter().take(self.most).map(|(place, _)| place);
        let places: Vec<_> = leaders.chain(&self.others).cloned().collect();
        let positions: HashMap<_, _> = places.iter().zip(0..).collect();
        let position = |place: &Place| {
            positions.get(place).or(positions.get(&Place::Other(Remainder::Rest))).copied()
        };
        window.regroup(places.clone(), |old| position(&window.places()[old]))
    }
}

#[test]
fn many_names_take_no_more_memory_and_leave_a_steady_leader_in() {
    use std::sync::Arc;

    use pmu_readings::{Aggregation, Frame, Layout, Sample, Site, Topology};

    let environment = pmu_counters::Environment::new().unwrap();
    let plan = Arc::new(environment.planner().plan(&pmu_plan::Request::events("faults")).unwrap());
    let mut leaders = Leaders::new(Ranking::default(), 2);
    for window in 0..100 {
        let (mut frame, mut topology) =
            (Frame::new(std::time::Duration::from_secs(1)), Topology::default());
        let passing = (1..50)
            .map(|number| (format!("job-{window}-{number}"), if window > 9 { 20 } else { 1 }));
        for ((name, value), task) in [("steady".to_owned(), 10)].into_iter().chain(passing).zip(0..)
        {
            topology.add_tasks(Place::Name(name), [task]);
            frame.push(
                pmu_plan::EventId(0),
                Site::task(task),
                Ok(Sample { value, enabled: 1, running: 1 }),
            );
        }
        let layout = Layout::new(plan.clone(), Aggregation::Name, &topology, &frame.sites(&plan));
        let all = Readings::of(Arc::new(layout.unwrap()), &frame);
        let served = leaders.regroup(&all);
        assert_eq!(
            (served.places().len(), &served.places()[0]),
            (3, &Place::Name("steady".into()))
        );
        assert_eq!(served.total().counts()[0].value, all.total().counts()[0].value);
        assert!(leaders.scores.len() <= 2 * CANDIDATES);
    }
}
