//! A ledger that is fed from memory, for tests and the fuzzer.

use super::accounts::{Accounts, Row};
use super::ledger::{Cpu, Ledger, Track};
use super::method::Trigger;
use super::owners::Owners;
use super::tasks::{Family, Tasks};
use crate::Aggregation;
use crate::ring::feeds::{Backlog, merge};
use crate::source::Window;

pub(super) const CPUS: usize = 2;
/// The ids of the samplers of each CPU's timeline and of its other group. Each group counts one event.
pub(super) const SAMPLERS: [[(u64, Trigger); 3]; 2] = [
    [(1, Trigger::Switch), (2, Trigger::Exec(0)), (3, Trigger::Move(0))],
    [(4, Trigger::Switch), (5, Trigger::Timer(1)), (6, Trigger::Move(0))],
];
pub(super) const PROBE: u64 = 7;

pub(super) fn ledger(family: Family, aggregation: Aggregation) -> Ledger {
    let by_task = Some(aggregation).filter(|_| aggregation != Aggregation::Cgroup);
    let held = if let Family::Command(pid) = family { Some(pid) } else { None };
    let tasks =
        Tasks::new(Accounts::new(SAMPLERS.len() + 1, aggregation, true), family, true, by_task);
    let mut ledger = Ledger::new(Owners::new(tasks), SAMPLERS.len());
    ledger.owners.held = held;
    for number in 0..CPUS as u32 {
        let mut cpu = Cpu::new(number, PROBE);
        for (event, samplers) in SAMPLERS.iter().enumerate() {
            let mut track = Track::default();
            track.samplers = samplers.to_vec();
            track.wanted = vec![Some(event)];
            track.last.values = vec![0];
            cpu.tracks.push(track);
        }
        ledger.cpus.push(cpu);
    }
    ledger
}

/// Takes the words of each CPU's ring, and ends the interval.
pub(super) fn replay(ledger: &mut Ledger, rings: [Vec<u64>; CPUS]) -> Vec<Row> {
    let mut backlogs = rings.map(Backlog::of);
    merge(&mut backlogs, |cpu, record| ledger.take(cpu, record));
    ledger.owners.tasks.accounts.rows(Window::Interval)
}

/// Takes any bytes as the contents of the rings, and panics if intervals and the run then disagree.
pub fn fuzz_rings(bytes: &[u8]) {
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let aggregations =
        [Aggregation::Thread, Aggregation::Process, Aggregation::Name, Aggregation::Cgroup];
    let family = if choice & 4 == 0 { Family::Everyone } else { Family::Command(1) };
    let mut ledger = ledger(family, aggregations[usize::from(choice) % 4]);
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let sum = |rows: Vec<Row>| {
        rows.iter().fold(0u64, |sum, (_, counts)| sum.saturating_add(counts[0].value))
    };
    let mut counted = 0u64;
    for interval in words.split(|&word| word == u64::MAX) {
        let (first, second) =
            interval.split_at(interval.iter().position(|&word| word == u64::MAX - 1).unwrap_or(0));
        counted = counted.saturating_add(sum(replay(
            &mut ledger,
            [first.to_vec(), second.get(1..).unwrap_or_default().to_vec()],
        )));
    }
    assert_eq!(sum(ledger.owners.tasks.accounts.rows(Window::Run)), counted);
}
