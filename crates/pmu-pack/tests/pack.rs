//! Packings by example, and what must hold of any packing.

use pmu_pack::Counter::{Either, Fixed, General, TopdownMetric};
use pmu_pack::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const INTEL: Capacity = Capacity { general: 8, fixed: 0b1111 };

fn with_register(kind: u8, available: u8, value: u64) -> Demand {
    Demand { register: Some(SharedRegister { kind, available, value }), ..Demand::ANY }
}

#[test]
fn fixed_counters_go_to_the_events_that_need_them() {
    let capacity = Capacity { general: 1, fixed: 0b10 };
    let cycles = Either { fixed: 1, general: u32::MAX };
    let check = |counters: &[Counter]| {
        fits(capacity, &counters.iter().copied().map(Demand::from).collect::<Vec<_>>())
    };
    assert!(check(&[cycles, General(1)]) && check(&[cycles, cycles]) && check(&[cycles, Fixed(1)]));
    assert!(!check(&[cycles, Fixed(1), General(1)]) && !check(&[Fixed(1), Fixed(1)]));
    assert!(!check(&[Fixed(0)]) && !check(&[Fixed(200)]));
}

#[test]
fn a_stolen_counter_rules_out_no_particular_one() {
    assert!(fits(Capacity { general: 3, fixed: 0 }, &[General(0b1000).into()]));
}

#[test]
fn only_different_values_compete_for_registers() {
    let [a, b, c] = [1, 2, 3].map(|value| with_register(0, 2, value));
    assert!(fits(INTEL, &[a, b, a, b, with_register(1, 1, 3)]));
    assert!(!fits(INTEL, &[a, b, c]));
}

#[test]
fn loose_events_use_every_counter_all_the_time() {
    let (capacity, demands) = (Capacity { general: 6, fixed: 0 }, [Demand::ANY; 11]);
    assert_eq!(pack(capacity, &demands[..6], &[]).groups, [[0, 1, 2, 3, 4, 5]]);
    let groups = pack(capacity, &demands, &[]).groups;
    assert_eq!(live_shares(capacity, &demands, &groups), [6.0 / 11.0; 11]);
}

#[test]
fn overlapping_sets_share_their_events() {
    let capacity = Capacity { general: 4, fixed: 0 };
    let sets = [vec![0, 1, 2], vec![4, 5, 6], vec![1, 2, 3], vec![5, 6, 7]];
    let mut groups = pack(capacity, &[Demand::ANY; 8], &sets).groups;
    groups.sort();
    assert_eq!(groups, [[0, 1, 2, 3], [4, 5, 6, 7]]);
}

#[test]
fn the_topdown_part_of_a_large_set_stays_behind_slots() {
    let mut demands = vec![Demand::ANY; 12];
    demands.extend([0, 1, 2].map(|field| Demand::from(TopdownMetric { slots: 15, field })));
    demands.push(Fixed(3).into());
    let packing = pack(INTEL, &demands, &[(0..15).collect()]);
    assert_eq!(packing.home, [None]);
    assert!(packing.groups.iter().any(|group| group[0] == 15 && group.ends_with(&[12, 13, 14])));
}

fn demand() -> impl Strategy<Value = Demand> {
    prop_oneof![
        4 => Just(Demand::ANY),
        3 => (0..16u32).prop_map(|mask| General(mask).into()),
        1 => (0..5u8).prop_map(|fixed| Fixed(fixed).into()),
        1 => (0..2u8, 1..256u32).prop_map(|(fixed, general)| Either { fixed, general }.into()),
        1 => (0..4u8).prop_map(|field| TopdownMetric { slots: 0, field }.into()),
        1 => (1..3u8, 0..3u64).prop_map(|(kind, value)| with_register(kind, kind, value)),
    ]
}

/// Tries every assignment.
fn assignable(masks: &[u32], used: u32) -> bool {
    let Some((mask, rest)) = masks.split_first() else { return true };
    (0..6).map(|n| 1 << n).any(|bit| mask & !used & bit != 0 && assignable(rest, used | bit))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn events_fit_if_any_assignment_exists(masks in vec(1..64u32, 4..7)) {
        let demands: Vec<_> = masks.iter().map(|&mask| General(mask).into()).collect();
        prop_assert_eq!(fits(INTEL, &demands), assignable(&masks, 0));
    }

    #[test]
    fn a_packing_keeps_its_promises(
        general in 0..9u32,
        mut demands in vec(demand(), 0..30),
        mut sets in vec(vec(0..30usize, 1..7), 0..12),
    ) {
        let capacity = Capacity { general, ..INTEL };
        demands.insert(0, Fixed(3).into());
        sets.iter_mut().flatten().for_each(|event| *event %= demands.len());
        let is_topdown = |&event: &usize| matches!(demands[event].counter, TopdownMetric { .. });
        let could_run = |events: &[usize]| {
            let led = events.iter().any(is_topdown);
            let wanted = |event: &usize| events.contains(event) || led && *event == 0;
            fits(capacity, &(0..demands.len()).filter(wanted).map(|e| demands[e]).collect::<Vec<_>>())
        };

        let packing = pack(capacity, &demands, &sets);
        prop_assert_eq!(&packing, &pack(capacity, &demands, &sets));
        prop_assert!((0..demands.len()).all(|event| packing.groups.concat().contains(&event)));
        let shares = live_shares(capacity, &demands, &packing.groups);
        for (group, share) in packing.groups.iter().zip(shares) {
            prop_assert!(share > 0.0 || group.len() == 1 && !could_run(group));
            prop_assert!(group[0] == 0 || !group.iter().any(is_topdown));
            prop_assert!(group.is_sorted_by(|a, b| a < b));
        }
        for (set, home) in sets.iter().zip(packing.home) {
            prop_assert_eq!(home.is_some(), could_run(set));
            prop_assert!(home.is_none_or(|home| set.iter().all(|e| packing.groups[home].contains(e))));
        }
    }
}
